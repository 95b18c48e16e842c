"""The settings of the Keras training loop, which planning reads without importing Keras."""

from pydantic import Field

from hepmill.contracts.training import ClassifierParameters

MIN_EPOCH_ROWS_PER_CLASS = 8000
MAX_EPOCH_ROWS_PER_CLASS = 40_000


class NetworkParameters(ClassifierParameters):
    """The optimiser's and early stopping's settings, which all networks have."""

    learning_rate: float
    batch_size: int
    max_epochs: int
    early_stopping_epochs: int = Field(alias="patience")


def count_epoch_rows_per_class(smaller_class_row_count: float) -> int:
    """Return the most rows of one class in an epoch: `smaller_class_row_count`, within limits."""
    row_count = max(smaller_class_row_count, MIN_EPOCH_ROWS_PER_CLASS)
    return int(min(row_count, MAX_EPOCH_ROWS_PER_CLASS))

"""Cross-validation folds, assigned by parton-level event."""

from dataclasses import dataclass

import numpy as np

from hepmill.contracts.training import TrainParameters
from hepmill.formats.dataset import Dataset

HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ divided by the golden ratio
HASH_ROUND_COUNT = 3


@dataclass(frozen=True)
class FoldSplit:
    """The folds, out of `fold_count`, on which one model is tested and validated."""

    label: str
    fold_count: int
    test_folds: list[int]
    validation_folds: list[int]


# The paper protocol's single split: 20% to test, 15% to validate and 65% to train.
PAPER_SPLIT = FoldSplit("split", 20, test_folds=[0, 1, 2, 3], validation_folds=[4, 5, 6])


@dataclass(frozen=True)
class FoldMasks:
    """Whether each row is in a model's training, validation and test set."""

    training: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def list_cross_validation_splits(fold_count: int) -> list[FoldSplit]:
    """Return `fold_count` splits, each of which tests on one fold and validates on the next."""
    return [
        FoldSplit(f"{fold + 1}/{fold_count}", fold_count, [fold], [(fold + 1) % fold_count])
        for fold in range(fold_count)
    ]


def assign_folds(dataset: Dataset, fold_count: int, seed: int) -> np.ndarray:
    """Return the fold, below `fold_count`, of each row of `dataset`.

    The fold is a hash of `seed` and the `event_id`, so adding events moves none of the others.
    """
    offset = np.random.default_rng(seed).integers(2**63, dtype=np.uint64)
    hashes = dataset.event_id.astype(np.uint64) + offset
    for _ in range(HASH_ROUND_COUNT):
        hashes = (hashes ^ (hashes >> np.uint64(31))) * HASH_MULTIPLIER
    return ((hashes >> np.uint64(32)) % np.uint64(fold_count)).astype(int)


def split_rows(dataset: Dataset, parameters: TrainParameters) -> FoldMasks:
    """Return the role of each row of `dataset` for the model trained with `parameters`."""
    folds = assign_folds(dataset, parameters.fold_count, parameters.fold_seed)
    validation_mask = np.isin(folds, parameters.validation_folds)
    test_mask = np.isin(folds, parameters.test_folds)
    return FoldMasks(~validation_mask & ~test_mask, validation_mask, test_mask)

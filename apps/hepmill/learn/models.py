"""Trained models on disk: a description, and the files of their back end. None is a pickle."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hepmill.config.loading import add_error_context
from hepmill.learn.backends.base import FittedClassifier
from hepmill.learn.backends.registry import get_backend
from hepmill.learn.examples import build_input_matrix
from hepmill.store.atomic import read_json, write_json
from hepmill.versions import check_format_version

FORMAT_VERSION = 1
DESCRIPTION_FILE = "model.json"


@dataclass(frozen=True)
class TrainedModel:
    """A fitted classifier, with the expressions that compute its inputs.

    Attributes
    ----------
    kind : str
        The method's `kind`, such as "xgboost".
    features : list of str
        The classifier's inputs, as expressions of a feature file's columns.
    classifier : FittedClassifier
        The classifier, which scores input matrices.
    """

    kind: str
    features: list[str]
    classifier: FittedClassifier

    def score(self, columns: Mapping[str, Any]) -> np.ndarray:
        """Score the rows of a feature file, or of any table with the same column names.

        Parameters
        ----------
        columns : mapping of str to array_like
            Arrays of shape (row_count,). A parameterised model also reads the scanned parameters,
            which may be scalars.

        Returns
        -------
        numpy.ndarray
            Scores of shape (row_count,), higher for signal.
        """
        return self.classifier.score(build_input_matrix(self.features, columns))

    def save(self, directory: Path) -> None:
        """Write the model to `directory`, from which `load_model` reads it."""
        description = {"format": FORMAT_VERSION, "kind": self.kind, "features": self.features}
        write_json(directory / DESCRIPTION_FILE, description)
        self.classifier.save(directory)


def load_model(
    directory: Path | str, *, device: str = "cpu", template: TrainedModel | None = None
) -> TrainedModel:
    """Load one fold's trained model.

    Parameters
    ----------
    directory : str or pathlib.Path
        The model's directory, such as `models/750_350/xgboost/fold-0` in a run's output.
    device : {"cpu", "gpu", "auto"}
        Where the model scores, if its back end can use a GPU.
    template : TrainedModel, optional
        A loaded model of the same method, whose compiled code may be reused.

    Returns
    -------
    TrainedModel

    Raises
    ------
    InputError
        If the model has a newer format or an unknown `kind`, or could run arbitrary code.
    """
    directory = Path(directory)
    description = read_json(directory / DESCRIPTION_FILE)
    check_format_version(directory, description["format"], FORMAT_VERSION)
    with add_error_context(directory / DESCRIPTION_FILE):
        backend = get_backend(description["kind"])
    classifier = backend.load(directory, device, template.classifier if template else None)
    return TrainedModel(description["kind"], description["features"], classifier)

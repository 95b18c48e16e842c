"""A trained Keras network with its input scaler, in memory and on disk."""

import json
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hepmill.contracts.training import ClassifierSummary, LearningCurve
from hepmill.learn import (
    keras_runtime,
    set_network,  # noqa: F401  (registers ObjectSet, which any saved model may contain)
)
from hepmill.learn.diagnostics import PERMUTATION_IMPORTANCE, compute_permutation_importance
from hepmill.learn.examples import WeightedExamples
from hepmill.learn.keras_runtime import keras
from hepmill.learn.stack import Architecture, Variables, get_variables
from hepmill.store.atomic import read_json, write_json

MODEL_FILE = "network.keras"
SCALER_FILE = "scaler.json"
OBJECT_NAME_PATTERN = r'"name": "(?!float|mixed_|bfloat)(\w+)"'  # excludes dtype policies


@dataclass(frozen=True)
class Scaler:
    """The offset and scale of each input."""

    mean: np.ndarray
    scale: np.ndarray

    def standardise(self, inputs: np.ndarray) -> np.ndarray:
        """Return `inputs` shifted and scaled, with each missing value replaced by the mean."""
        rows = (inputs - self.mean.astype(np.float32)) / self.scale.astype(np.float32)
        return np.nan_to_num(rows.astype(np.float32, copy=False), copy=False)


def fit_scaler(inputs: np.ndarray, weights: np.ndarray, column_count: int) -> Scaler:
    """Return the mean and standard deviation under `weights` of the first `column_count` `inputs`.

    The remaining columns are left unchanged.
    """
    weights = weights.astype(float)
    mean = np.zeros(inputs.shape[1])
    scale = np.ones(inputs.shape[1])
    for column in range(column_count):
        is_present = ~np.isnan(inputs[:, column])
        if not is_present.any():
            continue
        values = inputs[is_present, column]
        mean[column] = np.average(values, weights=weights[is_present])
        if values.min() < values.max():
            variance = np.average((values - mean[column]) ** 2, weights=weights[is_present])
            scale[column] = math.sqrt(variance)
    return Scaler(mean, scale)


@dataclass(frozen=True)
class KerasClassifier:
    """One network's `variables`, for an `architecture` that other networks may share."""

    architecture: Architecture
    variables: Variables
    scaler: Scaler
    device: str = "cpu"  # on which it was trained, and scores
    best_epoch: int = 0
    learning_curve: LearningCurve = field(default_factory=lambda: LearningCurve(unit="Epochs"))

    @property
    def model(self) -> keras.Model:
        """The shared Keras model, which has this network's weights until another accesses it."""
        with keras_runtime.select_device("cpu"):
            return self.architecture.assign_variables(self.variables)

    def score(self, inputs: np.ndarray) -> np.ndarray:
        """Return the logit of each row of `inputs`."""
        return self.architecture.score(self.variables, self.scaler.standardise(inputs), self.device)

    def save(self, directory: Path) -> None:
        """Write the Keras model and the scaler to `directory`."""
        self.model.save(directory / MODEL_FILE)
        scaler = {"mean": self.scaler.mean.tolist(), "scale": self.scaler.scale.tolist()}
        write_json(directory / SCALER_FILE, scaler)

    def summarise(self, test_examples: WeightedExamples, seed: int) -> ClassifierSummary:
        """Return the history, and the importances on `test_examples`, permuted with `seed`."""
        return ClassifierSummary(
            importance=compute_permutation_importance(self.score, test_examples, seed),
            importance_kind=PERMUTATION_IMPORTANCE,
            best_epoch=self.best_epoch,
            learning_curve=self.learning_curve,
            device=self.device,
            keras_backend=keras_runtime.BACKEND_NAME,
        )


def load_network(
    directory: Path, device: str, architecture: Architecture | None = None
) -> KerasClassifier:
    """Load the network in `directory` to score on `device`; only weights, given `architecture`."""
    scaler = read_json(directory / SCALER_FILE)
    with keras_runtime.select_device("cpu"):
        if architecture:
            architecture.model.load_weights(directory / MODEL_FILE)
        else:
            model = keras.saving.load_model(directory / MODEL_FILE, compile=False)
            architecture = Architecture(model, use_xla=False)
    return KerasClassifier(
        architecture,
        get_variables(architecture.model),
        Scaler(np.array(scaler["mean"]), np.array(scaler["scale"])),
        keras_runtime.choose_device(device),
    )


def serialize_model(model: keras.Model) -> dict[str, Any]:
    """Return the architecture of `model` as JSON data that is the same in every process.

    Keras's automatic names and object ids depend on what the process has built before.
    """
    text = json.dumps(keras.saving.serialize_keras_object(model))
    for index, name in enumerate(dict.fromkeys(re.findall(OBJECT_NAME_PATTERN, text))):
        text = text.replace(f'"{name}"', f'"part{index}"')
    return json.loads(re.sub(r', "shared_object_id": \d+', "", text))

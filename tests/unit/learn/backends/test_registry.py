"""The back-end protocol and its registry."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
import pytest

from hepmill.config import schema
from hepmill.contracts.training import SCORE, ClassifierParameters, ClassifierSummary
from hepmill.learn.backends.base import ClassifierBackend
from hepmill.learn.backends.network import NetworkBackend
from hepmill.learn.backends.registry import BACKENDS
from hepmill.learn.network_parameters import NetworkParameters
from hepmill.store.filenames import SCORES_FILE
from hepmill.store.store import Store
from tests.helpers.tasks import run_in_process
from tests.helpers.training import create_parameters
from tests.helpers.training_tasks import create_fold_tasks, create_score_task, publish_samples

PLANNING_KEYS = {"regions", "fit", "left_out", "fixed"}  # they do not change a trained model
COMMON_KEYS = {"kind": "new", "features": ["x"], "parameterised": False}


class LinearParameters(ClassifierParameters):
    scale: float


@dataclass
class LinearClassifier:
    coefficients: np.ndarray

    def score(self, inputs):
        return inputs @ self.coefficients

    def save(self, directory):
        np.save(directory / "coefficients.npy", self.coefficients)

    def summarise(self, test_examples, seed):
        return ClassifierSummary(device="cpu")


class LinearBackend(ClassifierBackend[LinearParameters]):
    parameters_type = LinearParameters

    def fit_many(self, parameters, problems, context):
        for index, problem in enumerate(problems):
            examples = problem.training
            signed_weights = np.where(examples.is_signal, examples.weight, -examples.weight)
            yield index, LinearClassifier(parameters.scale * (signed_weights @ examples.inputs))

    def load(self, directory, device="cpu", template=None):
        return LinearClassifier(np.load(directory / "coefficients.npy"))


class NormalisedNetworkBackend(NetworkBackend[NetworkParameters]):
    parameters_type = NetworkParameters

    def build_model(self, parameters, input_count, context):
        from hepmill.learn.keras_runtime import keras, layers

        hidden = [layers.Dense(8, "tanh"), layers.LayerNormalization()]
        return keras.Sequential([keras.Input((input_count,)), *hidden, layers.Dense(1)])


@pytest.mark.parametrize(
    ("backend", "keys"),
    [
        (LinearBackend(), {"scale": 2}),
        (
            NormalisedNetworkBackend(),
            {"learning_rate": 0.05, "batch_size": 64, "max_epochs": 3, "patience": 3},
        ),
    ],
    ids=["linear", "network"],
)
def test_new_backend_trains_and_scores(backend, keys, tmp_path, monkeypatch):
    monkeypatch.setitem(BACKENDS, "new", backend)
    store = Store(tmp_path)
    samples = publish_samples(store)
    fold_tasks = create_fold_tasks(samples, backend.parameters_type(**COMMON_KEYS, **keys))
    for task in fold_tasks:
        run_in_process(task, store)

    artifact = run_in_process(create_score_task(samples, fold_tasks), store)

    assert all(fold.test_scores.auc > 0.65 for fold in SCORE.read_result(artifact).fold_results)
    signal_scores, background_scores = np.split(np.load(artifact.directory / SCORES_FILE)["raw"], 2)
    assert signal_scores.mean() > background_scores.mean()


def test_backends_cover_trainable_study_keys():
    """A key that `parameters_type` lacks would be accepted in a study, and have no effect."""
    method_types = get_args(get_args(schema.AnyMethod)[0])
    study_keys = {
        get_args(method_type.model_fields["kind"].annotation)[0]: list_keys(method_type)
        for method_type in method_types
        if issubclass(method_type, schema.TrainableMethod)
    }
    backend_keys = {kind: list_keys(backend.parameters_type) for kind, backend in BACKENDS.items()}
    assert backend_keys == study_keys


def list_keys(model_type):
    return {info.alias or name for name, info in model_type.model_fields.items()} - PLANNING_KEYS


def test_select_parameters_ignores_new_study_key():
    class ExtendedMethod(schema.XGBoostMethod):
        colour: str = "red"

    method = ExtendedMethod(kind="xgboost", features=["x"], fit=True)
    parameters = BACKENDS["xgboost"].select_parameters(method)
    assert parameters.model_dump() == create_parameters("xgboost").model_dump()

"""Training on a real GPU. These need only the training libraries, and skip without a GPU."""

import shutil

import numpy as np
import pytest

from hepmill.learn.backends.base import TrainingContext, TrainingProblem
from hepmill.learn.backends.registry import get_backend
from hepmill.learn.examples import WeightedExamples
from hepmill.learn.models import TrainedModel, load_model
from tests.helpers.training import create_parameters, fit_classifier

pytestmark = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs an NVIDIA GPU")

ROW_COUNT = 20_000
METHOD_KEYS = {
    "xgboost": {"candidates": 3},
    "dnn": {"max_epochs": 8},
    "set": {"objects": {"jets": 3}, "max_epochs": 8},
}


def require_cuda_build(kind):
    if not all(get_backend(kind).probe_gpu().values()):
        pytest.skip("needs this library's build for CUDA")


def draw_examples(seed, input_count):
    is_signal = np.arange(ROW_COUNT) % 2 == 0
    inputs = np.random.default_rng(seed).normal(
        1 + is_signal[:, None] / 2, 1, (ROW_COUNT, input_count)
    )
    weights = np.ones(ROW_COUNT, np.float32)
    return WeightedExamples(np.abs(inputs).astype(np.float32), is_signal, weights)


def create_custom_parameters():
    from hepmill.learn.keras_classifier import serialize_model
    from hepmill.learn.keras_runtime import keras, layers

    hidden = [layers.Dense(16, "relu"), layers.BatchNormalization(), layers.Dropout(0.1)]
    model = keras.Sequential([*hidden, layers.Dense(1, "sigmoid")])
    return create_parameters("keras", ["x", "y"], model=serialize_model(model), max_epochs=8)


@pytest.mark.parametrize("kind", METHOD_KEYS)
def test_gpu_auc_matches_cpu(kind, tmp_path):
    require_cuda_build(kind)
    parameters = create_parameters(kind, **METHOD_KEYS[kind])
    expressions = get_backend(kind).input_spec(parameters).expressions
    training, validation, test = (draw_examples(seed, len(expressions)) for seed in range(3))
    aucs = {}
    for device in ("gpu", "cpu"):
        classifier = fit_classifier(parameters, TrainingProblem(training, validation, 1), device)
        assert classifier.summarise(test, 0).device == device
        scores = classifier.score(test.inputs)
        aucs[device] = test.compute_auc(scores)
        TrainedModel(kind, expressions, classifier).save(tmp_path / device)
        for scoring_device in ("cpu", "auto"):
            reloaded = load_model(tmp_path / device, device=scoring_device).classifier
            assert reloaded.score(test.inputs) == pytest.approx(scores, abs=0.02)
    assert aucs["cpu"] > 0.6
    assert aucs["gpu"] == pytest.approx(aucs["cpu"], abs=0.01)


@pytest.mark.parametrize("kind", ["dnn", "set", "keras"])
def test_stacked_networks_match_single_networks(kind, capsys):
    require_cuda_build(kind)
    if kind == "keras":
        parameters = create_custom_parameters()
    else:
        parameters = create_parameters(kind, **METHOD_KEYS[kind])
    backend = get_backend(kind)
    input_count = len(backend.input_spec(parameters).expressions)
    training, validation = (draw_examples(seed, input_count) for seed in range(2))
    problems = [TrainingProblem(training, validation, seed) for seed in range(3)]

    stacked = dict(backend.fit_many(parameters, problems, TrainingContext("gpu")))

    log = capsys.readouterr().out
    assert "the mean of 3" in log
    assert "failed" not in log
    assert stacked[1].device == "gpu"
    expected = fit_classifier(parameters, problems[1], "gpu").learning_curve.validation
    assert stacked[1].learning_curve.validation[:3] == pytest.approx(expected[:3], abs=0.002)

"""Fit classifiers on synthetic rows. This imports only what a training task does."""

import subprocess
import sys

import numpy as np
import pydantic
import pytest

from hepmill.config.schema import AnyMethod
from hepmill.learn.backends.base import TrainingContext, TrainingProblem
from hepmill.learn.backends.registry import get_backend
from hepmill.learn.examples import WeightedExamples, draw_point_examples
from hepmill.learn.folds import assign_folds
from hepmill.learn.models import TrainedModel
from hepmill.physics.roc import compute_roc_auc

RELOAD_SCRIPT = """
import sys
import numpy as np
from hepmill.learn.models import load_model

sys.addaudithook(lambda event, _: event == "pickle.find_class" and sys.exit(event))
np.save("scores", load_model(".").score(dict(np.load("rows.npz"))))
"""


def create_parameters(kind, features=("x",), **keys):
    """Return the back end's parameters for a study's method with `kind`, `features` and `keys`."""
    table = {"kind": kind, "features": list(features), **keys}
    method = pydantic.TypeAdapter(AnyMethod).validate_python(table)
    return get_backend(kind).select_parameters(method)


def draw_gaussian_examples(seed, row_count):
    """Return `row_count` rows of three unit Gaussians, with the mean 1 for signal and else 0."""
    rng = np.random.default_rng(seed)
    is_signal = np.arange(row_count) % 2 == 0
    inputs = rng.normal(is_signal[:, None], 1, (row_count, 3)).astype(np.float32)
    return WeightedExamples(inputs, is_signal, rng.uniform(0.5, 1.5, row_count).astype(np.float32))


def fit_classifier(parameters, problem, device="cpu"):
    """Return the classifier with `parameters` for `problem`, trained on `device`."""
    backend = get_backend(parameters.kind)
    ((_, classifier),) = backend.fit_many(parameters, [problem], TrainingContext(device))
    return classifier


def fit_model(parameters, dataset, points=({},)):
    """Train with `parameters` on fold 1 of 3 of `dataset` at `points`, and validate on fold 2."""
    expressions = get_backend(parameters.kind).input_spec(parameters, list(points[0])).expressions
    folds = assign_folds(dataset, 3, 0)
    rng = np.random.default_rng(0)
    training, validation = (
        draw_point_examples(dataset, expressions, points, folds == fold, rng) for fold in (1, 2)
    )
    classifier = fit_classifier(parameters, TrainingProblem(training, validation, 1), "auto")
    return TrainedModel(parameters.kind, expressions, classifier)


def compute_test_auc(model, dataset):
    """Return the AUC of `model` on the fold of `dataset` that `fit_model` does not use."""
    test_mask = assign_folds(dataset, 3, 0) == 0
    scores = model.score(dataset.columns)[test_mask]
    return compute_roc_auc(scores, dataset.is_signal[test_mask], dataset.weight_fb[test_mask])


def assert_model_reloads(model, dataset, directory):
    """Assert that a new process loads `model` from `directory` without pickle, and scores alike."""
    model.save(directory)
    np.savez(directory / "rows.npz", **dataset.columns)
    subprocess.run([sys.executable, "-c", RELOAD_SCRIPT], cwd=directory, check=True)
    expected = model.score(dataset.columns)
    assert np.load(directory / "scores.npy") == pytest.approx(expected, abs=1e-5)

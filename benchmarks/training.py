"""Tuning and training, against the paper's literal recipe on the same events and the same split.

It also takes existing feature files: `python -m benchmarks.training FEATURES METHOD POINT...`.
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the libraries read it at import

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

import hepmill.learn.training  # noqa: F401  (so that no recipe's time includes imports)
from benchmarks.gpu_tasks import BACKGROUNDS, load_parameters
from hepmill.config.expressions import list_referenced_columns
from hepmill.formats.dataset import load_dataset
from hepmill.learn.backends.base import TrainingContext, TrainingProblem
from hepmill.learn.backends.dense_network import DenseNetworkParameters
from hepmill.learn.backends.registry import get_backend
from hepmill.learn.backends.trees import TreesParameters
from hepmill.learn.diagnostics import ScoreFunction
from hepmill.learn.examples import build_input_matrix, draw_point_examples
from hepmill.learn.folds import assign_folds
from hepmill.learn.keras_runtime import keras
from hepmill.physics.roc import compute_roc_auc

Recipe = Callable[[Any, TrainingProblem], ScoreFunction]

# The paper does not give its grid. This is the smallest that varies all eight hyper-parameters.
GRID = {
    "learning_rate": [0.05, 0.2],
    "max_depth": [4, 6],
    "min_child_weight": [1, 10],
    "subsample": [0.7, 1.0],
    "colsample_bytree": [0.7, 1.0],
    "gamma": [0, 1],
    "reg_alpha": [0, 1],
    "reg_lambda": [1, 10],
}
GRID_FOLD_COUNT = 3
TABLE_HEADER = (
    *("Point", "Method", "Rows", "Literal [s]", "hepmill [s]", "Ratio"),
    *("Literal AUC", "hepmill AUC"),
)


class RecipeTiming(TypedDict):
    """The CPU time, test AUC and training rows of one recipe."""

    seconds: float
    auc: float
    rows: int


def fit_literal_trees(parameters: TreesParameters, problem: TrainingProblem) -> ScoreFunction:
    """Run a grid search on `problem`, then boost with the limits in `parameters`."""
    training = problem.training
    validation = problem.validation
    search = GridSearchCV(
        XGBClassifier(n_jobs=1), GRID, scoring="roc_auc", cv=GRID_FOLD_COUNT, refit=False
    )
    search.fit(training.inputs, training.is_signal, sample_weight=training.weight)
    model = XGBClassifier(
        n_estimators=parameters.max_trees,
        n_jobs=1,
        early_stopping_rounds=parameters.early_stopping_rounds,
        eval_metric="auc",
        **search.best_params_,
    )
    model.fit(
        training.inputs,
        training.is_signal,
        sample_weight=training.weight,
        eval_set=[(validation.inputs, validation.is_signal)],
        sample_weight_eval_set=[validation.weight],
        verbose=False,
    )
    return lambda inputs: model.predict_proba(inputs)[:, 1]


def fit_literal_network(
    parameters: DenseNetworkParameters, problem: TrainingProblem
) -> ScoreFunction:
    """Train the network of `parameters` on `problem` with Keras's `fit` and default batch size."""
    training = problem.training
    validation = problem.validation
    keras.utils.set_random_seed(problem.seed)
    scaler = StandardScaler().fit(training.inputs)
    model = get_backend("dnn").build_model(parameters, training.inputs.shape[1], TrainingContext())
    model.compile(
        keras.optimizers.Adam(parameters.learning_rate),
        keras.losses.BinaryCrossentropy(from_logits=True),
        weighted_metrics=[keras.metrics.AUC(name="auc", from_logits=True)],
    )
    early_stopping = keras.callbacks.EarlyStopping(
        "val_auc", patience=parameters.early_stopping_epochs, mode="max", restore_best_weights=True
    )
    model.fit(
        scaler.transform(training.inputs),
        training.is_signal.astype(np.float32),
        sample_weight=training.weight,
        validation_data=(
            scaler.transform(validation.inputs),
            validation.is_signal.astype(np.float32),
            validation.weight,
        ),
        epochs=parameters.max_epochs,
        callbacks=[early_stopping],
        verbose=0,
    )
    return lambda inputs: model.predict(scaler.transform(inputs), 2048, verbose=0)[:, 0]


def fit_with_hepmill(parameters: Any, problem: TrainingProblem) -> ScoreFunction:
    """Train on `problem` with the back end of `parameters`."""
    backend = get_backend(parameters.kind)
    with contextlib.redirect_stdout(sys.stderr):
        ((_, classifier),) = backend.fit_many(parameters, [problem], TrainingContext())
    return classifier.score


RECIPES: dict[str, dict[str, Recipe]] = {
    "xgboost": {"literal": fit_literal_trees, "hepmill": fit_with_hepmill},
    "dnn": {"literal": fit_literal_network, "hepmill": fit_with_hepmill},
}


def time_recipe(
    features_directory: Path, point_name: str, method_name: str, recipe: Recipe
) -> RecipeTiming:
    """Time `recipe` for `method_name` at `point_name`, on the files in `features_directory`."""
    parameters = load_parameters(method_name)
    paths = [features_directory / f"{name}.h5" for name in (point_name, *BACKGROUNDS)]
    dataset = load_dataset(paths, list_referenced_columns(parameters.features), ())
    folds = assign_folds(dataset, 5, 1)
    rng = np.random.default_rng(1)
    training, validation = (
        draw_point_examples(dataset, parameters.features, [{}], row_mask, rng)
        for row_mask in (folds > 1, folds == 1)
    )
    start_cpu_seconds = time.process_time()
    score = recipe(parameters, TrainingProblem(training, validation, seed=1))
    seconds = time.process_time() - start_cpu_seconds

    test_mask = folds == 0
    scores = score(build_input_matrix(parameters.features, dataset.columns)[test_mask])
    auc = compute_roc_auc(scores, dataset.is_signal[test_mask], dataset.weight_fb[test_mask])
    return RecipeTiming(seconds=seconds, auc=auc, rows=training.row_count)


def _format_timings(literal: RecipeTiming, hepmill: RecipeTiming) -> list[str]:
    return [
        f"{hepmill['rows']:,}",
        f"{literal['seconds']:.1f}",
        f"{hepmill['seconds']:.1f}",
        f"**{literal['seconds'] / hepmill['seconds']:.1f}**",
        f"{literal['auc']:.4f}",
        f"{hepmill['auc']:.4f}",
    ]


def run_benchmark(work_directory: Path, worker_count: int | None) -> Iterator[str]:
    """Simulate in `work_directory` with `worker_count` workers, and yield the table of timings."""
    # `main` runs without the coordinator's libraries.
    from benchmarks.common import format_table
    from hepmill.workflow.loading import load_study
    from tests.helpers.measurement import measure_once, run_to_features

    study = load_study("dihiggs-met")
    output_directory = work_directory / "training" / "run"
    run_to_features(study, output_directory, worker_count)
    rows = []
    for point_name in study.point_names:
        for method_name, recipes in RECIPES.items():
            measure_recipe = functools.partial(
                time_recipe, output_directory / "features", point_name, method_name
            )
            timings = {
                name: measure_once(
                    output_directory.with_name(f"{point_name}-{method_name}-{name}.json"),
                    functools.partial(measure_recipe, recipe),
                )
                for name, recipe in recipes.items()
            }
            rows.append([f"`{point_name}`", f"`{method_name}`", *_format_timings(**timings)])
    yield format_table("Tuning and training one classifier", TABLE_HEADER, rows)


def main(features_directory: str, method_name: str, *point_names: str) -> None:
    """Print the timings of `method_name` at `point_names`, on the files in `features_directory`."""
    for point_name in point_names:
        for name, recipe in RECIPES[method_name].items():
            timing = time_recipe(Path(features_directory), point_name, method_name, recipe)
            print(point_name, name, timing, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

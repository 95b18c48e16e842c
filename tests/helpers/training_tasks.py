"""Training and scoring tasks on synthetic feature files."""

import numpy as np

from hepmill.contracts.training import (
    SCORE,
    TRAIN,
    TRAIN_BATCH_FUNCTION,
    ScoreInputs,
    ScoreParameters,
    TrainInputs,
    TrainParameters,
)
from hepmill.formats.features import write_features
from hepmill.learn.folds import list_cross_validation_splits
from hepmill.store.filenames import FEATURES_FILE
from hepmill.store.task import Batching, Stage, Task

SAMPLE_STAGE = Stage("collect", 0, "", "features")


def write_gaussian_features(path, mean, row_count):
    """Write `row_count` rows of a unit Gaussian x around `mean`, with regions `tail` and `core`."""
    x = np.random.default_rng(row_count).normal(mean, 1, row_count).astype(np.float32)
    columns = {"x": x, "weight": np.exp(x / 2, dtype=float), "event_id": np.arange(row_count)}
    with write_features(path) as writer:
        writer.append_rows(columns | {"tail": x > 2.5, "core": x > -1})
        writer.write_metadata({}, [], {})
    return path


def publish_samples(store):
    """Publish a signal and a background in `store`, and return their tasks."""
    tasks = []
    for mean in (1, 0):
        task = Task(SAMPLE_STAGE, f"mean {mean}", parameters={"mean": mean})
        staging_directory = store.create_attempt(task.key)
        write_gaussian_features(staging_directory / FEATURES_FILE, mean, 900)
        store.publish_artifact(staging_directory, {"key": task.key, "result": {}})
        tasks.append(task)
    return tasks


def create_train_parameters(classifier, split, fold_seed, seed, region_columns=()):
    """Return the parameters that train `classifier` on one point's `split` of `region_columns`.

    `fold_seed` assigns the folds, and `seed` draws the examples and initialises the model.
    """
    return TrainParameters(
        classifier=classifier,
        input_expressions=classifier.features,
        points=[{}],
        fold_count=split.fold_count,
        test_folds=split.test_folds,
        validation_folds=split.validation_folds,
        fold_seed=fold_seed,
        seed=seed,
        region_columns=region_columns,
    )


def create_fold_tasks(samples, classifier, region_columns=()):
    """Return each fold's `train` task of `classifier`, on `samples` in `region_columns`."""
    tasks = []
    for fold, split in enumerate(list_cross_validation_splits(3)):
        parameters = create_train_parameters(classifier, split, 1, fold, region_columns)
        inputs = TrainInputs.link_tasks(samples=samples)
        batching = Batching(TRAIN_BATCH_FUNCTION, classifier.kind)
        tasks.append(TRAIN.create_task("signal", parameters, inputs, batching=batching))
    return tasks


def create_score_task(samples, fold_tasks, region_columns=()):
    """Return the task that scores `samples` in `region_columns` with the models of `fold_tasks`."""
    parameters = ScoreParameters(point={}, region_columns=region_columns)
    inputs = ScoreInputs.link_tasks(samples=samples, fold_models=fold_tasks)
    return SCORE.create_task("signal", parameters, inputs)

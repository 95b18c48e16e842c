"""The `train` and `score` stages."""

from dataclasses import replace

import numpy as np
import pytest

from hepmill.contracts.training import TrainResult
from hepmill.execution.batch_runner import create_batch_task
from hepmill.learn import reading
from hepmill.learn.stages import draw_example_sets, score_events, train_batch
from hepmill.store.filenames import SCORES_FILE
from hepmill.store.store import Store
from tests.helpers.tasks import create_context, run_in_process
from tests.helpers.training import create_parameters
from tests.helpers.training_tasks import create_fold_tasks, create_score_task, publish_samples

CUTS = create_parameters("cuts")


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def get_file_digests(artifact):
    return {name: file["sha256"] for name, file in artifact.files.items()}


def test_train_batch_matches_single_task(store):
    tasks = create_fold_tasks(publish_samples(store), CUTS)
    run_in_process(create_batch_task(tasks, embed_members=False), store)
    batched_digests = get_file_digests(store.get_artifact(tasks[1].key))
    store.discard_artifact(tasks[1].key)
    assert get_file_digests(run_in_process(tasks[1], store)) == batched_digests


def test_scores_independent_of_block_size(store, tmp_path, monkeypatch):
    samples = publish_samples(store)
    fold_tasks = create_fold_tasks(samples, CUTS, ["core"])
    for task in fold_tasks:
        run_in_process(task, store)
    score_task = create_score_task(samples, fold_tasks, ["core"])
    expected = np.load(run_in_process(score_task, store).directory / SCORES_FILE)
    monkeypatch.setattr(reading, "BLOCK_ROWS", 37)

    score_events(create_context(score_task, store, tmp_path))

    actual = np.load(tmp_path / SCORES_FILE)
    assert len(np.unique(expected["raw"])) > 5
    assert all(np.array_equal(actual[name], expected[name]) for name in expected)


@pytest.mark.parametrize("can_stack", [True, False])
def test_gpu_batch_maps_networks_to_tasks(store, tmp_path, monkeypatch, capsys, can_stack):
    """The GPU's code path runs on the CPU."""
    from hepmill.learn import keras_runtime

    select_device = keras_runtime.select_device
    monkeypatch.setattr(keras_runtime, "select_device", lambda _: select_device("cpu"))
    monkeypatch.setattr(keras_runtime, "choose_device", lambda device: device)
    if not can_stack:
        monkeypatch.setattr(keras_runtime.ops, "vectorized_map", None)
    network = create_parameters("dnn", layers=[16], learning_rate=0.01, patience=2)
    contexts = [
        replace(create_context(task, store, tmp_path / task.key), device="gpu", thread_count=2)
        for task in create_fold_tasks(publish_samples(store), network)
    ]
    empty_test_set = contexts[0].parameters.model_copy(update={"test_folds": [7]})
    contexts.insert(1, replace(contexts[0], parameters=empty_test_set))

    results = dict(train_batch(contexts))

    log = capsys.readouterr().out
    assert ("the mean of 3" in log) == can_stack
    assert ("is retried" in log) != can_stack
    assert results.pop(1) == TrainResult(is_trained=False)
    assert len({result.example_count for result in results.values()}) == 3
    for index, result in results.items():
        (expected,) = draw_example_sets([contexts[index]])
        assert result.example_count == expected.training.row_count
        assert result.test_scores.auc > 0.7, result.learning_curve

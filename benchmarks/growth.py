"""Each stage after the detector, on `dihiggs-met` at `laptop` and on ten copies of its events."""

import functools
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import format_table
from hepmill.contracts.events import EVENT_ID_STRIDE
from hepmill.formats.dataset import join_samples
from hepmill.formats.features import Columns, read_features, write_features
from hepmill.learn.folds import assign_folds
from hepmill.store.filenames import FEATURES_FILE
from hepmill.store.seeds import derive_seed
from hepmill.store.store import Store
from hepmill.store.task import walk_graph
from hepmill.workflow.loading import load_study
from hepmill.workflow.run import Run
from tests.helpers.measurement import create_local_run, measure_once

POINT = "1250_375"
COPY_COUNT = 10
FOLD_COUNT = 3
STAGES = ("collect", "train", "score", "infer", "report")


def _create_run(copy_count: int, worker_count: int | None) -> Run:
    default_study = load_study("dihiggs-met")
    method = default_study.settings.methods["xgboost"].model_dump() | {"fit": True}
    changes = {
        "scales": {"grown": {"like": "laptop", "times": copy_count}},
        "methods": {"fit": method},
        "statistics": {"folds": FOLD_COUNT, "paper_protocol": False},
    }
    sample_names = (POINT, *default_study.background_names)
    study = load_study("dihiggs-met", scale="grown", changes=changes, only=sample_names)
    return create_local_run(study, "report", worker_count)


def _assign_event_folds(event_ids: np.ndarray, seed: int) -> np.ndarray:
    dataset = join_samples([{"event_id": event_ids, "weight": event_ids}], [])
    return assign_folds(dataset, FOLD_COUNT, seed)


def _renumber_events(columns: Columns, chunk_index: int, seed: int) -> Columns:
    """Keep each copy in its original's fold, or a model would be validated on training events."""
    old_ids, event_index = np.unique(columns["event_id"], return_inverse=True)
    candidate_ids = chunk_index * EVENT_ID_STRIDE + np.arange(2 * FOLD_COUNT * len(old_ids) + 100)
    old_folds = _assign_event_folds(old_ids, seed)
    candidate_folds = _assign_event_folds(candidate_ids, seed)
    new_ids = old_ids.copy()
    for fold in range(FOLD_COUNT):
        fold_mask = old_folds == fold
        new_ids[fold_mask] = candidate_ids[candidate_folds == fold][: np.count_nonzero(fold_mask)]
    return columns | {"event_id": new_ids[event_index]}


def _publish_copies(source_run: Run, run: Run) -> None:
    """Publish copies of the selected events of `source_run` as the `select` artifacts of `run`."""
    source_samples = source_run.create_plan().samples
    source_run.build_tasks(
        [task for sample in source_samples.values() for task in sample.selection_tasks]
    )
    store = run.builder.store
    seed = derive_seed(run.study.settings.seed, "", "folds")
    for name, sample in run.create_plan().samples.items():
        source_tasks = source_samples[name].selection_tasks
        for chunk_index, task in enumerate(sample.selection_tasks):
            source_key = source_tasks[chunk_index % len(source_tasks)].key
            source = source_run.builder.store.get_artifact(source_key)
            columns = read_features(source.directory / FEATURES_FILE)
            attempt_directory = store.create_attempt(task.key)
            with write_features(attempt_directory / FEATURES_FILE) as writer:
                writer.append_rows(_renumber_events(columns, chunk_index, seed))
            store.publish_artifact(attempt_directory, source.manifest | {"key": task.key})


def _measure_costs(directory: Path, copy_count: int, worker_count: int | None) -> dict[str, Any]:
    run = _create_run(copy_count, worker_count)
    store = Store(directory / "store")
    run.builder.store = store
    _publish_copies(_create_run(1, worker_count), run)
    summary = run.execute(directory / "out")
    run.require_success()
    tasks = walk_graph(run.list_targets())
    cpu_seconds = {}
    peak_memory_mb = {}
    for stage in STAGES:
        keys = [task.key for task in tasks if task.stage.name == stage]
        manifests = [store.get_artifact(key).manifest for key in keys]
        cpu_seconds[stage] = sum(manifest["cpu_seconds"] for manifest in manifests)
        peak_memory_mb[stage] = max(manifest["peak_memory_mb"] for manifest in manifests)
    shutil.rmtree(directory)
    row_count = sum(sample.row_count for sample in summary.samples.values())
    return {"row_count": row_count, "cpu_seconds": cpu_seconds, "peak_memory_mb": peak_memory_mb}


def run_benchmark(work_directory: Path, worker_count: int | None) -> Iterator[str]:
    """Yield the table of each stage's cost at both sizes, measured in `work_directory`."""
    directory = work_directory / "growth"
    small, large = (
        measure_once(
            directory / f"{count}.json",
            functools.partial(_measure_costs, directory / str(count), count, worker_count),
        )
        for count in (1, COPY_COUNT)
    )
    rows = [
        [
            f"`{stage}`",
            f"{small['cpu_seconds'][stage]:,.0f}",
            f"{large['cpu_seconds'][stage]:,.0f}",
            f"**{large['cpu_seconds'][stage] / small['cpu_seconds'][stage]:.1f}**",
            f"{small['peak_memory_mb'][stage]:,.0f}",
            f"{large['peak_memory_mb'][stage]:,.0f}",
        ]
        for stage in STAGES
    ]
    large_label = f"At × {COPY_COUNT}"
    header = ["Stage", "CPU [s]", large_label, "Ratio", "Largest task [MB]", large_label]
    yield format_table(f"From {small['row_count']:,} rows to {large['row_count']:,}", header, rows)

"""The remaining cost that `run --estimate` forecasts, against the measured one."""

import functools
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.common import format_table
from hepmill.store.store import Store
from hepmill.store.task import walk_graph
from hepmill.workflow.cost_model import get_manifest_cost
from hepmill.workflow.estimate import build_trial, estimate_run, list_trial_targets
from hepmill.workflow.loading import load_study
from tests.helpers.measurement import create_local_run, measure_once

STUDIES = ("dilepton", "monojet", "starter", "dihiggs-met")
COLUMN_TITLES = {"cpu_seconds": "CPU [s]", "wall_seconds": "Wall time [s]", "disk_mb": "Disk [MB]"}


def _create_trial_store(study_name: str, root: Path, worker_count: int | None) -> Store:
    """Return a new store in `root` that holds only the trial of `study_name`."""
    run = create_local_run(load_study(study_name), "report", worker_count)
    store = Store(root)
    for task in walk_graph(list_trial_targets(run, build_trial(run))):
        if run.builder.is_stored(task.key):
            source = run.builder.store.get_artifact(task.key).directory
            shutil.copytree(source, store.get_artifact(task.key).directory)
    return store


def _measure_forecast(study_name: str, directory: Path, worker_count: int | None) -> dict[str, Any]:
    shutil.rmtree(directory, ignore_errors=True)
    store = _create_trial_store(study_name, directory / "store", worker_count)
    run = create_local_run(load_study(study_name), "report", worker_count)
    run.builder.store = store
    forecast = estimate_run(run)
    pending_tasks = run.builder.list_pending(run.list_targets())
    start_time = time.monotonic()
    run.execute(directory / "out")
    wall_seconds = time.monotonic() - start_time
    run.require_success()
    costs = [get_manifest_cost(store.get_artifact(task.key).manifest) for task in pending_tasks]
    shutil.rmtree(directory)
    return {
        "trial_cpu_seconds": sum(forecast.cpu_seconds.values()) - forecast.left_cpu_seconds,
        "forecast": {
            "cpu_seconds": forecast.left_cpu_seconds,
            "wall_seconds": forecast.left_wall_seconds,
            "disk_mb": forecast.left_disk_bytes / 1e6,
        },
        "measured": {
            "cpu_seconds": sum(cost.cpu_seconds for cost in costs),
            "wall_seconds": wall_seconds,
            "disk_mb": sum(cost.disk_bytes for cost in costs) / 1e6,
        },
    }


def run_benchmark(work_directory: Path, worker_count: int | None) -> Iterator[str]:
    """Yield the table of runs in `work_directory` on `worker_count` workers."""
    rows = []
    for study_name in STUDIES:
        directory = work_directory / "forecasts" / study_name
        measure_forecast = functools.partial(_measure_forecast, study_name, directory, worker_count)
        measurement = measure_once(directory.with_suffix(".json"), measure_forecast)
        row = [f"`{study_name}`", f"{measurement['trial_cpu_seconds']:.0f}"]
        for quantity in COLUMN_TITLES:
            forecast = measurement["forecast"][quantity]
            measured = measurement["measured"][quantity]
            row.append(f"{forecast:.3g} / {measured:.3g} ({forecast / measured - 1:+.0%})")
        rows.append(row)
    yield format_table("Forecasts", ["Study", "The trial's CPU [s]", *COLUMN_TITLES.values()], rows)

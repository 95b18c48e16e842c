"""The overhead of the coordinator and the store, apart from the physics."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.common import TOP_PAIRS, format_table
from hepmill.config.copy import copy_study
from hepmill.execution.batch_runner import BATCH, BatchParameters
from hepmill.store.atomic import read_json
from hepmill.store.store import Store
from hepmill.store.task import Task, walk_graph
from hepmill.toolchain.location import get_toolchains_directory
from hepmill.workflow.loading import load_study
from tests.helpers.measurement import create_local_run, run_to_features

TRIVIAL_TASK_COUNT = 10_000
LARGE_SCALE_TEXT = '\n[scales.large]\nlike = "laptop"\ntimes = 290\n'
CHUNK_STAGES = ("generate", "simulate", "select")
HEPMILL_COMMAND = [sys.executable, "-m", "hepmill"]


class StartupCost(NamedTuple):
    """The time until a run's first task starts, and the coordinator's peak memory until then."""

    seconds: float
    peak_memory_mb: float


def _measure_startup(directory: Path, variables: Mapping[str, str]) -> StartupCost:
    study_path = copy_study(load_study("dihiggs-met"), directory / "study")
    study_path.write_text(study_path.read_text() + LARGE_SCALE_TEXT)
    command = [*HEPMILL_COMMAND, "run", "study", "--scale", "large", "--no-shipped-events"]
    peak_memory_mb = 0.0
    start_time = time.monotonic()
    with psutil.Popen(command, cwd=directory, env=variables, stderr=subprocess.DEVNULL) as process:
        while not any(directory.glob("home/store-*/attempts/*")):
            peak_memory_mb = max(peak_memory_mb, process.memory_info().rss / 1e6)
            time.sleep(0.05)
        seconds = time.monotonic() - start_time
        process.terminate()
    return StartupCost(seconds, peak_memory_mb)


def _create_empty_artifacts(store: Store) -> int:
    """Create a directory, all that `status` reads, for each task of the run; return the count."""
    keys = read_json(next(store.root.parent.glob("runs/*/tasks.json")))
    for key in keys:
        store.get_artifact(key).directory.mkdir(parents=True, exist_ok=True)
    return len(keys)


def _measure_status_seconds(variables: Mapping[str, str]) -> float:
    start_time = time.monotonic()
    subprocess.run([*HEPMILL_COMMAND, "status"], env=variables, check=True, capture_output=True)
    return time.monotonic() - start_time


def _create_trivial_task(index: int) -> Task:
    """Return a batch with no members, which is validated and published like any task."""
    parameters = BatchParameters(function="", members=[], embed_members=False, nonce=str(index))
    return BATCH.create_task("", parameters)


def _measure_trivial_task_seconds(store: Store, worker_count: int | None) -> float:
    """Return the wall time per task to submit it to Parsl, fork it and publish it to `store`."""
    run = create_local_run(load_study(TOP_PAIRS), "report", worker_count)
    run.builder.store = store
    tasks = [_create_trivial_task(index) for index in range(TRIVIAL_TASK_COUNT)]
    start_time = time.monotonic()
    run.build_tasks(tasks)
    run.require_success()
    return (time.monotonic() - start_time) / TRIVIAL_TASK_COUNT


def _count_files_per_chunk(directory: Path, worker_count: int | None) -> float:
    run, _ = run_to_features(load_study(TOP_PAIRS), directory / "out", worker_count)
    tasks = [task for task in walk_graph(run.list_targets()) if task.stage.name in CHUNK_STAGES]
    artifacts = (run.builder.store.get_artifact(task.key) for task in tasks)
    file_count = sum(len(list(artifact.directory.glob("*"))) for artifact in artifacts)
    return file_count / sum(sample.chunk_count for sample in run.study.samples.values())


def run_benchmark(work_directory: Path, worker_count: int | None) -> Iterator[str]:
    """Yield the table of overheads with `worker_count` workers, measured in `work_directory`."""
    directory = work_directory / "scale"
    home_directory = directory / "home"
    shutil.rmtree(directory, ignore_errors=True)
    home_directory.mkdir(parents=True)
    (home_directory / "toolchains").symlink_to(get_toolchains_directory())
    variables = os.environ | {"HEPMILL_HOME": str(home_directory)}

    startup = _measure_startup(directory, variables)
    task_count = _create_empty_artifacts(Store(home_directory / "store-v1"))
    status_seconds = _measure_status_seconds(variables)
    task_seconds = _measure_trivial_task_seconds(Store(directory / "trivial"), worker_count)
    files_per_chunk = _count_files_per_chunk(directory, worker_count)
    rows = [
        (f"a run of {task_count:,} tasks, until the first starts", f"{startup.seconds:.1f} s"),
        ("its coordinator's memory", f"{startup.peak_memory_mb:.0f} MB"),
        ("`status`, with all of them in the store", f"{status_seconds:.2f} s"),
        (f"each of {TRIVIAL_TASK_COUNT:,} trivial tasks", f"{1000 * task_seconds:.1f} ms"),
        ("files in the store for each chunk", f"{files_per_chunk:.1f}"),
    ]
    yield format_table("Large runs", ("Quantity", "Measured"), rows)
    shutil.rmtree(directory)

"""Kill a run's processes at random times, and compare its results with an uninterrupted run's."""

import functools
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.common import format_table
from tests.helpers.kills import PROCESS_ROLES, Kill, KillableRun, inject_kills, read_stage_seconds
from tests.helpers.measurement import measure_once

STAGES = (
    *("compile", "survey", "refine", "generate", "pilot", "simulate"),
    *("select", "collect", "train", "score", "infer", "report"),
)
MIN_KILL_COUNT = 200
MAX_KILLS_PER_STAGE = 3  # in one run


def _run_with_kills(directory: Path, seed: int, reference_run: KillableRun) -> dict[str, Any]:
    shutil.rmtree(directory, ignore_errors=True)
    kills = inject_kills(
        KillableRun(directory),
        STAGES * MAX_KILLS_PER_STAGE,
        read_stage_seconds(reference_run.store),
        seed,
        reference_run.output_directory,
    )
    shutil.rmtree(directory)
    return {"kills": kills}


def run_benchmark(work_directory: Path, worker_count: int | None) -> Iterator[str]:
    """Yield the table of kills by process and stage. It ignores `worker_count`, and uses two."""
    directory = work_directory / "kills"
    reference_run = KillableRun(directory / "reference")
    reference_run.start_coordinator()
    reference_run.wait_for_success()
    kill_counts = Counter[Kill]()
    run_count = 0
    while kill_counts.total() < MIN_KILL_COUNT:
        run_count += 1
        measurement = measure_once(
            directory / f"{run_count}.json",
            functools.partial(
                _run_with_kills, directory / str(run_count), run_count, reference_run
            ),
        )
        kill_counts.update(map(Kill._make, measurement["kills"]))
    rows = [[role, *(kill_counts[Kill(stage, role)] for stage in STAGES)] for role in PROCESS_ROLES]
    title = (
        f"{kill_counts.total()} kills in {run_count} runs, all with an uninterrupted run's results"
    )
    yield format_table(title, ["Killed", *STAGES], rows)

"""The fraction of a run's wall time during which the cores run tasks. It needs a quiet machine."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import TOP_PAIRS, format_table
from hepmill.workflow.loading import load_study
from tests.helpers.measurement import measure_once, run_to_features


def run_benchmark(work_directory: Path, worker_count: int | None) -> Iterator[str]:
    """Yield the table for a run with a new seed, in `work_directory` on `worker_count` workers."""
    output_directory = work_directory / "hepmill" / "occupancy"

    def measure_run() -> dict[str, float]:
        run_to_features(load_study(TOP_PAIRS), output_directory, worker_count)  # the set-up stages
        study = load_study(TOP_PAIRS, seed=time.time_ns(), scale="occupancy")
        start_time = time.monotonic()
        run, samples = run_to_features(study, output_directory, worker_count)
        return {
            "wall": time.monotonic() - start_time,
            "cpu": sum(sample["cpu_seconds"] for sample in samples.values()),
            "cores": run.site.worker_count,
        }

    usage = measure_once(work_directory / "occupancy.json", measure_run)
    occupancy = usage["cpu"] / usage["wall"] / usage["cores"]
    row = [usage["cores"], f"{usage['wall']:.0f}", f"{usage['cpu']:.0f}", f"**{occupancy:.0%}**"]
    header = ["Cores", "Wall time [s]", "Tasks' CPU time [s]", "Occupancy"]
    yield format_table("Core occupancy", header, [row])

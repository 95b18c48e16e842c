"""The coverage of `z_error` for each distribution of weights, in toy samples."""

import functools
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from benchmarks.common import format_table
from tests.helpers.coverage_toys import WEIGHT_DISTRIBUTIONS, measure_coverage
from tests.helpers.measurement import measure_once

TOY_COUNT = 300
MEAN_COUNTS = (0.5, 3, 20, 200)  # of simulated events in the bin
HEADER = (
    "Weights",
    "Mean events in the bin",
    "Within 1σ",
    "Within 2σ",
    "B within √Σw² alone",
    "Flagged",
    "Median `z_error` ÷ `z`",
)


def _measure_case(distribution: str, mean_count: float) -> dict[str, float]:
    return asdict(measure_coverage(distribution, mean_count, TOY_COUNT))


def run_benchmark(work_directory: Path, worker_count: int | None) -> Iterator[str]:
    """Yield the table of coverages, which are cached in `work_directory`. It runs on one core."""
    rows = []
    for distribution in WEIGHT_DISTRIBUTIONS:
        for mean_count in MEAN_COUNTS:
            cache_path = work_directory / "coverage" / f"{distribution} {mean_count}.json"
            coverage = measure_once(
                cache_path, functools.partial(_measure_case, distribution, mean_count)
            )
            cells = [f"{fraction:.0%}" for fraction in coverage.values()]
            rows.append([distribution, f"{mean_count:g}", *cells])
    yield format_table("Coverage", HEADER, rows)

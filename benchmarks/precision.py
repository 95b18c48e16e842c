"""The CPU time that `--precision` needs for the error of uniformly larger samples."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.common import format_table
from hepmill.config.study import ResolvedStudy
from hepmill.planning.graph import Plan
from hepmill.report.summary import RunSummary
from hepmill.store.task import Task
from hepmill.workflow.adaptive import (
    AdaptiveOutcome,
    AdaptiveStrategy,
    ChunkRequest,
    PlanExtension,
    RoundResults,
)
from hepmill.workflow.loading import load_study
from hepmill.workflow.precision import PrecisionStrategy
from tests.helpers.measurement import create_local_run, measure_once

STUDY = "dihiggs-met"
METHOD = "xgboost"
SYSTEMATIC = 0.15
EVENT_FACTOR = 5


@dataclass(frozen=True)
class UniformStrategy:
    """Multiplies the chunks of all samples by `factor`. Like `--precision`, it retrains nothing."""

    factor: int

    def select_initial_points(self, study: ResolvedStudy) -> Sequence[str]:
        """Return all points of `study`."""
        return study.point_names

    def list_required_tasks(self, study: ResolvedStudy, plan: Plan) -> list[Task]:
        """Return no task, since the extension depends on no result."""
        return []

    def propose(self, results: RoundResults) -> PlanExtension:
        """Return all additional chunks, unless `results` has them already."""
        if results.extensions:
            return PlanExtension()
        requests = [
            ChunkRequest(name, (self.factor - 1) * sample.chunk_count)
            for name, sample in results.study.samples.items()
        ]
        return PlanExtension(requests)

    def summarise_rounds(self, results: RoundResults) -> AdaptiveOutcome:
        """Return an empty outcome."""
        return AdaptiveOutcome()


def _load_single_method_study() -> ResolvedStudy:
    other_methods = dict.fromkeys(load_study(STUDY).settings.methods.keys() - {METHOD})
    statistics = {"systematics": [SYSTEMATIC], "paper_protocol": False}
    return load_study(STUDY, changes={"methods": other_methods, "statistics": statistics})


def _compute_largest_error(summary: RunSummary) -> float:
    return max(row.z_error / row.z for row in summary.significances)


def _sum_cpu_seconds(summary: RunSummary) -> float:
    return sum(sample.cpu_seconds for sample in summary.samples.values())


def _compare_strategies(output_directory: Path, worker_count: int | None) -> dict[str, Any]:
    """Return the `results.json` of the scale, of uniformly larger samples and of `--precision`."""
    study = _load_single_method_study()

    def run_study(strategy: AdaptiveStrategy | None) -> RunSummary:
        run = create_local_run(study, "infer", worker_count, strategy=strategy)
        summary = run.execute(output_directory)
        run.require_success()
        return summary

    summaries = {"initial": run_study(None), "uniform": run_study(UniformStrategy(EVENT_FACTOR))}
    target_error = _compute_largest_error(summaries["uniform"])
    summaries["adaptive"] = run_study(PrecisionStrategy(target_error))
    return {name: summary.model_dump(mode="json") for name, summary in summaries.items()}


def _format_row(title: str, summary: RunSummary, cpu_seconds: float) -> list[str]:
    significances = [f"{row.z:.2f} ± {row.z_error:.2f}" for row in summary.significances]
    return [title, *significances, f"{_compute_largest_error(summary):.1%}", f"{cpu_seconds:,.0f}"]


def run_benchmark(work_directory: Path, worker_count: int | None) -> Iterator[str]:
    """Yield the table of runs in `work_directory` on `worker_count` workers."""
    output_directory = work_directory / "precision"
    compare_strategies = functools.partial(_compare_strategies, output_directory, worker_count)
    measurements = measure_once(output_directory.with_suffix(".json"), compare_strategies)
    initial, uniform, adaptive = map(RunSummary.model_validate, measurements.values())
    adaptive_seconds = _sum_cpu_seconds(initial) + adaptive.precision.cpu_seconds
    rows = [
        _format_row("`quick`", initial, _sum_cpu_seconds(initial)),
        _format_row(f"every sample × {EVENT_FACTOR}", uniform, _sum_cpu_seconds(uniform)),
        _format_row("`--precision`", adaptive, adaptive_seconds),
    ]
    z_titles = [f"Z at `{row.point}`" for row in initial.significances]
    yield format_table(
        "Running to a precision", ["Run", *z_titles, "Largest error", "CPU [s]"], rows
    )

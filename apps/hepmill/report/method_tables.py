"""Tables of each method's cuts, its training, and its gain over the baseline."""

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from hepmill.contracts.training import CutStep
from hepmill.report.data import ReportData, average_folds, group_by
from hepmill.report.formatting import (
    KEY_HEADER,
    format_key,
    format_number,
    format_percent,
    format_with_error,
)
from hepmill.report.summary import SignificanceSummary
from hepmill.report.tables import CsvRecord, ReportTable

AUC_COLUMNS = ("training_auc", "held_out_auc", "auc_gap")


class _FoldCuts(NamedTuple):
    fold: int | None  # None for fixed cuts, which all folds share
    conditions: list[str]


class _Gain(NamedTuple):
    point: str
    method: str
    systematic: float
    baseline: str
    gain: float
    gain_error: float


def build_cuts_table(data: ReportData) -> ReportTable:
    """Return each method's rectangular cuts: the first fold's, and in the CSV file all folds'."""
    rows = []
    records = []
    for row in data.rows:
        for fold, conditions in _list_cuts(data, row):
            text = ", ".join(conditions)
            records.append({**row.key._asdict(), "fold": fold, "cuts": text})
            if fold in (None, 0):
                yields = [format_number(row.signal), format_number(row.background)]
                z = format_with_error(row.z, row.z_error)
                rows.append([*format_key(row.key), *yields, z, text or "none"])
    header = [*KEY_HEADER, "S", "B", "Z", "Cuts"]
    return ReportTable("cuts", header, rows, records, text_column_count=2, ends_in_text=True)


def _list_cuts(data: ReportData, row: SignificanceSummary) -> Iterator[_FoldCuts]:
    result = data.metadata.inferences[row.point][row.method]
    method = data.metadata.methods[row.method]
    if result.fixed_cuts:
        yield _FoldCuts(None, result.fixed_cuts)
    elif method.kind == "cuts":
        # An event's score is the number of steps that it passes.
        for fold, step_count in enumerate(row.score_thresholds or ()):
            steps = result.folds[fold].cut_steps or []
            applied_steps = steps if step_count is None else steps[: int(step_count)]
            yield _FoldCuts(fold, _format_conditions(applied_steps, method.features))


def _format_conditions(steps: Sequence[CutStep], features: Sequence[str]) -> list[str]:
    """Return the tightest of `steps` on each side of each of `features`, as expressions."""
    # A later step on the same side of a feature is always the tighter one.
    bounds = {(column, sign): sign * limit for column, sign, limit in steps}
    return [
        f"{features[column]} {'<=' if sign > 0 else '>='} {bound:.4g}"
        for (column, sign), bound in sorted(bounds.items())
    ]


def build_training_table(data: ReportData) -> ReportTable:
    """Return each classifier's AUC on its training and its test folds, and its CPU time."""
    inferences = data.metadata.inferences
    # The points share the CPU time of a model that is trained on the full scan.
    point_counts = Counter(
        (method, task_key)
        for results in inferences.values()
        for method, result in results.items()
        for task_key in result.learning_seconds
    )
    rows = []
    records: list[CsvRecord] = []
    for point, results in inferences.items():
        for method, result in results.items():
            if not result.folds:
                continue
            training_auc = np.array([scores.auc for scores in result.training_scores])
            test_auc = np.array([scores.auc for scores in result.test_scores])
            aucs = np.array([training_auc, test_auc, training_auc - test_auc])
            means, errors = average_folds(aucs.T)
            row_count = float(np.mean([fold.example_count or 0 for fold in result.folds]))
            cpu_seconds = sum(
                seconds / point_counts[method, task_key]
                for task_key, seconds in result.learning_seconds.items()
            )
            auc_cells = map(format_with_error, means, errors, strict=True)
            cost_cells = [format_number(row_count, ".0f"), format_number(cpu_seconds, ".0f")]
            rows.append([point, method, *auc_cells, *cost_cells])
            record: dict[str, str | float] = {"point": point, "method": method}
            for column, mean, error in zip(AUC_COLUMNS, means, errors, strict=True):
                record |= {column: mean, f"{column}_error": error}
            records.append(record | {"examples": row_count, "cpu_seconds": cpu_seconds})
    header = ["Point", "Method", "Training AUC", "Test AUC", "Difference", "Rows", "CPU [s]"]
    return ReportTable("training", header, rows, records, text_column_count=2)


def build_gain_table(data: ReportData) -> ReportTable:
    """Return each method's Z over the best baseline's: its median and range over the points."""
    all_gains = list(_compute_gains(data))
    rows = []
    groups = group_by(all_gains, attrgetter("method", "systematic"))
    for (method, systematic), gains in groups.items():
        values = np.array([gain.gain for gain in gains])
        # The points' errors or their standard deviation, whichever is larger.
        deviation = max(np.median([gain.gain_error for gain in gains]), values.std())
        median_error = deviation * np.sqrt(np.pi / 2 / len(gains))
        median = format_with_error(np.median(values), median_error)
        extremes = [
            f"{format_with_error(gain.gain, gain.gain_error)} at {gain.point}"
            for gain in (gains[values.argmin()], gains[values.argmax()])
        ]
        rows.append([method, format_percent(systematic), str(len(gains)), median, *extremes])
    header = ["Method", "Systematic", "Points", "Median gain", "Minimum", "Maximum"]
    return ReportTable("gains", header, rows, [gain._asdict() for gain in all_gains])


def _compute_gains(data: ReportData) -> Iterator[_Gain]:
    """Yield the gains. Their errors take the two Z as independent, and so are conservative."""
    baseline_methods = data.metadata.baseline_methods
    if not baseline_methods:
        return
    significances = [row for row in data.rows if row.z]
    for rows in group_by(significances, attrgetter("point", "systematic")).values():
        baseline_rows = [row for row in rows if row.method in baseline_methods]
        if baseline_rows:
            baseline = max(baseline_rows, key=attrgetter("z"))
            for row in rows:
                if row.method not in baseline_methods:
                    yield _compute_gain(row, baseline)


def _compute_gain(row: SignificanceSummary, baseline: SignificanceSummary) -> _Gain:
    assert row.z and baseline.z
    gain = row.z / baseline.z
    relative_error = np.hypot((row.z_error or 0) / row.z, (baseline.z_error or 0) / baseline.z)
    return _Gain(*row.key, baseline.method, gain, float(gain * relative_error))

"""The table and figure of the steps from the cross-validated to the test-split threshold."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np
from matplotlib.axes import Axes

from hepmill.contracts.inference import CROSS_VALIDATED, TEST_SPLIT
from hepmill.report.comparison import collect_reference_z
from hepmill.report.data import ProtocolSteps, ReportData, group_by
from hepmill.report.figures import GUIDE_LINE, MethodStyles, escape_label, format_systematic_title
from hepmill.report.formatting import KEY_HEADER, MISSING_VALUE, format_key, format_number
from hepmill.report.tables import ReportTable

STEP_TITLES = {
    CROSS_VALIDATED: "Cross-validated",
    "no_floors": "No minimum yields",
    "own_events": "No cross-validation",
    "one_fold": "Single fold",
    TEST_SPLIT: "Test split",
    "reference_cross_sections": "Reference cross sections",
}
CENTRAL_QUANTILES = (0.16, 0.5, 0.84)


def _select_step_titles(rows: Sequence[ProtocolSteps]) -> dict[str, str]:
    """Return the titles of the steps at which any of `rows` has a nonzero Z."""
    return {
        step: title
        for step, title in STEP_TITLES.items()
        if any(row.z_by_step.get(step) for row in rows)
    }


def _compute_selection_bias(row: ProtocolSteps) -> float | None:
    """Return the fraction of the single-fold Z that is due to choosing on the reported events."""
    unbiased_z = row.z_by_step.get("no_floors")
    biased_z = row.z_by_step.get("one_fold")
    if unbiased_z is None or not biased_z:
        return None
    return 1 - unbiased_z / biased_z if unbiased_z else 0.0


def build_steps_table(data: ReportData) -> ReportTable:
    """Return Z at each step, with the published Z if `data` has any."""
    reference_z = collect_reference_z(data)
    step_titles = _select_step_titles(data.protocol_steps)
    rows = []
    records = []
    for row in data.protocol_steps:
        published = reference_z.get(row.key)
        bias = _compute_selection_bias(row)
        cells = format_key(row.key)
        cells += [format_number(row.z_by_step.get(step)) for step in step_titles]
        if reference_z:
            cells.append(published.format_cell() if published else MISSING_VALUE)
        rows.append([*cells, format_number(bias, ".0%")])
        records.append(
            {
                **row.key._asdict(),
                **{step: row.z_by_step.get(step) for step in STEP_TITLES},
                "reference_z": published.z if published else None,
                "source": published.source if published else None,
                "from_test_events": bias,
            }
        )
    header = [*KEY_HEADER, *step_titles.values()]
    if reference_z:
        header.append(data.metadata.reference.name)
    return ReportTable("steps", [*header, "Selection bias"], rows, records, text_column_count=2)


def draw_steps(axes: Axes, rows: Sequence[ProtocolSteps], styles: MethodStyles) -> None:
    """Draw each method's median Z ratio at each step, and the central 68% of its points' `rows`."""
    step_titles = _select_step_titles(rows)
    rows_by_method = group_by(rows, attrgetter("key.method"))
    for index, (method, method_rows) in enumerate(rows_by_method.items()):
        z = np.array(
            [[row.z_by_step.get(step) for step in step_titles] for row in method_rows], dtype=float
        )
        step_indices = np.flatnonzero(np.isfinite(z).any(0))
        low, median, high = np.nanquantile(z[:, step_indices] / z[:, :1], CENTRAL_QUANTILES, axis=0)
        axes.errorbar(
            median,
            step_indices + 0.5 * (index + 0.5) / len(rows_by_method) - 0.25,
            xerr=(median - low, high - median),
            fmt=styles[method].marker,
            color=styles[method].colour,
            label=escape_label(method),
        )
    axes.axvline(1, **GUIDE_LINE)
    axes.set_yticks(range(len(step_titles)), list(step_titles.values()), fontsize=8)
    axes.tick_params(axis="y", which="both", left=False, right=False)
    axes.set(xlabel="Z / cross-validated Z", ylim=(len(step_titles) - 0.5, -0.5))
    axes.set_title(format_systematic_title(rows[0].key.systematic), fontsize=10)

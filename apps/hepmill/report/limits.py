"""Expected 95% CLs upper limits: their table, and figures of cross sections and contours."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from hepmill.contracts.inference import MEDIAN_BAND
from hepmill.report.contours import draw_legend, draw_scan_frame, shade_interpolated_area
from hepmill.report.data import ReportData, group_by
from hepmill.report.figures import (
    RED,
    MethodStyles,
    escape_label,
    format_systematic_title,
    label_point_axis,
)
from hepmill.report.formatting import KEY_HEADER, format_key, format_number, mark_mc_statistics
from hepmill.report.summary import SignificanceSummary
from hepmill.report.surface import interpolate_surface
from hepmill.report.tables import ReportTable

# The CSV column of each band, and its title.
BAND_TITLES = {
    "minus_2_sigma_fb": "−2σ [fb]",
    "minus_1_sigma_fb": "−1σ [fb]",
    "median_fb": "Median [fb]",
    "plus_1_sigma_fb": "+1σ [fb]",
    "plus_2_sigma_fb": "+2σ [fb]",
}
# By the number of standard deviations: colour-blind safe versions of the usual yellow and green.
BAND_COLOURS = {2: "#f5bb54", 1: "#607641"}
BAR_WIDTH = 0.7


def compute_limits_fb(
    data: ReportData, point: str, signal_strengths: Sequence[float] | None
) -> np.ndarray:
    """Return the bands of `signal_strengths` as cross sections of `point`, or NaN for None."""
    strengths = np.array(signal_strengths or [np.nan] * len(BAND_TITLES))
    return strengths * data.metadata.samples[point].cross_section_fb


def build_limit_table(data: ReportData) -> ReportTable:
    """Return the limits of `data`, on the signal strength and on the cross section."""
    rows = []
    records = []
    for row in data.rows:
        if not row.limit:
            continue
        median = row.limit[MEDIAN_BAND]
        limits_fb = compute_limits_fb(data, row.point, row.limit)
        mc_limit = row.limit_with_simulation_error
        mc_median = mc_limit[MEDIAN_BAND] if mc_limit else None
        rows.append(
            [
                *format_key(row.key),
                mark_mc_statistics(format_number(median), row),
                *map(format_number, limits_fb),
                format_number(mc_median),
            ]
        )
        records.append(
            {
                **row.key._asdict(),
                "signal_strength": median,
                **dict(zip(BAND_TITLES, limits_fb, strict=True)),
                "signal_strength_with_simulation_error": mc_median,
                "limited_by_simulation": row.limited_by_simulation,
            }
        )
    header = [*KEY_HEADER, "Signal strength", *BAND_TITLES.values()]
    header.append("Signal strength with MC stat.")
    return ReportTable("limits", header, rows, records, text_column_count=2)


def draw_cross_section_limits(
    axes: Axes, data: ReportData, rows: Sequence[SignificanceSummary]
) -> None:
    """Draw the limits of the `rows` of one method and systematic uncertainty, for each point."""
    points = [row.point for row in rows]
    positions = np.arange(len(rows))
    limits_fb = np.array([compute_limits_fb(data, row.point, row.limit) for row in rows]).T
    for sigma, colour in BAND_COLOURS.items():
        low = limits_fb[MEDIAN_BAND - sigma]
        high = limits_fb[MEDIAN_BAND + sigma]
        axes.bar(positions, high - low, BAR_WIDTH, low, color=colour, label=f"±{sigma}σ")
    axes.hlines(
        limits_fb[MEDIAN_BAND],
        positions - BAR_WIDTH / 2,
        positions + BAR_WIDTH / 2,
        colors="black",
        linestyles="--",
        label="Expected limit",
    )
    predicted_fb = [data.metadata.samples[point].cross_section_fb for point in points]
    axes.plot(positions, predicted_fb, "D", color=RED, markersize=5, label="Prediction")
    axes.use_sticky_edges = False
    label_point_axis(axes, points)
    axes.set(ylabel="Cross section [fb]", yscale="log")
    axes.set_title(f"{escape_label(rows[0].method)}, {format_systematic_title(rows[0].systematic)}")


def draw_exclusion_contours(
    axes: Axes, data: ReportData, rows: Sequence[SignificanceSummary], styles: MethodStyles
) -> None:
    """Draw each method's `rows` of one systematic uncertainty. Only the first gets ±1σ lines."""
    handles = []
    for index, (method, method_rows) in enumerate(group_by(rows, attrgetter("method")).items()):
        colour = styles[method].colour
        handles.append(Line2D([], [], color=colour, linewidth=2, label=escape_label(method)))
        bands = [MEDIAN_BAND]
        if index == 0:
            handles.append(Line2D([], [], color=colour, linestyle=":", label="±1σ"))
            bands = [MEDIAN_BAND - 1, MEDIAN_BAND, MEDIAN_BAND + 1]
        for band in bands:
            ratios = {row.point: _compute_exclusion_ratio(row, band) for row in method_rows}
            if surface := interpolate_surface(data, ratios):
                shade_interpolated_area(axes, surface)
                axes.tricontour(
                    surface.triangulation,
                    surface.log_values,
                    [0],
                    colors=colour,
                    linewidths=2 if band == MEDIAN_BAND else 1,
                    linestyles="-" if band == MEDIAN_BAND else ":",
                )
    draw_scan_frame(axes, data, rows=rows)
    draw_legend(axes, handles, column_count=2)
    axes.set_title(format_systematic_title(rows[0].systematic))


def _compute_exclusion_ratio(row: SignificanceSummary, band: int) -> float | None:
    """Return 1 / limit at `band`. It is 0 where Z is, so both contours span the same triangles."""
    if row.z == 0:
        return 0.0
    return 1 / row.limit[band] if row.limit else None

"""The significance by point, along one scanned parameter, and against the luminosity."""

from collections.abc import Mapping, Sequence
from operator import attrgetter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hepmill.contracts.inference import InferResult
from hepmill.report.data import ReportData, group_by
from hepmill.report.figures import (
    GUIDE_LINE,
    GUIDE_SIGNIFICANCES,
    SIGNIFICANCE_LABEL,
    MethodStyles,
    escape_label,
    format_systematic_title,
    label_point_axis,
)
from hepmill.report.summary import SignificanceSummary

# Above this ratio of the largest Z to the smallest, the axis is logarithmic.
MAX_LINEAR_RANGE = 20


def draw_point_significances(
    axes: Axes, rows: Sequence[SignificanceSummary], styles: MethodStyles
) -> None:
    """Draw the `rows` of one systematic uncertainty, with a column for each point."""
    points = list(dict.fromkeys(row.point for row in rows))
    point_indices = {point: index for index, point in enumerate(points)}
    rows_by_method = group_by(rows, attrgetter("method"))
    for index, (method, method_rows) in enumerate(rows_by_method.items()):
        valid_rows = [row for row in method_rows if row.z is not None]
        offset = 0.6 * (index + 0.5) / len(rows_by_method) - 0.3
        axes.errorbar(
            [point_indices[row.point] + offset for row in valid_rows],
            np.array([row.z for row in valid_rows]),
            np.array([row.z_error for row in valid_rows]),
            fmt=styles[method].marker,
            color=styles[method].colour,
            label=escape_label(method),
        )
    _draw_guide_lines(axes)
    label_point_axis(axes, points)
    axes.set(ylabel=SIGNIFICANCE_LABEL, ylim=(0, None))
    axes.set_title(format_systematic_title(rows[0].systematic))


def draw_significance_curves(
    axes: Axes, data: ReportData, rows: Sequence[SignificanceSummary], styles: MethodStyles
) -> None:
    """Draw the `rows` of one systematic uncertainty against the one scanned parameter of `data`."""
    ((parameter, label),) = data.scan_axes.items()
    for method, method_rows in group_by(rows, attrgetter("method")).items():
        curve = sorted(
            (data.points[row.point][parameter], row.z, row.z_error) for row in method_rows if row.z
        )
        x, z, z_errors = np.array(curve, dtype=float).reshape(-1, 3).T
        style = styles[method]
        axes.errorbar(
            x, z, z_errors, marker=style.marker, color=style.colour, label=escape_label(method)
        )
    _draw_guide_lines(axes)
    axes.set(xlabel=escape_label(label), ylabel=SIGNIFICANCE_LABEL)
    all_z = [row.z for row in rows if row.z]
    axes.set_yscale("log" if all_z and max(all_z) > MAX_LINEAR_RANGE * min(all_z) else "linear")
    axes.set_title(format_systematic_title(rows[0].systematic))


def draw_luminosity_curves(
    axes: Axes, results: Mapping[str, InferResult], styles: MethodStyles, systematic_index: int
) -> None:
    """Draw Z against the luminosity for each method's `results`, at the `systematic_index`."""
    for method, result in results.items():
        if curves := result.by_luminosity:
            axes.plot(
                curves.luminosity_ifb,
                np.array(curves.z[systematic_index], dtype=float),
                styles[method].line_style,
                color=styles[method].colour,
                label=escape_label(method),
            )
    axes.set(xlabel="Integrated luminosity [fb$^{-1}$]", ylabel=SIGNIFICANCE_LABEL)
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.hlines(GUIDE_SIGNIFICANCES, *axes.get_xlim(), **GUIDE_LINE)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    systematic = next(iter(results.values())).rows[systematic_index].systematic
    axes.set_title(format_systematic_title(systematic))


def _draw_guide_lines(axes: Axes) -> None:
    for z in GUIDE_SIGNIFICANCES:
        axes.axhline(z, **GUIDE_LINE)

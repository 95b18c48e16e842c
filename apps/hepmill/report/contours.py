"""Figures over the plane of a two-parameter scan. Nothing is extrapolated beyond its points."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.lines import Line2D

from hepmill.config.expressions import Scope, parse_expression
from hepmill.report.data import ReportData, group_by
from hepmill.report.figures import COLOURS, MethodStyles, escape_label, format_method_title
from hepmill.report.formatting import format_number, format_percent, format_protocol
from hepmill.report.summary import SignificanceSummary
from hepmill.report.surface import CONTOUR_LEVELS, Surface, get_coordinates, interpolate_surface

# For each of CONTOUR_LEVELS.
LEVEL_LINE_STYLES: tuple[Literal[":", "--", "-"], ...] = (":", "--", "-")
MAX_LABELLED_POINTS = 40
MAX_FULL_SIZE_MARKERS = 100
AXIS_MARGIN = 0.12  # as a fraction of the scanned range
CONDITION_GRID_SIZE = 300
COLOUR_MAP_LEVEL_COUNT = 40


def draw_scan_frame(
    axes: Axes,
    data: ReportData,
    *,
    labels: Mapping[str, str] | None = None,
    rows: Sequence[SignificanceSummary] = (),
) -> None:
    """Draw the points with their `labels`, the axes, and the area that the scan's `where` forbids.

    A point is hollow if MC statistics limit any of its `rows`.
    """
    coordinates = get_coordinates(data, data.points)
    flagged_points = {row.point for row in rows if row.limited_by_simulation}
    # Markers shrink in a dense scan, where they would hide the contours.
    marker_scale = min(MAX_FULL_SIZE_MARKERS / len(data.points), 1)
    axes.scatter(
        coordinates[0],
        coordinates[1],
        s=12 * marker_scale,
        facecolors=["white" if point in flagged_points else "black" for point in data.points],
        edgecolors="black",
        linewidths=marker_scale**0.5,
        zorder=3,
    )
    if labels and len(data.points) <= MAX_LABELLED_POINTS:
        for point, position in zip(data.points, coordinates.T, strict=True):
            if point in labels:
                _label_point(axes, labels[point], position)
    margins = AXIS_MARGIN * np.ptp(coordinates, axis=1)
    limits = np.c_[coordinates.min(1) - margins, coordinates.max(1) + margins]
    limits[1, 1] += margins[1]  # for the legend
    if data.metadata.scan_condition:
        _hatch_forbidden_area(axes, data, data.metadata.scan_condition, limits)
    x_label, y_label = map(escape_label, data.scan_axes.values())
    axes.set(xlabel=x_label, ylabel=y_label, xlim=limits[0], ylim=limits[1])


def _label_point(axes: Axes, label: str, position: tuple[float, float]) -> None:
    axes.annotate(
        label,
        position,
        xytext=(0, 5),
        textcoords="offset points",
        ha="center",
        fontsize=7.5,
        bbox={"color": "white", "alpha": 0.7, "pad": 0.5, "linewidth": 0},
    )


def _hatch_forbidden_area(axes: Axes, data: ReportData, condition: str, limits: np.ndarray) -> None:
    """Hatch where `condition` is false, within the `limits` of each axis."""
    grid = np.meshgrid(*(np.linspace(low, high, CONDITION_GRID_SIZE) for low, high in limits))
    first_point = next(iter(data.points.values()))
    grid_values = dict(zip(data.scan_axes, grid, strict=True))
    scope = Scope(data.metadata.fixed_parameters | first_point | grid_values)
    is_allowed = np.asarray(parse_expression(condition).evaluate(scope))
    forbidden = np.broadcast_to(~is_allowed, grid[0].shape).astype(float)
    hatching = axes.contourf(*grid, forbidden, [0.5, 1.5], colors="none", hatches=["///"])
    hatching.set(edgecolor="0.6", linewidth=0, hatchcolor="0.6")


def shade_interpolated_area(axes: Axes, surface: Surface) -> None:
    """Fill the triangles of `surface` in light grey."""
    axes.tripcolor(
        surface.triangulation,
        np.zeros(len(surface.log_values)),
        cmap="Greys",
        vmin=-0.08,
        vmax=1,
        edgecolors="face",
        zorder=0.5,
    )


def draw_legend(axes: Axes, handles: Sequence[Line2D], column_count: int) -> None:
    """Draw the legend of `handles` in `column_count` columns, above the scanned area."""
    axes.legend(
        handles=handles,
        ncols=column_count,
        loc="upper left",
        fontsize=9,
        frameon=True,
        framealpha=0.9,
        columnspacing=1,
    )


def draw_selected_cross_sections(axes: Axes, data: ReportData) -> None:
    """Draw the selected cross section of the signal of `data` as a colour map."""
    selected_fb = {point: data.metadata.samples[point].selected_fb for point in data.points}
    if surface := interpolate_surface(data, selected_fb):
        # The levels must increase even if all values are equal.
        low = surface.log_values.min() - 1e-6
        high = surface.log_values.max() + 1e-6
        levels = np.linspace(low, high, COLOUR_MAP_LEVEL_COUNT)
        filled = axes.tricontourf(surface.triangulation, surface.log_values, levels, cmap="viridis")
        filled.set_edgecolor("face")
        colour_scale = ScalarMappable(LogNorm(np.exp(low), np.exp(high)), "viridis")
        axes.figure.colorbar(colour_scale, ax=axes, label="Selected cross section [fb]")
    labels = {point: format_number(value) for point, value in selected_fb.items()}
    draw_scan_frame(axes, data, labels=labels)


def draw_method_contours(axes: Axes, data: ReportData, rows: Sequence[SignificanceSummary]) -> None:
    """Draw the significance contours of the `rows` of one method and systematic uncertainty."""
    colours = COLOURS[: len(CONTOUR_LEVELS)]
    _draw_level_lines(axes, data, rows, colours)
    labels = {row.point: format_number(row.z, ".1f") for row in rows}
    draw_scan_frame(axes, data, labels=labels, rows=rows)
    draw_legend(axes, _create_level_handles(colours), column_count=3)
    axes.set_title(format_method_title(rows[0].method, rows[0].systematic))


def draw_overlaid_contours(
    axes: Axes, data: ReportData, rows: Sequence[SignificanceSummary], styles: MethodStyles
) -> None:
    """Draw the significance contours of each method's `rows` of one systematic uncertainty."""
    handles = _create_level_handles(["black"] * len(CONTOUR_LEVELS))
    for method, method_rows in group_by(rows, attrgetter("method")).items():
        colour = styles[method].colour
        _draw_level_lines(axes, data, method_rows, [colour])
        handles.append(Line2D([], [], color=colour, linewidth=4, label=escape_label(method)))
    draw_scan_frame(axes, data, rows=rows)
    draw_legend(axes, handles, column_count=2)
    systematic = format_percent(rows[0].systematic)
    axes.set_title(f"{systematic} systematic, {format_protocol(rows[0].protocol)}")


def _draw_level_lines(
    axes: Axes, data: ReportData, rows: Sequence[SignificanceSummary], colours: Sequence[str]
) -> None:
    if surface := interpolate_surface(data, {row.point: row.z for row in rows}):
        shade_interpolated_area(axes, surface)
        axes.tricontour(
            surface.triangulation,
            surface.log_values,
            np.log(CONTOUR_LEVELS),
            colors=list(colours),
            linestyles=list(LEVEL_LINE_STYLES),
            linewidths=2,
        )


def _create_level_handles(colours: Sequence[str]) -> list[Line2D]:
    return [
        Line2D([], [], color=colour, linestyle=line_style, label=f"{level}σ")
        for level, line_style, colour in zip(
            CONTOUR_LEVELS, LEVEL_LINE_STYLES, colours, strict=True
        )
    ]

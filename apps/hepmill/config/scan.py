"""The signal's parameter points: an explicit list, or a grid of value lists and ranges."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from hepmill.config.expressions import StrictScope, parse_expression
from hepmill.config.loading import add_error_context
from hepmill.config.schema import MAX_POINTS, ScanRange, SignalConfig
from hepmill.errors import InputError

SIGNAL = "signal"
MAX_GRID_POINTS = 1_000_000  # before `where` is applied
STEP_TOLERANCE = 1e-9  # in steps; keeps `stop` in a range despite rounding

Point = dict[str, float]


def format_parameter(value: float) -> str:
    """Return `value` as it appears in point names and file patterns."""
    return f"{value:.10g}"


def get_numeric_parameters(parameters: Mapping[str, float | str]) -> Point:
    """Return those `parameters` that are numbers, and not expressions or `"auto"`."""
    return {name: value for name, value in parameters.items() if isinstance(value, float)}


def build_scan_points(signal: SignalConfig) -> dict[str, Point]:
    """Return the points of `signal` by name. Without a scan there is one, named `SIGNAL`."""
    _check_unique_parameters(signal)
    if isinstance(signal.scan, list):
        rows = _build_listed_rows(signal.scan, signal.points)
    elif signal.points:
        raise InputError("signal.points: `scan` already defines a grid. Remove one of them.")
    else:
        rows = _build_grid_rows(signal.scan)
    if signal.where:
        with add_error_context("signal.where"):
            rows = _filter_rows(rows, signal, signal.where)
    if len(rows) > MAX_POINTS:
        raise InputError(
            f"signal.scan: has {len(rows):,} points; the limit is {MAX_POINTS:,}. Use larger "
            "steps, or restrict it with `where`."
        )
    points: dict[str, Point] = {}
    for row in rows.tolist():
        name = _format_point_name(row) or SIGNAL
        if name in points:
            raise InputError(f"signal.points: the point {name} occurs twice. Remove one.")
        points[name] = dict(zip(signal.scan, row, strict=True))
    return points


def _format_point_name(values: Sequence[float]) -> str:
    return "_".join(map(format_parameter, values))


def _check_unique_parameters(signal: SignalConfig) -> None:
    names: dict[str, str] = {}
    for name in (*signal.scan, *signal.parameters):
        if other := names.get(name.lower()):
            raise InputError(
                f"signal.scan: the parameter {name!r} occurs twice in `scan` and `parameters`: "
                f"{other!r} and {name!r} are one name to MadGraph, which ignores letter case. "
                "Rename or remove one."
            )
        names[name.lower()] = name


def _build_listed_rows(names: list[str], points: list[list[float]]) -> np.ndarray:
    """Return `points` as an array of shape (point count, len(`names`))."""
    if bool(names) != bool(points):
        raise InputError(
            "signal.points: `points` and a list of names in `scan` require each other."
        )
    for values in points:
        if len(values) != len(names):
            raise InputError(
                f"signal.points: {_format_point_name(values)} needs one value for each of "
                f"{', '.join(names)}."
            )
    return np.array(points or [[]], dtype=float)


def _build_grid_rows(axes: Mapping[str, list[float] | ScanRange]) -> np.ndarray:
    """Return the Cartesian product of `axes`, with shape (point count, len(`axes`))."""
    axis_values = []
    for name, axis in axes.items():
        with add_error_context(f"signal.scan.{name}"):
            axis_values.append(axis if isinstance(axis, list) else _expand_range(axis))
    point_count = math.prod(map(len, axis_values))
    if point_count > MAX_GRID_POINTS:
        raise InputError(
            f"signal.scan: the grid has {point_count:,} points; the limit is {MAX_GRID_POINTS:,}. "
            "Use larger steps."
        )
    return np.array(list(itertools.product(*axis_values)), dtype=float)


def _filter_rows(rows: np.ndarray, signal: SignalConfig, condition: str) -> np.ndarray:
    """Return the `rows` of the scan of `signal` that satisfy `condition`."""
    columns = dict(zip(signal.scan, rows.T, strict=True))
    scope = StrictScope(get_numeric_parameters(signal.parameters) | columns)
    mask = np.asarray(parse_expression(condition).evaluate(scope))
    if mask.dtype != bool:
        raise InputError(
            f"`{condition}` is a number, not a condition. Write a comparison, such as "
            "`m1 > 2 * m2`."
        )
    selected_rows = rows[np.broadcast_to(mask, len(rows))]
    if not len(selected_rows):
        raise InputError(f"`{condition}` is false at every point of the scan. Loosen it.")
    return selected_rows


def _expand_range(axis: ScanRange) -> list[float]:
    """Return the values of `axis`, rounded so that they give short point names."""
    if (axis.step is None) == (axis.count is None) or (axis.log and axis.step):
        raise InputError("set either `step` or `count`; `log` requires `count`.")
    if axis.stop <= axis.start or (axis.log and axis.start <= 0):
        raise InputError(
            f"has start = {axis.start:g} and stop = {axis.stop:g}. `stop` must exceed `start`, and "
            "with `log` both must be positive."
        )
    if axis.count:
        space_values = np.geomspace if axis.log else np.linspace
        return [float(f"{value:.6g}") for value in space_values(axis.start, axis.stop, axis.count)]
    assert axis.step
    step_count = (axis.stop - axis.start) / axis.step
    if step_count >= MAX_POINTS:
        raise InputError(f"step = {axis.step:g} gives over {MAX_POINTS:,} values. Increase it.")
    value_count = math.floor(step_count + STEP_TOLERANCE) + 1
    return [float(format_parameter(axis.start + index * axis.step)) for index in range(value_count)]

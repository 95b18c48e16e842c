"""The distribution of a feature, for the backgrounds and some signal points."""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hepmill.config.selection import REGION_COLUMN
from hepmill.formats.features import read_features
from hepmill.report.data import ReportData
from hepmill.report.figures import LINE_STYLES, draw_stack, escape_label

BIN_COUNT = 30
TAIL_QUANTILE = 0.002
TWO_SIDED_UPPER_QUANTILE = 0.998
# A feature that is never negative tends to have a long upper tail.
ONE_SIDED_UPPER_QUANTILE = 0.985
# The range extends to an extreme value that is within this fraction of its width.
RANGE_MARGIN = 0.05


class _WeightedValues(NamedTuple):
    values: np.ndarray
    weights: np.ndarray


def draw_feature(
    axes: Axes, data: ReportData, signal_points: Sequence[str], feature: str, region: str | None
) -> None:
    """Draw `feature` in `region`: the stacked backgrounds and `signal_points`, at unit area."""
    groups = {point: [point] for point in signal_points} | data.metadata.background_groups
    columns = {
        name: _read_feature(data, sample_names, feature, region)
        for name, sample_names in groups.items()
    }
    edges = _choose_bin_edges(columns.values())
    # Underflow and overflow go into the outer bins.
    first_centre = (edges[0] + edges[1]) / 2
    last_centre = (edges[-2] + edges[-1]) / 2
    histograms = {
        name: np.histogram(values.clip(first_centre, last_centre), edges, weights=weights)[0]
        for name, (values, weights) in columns.items()
    }
    background_total = sum(histograms[name].sum() for name in data.backgrounds) or 1
    draw_stack(
        axes, edges, {name: histograms[name] / background_total for name in data.backgrounds}
    )
    for point, line_style in zip(dict.fromkeys(signal_points), itertools.cycle(LINE_STYLES)):
        shape = histograms[point] / (histograms[point].sum() or 1)
        axes.stairs(
            shape,
            edges,
            color="black",
            linestyle=line_style,
            linewidth=1.5,
            label=escape_label(point),
        )
    unit = data.metadata.feature_units[feature]
    axes.set_xlabel(escape_label(f"{feature} [{unit}]" if unit else feature))
    axes.set(ylabel="Fraction of events", xlim=(edges[0], edges[-1]))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=bool(np.allclose(np.diff(edges), 1))))
    axes.set_title(escape_label(region or ""))


def _read_feature(
    data: ReportData, sample_names: Sequence[str], feature: str, region: str | None
) -> _WeightedValues:
    """Read `feature` of `sample_names`. The rows outside `region` get a weight of 0."""
    region_columns = [REGION_COLUMN.format(region)] if region else []
    column_names = [feature, "weight", *region_columns]
    tables = [read_features(data.feature_paths[name], column_names) for name in sample_names]
    columns = {name: np.concatenate([table[name] for table in tables]) for name in column_names}
    weights = columns["weight"] * columns[region_columns[0]] if region else columns["weight"]
    return _WeightedValues(columns[feature], weights)


def _choose_bin_edges(columns: Collection[_WeightedValues]) -> np.ndarray:
    """Return the edges of bins that hold nearly all the weight of each of `columns`."""
    quantiles = []
    for values, weights in columns:
        is_counted = np.isfinite(values) & (weights != 0)
        if is_counted.any():
            is_two_sided = (values[is_counted] < 0).any()
            upper_quantile = TWO_SIDED_UPPER_QUANTILE if is_two_sided else ONE_SIDED_UPPER_QUANTILE
            quantiles += np.quantile(
                values[is_counted],
                (TAIL_QUANTILE, upper_quantile),
                weights=np.abs(weights[is_counted]),
                method="inverted_cdf",
            ).tolist()
    low = float(min(quantiles, default=0))
    high = float(max(quantiles, default=1))
    # A bounded feature, such as an angle, gets its full range.
    finite_values = [values[np.isfinite(values)] for values, _ in columns]
    all_values = np.concatenate([[low, high], *finite_values])
    margin = RANGE_MARGIN * (high - low)
    if all_values.min() > low - margin:
        low = all_values.min()
    if all_values.max() < high + margin:
        high = all_values.max()
    is_integer = all(values.dtype.kind == "i" for values, _ in columns)
    if is_integer and high - low <= BIN_COUNT:
        return np.arange(low - 0.5, high + 1)
    return np.linspace(low, high if high > low else low + 1, BIN_COUNT + 1)

"""The table of the binned fits, and the figure of their bins."""

import itertools
from collections import Counter

import numpy as np
from matplotlib.axes import Axes

from hepmill.contracts.inference import FIXED_CUTS_CANDIDATE, FitDetails
from hepmill.report.data import ReportData
from hepmill.report.figures import draw_stack, escape_label, format_method_title
from hepmill.report.formatting import KEY_HEADER, format_key, format_number
from hepmill.report.summary import SignificanceSummary
from hepmill.report.tables import ReportTable

Y_MARGIN_FACTOR = 3


def build_fit_table(data: ReportData) -> ReportTable:
    """Return each fit's Z under both correlation models, and without each of its regions."""
    fits = [(row.key, row.fit) for row in data.rows if row.fit]
    regions = list(dict.fromkeys(region for _, fit in fits for region in fit.z_without))
    rows = []
    records = []
    for key, fit in fits:
        z_values = {
            "z_correlated": fit.z_correlated,
            "z_independent": fit.z_independent,
            **{f"z_without_{region}": fit.z_without.get(region) for region in regions},
        }
        classifiers = _format_classifier_counts(fit)
        rows.append([*format_key(key), *map(format_number, z_values.values()), classifiers])
        records.append({**key._asdict(), **z_values, "classifiers": classifiers})
    header = [*KEY_HEADER, "Z, correlated", "Z, uncorrelated"]
    header += [f"Z without {region}" for region in regions]
    header.append("Classifier (times selected)")
    return ReportTable("fits", header, rows, records, text_column_count=2, ends_in_text=True)


def _format_classifier_counts(fit: FitDetails) -> str:
    """Return how often `fit` selected each classifier, over its folds and regions."""
    counts = Counter(itertools.chain.from_iterable(fit.classifiers.values()))
    # A method's only classifier has an empty name.
    return ", ".join(
        f"{name} ({count})"
        for name, count in counts.most_common()
        if name not in ("", FIXED_CUTS_CANDIDATE)
    )


def draw_fit_bins(axes: Axes, row: SignificanceSummary) -> None:
    """Draw the yields in the bins of `row`, with each region's highest scores on its right."""
    assert row.bins
    yields = row.bins.to_yields()
    bin_regions = np.array(yields.regions)
    order = np.concatenate([np.flatnonzero(bin_regions == name)[::-1] for name in yields.channels])
    signal, *backgrounds = yields.expected[:, order]
    edges = np.arange(len(order) + 1)
    total = draw_stack(axes, edges, dict(zip(yields.samples[1:], backgrounds, strict=True)))
    axes.errorbar(
        edges[:-1] + 0.5,
        total,
        np.sqrt(yields.variance[order]),
        fmt="none",
        color="black",
        label="MC statistical uncertainty",
    )
    axes.stairs(signal, edges, color="black", linewidth=1.5, label=escape_label(row.point))
    region_edges = np.cumsum([0, *map(yields.regions.count, yields.channels)])
    for edge in region_edges[1:-1]:
        axes.axvline(edge, color="grey", linewidth=0.8)
    region_centres = (region_edges[1:] + region_edges[:-1]) / 2
    axes.set_xticks(region_centres, list(map(escape_label, yields.channels)), fontsize=9)
    axes.tick_params(axis="x", which="both", bottom=False, top=False)
    y_min = min(signal[signal > 0].min(), total.min()) / Y_MARGIN_FACTOR
    y_max = Y_MARGIN_FACTOR * max(*total, *signal)
    axes.set(ylabel="Expected events", yscale="log", ylim=(y_min, y_max), xlim=(0, len(order)))
    axes.set_title(format_method_title(row.method, row.systematic))

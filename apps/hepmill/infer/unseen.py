"""The yield that a source could have in a bin without a simulated event to show it.

Σw² vanishes where no event was simulated, and is too small where a rare large weight is absent.
`docs/methods/statistics.md` gives the estimator and its measured coverage.
"""

import numpy as np

from hepmill.formats.dataset import Dataset
from hepmill.infer.uncertainty import SourceStatistics, shrink_weight
from hepmill.physics.weights import WeightSums

# After n events of weight w, a flat prior gives the yield a mean squared error of (n + 2) w².
UNSEEN_EVENT_COUNT = 2
# With weights independent of the bin, this many expected heavier events are absent in e⁻⁵ of bins.
MAX_MISSING_EVENTS = 5


def estimate_unseen_fb(
    dataset: Dataset, sources: SourceStatistics, bin_index: np.ndarray, bin_count: int
) -> np.ndarray:
    """Return, as [source, bin], the uncertainty in fb that adds in quadrature to √Σw².

    `bin_index` has each row's bin, or a negative number. A bin lies within one region.
    """
    unseen_weights = np.zeros((sources.source_count, bin_count))
    is_binned = bin_index >= 0
    bin_region = np.zeros(bin_count, dtype=int)
    bin_region[bin_index[is_binned]] = dataset.region_index[is_binned]
    for source_index, prior in enumerate(sources.event_weight_fb):
        source_rows = np.flatnonzero(dataset.source_index == source_index)
        for region_index in np.unique(bin_region):
            rows = source_rows[dataset.region_index[source_rows] == region_index]
            row_bins = bin_index[rows]
            region_magnitudes = _compute_event_magnitudes(dataset, rows)
            region_weight = _estimate_region_weight(region_magnitudes, prior)
            for index in np.flatnonzero(bin_region == region_index):
                bin_magnitudes = _compute_event_magnitudes(dataset, rows[row_bins == index])
                unseen_weights[source_index, index] = _estimate_bin_weight(
                    bin_magnitudes, region_magnitudes, region_weight
                )
    return np.sqrt(UNSEEN_EVENT_COUNT) * unseen_weights


def _compute_event_magnitudes(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Return the nonzero |Σw| of each parton-level event among the `rows` of `dataset`."""
    event_index = dataset.event_index[rows]
    first_event = event_index.min(initial=event_index.max(initial=0))
    magnitudes = np.abs(np.bincount(event_index - first_event, dataset.weight_fb[rows]))
    return magnitudes[magnitudes > 0]


def _estimate_region_weight(magnitudes: np.ndarray, prior: float) -> float:
    """Return the weight of a further event of a region, from its `magnitudes` and a `prior`."""
    sums = WeightSums.from_weights(magnitudes)
    return float(shrink_weight(sums.effective_weight, sums.effective_count, prior))


def _estimate_bin_weight(
    bin_magnitudes: np.ndarray, region_magnitudes: np.ndarray, region_weight: float
) -> float:
    """Return the weight of a further event of a bin.

    It is `region_weight`, unless `bin_magnitudes` are significantly smaller than
    `region_magnitudes`, as they are after importance sampling.
    """
    if not len(bin_magnitudes):
        return region_weight
    bin_weight = WeightSums.from_weights(bin_magnitudes).effective_weight
    missing_count = len(bin_magnitudes) * np.mean(region_magnitudes > bin_magnitudes.max())
    plausibility = np.exp(min(MAX_MISSING_EVENTS - missing_count, 0))
    return float(max(bin_weight, plausibility * region_weight))

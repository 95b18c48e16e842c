"""Comparisons of two weighted samples, with errors that count parton-level events, not rows."""

from typing import NamedTuple

import numpy as np

from hepmill.physics.weights import Estimate, WeightSums

FeatureTable = dict[str, np.ndarray]  # features, `weight` and `event_id`

MAX_BIN_COUNT = 8
EFFECTIVE_EVENTS_PER_BIN = 25


class ChiSquare(NamedTuple):
    """A χ² statistic and its number of degrees of freedom."""

    value: float
    degrees_of_freedom: int


def count_table_effective_events(table):
    """Return the effective number of parton-level events in `table`."""
    return WeightSums.from_rows(table["event_id"], table["weight"]).effective_count


def compute_shape_chi_square(first, second, feature):
    """Compare the normalised distributions of `feature` in `first` and `second`, in quantiles."""
    effective_count = min(map(count_table_effective_events, (first, second)))
    bin_count = int(np.clip(effective_count / EFFECTIVE_EVENTS_PER_BIN, 2, MAX_BIN_COUNT))
    quantiles = np.linspace(0, 1, bin_count + 1)[1:-1]
    values = np.r_[first[feature], second[feature]]
    weights = np.abs(np.r_[first["weight"], second["weight"]])
    edges = np.unique(np.quantile(values, quantiles, weights=weights, method="inverted_cdf"))
    first_fractions, first_covariance = _estimate_bin_fractions(first, feature, edges)
    second_fractions, second_covariance = _estimate_bin_fractions(second, feature, edges)
    # The fractions sum to 1, so the first bin is redundant.
    difference = (first_fractions - second_fractions)[1:]
    covariance = (first_covariance + second_covariance)[1:, 1:]
    return ChiSquare(float(difference @ np.linalg.pinv(covariance) @ difference), len(edges))


def compute_total_chi_square(first, second):
    """Sum `compute_shape_chi_square` over all features of `first` and `second`."""
    features = [name for name in first if name not in ("weight", "event_id")]
    terms = [compute_shape_chi_square(first, second, feature) for feature in features]
    return ChiSquare(
        sum(term.value for term in terms), sum(term.degrees_of_freedom for term in terms)
    )


def estimate_fraction(table, mask):
    """Return the weighted fraction of the rows of `table` that are in `mask`."""
    contributions = _compute_event_contributions(table, mask.astype(int), 2)
    fraction = contributions[:, 1].sum()
    residuals = contributions[:, 1] - fraction * contributions.sum(axis=1)
    return Estimate(float(fraction), float(np.linalg.norm(residuals)))


def estimate_yield(table, event_count):
    """Return the total weight of `table`, which was selected from `event_count` events."""
    sums = WeightSums.from_rows(table["event_id"], table["weight"])
    variance = sums.weight_square_sum - sums.weight_sum**2 / event_count
    return Estimate(sums.weight_sum, float(np.sqrt(variance)))


def compute_pull(first, second):
    """Return `first` minus `second`, each a value and its error, in standard deviations."""
    first_value, first_error = first
    second_value, second_error = second
    return (first_value - second_value) / float(np.hypot(first_error, second_error))


def _estimate_bin_fractions(table, feature, edges):
    """Return the weighted fraction of `table` in each bin of `feature`, and their covariance."""
    bin_indices = np.searchsorted(edges, table[feature])
    contributions = _compute_event_contributions(table, bin_indices, len(edges) + 1)
    fractions = contributions.sum(axis=0)
    residuals = contributions - np.outer(contributions.sum(axis=1), fractions)
    return fractions, residuals.T @ residuals


def _compute_event_contributions(table, bin_indices, bin_count):
    """Return each event's contribution to each bin's fraction, with shape (events, bins)."""
    _, event_indices = np.unique(table["event_id"], return_inverse=True)
    contributions = np.zeros((event_indices.max() + 1, bin_count))
    np.add.at(contributions, (event_indices, bin_indices), table["weight"] / table["weight"].sum())
    return contributions

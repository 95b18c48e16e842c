"""Expected events above each threshold, by fold and sample, in a form that is quick to resample."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hepmill.contracts.inference import StatisticsParameters
from hepmill.formats.dataset import Dataset
from hepmill.physics.significance import approximate_significance
from hepmill.physics.weights import WeightSums

THRESHOLD_COUNT = 200
# The signal efficiency of each threshold, the tightest first.
THRESHOLD_EFFICIENCIES = np.arange(1, THRESHOLD_COUNT + 1) / THRESHOLD_COUNT


def find_threshold_indices(efficiency: np.ndarray) -> np.ndarray:
    """Return the index of the tightest threshold that a row of each signal `efficiency` passes."""
    return np.searchsorted(THRESHOLD_EFFICIENCIES, efficiency)


class FigureOfMerit(NamedTuple):
    """The ranking of candidate selections."""

    z: np.ndarray  # −∞ where a minimum-yield requirement is not met
    effective_background_events: np.ndarray


def compute_figure_of_merit(
    expected: np.ndarray,
    variance: np.ndarray,
    unseen_variance: np.ndarray,
    systematic: float,
    statistics: StatisticsParameters,
    normalisation_uncertainties: np.ndarray,
) -> FigureOfMerit:
    """Rank selections by an approximate Z that includes the MC statistical uncertainty.

    `expected` has the samples along its first axis. `variance` (Σw²) and `unseen_variance` are of
    the total background. `statistics` holds the minimum-yield requirements.
    """
    background = WeightSums(expected[1:].sum(0), variance)
    effective_events = background.effective_count
    z = approximate_significance(
        expected, systematic, normalisation_uncertainties, variance + unseen_variance
    )
    qualifies = background.weight_sum >= statistics.min_background_events
    qualifies &= effective_events >= statistics.min_effective_events
    return FigureOfMerit(np.where(qualifies, np.nan_to_num(z), -np.inf), effective_events)


@dataclass(frozen=True)
class ThresholdYields:
    """Σw and Σw² above each threshold, as [fold, sample, threshold]. Sample 0 is the signal."""

    expected: np.ndarray
    variance: np.ndarray


def sum_folds(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Sum `values`, which are [fold, sample, threshold], taking each fold at its `thresholds`."""
    return values[np.arange(len(thresholds)), :, thresholds].sum(0)


class ThresholdScan:
    """The rows of a dataset, summed by parton-level event and threshold."""

    def __init__(
        self,
        dataset: Dataset,
        row_yields: np.ndarray,
        fold: np.ndarray,
        threshold_indices: np.ndarray,
        shape: tuple[int, int, int],
    ) -> None:
        """`shape` is [fold, sample, threshold]. A row passes from its `threshold_indices` on."""
        self._shape = shape
        threshold_count = shape[2]
        rows = np.flatnonzero(threshold_indices < threshold_count)
        keys = dataset.event_index[rows] * threshold_count + threshold_indices[rows]
        _, first_indices, group_index = np.unique(keys, return_index=True, return_inverse=True)
        first_rows = rows[first_indices]
        self._event_index = dataset.event_index[first_rows]
        self._cell_index = np.ravel_multi_index(
            (fold[first_rows], dataset.sample_index[first_rows], threshold_indices[first_rows]),
            shape,
        )
        self._weight = np.bincount(group_index, row_yields[rows], len(first_rows))
        # Σw² is over parton-level events, whose weights grow as more of their rows pass.
        cumulative_weight = np.cumsum(self._weight)
        event_starts = np.searchsorted(self._event_index, self._event_index)
        event_weight = cumulative_weight - (cumulative_weight - self._weight)[event_starts]
        self._variance_increment = event_weight**2 - (event_weight - self._weight) ** 2

    def sum_yields(self, bootstrap_weights: np.ndarray | None = None) -> ThresholdYields:
        """Return the yields, with each parton-level event multiplied by its `bootstrap_weights`."""
        factor = 1 if bootstrap_weights is None else bootstrap_weights[self._event_index]
        return ThresholdYields(
            expected=self._accumulate(factor * self._weight),
            variance=self._accumulate(factor * self._variance_increment),
        )

    def _accumulate(self, values: np.ndarray) -> np.ndarray:
        histogram = np.bincount(self._cell_index, values, np.prod(self._shape))
        return histogram.reshape(self._shape).cumsum(2)

    def bootstrap_z(
        self,
        bootstrap_weights: Iterable[np.ndarray],
        compute_z: Callable[[ThresholdYields, float], float],
        systematics: Sequence[float],
    ) -> list[np.ndarray]:
        """For each of `systematics`, return the finite `compute_z` of all `bootstrap_weights`."""
        z_by_replica = [
            [compute_z(yields, systematic) for systematic in systematics]
            for yields in map(self.sum_yields, bootstrap_weights)
        ]
        return [z[np.isfinite(z)] for z in np.transpose(z_by_replica)]

"""Sums of event weights, and the statistics that follow from them."""

# NumPy is imported on use: `hepmill inspect` needs `WeightSums`, and starts faster without NumPy.
from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np


class Estimate(NamedTuple):
    """A value and its standard error.

    Parameters
    ----------
    value
        The central value.
    error
        One standard deviation, in the units of `value`.
    """

    value: float
    error: float


@dataclass(frozen=True)
class WeightSums[Sum: (float, np.ndarray)]:
    r"""The sums :math:`\sum w` and :math:`\sum w^2` over statistically independent events.

    Parameters
    ----------
    weight_sum
        :math:`\sum w`, in any unit: a number, or an array with one element per bin.
    weight_square_sum
        :math:`\sum w^2`, in the square of that unit and in the same shape. It estimates the
        variance of `weight_sum`.

    Examples
    --------
    >>> import numpy as np
    >>> sums = WeightSums.from_weights(np.array([3.0, 4.0]))
    >>> sums.effective_count, sums.error
    (1.96, 5.0)
    >>> WeightSums(np.array([4.0, 0.0]), np.array([2.0, 0.0])).effective_count
    array([8., 0.])
    """

    weight_sum: Sum
    weight_square_sum: Sum

    @staticmethod
    def from_weights(weights: np.ndarray) -> WeightSums[float]:
        """Sum the weights of independent events.

        Parameters
        ----------
        weights
            One weight per event, of shape ``(events,)``. It may be negative.

        Returns
        -------
        WeightSums
            The sums, as numbers.
        """
        return WeightSums(float(weights.sum()), float(weights @ weights))

    @staticmethod
    def from_rows(event_ids: np.ndarray, weights: np.ndarray) -> WeightSums[float]:
        """Sum the weights of rows, of which several may come from one parton-level event.

        Parameters
        ----------
        event_ids
            The parton-level event of each row, of shape ``(rows,)``.
        weights
            The weight of each row, of shape ``(rows,)``.

        Returns
        -------
        WeightSums
            The sums over events, each with the total weight of its rows.

        Examples
        --------
        >>> import numpy as np
        >>> WeightSums.from_rows(np.array([7, 7, 9]), np.array([1.0, 1.0, 2.0]))
        WeightSums(weight_sum=4.0, weight_square_sum=8.0)
        """
        return WeightSums.from_weights(sum_weights_by_event(event_ids, weights))

    @property
    def effective_count(self) -> Sum:
        r"""The effective number of events, :math:`(\sum w)^2 / \sum w^2`; 0 if there are none.

        It is the number of unweighted events that have the same relative error.
        """
        return _divide_or_zero(self.weight_sum**2, self.weight_square_sum)

    @property
    def effective_weight(self) -> Sum:
        r"""The weight of one effective event, :math:`\sum w^2 / \sum w`; 0 if the sum is 0."""
        return _divide_or_zero(self.weight_square_sum, self.weight_sum)

    @property
    def error(self) -> Sum:
        r"""The MC statistical uncertainty of `weight_sum`, :math:`\sqrt{\sum w^2}`."""
        import numpy as np

        error = np.sqrt(self.weight_square_sum)
        return error if np.ndim(error) else error.item()


def _divide_or_zero(numerator: Any, denominator: Any) -> Any:
    if isinstance(denominator, int | float):
        return numerator / denominator if denominator else 0.0
    import numpy as np

    with np.errstate(all="ignore"):
        return np.where(denominator != 0, numerator / denominator, 0.0)


def sum_weights_by_event(event_ids: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Add up the weights of each parton-level event's rows, which are not independent.

    Parameters
    ----------
    event_ids
        The parton-level event of each row, of shape ``(rows,)``.
    weights
        The weight of each row, of shape ``(rows,)``.

    Returns
    -------
    numpy.ndarray
        One weight per distinct event, in ascending order of `event_ids`.

    Examples
    --------
    >>> import numpy as np
    >>> sum_weights_by_event(np.array([9, 7, 7]), np.array([3.0, 0.5, 0.5]))
    array([1., 3.])
    """
    import numpy as np

    _, event_indices = np.unique(event_ids, return_inverse=True)
    return np.bincount(event_indices, weights).astype(float)

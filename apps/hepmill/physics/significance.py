"""The expected discovery significance of a counting experiment."""

import numpy as np
from numpy.typing import ArrayLike


def compute_significance(
    signal: ArrayLike, background: ArrayLike, systematic: ArrayLike = 0
) -> np.ndarray:
    r"""Compute the median discovery significance :math:`Z`, from the Asimov data set.

    With :math:`v = (\Delta B)^2`,

    .. math::

        \frac{Z^2}{2} = (S + B) \ln \frac{(S + B)(B + v)}{B^2 + (S + B) v}
        - \frac{B^2}{v} \ln \left( 1 + \frac{v S}{B (B + v)} \right),

    which tends to :math:`(S + B) \ln(1 + S / B) - S` as :math:`\Delta \to 0`.

    Parameters
    ----------
    signal
        The expected number of signal events, :math:`S`.
    background
        The expected number of background events, :math:`B`.
    systematic
        The relative uncertainty of the background, :math:`\Delta`: 0.15 for 15%.

    Returns
    -------
    numpy.ndarray
        :math:`Z` in standard deviations, in the broadcast shape of the arguments. It is NaN unless
        :math:`B > 0`. The test is for an excess, so it is 0 for a negative :math:`S`.

    Examples
    --------
    >>> round(float(compute_significance(22.5, 16.9, 0.15)), 3)
    3.782
    >>> compute_significance(10, [100, 0]).round(2)
    array([0.98,  nan])
    """
    s = np.maximum(np.asarray(signal, dtype=float), 0)
    b = np.asarray(background, dtype=float)
    delta = np.asarray(systematic, dtype=float)
    with np.errstate(all="ignore"):
        # Written with log1p, so that small S / B and small Δ lose no precision.
        excess_term = (s + b) * np.log1p(s / (b * (1 + (s + b) * delta**2)))
        reduced_signal = s / (1 + b * delta**2)
        relative_shift = reduced_signal * delta**2
        log_ratio = np.where(relative_shift > 0, np.log1p(relative_shift) / relative_shift, 1)
        constraint_term = reduced_signal * log_ratio
        return np.where(b > 0, np.sqrt(2 * np.maximum(excess_term - constraint_term, 0)), np.nan)


def approximate_significance(
    expected: np.ndarray, systematic: float, normalisations: np.ndarray, variance: ArrayLike = 0
) -> np.ndarray:
    r"""Approximate a fit's :math:`Z` by adding all background uncertainties in quadrature.

    This is :func:`compute_significance` with

    .. math::

        \Delta_\text{total}^2 = \Delta^2 + \frac{V + \sum_i (\delta_i B_i)^2}{B^2}.

    It ranks thresholds and bins, for which fits would be too slow. It is exact if `normalisations`
    and `variance` are 0.

    Parameters
    ----------
    expected
        Expected events, of shape ``(1 + backgrounds, ...)``: the signal, then each :math:`B_i`.
    systematic
        The relative uncertainty :math:`\Delta` of the total background :math:`B`.
    normalisations
        The relative uncertainty :math:`\delta_i` of each background, of shape ``(backgrounds,)``.
    variance
        A further variance :math:`V` of the total background, in events squared.

    Returns
    -------
    numpy.ndarray
        :math:`Z`, in the shape of ``expected[0]`` broadcast with `variance`.

    Examples
    --------
    >>> expected = np.array([22.5, 16.9])
    >>> round(float(approximate_significance(expected, 0.12, np.array([0.09]))), 3)
    3.782
    """
    background = expected[1:].sum(0)
    if normalisations.any():
        variance = variance + np.tensordot(normalisations**2, expected[1:] ** 2, 1)
    with np.errstate(all="ignore"):
        total_uncertainty = np.sqrt(systematic**2 + variance / background**2)
    return compute_significance(expected[0], background, total_uncertainty)

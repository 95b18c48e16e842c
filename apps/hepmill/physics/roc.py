"""ROC curves and score distributions of weighted events, including negative weights."""

import numpy as np

SCORE_BIN_EDGES = np.linspace(0, 1, 26)


def compute_roc_curve(
    scores: np.ndarray, is_signal: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the signal and background efficiencies at every threshold on `scores`.

    Parameters
    ----------
    scores
        The classifier's output, higher for signal, of shape ``(rows,)``.
    is_signal
        The true class of each row, as booleans of shape ``(rows,)``.
    weights
        The weight of each row, of shape ``(rows,)``. Negative weights keep their sign, so the
        curve need not be monotonic.

    Returns
    -------
    signal_efficiency, background_efficiency : numpy.ndarray
        The weighted fraction of each class at or above each distinct score, in descending order
        of the score, after an initial 0.

    Examples
    --------
    >>> is_signal = np.array([True, False, True])
    >>> compute_roc_curve(np.array([3.0, 2.0, 1.0]), is_signal, np.array([3.0, 1.0, 1.0]))
    (array([0.  , 0.75, 0.75, 1.  ]), array([0., 0., 1., 1.]))
    """
    _, ranks = np.unique(-scores, return_inverse=True)

    def compute_efficiency(is_in_class: np.ndarray) -> np.ndarray:
        passing_weight = np.cumsum(np.r_[0, np.bincount(ranks, weights * is_in_class)])
        return passing_weight / passing_weight[-1]

    return compute_efficiency(is_signal), compute_efficiency(~is_signal)


def compute_roc_auc(scores: np.ndarray, is_signal: np.ndarray, weights: np.ndarray) -> float:
    r"""Compute the area under the ROC curve, :math:`\int \epsilon_S \, d\epsilon_B`.

    Parameters
    ----------
    scores
        The classifier's output, higher for signal, of shape ``(rows,)``.
    is_signal
        The true class of each row, as booleans of shape ``(rows,)``.
    weights
        The signed weight of each row, of shape ``(rows,)``.

    Returns
    -------
    float
        The probability that a signal event scores higher than a background event. A tie counts
        as one half.

    Examples
    --------
    >>> is_signal = np.array([True, False, True])
    >>> compute_roc_auc(np.array([3.0, 2.0, 1.0]), is_signal, np.array([3.0, 1.0, 1.0]))
    0.75
    """
    signal_efficiency, background_efficiency = compute_roc_curve(scores, is_signal, weights)
    return float(np.trapezoid(signal_efficiency, background_efficiency))


def compute_score_histogram(logits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Histogram the signal probabilities :math:`1 / (1 + e^{-x})` of the logits :math:`x`.

    Parameters
    ----------
    logits
        The classifier's output, of shape ``(rows,)``.
    weights
        The weight of each row, of shape ``(rows,)``.

    Returns
    -------
    numpy.ndarray
        The sum of `weights` in each of the 25 equal bins of ``SCORE_BIN_EDGES``, from 0 to 1.

    Examples
    --------
    >>> histogram = compute_score_histogram(np.array([-9.0, 0.0, 9.0]), np.array([1.0, 2.0, 3.0]))
    >>> histogram[[0, 12, 24]]
    array([1., 2., 3.])
    """
    probabilities = 0.5 + 0.5 * np.tanh(logits / 2)  # unlike `exp`, `tanh` cannot overflow
    histogram, _ = np.histogram(probabilities, SCORE_BIN_EDGES, weights=weights)
    return histogram

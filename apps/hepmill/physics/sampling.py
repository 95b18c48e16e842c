"""Unbiased subsampling of weighted events."""

import numpy as np


def sample_systematically(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    r"""Select each item with its probability, by systematic sampling in a random order.

    The number of selected items differs from :math:`\sum_i p_i` by less than 1.

    Parameters
    ----------
    probabilities
        The inclusion probabilities :math:`p_i`, between 0 and 1, of shape ``(items,)``.
    rng
        The source of the order and of the random offset.

    Returns
    -------
    numpy.ndarray
        A boolean mask of shape ``(items,)``.

    Examples
    --------
    >>> mask = sample_systematically(np.full(8, 0.25), np.random.default_rng(0))
    >>> int(mask.sum())
    2
    """
    order = rng.permutation(len(probabilities))
    cumulative_counts = np.floor(np.cumsum(probabilities[order]) + rng.random())
    is_selected = np.zeros(len(probabilities), dtype=bool)
    is_selected[order] = np.diff(cumulative_counts, prepend=0) > 0
    return is_selected


def thin_weights(
    weights: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    r"""Subsample `size` weighted items, such that every sum of weights keeps its expectation.

    Item :math:`i` is kept with probability :math:`p_i = \min(|w_i| / t, 1)` and gets the weight
    :math:`w_i / p_i`. The threshold :math:`t` solves :math:`\sum_i p_i =` `size`.

    Parameters
    ----------
    weights
        The signed weights :math:`w_i`, of shape ``(items,)``.
    size
        The number of items to keep. If no more than this have a non-zero weight, those are kept.
    rng
        The random number generator.

    Returns
    -------
    indices, new_weights : numpy.ndarray
        The ascending indices of the kept items, and their weights.

    Examples
    --------
    >>> weights = np.array([10.0, 1.0, 1.0, 1.0, 1.0])
    >>> indices, new_weights = thin_weights(weights, 3, np.random.default_rng(0))
    >>> new_weights
    array([10.,  2.,  2.])
    """
    magnitudes = np.abs(weights)
    if np.count_nonzero(magnitudes) <= size:
        return np.flatnonzero(magnitudes), weights[magnitudes > 0]
    descending = np.sort(magnitudes)[::-1]
    # Candidate k is the threshold if exactly the k largest weights exceed it.
    tail_sums = np.cumsum(descending[::-1])[::-1]
    candidates = tail_sums[:size] / np.arange(size, 0, -1)
    threshold = candidates[np.argmax(candidates >= descending[:size])]
    indices = np.flatnonzero(sample_systematically(np.minimum(magnitudes / threshold, 1), rng))
    return indices, np.sign(weights[indices]) * np.maximum(magnitudes[indices], threshold)

"""The allocation of further chunks to samples, for the lowest variance at a given cost."""

import math

import numpy as np
from scipy import sparse

# The limit on one call's added cost, relative to the cost so far: variances from few events are
# poorly known.
MAX_COST_GROWTH = 2
STEP_FRACTION = 0.02  # of a sample's chunks, so that large samples take few steps
BATCH_FRACTION = 0.02  # of the samples grow in each step, so that a large scan takes few steps


def allocate_chunks(
    variances: np.ndarray | sparse.sparray,
    target_variances: np.ndarray,
    chunk_counts: np.ndarray,
    costs: np.ndarray,
    prices: np.ndarray,
    budget: float,
) -> np.ndarray:
    r"""Choose how many chunks to add to each sample, so that each result meets its target.

    If sample :math:`s` grows from :math:`n_s` to :math:`n'_s` chunks, the variance of result
    :math:`r` becomes :math:`\sum_s V_{rs} n_s / n'_s`. Chunks are added greedily where they remove
    the most excess variance per cost. This ends once all targets are met, `budget` is spent, or
    the added cost reaches ``MAX_COST_GROWTH`` times the cost so far.

    Parameters
    ----------
    variances
        The contributions :math:`V_{rs}`, dense or sparse, of shape ``(results, samples)``.
    target_variances
        The largest acceptable variance of each result, of shape ``(results,)``.
    chunk_counts
        The present numbers of chunks :math:`n_s`, as floats of shape ``(samples,)``.
    costs
        The modelled cost of one chunk, in any unit, of shape ``(samples,)``. It determines the
        order in which chunks are added.
    prices
        The measured cost of one chunk, in the unit of `budget`, of shape ``(samples,)``. It
        determines only where `budget` truncates that order.
    budget
        The limit on the total price of the added chunks. It may be infinite.

    Returns
    -------
    numpy.ndarray
        The integers :math:`n'_s - n_s`, of shape ``(samples,)``.

    Examples
    --------
    >>> variances, costs = np.array([[8.0, 0.01]]), np.ones(2)
    >>> allocate_chunks(variances, np.array([4.1]), np.full(2, 10.0), costs, costs, np.inf)
    array([10,  0])
    """
    entries = sparse.coo_array(variances)
    result_indices, sample_indices = entries.coords
    counts = chunk_counts.copy()
    batch_size = math.ceil(BATCH_FRACTION * len(counts))
    while (counts - chunk_counts) @ costs < MAX_COST_GROWTH * chunk_counts @ costs:
        contributions = entries.data * (chunk_counts / counts)[sample_indices]
        totals = np.bincount(result_indices, contributions, len(target_variances))
        excess = np.maximum(totals - target_variances, 0)
        steps = np.ceil(STEP_FRACTION * counts)
        reductions = contributions * (steps / (counts + steps))[sample_indices]
        useful_reductions = np.minimum(reductions, excess[result_indices])
        gains = np.bincount(sample_indices, useful_reductions, len(counts)) / (steps * costs)
        best = np.argsort(-gains, kind="stable")[:batch_size]
        best = best[gains[best] > 0]
        affordable = best[np.cumsum(steps[best] * prices[best]) <= budget]
        counts[affordable] += steps[affordable]
        budget -= steps[affordable] @ prices[affordable]
        if not len(best) or len(affordable) < len(best):
            break
    return (counts - chunk_counts).astype(int)

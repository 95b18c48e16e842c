"""The variance of a cross section that is summed over a random subset of the channels.

A channel with inclusion probability p enters the sum with weight 1 / p. The sum then varies with
the subset, and not only with the phase-space points of the channels in it.
"""

import numpy as np

PERMUTATION_COUNT = 64


def compute_subset_variance(probabilities: np.ndarray, integrals_pb: np.ndarray) -> float:
    """Return the variance, in pb², of Σ `integrals_pb` / `probabilities` over the chosen channels.

    The channels are chosen as in `sample_systematically`. For one permutation the sum is a step
    function of the random offset, whose variance is exact. It is averaged over seeded permutations.
    """
    is_optional = probabilities < 1
    if not is_optional.any():
        return 0.0
    probabilities = probabilities[is_optional]
    terms_pb = integrals_pb[is_optional] / probabilities
    rng = np.random.default_rng(0)
    variances_pb2 = []
    for _ in range(PERMUTATION_COUNT):
        order = rng.permutation(len(probabilities))
        steps_pb = -np.diff(terms_pb[order], append=0)
        offsets = 1 - np.cumsum(probabilities[order]) % 1
        offset_order = np.argsort(offsets)
        sums_pb = np.r_[0, np.cumsum(steps_pb[offset_order])]
        intervals = np.diff(offsets[offset_order], prepend=0, append=1)
        variances_pb2.append(intervals @ (sums_pb - intervals @ sums_pb) ** 2)
    return float(np.mean(variances_pb2))


def compute_channel_variance(
    probability: float, residual_pb: float, sampling_variance_pb2: float
) -> float:
    """Return what a channel chosen with `probability` adds to `compute_subset_variance`.

    `residual_pb` is its measured integral minus the one given to that function. The part of the
    residual that `sampling_variance_pb2` does not explain also varies with the subset.
    """
    excess_pb2 = max(residual_pb**2 - sampling_variance_pb2, 0)
    return (sampling_variance_pb2 + (1 - probability) * excess_pb2) / probability**2

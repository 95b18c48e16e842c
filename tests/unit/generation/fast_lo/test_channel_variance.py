"""The variance of a cross section from a random subset of the channels."""

import numpy as np
import pytest

from hepmill.generation.fast_lo.channel_variance import (
    compute_channel_variance,
    compute_subset_variance,
)
from hepmill.physics.sampling import sample_systematically


@pytest.mark.parametrize("probabilities", [[1, 0.1], [1, 0.3, 0.6, 0.05], np.linspace(0.02, 1, 25)])
def test_variance_matches_toys_with_omitted_channels(probabilities):
    rng = np.random.default_rng(3)
    probabilities = np.array(probabilities)
    integrals = probabilities * rng.uniform(0.7, 1.3, len(probabilities))
    errors = 0.01 * integrals
    subset_variance = compute_subset_variance(probabilities, integrals)
    estimates = []
    variances = []
    for _ in range(3000):
        indices = np.flatnonzero(sample_systematically(probabilities, rng))
        residuals = rng.normal(0, errors)
        estimates.append(((integrals + residuals) / probabilities)[indices].sum())
        channel_variances = (
            compute_channel_variance(probabilities[index], residuals[index], errors[index] ** 2)
            for index in indices
        )
        variances.append(subset_variance + sum(channel_variances))
    assert np.std(estimates) == pytest.approx(np.sqrt(np.mean(variances)), rel=0.1)

"""Weighted subsampling."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepmill.physics.sampling import thin_weights


@given(st.lists(st.floats(1e-6, 1e3), min_size=1, max_size=50), st.integers(1, 50))
def test_thin_weights_preserves_size_and_total(weights, size):
    indices, new_weights = thin_weights(np.array(weights), size, np.random.default_rng(0))
    assert len(indices) == min(size, len(weights))
    assert new_weights.sum() == pytest.approx(sum(weights))


def test_thin_weights_preserves_signed_expectations():
    weights = np.array([10, 1, -0.5, 0.25, 0.25, 2])
    rng = np.random.default_rng(0)
    trials = [np.bincount(*thin_weights(weights, 3, rng), minlength=6) for _ in range(8000)]
    assert np.mean(trials, axis=0) == pytest.approx(weights, abs=0.03)

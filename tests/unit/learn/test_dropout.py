"""Hashed dropout."""

import numpy as np
import pytest


def test_hashed_dropout_rate_and_independent_masks():
    from hepmill.learn.dropout import HashedDropout

    layer = HashedDropout(0.2, seed=3)
    ones = np.ones((256, 500), np.float32)
    first, second = (np.asarray(layer(ones, training=True)) for _ in range(2))
    assert np.unique(first) == pytest.approx([0, 1.25])
    assert (first == 0).mean() == pytest.approx(0.2, abs=0.004)
    for other in (second, np.roll(first, 1, 0), np.roll(first, 1, 1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.01
    assert np.array_equal(layer(ones), ones)

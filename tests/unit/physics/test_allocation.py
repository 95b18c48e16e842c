"""The allocation of chunks to samples."""

import numpy as np
import pytest
from scipy import sparse

from hepmill.physics.allocation import allocate_chunks

VARIANCES = np.array([[9, 4, 0.01]])
CHUNK_COUNTS = np.full(3, 100.0)
COSTS = np.array([1.0, 4, 1])


def test_allocate_chunks_minimises_cost():
    """At the optimum, chunks are proportional to √(variance of one chunk / its cost)."""
    added = allocate_chunks(VARIANCES, np.array([5]), CHUNK_COUNTS, COSTS, COSTS, np.inf)
    counts = CHUNK_COUNTS + added
    assert (VARIANCES @ (CHUNK_COUNTS / counts))[0] == pytest.approx(5, rel=0.02)
    assert counts[0] / counts[1] == pytest.approx(3, rel=0.1)
    assert added[2] == 0


def test_allocate_chunks_respects_budget():
    added = allocate_chunks(VARIANCES, np.array([5]), CHUNK_COUNTS, COSTS, COSTS, 50)
    assert 40 < added @ COSTS <= 50


def test_allocate_chunks_large_scan_meets_targets():
    """Each of 10,000 results depends on one signal point and on a common background."""
    point_count = 10_000
    variances = sparse.hstack([sparse.eye_array(point_count), np.ones((point_count, 1))])
    chunk_counts = np.ones(point_count + 1)
    costs = np.ones(point_count + 1)
    targets = np.full(point_count, 0.6)
    added = allocate_chunks(variances, targets, chunk_counts, costs, costs, np.inf)
    assert (variances @ (1 / (chunk_counts + added))).max() <= 0.6
    assert added[:-1].max() == 1

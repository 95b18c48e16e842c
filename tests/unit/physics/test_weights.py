"""Weight sums."""

import numpy as np
import pytest

from hepmill.physics.weights import WeightSums


def test_from_rows_merges_event_rows():
    sums = WeightSums.from_rows(np.array([7, 7, 7, 9]), np.array([1, 1, 1, 3.0]))
    assert sums.effective_count == 2
    assert sums.effective_weight == 3


def test_weight_sums_without_events():
    sums = WeightSums.from_weights(np.zeros(0))
    assert (sums.effective_count, sums.effective_weight, sums.error) == (0, 0, 0)


@pytest.mark.filterwarnings("error")
def test_weight_sums_arrays_are_elementwise():
    sums = WeightSums(np.array([6.0, 0.0, 0.0]), np.array([9.0, 4.0, 0.0]))
    assert sums.effective_count.tolist() == [4, 0, 0]
    assert sums.effective_weight.tolist() == [1.5, 0, 0]
    assert sums.error.tolist() == [3, 2, 0]

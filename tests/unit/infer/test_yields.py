import numpy as np
import pytest

from hepmill.infer.yields import ThresholdScan
from tests.helpers.toy_events import create_gaussian_dataset


def test_threshold_scan_keeps_sign_of_weights():
    dataset = create_gaussian_dataset(0, 1.5)
    dataset.weight_fb[dataset.event_index % 5 == 0] *= -1
    zeros = np.zeros(len(dataset.event_index), dtype=int)
    yields = ThresholdScan(dataset, dataset.weight_fb, zeros, zeros, (1, 2, 1)).sum_yields()
    assert yields.expected.ravel() == pytest.approx([0.6 * 30, 0.6 * 500])

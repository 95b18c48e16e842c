"""Reading feature files in blocks."""

import numpy as np
import pytest

from hepmill.learn import reading
from tests.helpers.training_tasks import write_gaussian_features


def sum_by_stratum(dataset, values=None):
    return np.bincount(2 * dataset.sample_index + dataset.region_index, values)


def test_read_training_data_bounded_and_unbiased_in_each_region(tmp_path, monkeypatch):
    paths = [write_gaussian_features(tmp_path / f"{mean}.h5", mean, 40_000) for mean in (1, 0)]
    files = reading.FeatureFiles(paths, ["tail", "core"])
    complete = reading.read_training_data(files, ["x"], signal_count=1, seed=1)
    monkeypatch.setattr(reading, "BLOCK_ROWS", 7000)
    monkeypatch.setattr(reading, "MAX_ROWS_PER_CLASS", 4000)

    thinned = reading.read_training_data(files, ["x"], signal_count=1, seed=1)

    expected_counts = np.minimum(sum_by_stratum(complete), 2000)
    assert sum_by_stratum(thinned) == pytest.approx(expected_counts, abs=6)
    for power, tolerance in ((0, 0.002), (2, 0.08)):
        expected, actual = (
            sum_by_stratum(dataset, dataset.weight_fb * dataset.columns["x"] ** power)
            for dataset in (complete, thinned)
        )
        assert actual == pytest.approx(expected, rel=tolerance)


def test_allocate_rows_redistributes_unused_quota():
    quotas = reading.allocate_rows(np.array([10, 5000, 5000]), np.array([1e6, 3, 1]), 1010)
    assert quotas.tolist() == [10, 750, 250]

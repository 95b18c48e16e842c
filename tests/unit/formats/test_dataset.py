"""Joining feature files into a dataset."""

import numpy as np
import pytest

from hepmill.formats.dataset import ROW_INDEX_COLUMN, load_dataset, read_sample_rows
from hepmill.formats.features import write_features

REGION_COLUMNS = ["in_a", "in_b"]


@pytest.fixture
def feature_path(tmp_path):
    columns = {
        "x": [10, 11, 12, 13],
        "weight": [1.0, 2.0, 3.0, 4.0],
        "event_id": [5, 5, 6, 8],
        "in_a": [1, 0, 0, 1],
        "in_b": [1, 1, 0, 0],
    }
    with write_features(tmp_path / "a.h5") as writer:
        writer.append_rows({name: np.array(values) for name, values in columns.items()})
    return tmp_path / "a.h5"


def test_load_dataset_assigns_first_region(feature_path):
    dataset = load_dataset([feature_path, feature_path], ["x"], REGION_COLUMNS)
    assert dataset.columns["x"].tolist() == [10, 11, 13] * 2
    assert dataset.region_index.tolist() == [0, 1, 0] * 2
    assert dataset.row_index.tolist() == [0, 1, 3] * 2
    assert dataset.event_index.tolist() == [0, 0, 1, 2, 2, 3]
    assert dataset.is_signal.tolist() == [True] * 3 + [False] * 3


@pytest.mark.parametrize(("region_columns", "expected"), [([], [2, 3]), (REGION_COLUMNS, [3])])
def test_read_sample_rows_block_has_file_indices(feature_path, region_columns, expected):
    columns = read_sample_rows(feature_path, ["x"], region_columns, slice(2, 10))
    assert columns[ROW_INDEX_COLUMN].tolist() == expected

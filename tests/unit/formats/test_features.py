"""Feature files."""

import fcntl

import h5py
import numpy as np
import pytest

from hepmill.errors import InputError
from hepmill.formats.features import FeatureMetadata, read_features, read_metadata, write_features

CUTFLOW = [{"cut": "generated", "cross_section_fb": 3.0}]


@pytest.fixture
def feature_path(tmp_path):
    with write_features(tmp_path / "a.h5") as writer:
        writer.append_rows({"weight": np.ones(3)})
        writer.write_metadata({"weight": "fb"}, CUTFLOW, {"seed": 1})
    return tmp_path / "a.h5"


@pytest.mark.fault(29)
def test_read_features_ignores_file_lock(feature_path):
    with feature_path.open("rb") as locked_file:
        fcntl.flock(locked_file, fcntl.LOCK_EX)
        assert read_features(feature_path)["weight"].sum() == 3


def test_read_metadata_round_trip(feature_path):
    expected = FeatureMetadata({"weight": "fb"}, CUTFLOW, {"seed": 1}, ["weight"], row_count=3)
    assert read_metadata(feature_path) == expected


def test_read_features_rejects_newer_format(feature_path):
    with h5py.File(feature_path, "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(InputError, match=r"a\.h5: has format version 2"):
        read_features(feature_path)

"""Tests of the signal's parameter scan."""

import pytest

from hepmill.errors import InputError
from tests.helpers.studies import load_starter_with_signal

LONG_RANGE = {"start": 1, "stop": 9, "count": 9999}


@pytest.mark.parametrize(
    ("signal_keys", "expected_names"),
    [
        ({}, ["signal"]),
        ({"scan": {"MH": [110, 125.5]}}, ["110", "125.5"]),
        ({"scan": {"mh": {"start": 0.1, "stop": 0.3, "step": 0.1}}}, ["0.1", "0.2", "0.3"]),
        ({"scan": {"MH": {"start": 1, "stop": 100, "count": 3, "log": True}}}, ["1", "10", "100"]),
        (
            {"scan": {"MH": [100, 400], "MT": [40, 173]}, "where": "MH > 2 * MT"},
            ["100_40", "400_40", "400_173"],
        ),
        ({"scan": ["MH", "MT"], "points": [[1, 2], [3, 4]], "where": "MH > 2"}, ["3_4"]),
    ],
)
def test_scan_builds_named_points(signal_keys, expected_names):
    assert load_starter_with_signal(**signal_keys).point_names == expected_names


@pytest.mark.parametrize(
    ("signal_keys", "message"),
    [
        ({"scan": {"MH": {"start": 1, "stop": 2, "stepp": 1}}}, "scan.MH.stepp: .*'step'"),
        ({"scan": {"MH": {"start": 1, "stop": 2}}}, "scan.MH: set either"),
        ({"scan": {"MH": {"start": 0, "stop": 1e9, "step": 1e-9}}}, "scan.MH: .*10,000 values"),
        ({"scan": {"MH": LONG_RANGE, "MT": LONG_RANGE}}, "scan: .*limit is 1,000,000"),
        ({"scan": {"MH": [1]}, "where": "MH > 2"}, "where: `MH > 2` is false at every point"),
        ({"scan": {"MH": [1]}, "where": "MHH > 2"}, "where: .*'MH'"),
        ({"scan": {"MH": [1]}, "parameters": {"mh": 2}}, "scan: the parameter 'mh' occurs twice"),
        ({"scan": {"MHH": [1]}}, "scan: the model has no parameter 'MHH'. Did you mean"),
    ],
)
def test_scan_rejects_invalid_keys(signal_keys, message):
    with pytest.raises(InputError, match=rf"study\.toml: signal\.{message}"):
        load_starter_with_signal(**signal_keys)

"""Tests of the beams and the PDF sets."""

import pytest

from hepmill.config.collider import Beams
from hepmill.errors import InputError


def test_build_run_settings_halves_energy():
    assert Beams(13600).build_run_settings() == {"ebeam1": "6800.0", "ebeam2": "6800.0"}


def test_strip_run_settings_removes_matching_energy():
    assert Beams(13000).strip_run_settings({"ebeam2": "6500.0", "ptj": "20.0"}) == {"ptj": "20.0"}


def test_strip_run_settings_rejects_conflicting_energy():
    with pytest.raises(InputError, match=r"ebeam2 is 7000\.0, but collider\.energy_gev = 13000"):
        Beams(13000).strip_run_settings({"ebeam2": "7000.0"})

"""Tests of the interpolation of cross sections in CSV tables."""

import pytest

from hepmill.config.copy import copy_study
from hepmill.errors import InputError
from hepmill.workflow.loading import load_study


@pytest.fixture
def study_path(tmp_path):
    """A copy of `starter` with a table of two parameters, in a directory with an awkward name."""
    path = copy_study(load_study("starter"), tmp_path / "é b")
    path.with_name("sigma.csv").write_text("MH,mt,fb\r\n100,100,1\r\n200,100,3\r\n100,200,5\r\n")
    return path


def load_signal_sample(study_path, top_mass_gev):
    changes = {
        "tables": {"sigma": {"file": "sigma.csv", "x": ["mh", "mt"], "y": "fb"}},
        "signal": {
            "scan": {"MH": [150], "MT": [top_mass_gev]},
            "cross_section_fb": "sigma(MH, MT)",
            "k_factor": "MH / 100",
            "branching_ratio": 0.5,
        },
    }
    return load_study(study_path, changes=changes).samples[f"150_{top_mass_gev}"]


def test_table_interpolates_two_parameters(study_path):
    sample = load_signal_sample(study_path, top_mass_gev=125)
    assert sample.cross_section_fb == pytest.approx(3**0.5 * 5**0.25)
    assert sample.cross_section_factor == pytest.approx(0.75)


def test_table_rejects_extrapolation(study_path):
    with pytest.raises(InputError, match="not 150, 190"):
        load_signal_sample(study_path, top_mass_gev=190)

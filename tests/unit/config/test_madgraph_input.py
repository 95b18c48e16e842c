"""Tests of the validation of a sample's MadGraph input."""

import pytest

from hepmill.config.collider import Beams
from hepmill.config.madgraph_input import read_madgraph_input
from hepmill.config.schema import SampleConfig
from hepmill.errors import InputError


def read_input(directory, **keys):
    config = SampleConfig(process="generate u u~ > e+ e-", **keys)
    return read_madgraph_input(config, "sample", directory, Beams(13000))


def test_read_madgraph_input_applies_run_overrides(tmp_path):
    card_path = tmp_path / "run.dat"
    card_path.write_text("6500 = ebeam1\n20 = ptj\n10 = ptl\n")
    madgraph_input = read_input(tmp_path, run_card="run.dat", run={"PTJ": 30.0})
    assert madgraph_input.run_settings == {"ptj": "30.0", "ptl": "10.0"}
    assert madgraph_input.run_setting_locations == {
        "ptj": "sample.run",
        "ptl": f"{card_path}, line 3",
    }


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("      open(9,file='limit.txt')\n      read(9,*) limit\n", "reads a file at run time"),
        ("      function dummy_cuts(p)\n", "has no routine"),
    ],
)
def test_read_madgraph_input_rejects_invalid_custom_function(tmp_path, source, message):
    (tmp_path / "cuts.f").write_text(source)
    with pytest.raises(InputError, match=rf"cuts\.f: {message}"):
        read_input(tmp_path, run={"custom_fcts": "cuts.f"})


def test_read_madgraph_input_lists_case_collision(tmp_path):
    (problem,) = read_input(tmp_path, parameters={"MT": 170.0, "mt": 175.0}).problems
    assert "MT and mt both set the model's MT" in problem


def test_read_madgraph_input_lists_user_scale_without_function(tmp_path):
    (problem,) = read_input(tmp_path, run={"dynamical_scale_choice": 0}).problems
    assert "dynamical_scale_choice = 0 needs Fortran" in problem


def test_read_madgraph_input_keeps_setting_that_fortran_reads(tmp_path):
    source = "      double precision function user_dynamical_scale(p)\n      x = my_scale\n"
    (tmp_path / "scale.f").write_text(source)
    run = {"dynamical_scale_choice": 0, "custom_fcts": "scale.f", "my_scale": 5.0, "unused": 1}
    madgraph_input = read_input(tmp_path, run=run)
    assert madgraph_input.run_settings["my_scale"] == "5.0"
    assert ["'unused'" in problem for problem in madgraph_input.problems] == [True]


def test_with_parameters_keeps_names_by_block_and_id(tmp_path):
    values = {"MASS_6": 170.0, "sminputs_3": 0.12, "width_25": "auto_two_body"}
    madgraph_input = read_input(tmp_path, parameters=values)
    assert not madgraph_input.problems
    assert madgraph_input.with_parameters(values | {"gap": 1.0}).parameters == values

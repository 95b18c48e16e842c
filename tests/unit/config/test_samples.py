"""Tests of the construction of samples from a study's sections."""

import pytest

from hepmill.errors import InputError
from tests.helpers.studies import load_starter_with_signal


def test_sample_parameters_depend_on_scan():
    study = load_starter_with_signal(
        scan={"gap": [5]}, parameters={"MT": 170, "MH": "MT - gap", "WH": "Auto"}
    )
    assert study.samples["5"].madgraph_input.parameters == {"MT": 170, "MH": 165, "WH": "auto"}


def test_sample_shower_card_ends_with_b_pair_veto():
    study = load_starter_with_signal(shower="PartonLevel:MPI = off", veto_b_pairs_gev=20)
    expected_lines = ("partonlevel:mpi = off", "hepmill:bpairveto = 20.0")
    assert study.samples["signal"].shower_card.lines == expected_lines


@pytest.mark.parametrize(
    ("signal_keys", "message"),
    [
        ({"parameters": {"MH": "auto"}}, "no width 'MH'"),
        ({"run": {"ptjj": 3}}, "run: .*'ptj'"),
        ({"run": {"nevents": 3}}, r"\[scales\]"),
        ({"files": "a.lhe"}, "has process and files"),
        ({"process": None, "run": None, "files": "no*.lhe"}, "files: no file"),
        ({"process": None, "run": None, "files": "~no-such-user/a.lhe"}, "files: no file"),
        ({"run_card": "~no-such-user/run.dat"}, "run_card: there is no"),
        ({"branching_ratio": 58}, "as a fraction"),
        ({"k_factor": "1 - 2"}, "k_factor: `1 - 2` evaluates to -1.0"),
        ({"shower": "HadronLevel:al = off"}, "shower, line 1: .*hadronlevel:all"),
    ],
)
def test_sample_rejects_invalid_keys(signal_keys, message):
    with pytest.raises(InputError, match=rf"study\.toml: signal.*{message}"):
        load_starter_with_signal(**signal_keys)

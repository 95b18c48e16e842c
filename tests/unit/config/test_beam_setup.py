"""Tests of the consistency of a process with its beams."""

from pathlib import Path

import pytest

from hepmill.config.beam_setup import find_beam_obstacle, resolve_beams
from hepmill.config.collider import Beams
from hepmill.config.madgraph_input import read_madgraph_input
from hepmill.config.schema import SampleConfig
from hepmill.errors import InputError

RADIATION = {"lpp1": -3, "lpp2": 3, "pdlabel": "isronlyll"}


def resolve_sample(process, run_settings):
    commands = ["define electron = e- mu- / mu-", f"generate {process}"]
    config = SampleConfig(process=commands, run=run_settings)
    return resolve_beams(read_madgraph_input(config, "sample", Path(), Beams(240)), "sample")


@pytest.mark.parametrize(
    ("process", "run_settings", "message"),
    [
        ("mu+ mu- > z h", RADIATION, "are for electrons"),
        ("mu+ mu- > z h", RADIATION | {"lpp1": -4, "lpp2": 4}, "are for electrons"),
        ("e+ electron > z h", {"lpp2": 1}, "lpp2 is 1, but the process has an electron"),
        ("-11 11 > z h", {"lpp1": -3, "lpp2": 3}, "needs a spectrum"),
        ("e+ e- > z h", {"pdlabel": "isronlyll"}, "applies only to"),
        ("e+ e- > z h", RADIATION | {"lpp1": 0}, "applies only to"),
        ("e+ e- > z h", {"polbeam2": -800}, "in percent"),
        ("w+ w- > t t~", {}, "set group_subprocesses False"),
        ("l+ l- > z h", {}, "several leptons"),
        ("p p > z h", {"lpp1": 0}, "quarks or gluons in beam 1"),
        ("p p > z h", {"polbeam1": 50}, "cannot polarise"),
    ],
)
def test_resolve_beams_rejects_contradiction(process, run_settings, message):
    with pytest.raises(InputError, match=message):
        resolve_sample(process, run_settings)


def test_resolve_beams_takes_signs_from_process():
    assert resolve_sample("e- e+ > z h", RADIATION).run_settings == {
        "lpp1": "3",
        "lpp2": "-3",
        "pdlabel": "isronlyll",
    }


def test_resolve_beams_drops_unused_proton_pdf():
    assert resolve_sample("e+ e- > z h", {"pdlabel": "nn23lo1"}).run_settings == {}


@pytest.mark.parametrize(
    ("process", "run_settings", "is_fast"),
    [
        ("p p > z", {"lpp2": -1}, True),
        ("a a > mu+ mu-", {}, True),
        ("mu+ mu- > z h", {}, True),
        ("e+ e- > z h", RADIATION, True),
        ("a a > mu+ mu-", {"lpp1": 2, "lpp2": 2}, False),
        ("a a > mu+ mu-", {"lpp1": -3, "lpp2": 3, "pdlabel": "iww"}, False),
        ("e- p > e- j", {}, False),
    ],
)
def test_find_beam_obstacle_allows_compared_beams(process, run_settings, is_fast):
    assert (find_beam_obstacle(resolve_sample(process, run_settings)) is None) == is_fast

"""Tests of scans over run-card and Pythia settings."""

from pathlib import Path

import pytest

from hepmill.config.collider import Beams
from hepmill.config.expressions import MATH_FUNCTIONS
from hepmill.config.samples import SampleBuilder
from hepmill.config.schema import SignalConfig
from hepmill.errors import InputError


def build_samples(**keys):
    config = SignalConfig(scan={"x": [20, 40]}, **keys)
    builder = SampleBuilder(Path("study.toml"), "signal", config, Beams(13000), MATH_FUNCTIONS)
    return [builder.build_sample("point", {"x": value}, 100) for value in (20.0, 40.0)]


def test_scan_varies_run_card_and_shower():
    samples = build_samples(
        process="generate p p > z j",
        run={"ptj": "{x}", "pt_min_pdg": "{23: {2 * x}}"},
        shower=["TimeShower:pTmin = {x / 40}", "UncertaintyBands:List = {low fsr:muRfac=0.5}"],
    )
    settings = [sample.madgraph_input.run_settings for sample in samples]
    assert [float(values["ptj"]) for values in settings] == [20, 40]
    assert "80" in settings[1]["pt_min_pdg"]
    assert samples[0].shower_card.lines == (
        "timeshower:ptmin = 0.5",
        "uncertaintybands:list = {low fsr:muRfac=0.5}",
    )


def test_scan_varies_pythia_process():
    samples = build_samples(pythia_process=["HardQCD:all = on", "PhaseSpace:pTHatMin = {x}"])
    assert "phasespace:pthatmin = 40" in samples[1].shower_card.lines


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pythia_process": "Top:all = on"}, "no Pythia setting reads 'x'"),
        ({"pythia_process": "Top:all = on", "run": {"ptj": "{x}"}}, "run: does not apply"),
        ({"process": "generate p p > z", "shower": "TimeShower:pTmin = {x}"}, "cannot be 20"),
    ],
)
def test_scan_rejects_invalid_template(keys, message):
    with pytest.raises(InputError, match=message):
        build_samples(**keys)

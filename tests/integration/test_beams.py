"""Beams other than two protons, and Pythia's own processes, through the real programs."""

import json

import pytest

import hepmill as api
from tests.helpers.cli import CliRunner
from tests.helpers.toy_beams import COLLISIONS, EVENT_COUNT

pytestmark = pytest.mark.programs
STUDY = """
[collider]
energy_gev = {energy_gev}
luminosity_ifb = 1
[objects]
jets = {{ collection = "Jet" }}
muons = {{ collection = "Muon" }}
photons = {{ collection = "Photon" }}
[features]
jet_count = "count(jets)"
muon_count = "count(muons)"
object_count = "count(jets) + count(muons) + count(photons)"
[fast_path]
repeated_showers = false
thinning = false
"""


def run_samples(cli, energy_gev, samples):
    study = cli.write_file("study.toml", STUDY.format(energy_gev=energy_gev) + samples)
    cli.run_study(study, "--until", "features")
    return json.loads((cli.directory / "out" / "results.json").read_text())["samples"]


def read_features(cli, name):
    return api.read_features(cli.directory / "out" / "features" / f"{name}.h5")


@pytest.fixture
def cli(tmp_path, toolchains):
    return CliRunner(tmp_path).share_toolchains(toolchains)


@pytest.mark.long
def test_shower_completes_events_of_all_beams(cli):
    samples = '[signal]\npythia_process = "WeakSingleBoson:ffbar2gmZ = on"\nchunk_events = 10\n'
    samples += "[scales.test]\nevents = { signal = 10 }\n"
    for name, collision in COLLISIONS.items():
        file_name = cli.write_file(f"{name}.lhe", collision.format_lhe())
        samples += f'[backgrounds.{name}]\nfiles = "{file_name}"\n'
    results = run_samples(cli, 500, samples)
    for name in COLLISIONS:
        features = read_features(cli, name)
        assert len(features) == EVENT_COUNT, name
        assert features.object_count.mean() > 0.7, name
        assert results[name]["selected_fb"] == pytest.approx(1500), name


def test_pythia_process_has_cross_section_of_pythia(cli):
    samples = """
[signal]
pythia_process = '''
Beams:idA = 11
Beams:idB = -11
PDF:lepton = off
WeakSingleBoson:ffbar2gmZ = on
WeakZ0:gmZmode = 1
23:onMode = off
23:onIfAny = {flavour}
'''
scan = { flavour = [13] }
chunk_events = 100
[scales.test]
events = { signal = 200 }
"""
    result = run_samples(cli, 200, samples)["13"]
    # 4πα²/3s for e+ e- → γ* → μ+ μ-, with α = 1/126.7 at 200 GeV.
    expected_fb = 86.85e6 * (137.036 / 126.7) ** 2 / 200**2
    assert result["generator"] == "pythia"
    assert result["cross_section_fb"] == pytest.approx(expected_fb, rel=0.02)
    assert read_features(cli, "13").muon_count.mean() > 1.5


@pytest.mark.long
def test_electron_radiation_matches_madgraph(cli):
    samples = """
[signal]
process = "generate e+ e- > z h"
run = { lpp1 = -3, lpp2 = 3, pdlabel = "isronlyll" }
chunk_events = 500
[scales.test]
events = { signal = 500 }
"""
    result = run_samples(cli, 240, samples)["signal"]
    assert result["cross_section_fb"] == pytest.approx(202.7, rel=0.01)  # MadGraph 3.5.7
    assert len(read_features(cli, "signal")) == 500

"""Lifetimes and decays of BSM particles, through the real Pythia and Delphes."""

import json
import math

import pytest

import hepmill as api
from hepmill.simulate.particles import HBAR_C_GEV_MM
from tests.helpers.cli import CliRunner

pytestmark = pytest.mark.programs
PDG_ID = 9000006
MASS_GEV = 100
PT_GEV = 200
EVENT_COUNT = 60
TRACKER_RADIUS_MM = 1150
STUDY = """
[collider]
energy_gev = 13000
luminosity_ifb = 1
[cards]
shower = "shower.cmnd"
[objects]
muons = { collection = "Muon", where = "pt > 20" }
photons = { collection = "Photon", where = "pt > 20" }
missing = { collection = "MissingET" }
[features]
muon_count = "count(muons)"
photon_count = "count(photons)"
met = "missing.pt"
[fast_path]
repeated_showers = false
thinning = false
"""


def format_particle(pdg_id, status, mother, momentum, mass=0, colours="0 0", lifetime_mm=0):
    mothers = {0: "0 0", 1: "1 2"}.get(mother, f"{mother} {mother}")
    numbers = " ".join(f"{value:.9g}" for value in (*momentum, math.hypot(*momentum, mass), mass))
    return f"{pdg_id} {status} {mothers} {colours} {numbers} {lifetime_mm} 9"


def format_events(decay_length_mm, table, *, charge=0, decayed_in_file=False, lifetime_mm=0):
    """Return LHE events whose particle is central, has βγ = 2, and recoils against a gluon."""
    beam_gev = (math.hypot(PT_GEV, MASS_GEV) + PT_GEV) / 2
    status = 2 if decayed_in_file else 1
    particles = [
        format_particle(2, -1, 0, (0, 0, beam_gev), colours="501 0"),
        format_particle(-1 if charge else -2, -1, 0, (0, 0, -beam_gev), colours="0 502"),
        format_particle(PDG_ID, status, 1, (PT_GEV, 0, 0), MASS_GEV, lifetime_mm=lifetime_mm),
        format_particle(21, 1, 1, (-PT_GEV, 0, 0), colours="501 502"),
    ]
    if decayed_in_file:
        particles.append(format_particle(13, 1, 3, (PT_GEV / 2, MASS_GEV / 2, 0)))
        particles.append(format_particle(-13, 1, 3, (PT_GEV / 2, -MASS_GEV / 2, 0)))
    event = f"<event>\n{len(particles)} 1 1.5 200 0.0078 0.11\n{'\n'.join(particles)}\n</event>\n"
    width_gev = HBAR_C_GEV_MM / decay_length_mm
    return (
        f'<LesHouchesEvents version="3.0">\n<header>\n<slha>\nBLOCK QNUMBERS {PDG_ID} # x\n'
        f" 1 {3 * charge}\n 2 1\n 3 1\n 4 {charge}\nBLOCK MASS\n {PDG_ID} {MASS_GEV}\n"
        f"DECAY {PDG_ID} {width_gev:e}\n{table}\n</slha>\n</header>\n"
        f"<init>\n2212 2212 6500 6500 0 0 0 0 -4 1\n1.5 0.01 1.5 1\n</init>\n"
        f"{event * EVENT_COUNT}</LesHouchesEvents>\n"
    )


MUON_DECAY_TABLE = " 1.0 2 13 -13"
# The LHE text and the `shower` key of each sample.
SAMPLES = {
    "signal": (format_events(1e-9, MUON_DECAY_TABLE), []),
    "half_inside": (format_events(TRACKER_RADIUS_MM / 2 / math.log(2), MUON_DECAY_TABLE), []),
    "chain_outside": (format_events(1e8, "", decayed_in_file=True), []),
    "recorded_outside": (format_events(1e-8, MUON_DECAY_TABLE, lifetime_mm=1e6), []),
    "card_outside": (format_events(1e-7, MUON_DECAY_TABLE), [f"{PDG_ID}:tau0 = 1e7"]),
    "charged_outside": (format_events(1e5, " 1.0 2 -13 14", charge=1), []),
    "card_channel": (format_events(math.inf, ""), [f"{PDG_ID}:oneChannel = 1 1.0 100 22 22"]),
    "default_mode": (
        format_events(1e-13, MUON_DECAY_TABLE),
        [f"{PDG_ID}:oneChannel = 1 1.0 0 22 22"],
    ),
    "spectrum": (format_events(math.inf, "# "), ["SLHA:readFrom = 2", "SLHA:file = x.slha"]),
}


@pytest.fixture(scope="module")
def features(tmp_path_factory, toolchains):
    cli = CliRunner(tmp_path_factory.mktemp("particles")).share_toolchains(toolchains)
    study = STUDY
    for index, (name, (events, settings)) in enumerate(SAMPLES.items()):
        # A different scale in each file avoids their rejection as copies.
        file_name = cli.write_file(
            f"{name}.lhe", events.replace(" 1.5 200 ", f" 1.5 {200 + index} ")
        )
        table = name if name == "signal" else f"backgrounds.{name}"
        study += f'[{table}]\nfiles = "{file_name}"\nshower = {json.dumps(settings)}\n'
    spectrum = format_events(1e-9, " 1.0 2 22 22").split("slha>")[1].removesuffix("</")
    cli.write_file("x.slha", spectrum)
    cli.write_file("shower.cmnd", "PartonLevel:MPI = off\n/*\nHadronLevel:all = off\n*/\n")
    cli.run_study(cli.write_file("study.toml", study), "--until", "features")
    directory = cli.directory / "out" / "features"
    return {name: api.read_features(directory / f"{name}.h5") for name in SAMPLES}


@pytest.mark.parametrize("name", ["chain_outside", "recorded_outside", "card_outside"])
def test_neutral_particle_decaying_outside_is_missing_energy(features, name):
    assert features[name].muon_count.sum() == 0
    assert features[name].met.median() == pytest.approx(PT_GEV, rel=0.1)


def test_width_sets_fraction_decaying_inside(features):
    prompt_fraction = (features["signal"].met < PT_GEV / 2).mean()
    displaced_fraction = (features["half_inside"].met < PT_GEV / 2).mean()
    assert prompt_fraction > 0.85
    assert displaced_fraction / prompt_fraction == pytest.approx(0.5, abs=0.2)


def test_charged_particle_decaying_outside_is_visible(features):
    assert features["charged_outside"].met.median() < PT_GEV / 4
    assert features["charged_outside"].muon_count.sum() <= 3


@pytest.mark.parametrize("name", ["card_channel", "default_mode", "spectrum"])
def test_shower_card_overrides_stable_header_entry(features, name):
    assert features[name].photon_count.mean() > 1.2

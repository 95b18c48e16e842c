"""External event files and BSM particles, through the real programs."""

import gzip
import json
import re
import shutil

import numpy as np
import pyhepmc
import pytest

import hepmill as api
from hepmill.contracts.events import EVENT_ID_STRIDE
from hepmill.store.artifact import Artifact
from hepmill.store.filenames import DETECTOR_FILE
from tests.helpers.files import replace_in_file
from tests.helpers.generation import LHE_END, read_lhe_text, truncate_lhe_text
from tests.helpers.tiny_study import BACKGROUND, POINT

pytestmark = pytest.mark.programs
GENERATOR_KEYS = 'process_card = "zbb.dat"\nrun_card = "madgraph_cards/run/background.dat"\n'
BACKGROUND_ONLY = ("study", "--only", BACKGROUND)
NEUTRALINO_ID = 1000022


@pytest.fixture
def cli(empty_store_cli):
    return empty_store_cli


@pytest.fixture
def study_path(cli):
    return cli.directory / "study" / "study.toml"


@pytest.fixture
def signal_events(completed_run):
    """The text of an LHE file with 80 signal events, which have stable neutralinos."""
    directory = list_chunk_directories(completed_run, "generate", POINT)[0]
    return truncate_lhe_text(read_lhe_text(directory), 80)


def list_chunk_directories(completed_run, stage_name, sample_name):
    """Return the artifact directories of a sample's chunks in the first run, in order."""
    artifacts = (Artifact(path.parent) for path in completed_run.first_manifests)
    directories = {artifact.manifest["label"]: artifact.directory for artifact in artifacts}
    pattern = rf"{stage_name} {re.escape(sample_name)} \d+/\d+"
    return [directories[label] for label in sorted(directories) if re.fullmatch(pattern, label)]


def replace_background_source(study_path, keys):
    replace_in_file(study_path, GENERATOR_KEYS, keys + "\n")
    study_path.with_name("pilots.json").unlink()


def divide_weights(events, divisor):
    pattern = r"(<event>\n\S+ \S+ )(\S+)"
    return re.sub(pattern, lambda match: f"{match[1]}{float(match[2]) / divisor}", events)


def replace_neutralino(events, pdg_id, decay_entry=None):
    """Give the neutralino in `events` the id `pdg_id`, and the width and table `decay_entry`."""
    if decay_entry:
        entry = f"DECAY {NEUTRALINO_ID} {decay_entry}"
        events = re.sub(rf"(?i)decay +{NEUTRALINO_ID} .*", entry, events)
    return events.replace(str(NEUTRALINO_ID), str(pdg_id))


def convert_files(cli, *arguments):
    cli("convert", *arguments, "--study", "study", "--output", "converted.h5")
    return api.read_features(cli.directory / "converted.h5")


def test_lhe_files_with_different_weight_conventions_match_generated_yield(
    completed_run, cli, study_path
):
    directories = list_chunk_directories(completed_run, "generate", BACKGROUND)
    first_text, second_text = map(read_lhe_text, directories)
    study_path.with_name("a.lhe.gz").write_bytes(gzip.compress(first_text.encode()))
    second_path = study_path.with_name("b é.lhe")
    second_path.write_text(divide_weights(second_text, 500))
    replace_background_source(study_path, 'files = "*.lhe*"\nk_factor = 2')
    replace_in_file(study_path, "500\n\n[scales", "300\n\n[scales")

    actual = cli.run_study(*BACKGROUND_ONLY)["samples"][BACKGROUND]
    generated = completed_run.first_results["samples"][BACKGROUND]
    assert actual["generated_events"] == 1000
    assert actual["cross_section_fb"] == pytest.approx(2 * generated["cross_section_fb"])
    tolerance_fb = 3 * actual["selected_error_fb"]
    assert actual["selected_fb"] == pytest.approx(2 * generated["selected_fb"], abs=tolerance_fb)
    assert actual["effective_events"] > 0.6 * generated["effective_events"]
    assert cli.run_study(*BACKGROUND_ONLY)["tasks"]["ran"] == 0
    replace_in_file(second_path, LHE_END, "")
    assert "b é.lhe: is truncated" in cli("run", *BACKGROUND_ONLY, status=2).stderr


def test_delphes_file_requires_cross_section_and_rejects_shower_keys(
    completed_run, cli, study_path
):
    directory = list_chunk_directories(completed_run, "simulate", BACKGROUND)[0]
    path = shutil.copy(directory / DETECTOR_FILE, study_path.parent)
    replace_background_source(study_path, f'files = "{DETECTOR_FILE}"')
    assert "cross_section_fb" in cli("run", *BACKGROUND_ONLY, status=2).stderr

    replace_in_file(study_path, '.root"', '.root"\ncross_section_fb = 100')
    results = cli.run_study(*BACKGROUND_ONLY)
    converted = convert_files(cli, path, "--cross-section-fb", 100)
    assert results["samples"][BACKGROUND]["selected_fb"] == pytest.approx(converted.weight.sum())
    assert re.search(f"(?i)tag.* {BACKGROUND}", results["remarks"][0])

    replace_in_file(study_path, '.root"', '.root"\nveto_b_pairs_gev = 20')
    assert "is showered already" in cli("run", *BACKGROUND_ONLY, status=2).stderr


@pytest.mark.fault(14)
def test_stable_neutral_particle_is_invisible_for_any_id(signal_events, cli):
    """To Pythia, the others are a scalar, a neutrino, a meson, a neutralino, and unknown."""
    pdg_ids = [NEUTRALINO_ID, 52, 18, 9000111, 1000023, 3000001]
    file_names = [
        cli.write_file(f"{pdg_id}.lhe", replace_neutralino(signal_events, pdg_id))
        for pdg_id in pdg_ids
    ]
    rows = convert_files(cli, *file_names)
    met_by_file = rows.met.groupby(rows.event_id // EVENT_ID_STRIDE)
    assert met_by_file.count().min() > 12
    medians = met_by_file.median().tolist()
    assert medians == pytest.approx([medians[0]] * len(pdg_ids), rel=0.25)


@pytest.mark.fault(11)
def test_undecayed_particle_with_width_is_reported(signal_events, cli, study_path):
    # Pythia has built-in decays for this id, which must not be used.
    study_path.with_name("a.lhe").write_text(replace_neutralino(signal_events, 32, "0.5"))
    replace_background_source(study_path, 'files = "a.lhe"')
    cli.run_study(*BACKGROUND_ONLY, "--plain", status=1)
    assert "nothing decayed the particles with ids [32]" in cli.last_process.stderr

    replace_in_file(study_path, '.lhe"', '.lhe"\nshower = ["32:mayDecay = off"]')
    remarks = cli.run_study(*BACKGROUND_ONLY, "--plain")["remarks"]
    assert any("decayed" in remark and "[32]" in remark for remark in remarks)


@pytest.mark.fault(11)
def test_decay_table_applies_unless_shower_card_overrides(signal_events, cli, study_path):
    """Decays to photons fail the cut on missing ET, and decays to neutrinos pass it."""
    decay_entry = "0.5\n 0.99 2 22 22\n 0.01 2 12 -12"
    cli.write_file("a.lhe", replace_neutralino(signal_events, 3000001, decay_entry))
    assert len(convert_files(cli, "a.lhe")) < 4
    with study_path.with_name("shower.cmnd").open("a") as card:
        card.write("3000001:onMode = off\n3000001:onIfAny = 12\n")
    assert len(convert_files(cli, "a.lhe")) > 12


def write_hepmc_file(path, file_format, unit):
    """Write four events in which a photon recoils against a gravitino, which the card omits."""
    energies = np.array([300, 100, 500, 700]) * (1000 if unit == "MEV" else 1)
    run_info = pyhepmc.GenRunInfo()
    run_info.weight_names = ["MUR=2", "Weight"]
    with pyhepmc.open(path, "w", format=file_format) as file:
        for energy, weight in zip(energies, (1.0, 1.0, -1.0, 3.0), strict=True):
            event = pyhepmc.GenEvent(getattr(pyhepmc.Units, unit), pyhepmc.Units.MM)
            event.run_info = run_info
            event.weights = [9.0, weight]
            vertex = pyhepmc.GenVertex()
            for sign, pdg_id in ((1, 22), (-1, 1000039)):
                beam = pyhepmc.GenParticle((0, 0, sign * energy, energy), 2212, 4)
                product = pyhepmc.GenParticle((sign * energy, 0, 0, energy), pdg_id, 1)
                vertex.add_particle_in(beam)
                vertex.add_particle_out(product)
            event.add_vertex(vertex)
            file.write(event)


@pytest.mark.parametrize(("file_format", "unit"), [("hepmc2", "GEV"), ("hepmc3", "MEV")])
def test_convert_hepmc_keeps_order_weights_and_momenta(cli, study_path, file_format, unit):
    replace_in_file(study_path, 'tags = "count(b) >= 2"', "")
    write_hepmc_file(cli.directory / "a.hepmc.gz", file_format, unit)
    stdout = cli("convert", "a.hepmc.gz", "--study", "study", "--output", "a.h5").stdout
    assert re.search(r"3 of 4 events pass.*0\.75", stdout)
    rows = api.read_features(cli.directory / "a.h5")
    assert rows.attrs["units"]["weight"] == "fraction of all input events"
    assert rows.weight.tolist() == pytest.approx([0.25, -0.25, 0.75])
    assert rows.met.tolist() == pytest.approx([300, 500, 700], rel=0.1)
    summary = json.loads(cli("inspect", "a.h5", "--json").stdout)
    assert summary["events"] == 3
    assert summary["cross_section_pb"] is None


@pytest.mark.fault(13)
def test_convert_rejects_fxfx_events(signal_events, cli):
    cli.write_file("a.lhe", signal_events.replace("<header>", "<header>\n 3 = ickkw"))
    process = cli("convert", "a.lhe", "--study", "study", "--output", "a.h5", status=2)
    assert "FxFx" in process.stderr
    assert not (cli.directory / "a.h5").exists()

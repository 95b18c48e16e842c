"""Studies other than `dihiggs-met`, through the real programs."""

import json
import math
import re
import shutil
import subprocess
import tarfile

import pytest

import hepmill as api
from hepmill.contracts.generation import GENERATE
from hepmill.toolchain.environment import build_clean_variables
from hepmill.toolchain.location import InstallLocation
from hepmill.toolchain.programs import Toolchain
from tests.helpers.cli import list_stage_artifacts
from tests.helpers.files import REPOSITORY_ROOT, replace_in_file
from tests.helpers.generation import read_lhe_text

pytestmark = pytest.mark.programs
ARCHIVE_SIGNAL = """process = ["import model old.tar.gz", "generate p p > xd xd~"]
param_card = "param.dat"
parameters = { WY1 = "auto" }
chunk_events = 2000"""
PYTHON_2_CODE = """for key, value in fields.iteritems():
\t    setattr(self, key, value)
        if not fields:
            print "nothing is set"
            raise ValueError, "no fields\""""
PARAM_CARD = """# saved elsewhere
Block SMINPUTS
\t1 127.9
\t3 0.118
BLOCK Mediator
    1 0.5 # gq
    2 1.0
Block mass
    5 4.7
    6 173
    5000521 100
    5000001 8.0e+02
DECAY 5000001 1.0
"""
MEDIATOR_MASS_GEV = 800
MATCHED_SIGNAL = """
process = ["generate u d~ > w+, w+ > e+ ve", "add process u d~ > w+ g, w+ > e+ ve"]
run = { xqcut = 20 }
shower = ["PartonLevel:MPI = off"]
chunk_events = 2000"""
STOCK_MATCHING_CARD = """Beams:frameType = 4
Beams:LHEF = events.lhe
Main:numberOfEvents = 2000
PartonLevel:MPI = off
HadronLevel:all = off
Beams:setProductionScalesFromLHEF = on
JetMatching:merge = on
JetMatching:scheme = 1
JetMatching:setMad = off
JetMatching:qCut = 30
JetMatching:nQmatch = 4
JetMatching:nJetMax = 1
JetMatching:coneRadius = 1
JetMatching:etaJetMax = 1000
"""
EMPTY_DETECTOR_CARD = "set ExecutionPath {TreeWriter}\nmodule TreeWriter TreeWriter {}\n"


@pytest.fixture
def cli(hepmill, toolchains):
    return hepmill.share_toolchains(toolchains)


def create_starter_study(cli, signal_keys):
    """Create the study `starter` with `signal_keys` as its signal, and return its path."""
    cli("init", "study")
    path = cli.directory / "study" / "study.toml"
    section = f"[signal]\n{signal_keys}\n"
    path.write_text(re.sub(r"(?s)\[signal\].*?(?=\[backgrounds)", section, path.read_text()))
    return path


@pytest.mark.long
def test_dilepton_study_matches_forecast_and_fills_regions(cli):
    cli("run", "dilepton", "--estimate", "--out", "out")
    forecast = json.loads((cli.directory / "out" / "estimate.json").read_text())
    summary = cli.run_study("dilepton")
    assert sum(forecast["tasks"].values()) == summary["tasks"]["ran"] + summary["tasks"]["reused"]
    results = api.Results(cli.directory / "out")
    for point in ("1000", "1500", "2000"):
        rows = results.features(point)
        regions = summary["samples"][point]["regions"]
        assert rows.m_ll[rows.in_ee == 1].median() == pytest.approx(float(point), rel=0.02)
        assert (rows.in_ee + rows.in_mumu == 1).all()
        assert rows.weight[rows.in_mumu == 1].sum() == pytest.approx(regions["mumu"]["selected_fb"])
    table = results.significances.set_index(["method", "point"])
    assert table.z["window@ee"].is_monotonic_decreasing
    assert (table.auc["forest"] > 0.9).all()
    assert set(table.region["window@mumu"]) == {"mumu"}
    assert (cli.directory / "out" / "tables" / "regions.tex").exists()


def compute_mediator_partial_width(coupling, mass_gev):
    velocity_cubed = (1 - 4 * (mass_gev / MEDIATOR_MASS_GEV) ** 2) ** 1.5
    return coupling**2 * MEDIATOR_MASS_GEV / (12 * math.pi) * velocity_cubed


def test_python_2_model_archive_with_param_card_gives_automatic_width(cli):
    path = create_starter_study(cli, ARCHIVE_SIGNAL)
    source_directory = REPOSITORY_ROOT / "madgraph_cards" / "models" / "dark_mediator"
    model_directory = shutil.copytree(source_directory, path.with_name("old"))
    library_path = model_directory / "object_library.py"
    replace_in_file(library_path, "self.__dict__.update(fields)", PYTHON_2_CODE)
    with tarfile.open(path.with_name("old.tar.gz"), "w:gz") as archive:
        archive.add(model_directory, "Old_UFO")
    path.with_name("param.dat").write_text(PARAM_CARD.replace("\n", "\r\n"))
    cli.run_study("study", "--only", "signal", "--until", "generate")

    text = read_lhe_text(list_stage_artifacts(cli, "generate")[0].directory)
    width_gev = float(re.search(r"(?i)decay +5000001 +(\S+)", text)[1])
    quark_masses_gev = (0, 0, 0, 0, 4.7, 173)
    quark_gev = 3 * sum(compute_mediator_partial_width(0.5, mass) for mass in quark_masses_gev)
    assert width_gev == pytest.approx(quark_gev + compute_mediator_partial_width(1, 100), rel=0.01)
    assert re.search(r"(?i)block qnumbers 5000521", text)


def measure_stock_matched_fraction(events, directory):
    """Return the fraction of the LHE text `events` that DelphesPythia8's MLM matching accepts."""
    (directory / "events.lhe").write_text(events)
    (directory / "stock.cmnd").write_text(STOCK_MATCHING_CARD)
    (directory / "empty.tcl").write_text(EMPTY_DETECTOR_CARD)
    environment = Toolchain().build_environment("delphes", InstallLocation())
    argv = ["DelphesPythia8", "empty.tcl", "stock.cmnd", "stock.root"]
    process = subprocess.run(
        [*environment.build_command_prefix(directory), *argv],
        cwd=directory,
        env=build_clean_variables(directory),
        capture_output=True,
        text=True,
    )
    counts = re.search(r"\| sum +\| +(?P<tried>\d+) +\d+ +(?P<accepted>\d+)", process.stdout)
    return int(counts["accepted"]) / int(counts["tried"])


@pytest.mark.long
def test_mlm_matched_fraction_agrees_with_stock_programs(cli, tmp_path):
    create_starter_study(cli, MATCHED_SIGNAL)
    sample = cli.run_study("study", "--only", "signal", "--plain")["samples"]["signal"]
    chunk = list_stage_artifacts(cli, "generate")[0]
    events = read_lhe_text(chunk.directory)
    assert re.search(r"\b1\s*= ickkw", events)
    expected_fraction = measure_stock_matched_fraction(events, tmp_path)
    assert 0.3 < expected_fraction < 0.9
    assert sample["matched_fraction"] == pytest.approx(expected_fraction, abs=0.045)
    unmatched_fb = 1000 * GENERATE.read_result(chunk).cross_section_pb
    assert sample["cross_section_fb"] == pytest.approx(unmatched_fb * sample["matched_fraction"])

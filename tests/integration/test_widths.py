"""Widths and decay tables under changed parameters, with the real MadGraph."""

import json
import math
import re
import shutil
import statistics

import pytest

from hepmill.contracts.generation import GENERATE
from hepmill.formats.lhe import LheHeader
from hepmill.paths import SCRIPTS_DIRECTORY, get_data_root
from hepmill.toolchain.location import InstallLocation
from hepmill.toolchain.madgraph import MADGRAPH_OPTIONS
from hepmill.toolchain.programs import Toolchain
from tests.helpers.cli import list_stage_artifacts
from tests.helpers.files import replace_in_file
from tests.helpers.generation import read_lhe_text

pytestmark = pytest.mark.programs
MODELS = get_data_root() / "madgraph_cards" / "models"
Z_PRIME = "9900032"
S1 = "9000006"
S2 = "9000005"
# Runs the build's card step alone, which needs no compilation. Prints one JSON value per case.
CARD_STEP = """
import json, os, sys
from pathlib import Path
os.chdir(sys.argv[2])
process = Path("process").resolve()
user_card = Path("cards/param_card.dat")
sys.path[:0] = [sys.argv[1], str(process / "bin"), str(process / "bin" / "internal")]
from madevent_interface import MadEventCmd
from madgraph_build import update_param_card
madevent = MadEventCmd(str(process), force_run=True)
madevent.options["mg5_path"] = os.environ["MADGRAPH"]
model = madevent.get_model()
madevent.get_model = lambda: model
for parameters, card in json.loads(sys.argv[3]):
    user_card.write_text(card)
    if not card:
        user_card.unlink()
    widths = {"check_branching_ratios": True, "keep_zero_widths": json.loads(sys.argv[4])}
    settings = {"parameters": parameters, "widths": widths}
    try:
        decays = update_param_card(madevent, process, settings)
        result = {
            pdg_id: [width, {" ".join(map(str, mode)): ratio for mode, ratio in table.items()}]
            for pdg_id, (width, table) in decays.items()
        }
    except SystemExit as error:
        result = str(error)
    print("RESULT", json.dumps(result))
"""


class ProcessDirectory:
    """MadGraph's uncompiled output for `commands`, in `directory`."""

    def __init__(self, directory, *commands):
        self.directory = directory
        self.environment = Toolchain().build_environment("madgraph", InstallLocation())
        (directory / "cards").mkdir()
        lines = [*MADGRAPH_OPTIONS, *commands, "output process -nojpeg --noeps=True"]
        (directory / "script").write_text("\n".join(lines))
        self.environment.run(["sh", "-c", 'cd "$0" && mg5_aMC script', str(directory)])
        self.default_card = (directory / "process" / "Cards" / "param_card_default.dat").read_text()

    def build_card(self, pdg_id, entry):
        """Return the default card, with `entry` as the width and decay table of `pdg_id`."""
        return re.sub(rf"DECAY +{pdg_id} .*", f"DECAY {pdg_id} {entry}", self.default_card)

    def compute_decays(self, *cases, keep_zero_widths=False):
        """Return the recomputed decays, or the error, for each (parameters, card) in `cases`."""
        arguments = [str(SCRIPTS_DIRECTORY), str(self.directory), json.dumps(cases)]
        arguments.append(json.dumps(keep_zero_widths))
        completed = self.environment.run(["python", "-c", CARD_STEP, *arguments])
        results = re.findall("^RESULT (.*)", completed.stdout, re.MULTILINE)
        assert len(results) == len(cases), completed
        return list(map(json.loads, results))


def compute_z_prime_width(mass, coupling=0.1):
    return mass * 14 * coupling**2 / (12 * math.pi)


def test_s_channel_width_follows_parameters_and_cards(toolchains, tmp_path):
    shutil.copytree(MODELS / "z_prime", tmp_path / "prime")
    process = ProcessDirectory(tmp_path, "import model ./prime", "generate u u~ > zp > e+ e-")
    rows = [f" {3 / 14} 2 {pdg_id} -{pdg_id}" for pdg_id in (1, 2, 3, 4)]
    rows += [f" {1 / 14} 2 {pdg_id} -{pdg_id}" for pdg_id in (11, 13)]
    calculated = process.build_card(Z_PRIME, "\n".join(["7.43", *rows]))
    forced = process.build_card(Z_PRIME, "7.43\n 1.0 2 13 -13")
    untouched, scanned, explicit, narrow, stale, kept, narrow_card = process.compute_decays(
        ({}, ""),
        ({"mzp": 700}, ""),
        ({"mzp": 700, "wzp": 5}, ""),
        ({"mzp": 700, "wzp": 0.1}, ""),
        ({"gl": 0, "wzp": 5}, calculated),
        ({"mzp": 700}, forced),
        ({}, process.build_card(Z_PRIME, "0.1")),
    )
    assert untouched == explicit == kept == {}
    assert scanned[Z_PRIME][0] == pytest.approx(compute_z_prime_width(700), rel=1e-4)
    assert scanned[Z_PRIME][1]["-11 11"] == pytest.approx(1 / 14)
    assert stale[Z_PRIME] == [
        5,
        {f"-{pdg_id} {pdg_id}": pytest.approx(0.25) for pdg_id in (1, 2, 3, 4)},
    ]
    assert "0.1 GeV, below the 0.1857 GeV" in narrow
    assert "branching ratio exceeds 1" in narrow_card


def test_shower_cascade_follows_masses(toolchains, tmp_path):
    model = shutil.copytree(MODELS / "scalar_portal", tmp_path / "portal")
    process = ProcessDirectory(tmp_path, f"import model {model} --modelname", "generate g g > s1")
    invisible, stable = process.compute_decays(
        ({"ms2": 100, "m2hh": 0}, ""), ({"ms2": 40, "m2hh": 0}, "")
    )
    assert invisible.keys() == stable.keys() == {S1, S2}
    assert invisible[S1][1].keys() == {"21 21", f"{S2} {S2}"}
    expected_gev = 40**2 * math.sqrt(1 - 4 * 25**2 / 100**2) / (32 * math.pi * 100)
    assert invisible[S2] == [pytest.approx(expected_gev, rel=1e-4), {"1000022 1000022": 1}]
    assert stable[S2] == [0, {}]


def test_width_fixed_by_model_is_kept_unless_zero(toolchains, tmp_path):
    model = shutil.copytree(MODELS / "scalar_portal", tmp_path / "portal")
    replace_in_file(model / "particles.py", "width=P.WS2", "width=P.ZERO")
    replace_in_file(model / "parameters.py", "WS2 = ", "# ")
    replace_in_file(model / "parameters.py", "value=375.0", "value=40.0")
    replace_in_file(
        model / "parameters.py", 'value=0.1, lhablock="DECAY", lhacode=[9000006]', 'value="MS1/1e3"'
    )
    command = "generate g g > s1 > s2 s2"
    process = ProcessDirectory(tmp_path, f"import model {model} --modelname", command)
    unstable, too_narrow = process.compute_decays(({"ms2": 100}, ""), ({"m122": 2000}, ""))
    assert unstable.keys() == {S2}
    assert unstable[S2][1] == {"1000022 1000022": 1}
    assert re.search(r"s1 \(9000006\) is 1 GeV.*Correct the model", too_narrow)
    assert process.compute_decays(({"ms2": 100}, ""), keep_zero_widths=True) == [{}]


def copy_built_in_model(name, directory):
    environment = Toolchain().build_environment("madgraph", InstallLocation())
    source = f"{environment.variables['MADGRAPH']}/models/{name}"
    return shutil.copytree(source, directory / name, ignore=shutil.ignore_patterns("*.pkl"))


def test_nlo_model_takes_parameters_at_tree_level(toolchains, tmp_path):
    model = copy_built_in_model("loop_sm", tmp_path)
    process = ProcessDirectory(tmp_path, f"import model {model}", "generate u u~ > t t~")
    fixed, duplicate, _ = process.compute_decays(
        ({"mass_4": 1.3}, ""), ({"mt": 170, "mass_6": 171}, ""), ({"mass_6": 180, "mass_4": 0}, "")
    )
    assert "restriction fixes mass_4 at 0" in fixed
    assert "mt and mass_6 both set mass 6" in duplicate
    assert " 6 1.800000e+02" in (tmp_path / "process/Cards/param_card.dat").read_text()


def test_two_body_width_omits_off_shell_modes(toolchains, tmp_path):
    model = copy_built_in_model("sm", tmp_path)
    process = ProcessDirectory(tmp_path, f"import model {model}", "generate b b~ > h")
    process.compute_decays(({"width_25": "auto_two_body"}, ""))
    card = (tmp_path / "process/Cards/param_card.dat").read_text()
    table = card.partition("DECAY 25 ")[2].partition("DECAY")[0]
    assert re.findall(r"^ +\S+ (\d) -?(\d+)", table, re.MULTILINE) == [("2", "5"), ("2", "15")]


def test_higgs_width_includes_off_shell_and_loop_induced_modes(toolchains, tmp_path):
    process = ProcessDirectory(tmp_path, "generate u u~ > z h, h > b b~")
    unrelated, heavier, with_loops = process.compute_decays(
        ({"mt": 170}, ""), ({"mh": 135}, ""), ({"mh": 125.1}, process.build_card(25, "0.008"))
    )
    assert unrelated == {}
    # Two-body formulas give 6.11 MeV, and MadEvent 2.55 MeV for the three-body modes.
    assert heavier == {"25": [pytest.approx(8.66e-3, rel=0.02), {}]}
    assert with_loops["25"][0] == pytest.approx(0.008, rel=0.01)


STUDY = """
[collider]
energy_gev = 13000
luminosity_ifb = 1
[signal]
process = '''
define l+ = e+
define l- = e-
import model madgraph_cards/models/z_prime
generate u u~ > zp > l+ l-
'''
run = { custom_fcts = "cuts.f", time_of_flight = 0 }
param_card = "param.dat"
parameters = { gq = 1e-8, gl = 1e-8 }
chunk_events = 400
[backgrounds.matched]
process = ["generate d d~ > z", "add process d d~ > z g"]
chunk_events = 200
[scales.tiny]
events = { signal = 400, matched = 200 }
[objects]
jets = { collection = "Jet" }
[features]
n = "count(jets)"
"""
PARAM_CARD = """
BLOCK SMINPUTS
 1 1.279d+02
 3 1.18d-01
BLOCK ZPRIME
 1 1d-1
 2 1d-1
BLOCK MASS
 9900032 6.0D+02
DECAY 9900032 1.0d+01
"""
CUTS = """
      logical function dummy_cuts(p)
      implicit none
      include 'nexternal.inc'
      double precision p(0:3,nexternal)
      dummy_cuts = p(1,3)**2 + p(2,3)**2 .gt. 200d0**2
      return
      end
"""


def parse_particle_rows(event):
    """Return the tokens of each particle's line in the LHE text `event`."""
    rows = map(str.split, event.splitlines())
    return [row for row in rows if len(row) == 13]


def get_matched_jet_setting(text):
    return LheHeader(text, [], []).get_setting("max_n_matched_jets")


@pytest.fixture
def cli(hepmill, toolchains):
    for name, text in (("study.toml", STUDY), ("param.dat", PARAM_CARD), ("cuts.f", CUTS)):
        hepmill.write_file(name, text)
    return hepmill.share_toolchains(toolchains)


def test_long_lived_resonance_run_follows_all_cards(cli):
    cli.run_study("study.toml", "--only", "signal", "--until", "generate")
    (chunk,) = list_stage_artifacts(cli, "generate")
    header, *events = read_lhe_text(chunk.directory).split("<event>\n")
    width_gev = float(re.search(rf"DECAY {Z_PRIME} (\S+)", header)[1])
    assert width_gev == pytest.approx(compute_z_prime_width(600, 1e-8), rel=1e-4, abs=0)
    assert get_matched_jet_setting(header) is None
    assert len(events) == 400
    for particles in map(parse_particle_rows, events):
        assert sorted(row[0] for row in particles[2:]) == ["-11", "11", Z_PRIME]
        assert math.hypot(*map(float, particles[-1][6:8])) > 200


@pytest.mark.long
def test_matched_chunks_report_error_and_jet_count(cli):
    for seed in range(1, 13):
        cli.run_study("study.toml", "--only", "matched", "--until", "generate", "--seed", seed)
    chunks = list_stage_artifacts(cli, "generate")
    assert {get_matched_jet_setting(read_lhe_text(chunk.directory)) for chunk in chunks} == {"1"}
    results = list(map(GENERATE.read_result, chunks))
    deviation_pb = statistics.stdev(result.cross_section_pb for result in results)
    mean_error_pb = statistics.mean(result.cross_section_error_pb for result in results)
    assert deviation_pb < 1.8 * mean_error_pb

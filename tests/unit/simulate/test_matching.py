"""The Pythia settings that an LHE header implies."""

import re
from pathlib import Path

import pytest

from hepmill.formats.lhe import NLO_RUN_TAG, LheHeader
from hepmill.simulate.matching import build_pythia_settings
from hepmill.toolchain.location import InstallLocation
from hepmill.toolchain.programs import Toolchain


@pytest.mark.parametrize(("setting", "expected"), [("", 1), ("2 = max_n_matched_jets", 2)])
def test_pythia_settings_take_jet_count_from_header_or_sample(setting, expected):
    header = LheHeader(f"1 = ickkw\n30 = xqcut\n{setting}", [], [])
    settings = build_pythia_settings(header, "events.lhe", max_matched_jets=1)
    assert f"JetMatching:nJetMax = {expected}" in settings


GENERATED_NLO_HEADER = f"""{NLO_RUN_TAG} = run_tag
PYTHIA8 = parton_shower
<slha>
Block mass
    6 1.725e+02 # MT
# a comment
   24 80.419 # w+
Block yukawa
    6 160
DECAY  24 2.0476e+00
</slha>
"""


def get_last_values(header_text, card_text=""):
    """Return the value that Pythia keeps for each setting, with `header_text` and `card_text`."""
    settings = build_pythia_settings(LheHeader(header_text, [], []), "events.lhe", card_text)
    return dict(line.lower().split(" = ") for line in settings)


def test_pythia_settings_for_generated_nlo_events_set_resonances():
    values = get_last_values(GENERATED_NLO_HEADER)
    assert (values["6:m0"], values["24:m0"], values["24:mwidth"]) == ("172.5", "80.419", "2.0476")
    assert "jetmatching:merge" not in values


def test_pythia_settings_for_external_nlo_file_keep_default_coupling():
    assert get_last_values(GENERATED_NLO_HEADER)["spaceshower:alphasvalue"] == "0.118"
    assert "spaceshower:alphasvalue" not in get_last_values("PYTHIA8 = parton_shower")


def test_pythia_settings_for_generated_nlo_events_apply_tune_first():
    header = LheHeader(GENERATED_NLO_HEADER, [], [])
    settings = build_pythia_settings(header, "events.lhe", "partonlevel:mpi = off\ntune:pp = 21\n")
    assert (settings[0], settings[-1]) == ("tune:pp = 21", "partonlevel:mpi = off")


@pytest.mark.programs
def test_pythia_settings_for_generated_nlo_events_equal_madgraph_interface(toolchains):
    environment = Toolchain().build_environment("madgraph", InstallLocation())
    script_directory = Path(environment.variables["MADGRAPH"], "Template/NLO/MCatNLO/Scripts")
    script = (script_directory / "MCatNLO_MadFKS_PYTHIA8.Script").read_text().lower()
    # The other settings depend on the shower card.
    constants = script.partition("matrix-element corrections.")[0]
    expected = dict(re.findall(r"^((?:time|space)shower:\w+) = ([^$\s]+)", constants, re.M))
    assert len(expected) > 20
    values = get_last_values(GENERATED_NLO_HEADER)
    assert {name: values.get(name) for name in expected} == {
        name: value.replace("false", "off").rstrip(".") for name, value in expected.items()
    }

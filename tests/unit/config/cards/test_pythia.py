"""Tests of the parser of Pythia's command files."""

import pytest

from hepmill.config.cards.pythia import parse_process_settings, parse_shower_card
from hepmill.config.collider import Beams
from hepmill.errors import InputError


@pytest.mark.parametrize(
    ("text", "expected_line"),
    [
        ("Tune:pp = 14\n /* old\nPartonLevel:ISR = off\nnonsense\n*/ Tune:ee = 1", "tune:pp = 14"),
        ("PartonLevel::MPI off ! fast\n/* the end", "partonlevel:mpi = off"),
        ("UncertaintyBands:List += {a b=1,\n c d=2}", "uncertaintybands:list += {a b=1, c d=2}"),
        ("25:onIfAny 5 15", "25:onifany = 5 15"),
    ],
)
def test_parse_shower_card_follows_pythia_syntax(text, expected_line):
    assert parse_shower_card(text, "card").lines == (expected_line,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("/* faster */\nPartonLevel:MPI = off", "line 1: Pythia would ignore all settings"),
        ("UncertaintyBands:List = {a b=1,", "never closed"),
        ("Tune:pp = 1_4", "an integer"),
        ("25:m0 = {mass}", "a number"),
        ("SLHA:file = absent.slha", "there is no file 'absent.slha'"),
        ("SLHA:file = ~no-such-user/a.slha", "there is no file '~no-such-user/a.slha'"),
        ("include = loop.cmnd", "nests over 10 deep"),
    ],
)
def test_parse_shower_card_rejects_ambiguous_card(tmp_path, text, message):
    (tmp_path / "loop.cmnd").write_text("include = loop.cmnd")
    with pytest.raises(InputError, match=message):
        parse_shower_card(text, "card", [tmp_path])


def test_parse_shower_card_drops_placeholders_and_interface_settings():
    text = """Main:numberOfEvents = -1
HEPMCoutput:file = hepmc.gz
JetMatching:qCut = -1.0000000000e+00
JetMatching:nJetMax = 2
Merging:Process = <set_by_user>
SysCalc:qCutList = auto
Random:seed = 4
Beams:eCM = 7000
Tune:pp = 14 // Monash
LHEFInputs:nSubruns = 1
Main:subrun = 0
Beams:LHEF = unweighted_events.lhe.gz
PartonLevel:MPI = False
"""
    expected = ("jetmatching:njetmax = 2", "tune:pp = 14", "partonlevel:mpi = False")
    assert parse_shower_card(text, "card").lines == expected


def test_parse_shower_card_reports_all_invalid_lines():
    lines = ["Tune:ppp = 1", "MSTP(61) = 1", "25:onMod = off", "Merging:doUMEPSTree = on"]
    lines += ["PhaseSpace:pTHatMin = 1 000", "Main:subrun = 1", "PartonLevel:MPI = off"]
    with pytest.raises(InputError) as error:
        parse_shower_card("\n".join(lines), "card")
    expected = ["'tune:pp'?", "Pythia 6", "'onmode'?", "run card selects", "a number", "subrun 1"]
    for fragment, message in zip(expected, str(error.value).splitlines(), strict=True):
        assert fragment in message


def test_parse_process_settings_appends_unequal_beams(tmp_path):
    card = parse_process_settings("Top:all = on", "key", tmp_path, Beams(2000, (4000, 250)))
    assert card.lines[:2] == ("top:all = on", "beams:frametype = 2")
    assert card.lines[-2:] == ("beams:ea = 4000", "beams:eb = 250")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Top:all = off", "switches on no process"),
        ("Top:all = on\nBeams:eCM = 14000", r"beams:ecm is 14000, but \[collider\] gives 13000"),
    ],
)
def test_parse_process_settings_rejects_inconsistent_process(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        parse_process_settings(text, "key", tmp_path, Beams(13000))

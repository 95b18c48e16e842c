"""Tests of the parsers of MadGraph's process, run and parameter cards."""

import gzip

import pytest

from hepmill.config.cards.madgraph import (
    ProcessOrder,
    parse_process_card,
)
from hepmill.config.cards.param_card import read_param_card
from hepmill.config.cards.run_card import parse_run_setting, read_run_card
from hepmill.errors import InputError
from tests.helpers.files import require_shared_file


def read_banner_card(tag):
    """Return the card in the element `tag` of an LHE file that stock MadGraph wrote."""
    path = require_shared_file("samples/stock-zbbjj.lhe.gz")
    element = gzip.decompress(path.read_bytes()).decode().partition(f"<{tag}>")[2]
    return element.partition("]]>")[0].partition("CDATA[")[2]


def test_parse_process_card_accepts_saved_card(tmp_path):
    card = parse_process_card(read_banner_card("MG5ProcCard"), "card", tmp_path)
    assert "z b b~ j j" in card.lines[-1]


def test_parse_process_card_ignores_option_after_output(tmp_path):
    text = "generate p p > z\noutput here\nset zerowidth_tchannel False"
    assert parse_process_card(text, "card", tmp_path).lines == ["generate p p > z"]


def test_parse_process_card_rejects_process_after_output(tmp_path):
    text = "generate p p > z\noutput here\nadd process p p > z j"
    with pytest.raises(InputError, match="line 3: MadGraph omits a process"):
        parse_process_card(text, "card", tmp_path)


def test_parse_process_card_continues_comment_after_backslash(tmp_path):
    text = "generate p p > z # not: \\\nadd process p p > z j"
    assert parse_process_card(text, "card", tmp_path).lines == ["generate p p > z"]


def test_parse_process_card_records_process_locations(tmp_path):
    card = parse_process_card("define x = e+\ngenerate  u u~ > x e-", "card", tmp_path)
    assert card.process_locations == {"generate u u~ > x e-": "card, line 2"}


def test_read_run_card_accepts_saved_card(tmp_path):
    (tmp_path / "run.dat").write_text(read_banner_card("MGRunCard"))
    settings = read_run_card(tmp_path / "run.dat").settings
    assert settings["misset"] == "200.0"
    assert "nevents" not in settings


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [("time_of_flight", "0", "0.0"), ("maxjetflavor", "5d0", "5"), ("cut_decays", "on", "True")],
)
def test_parse_run_setting_accepts_madgraph_spellings(name, value, expected):
    assert parse_run_setting(name, value) == (name, expected)


def test_read_param_card_converts_fortran_numbers(tmp_path):
    path = tmp_path / "card.dat"
    path.write_text("BLOCK MASS Q=1.D3\n 6 1.72D+02# t\nDECAY 6 0.15-101\n 1d0 2 5 24\n")
    expected = "block mass q=1.e3\n 6 1.72e+02\ndecay 6 0.15e-101\n 1e0 2 5 24\n"
    assert read_param_card(path) == expected


@pytest.mark.parametrize("line", [" 6 172,5", "DECAY 6 nan"])
def test_read_param_card_rejects_malformed_number(tmp_path, line):
    (tmp_path / "card.dat").write_text(f"BLOCK MASS\n{line}\n")
    with pytest.raises(InputError, match=r"card\.dat, line 2: a mass or width cannot be"):
        read_param_card(tmp_path / "card.dat")


@pytest.mark.parametrize(
    ("brackets", "order", "model_name"),
    [
        ("", ProcessOrder.TREE, "sm"),
        ("[tree=QCD]", ProcessOrder.TREE, "sm"),
        ("[ noborn = QCD ]", ProcessOrder.LOOP_INDUCED, "loop_sm"),
        ("[QCD]", ProcessOrder.NLO, "loop_sm"),
        ("[LOonly= QCD]", ProcessOrder.NLO, "sm"),
    ],
)
def test_parse_process_card_derives_order_and_model(tmp_path, brackets, order, model_name):
    text = f"import model sm-no_b_mass\ngenerate g g > h {brackets}"
    card = parse_process_card(text, "card", tmp_path)
    assert (card.order, card.model.name, card.model.restriction) == (order, model_name, "no_b_mass")


def test_parse_process_card_keeps_changed_nlo_option_without_saving(tmp_path):
    options = "set acknowledged_v3.1_syntax True --global\nset nlo_mixed_expansion True\n"
    card = parse_process_card(f"{options}generate p p > z [QCD]", "card", tmp_path)
    assert card.lines[:-1] == ["set acknowledged_v3.1_syntax True --no_save"]
    assert len(parse_process_card(f"{options}generate p p > z", "card", tmp_path).lines) == 1


def test_read_run_card_follows_madgraph_syntax(tmp_path):
    lines = ["*****", "10 = ptj", "91/2 = ptj", "1k = ptjmax", "auto = ptl", "16 = vector_size"]
    (tmp_path / "run.dat").write_text("\n".join(lines))
    card = read_run_card(tmp_path / "run.dat")
    assert (card.settings, card.problems) == ({"ptj": "45.5", "ptjmax": "1000.0"}, [])


def test_read_run_card_lists_each_invalid_line(tmp_path):
    (tmp_path / "run.dat").write_text("20 ptj\nmany = ptl\n1/0 = pta\nbias = event_norm\n")
    problems = read_run_card(tmp_path / "run.dat").problems
    assert [text.split(", ")[1][:6] for text in problems] == [f"line {n}" for n in range(1, 5)]

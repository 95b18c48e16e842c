"""Tests of the parser of Delphes cards."""

import pytest

from hepmill.config.cards.delphes import STOCK_CARD_NAME, find_stock_card, read_detector_card
from hepmill.errors import InputError
from hepmill.toolchain.detector import fetch_stock_cards
from tests.helpers.files import replace_in_file
from tests.helpers.studies import DETECTOR_CARD


@pytest.fixture
def card_path(study):
    return study / DETECTOR_CARD


def get_module(card, name):
    return next(module for module in card.modules if module.name == name)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "  add EfficiencyFormula 4",
            "  if {1} {add EfficiencyFormula 3 0.5}\n  add EfficiencyFormula 4",
        ),
        ("module TreeWriter", "add BTagging::EfficiencyFormula 5 0.1\nmodule TreeWriter"),
        (
            "BTagging {\n  set JetInputArray JetEnergyScale/",
            "BTagging {\n  set JetInputArray Jets/",
        ),
    ],
    ids=["condition", "namespace", "before-energy-scale"],
)
def test_get_b_tag_rates_returns_none_if_uncertain(card_path, old, new):
    assert read_detector_card(card_path).get_b_tag_rates("Jet", 0)
    replace_in_file(card_path, old, new)
    assert read_detector_card(card_path).get_b_tag_rates("Jet", 0) is None


def test_card_text_keeps_assignment_order(card_path):
    replace_in_file(card_path, "module BTagging", "set rate 0.1\nmodule BTagging")
    replace_in_file(card_path, "{ 0.002 + 7.3e-6 * pt }", "$rate")
    replace_in_file(card_path, "module TreeWriter", "set rate 0.9\nmodule TreeWriter")
    text = read_detector_card(card_path).text
    assert text.index("set rate 0.1") < text.index("$rate") < text.index("set rate 0.9")


def test_read_detector_card_merges_repeated_module(card_path):
    original = read_detector_card(card_path)
    execution_path = original.text.partition("\n")[0]
    derived_path = card_path.with_name("derived.tcl")
    derived_path.write_text(
        f"source {card_path.name}\n{execution_path}\n"
        "module FastJetFinder Jets {set ParameterR 0.4}\n"
    )
    derived = read_detector_card(derived_path)
    assert [module.name for module in derived.modules] == [
        module.name for module in original.modules
    ]
    finder = get_module(derived, "Jets")
    assert finder.get_values("ParameterR") == ["0.4"]
    assert finder.get_values("InputArray") == get_module(original, "Jets").get_values("InputArray")


@pytest.mark.parametrize("command", ["source part.tcl", "add ExecutionPath BTagging"])
def test_read_detector_card_rejects_nested_structure(card_path, command):
    replace_in_file(card_path, "module TreeWriter", f"if {{1}} {{ {command} }}\nmodule TreeWriter")
    with pytest.raises(InputError, match="is nested in `if`"):
        read_detector_card(card_path)


def test_read_detector_card_rejects_exponential_sourcing(tmp_path):
    for level in range(9):
        (tmp_path / f"{level}.tcl").write_text(f"source {level + 1}.tcl\n" * 20)
    (tmp_path / "9.tcl").write_text("")
    with pytest.raises(InputError, match="expands to over 20 MB"):
        read_detector_card(tmp_path / "0.tcl")


@pytest.mark.programs
def test_read_detector_card_reads_installed_stock_card(toolchains):
    directory = fetch_stock_cards()
    assert (directory.parent / "bin" / "root").exists()
    assert read_detector_card(directory / "CMS_PhaseII_140PU_conf4.tcl").branches


@pytest.mark.parametrize(
    ("name", "expected"),
    [("FCC/FCChh.tcl", "FCC/FCChh.tcl"), ("FCChh_I.tcl", "FCC/scenarios/FCChh_I.tcl")],
)
def test_find_stock_card_searches_subdirectories(tmp_path, name, expected):
    (tmp_path / expected).parent.mkdir(parents=True)
    (tmp_path / expected).touch()
    assert STOCK_CARD_NAME.fullmatch(name)
    assert find_stock_card(name, tmp_path) == expected

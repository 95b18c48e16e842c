"""Tests of the selection of a shared card's merging settings."""

from pathlib import Path

import pytest

from hepmill.errors import InputError
from hepmill.formats.lhe import LheHeader
from hepmill.simulate.merging_settings import remove_unused_merging_settings

MLM_LINE = "jetmatching:merge = on\n"
CKKW_L_LINE = "merging:process = pp>h\n"
OTHER_LINE = "tune:pp = 14\n"


def select_settings(run_card):
    card_text = MLM_LINE + CKKW_L_LINE + OTHER_LINE
    return remove_unused_merging_settings(card_text, LheHeader(run_card, [], []), Path("a.lhe"))


@pytest.mark.parametrize(
    ("run_card", "expected"),
    [
        ("0 = ickkw\n", OTHER_LINE),
        ("1 = ickkw\n", MLM_LINE + OTHER_LINE),
        ("0 = ickkw\n30 = ktdurham\n", CKKW_L_LINE + OTHER_LINE),
    ],
)
def test_remove_unused_merging_settings_follows_run_card(run_card, expected):
    assert select_settings(run_card) == expected


def test_remove_unused_merging_settings_rejects_merging_without_run_card():
    with pytest.raises(InputError, match="has no MadGraph run card"):
        select_settings("")

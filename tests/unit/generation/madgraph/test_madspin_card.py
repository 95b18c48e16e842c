"""The commands that hepmill takes from a MadSpin card."""

import pytest

from hepmill.errors import InputError
from hepmill.generation.madgraph.madspin_card import parse_madspin_card

CARD = """\ufeff# a comment; with a semicolon
import Events/run_01/unweighted_events.lhe.gz
set seed=4\r
set ms_dir ./madspingrid
set spinmode = None
define lep = e+ mu+; decay t > w+ b, \\
  w+ > lep vl  # leptonic
launch
"""


def test_parse_madspin_card_drops_reserved_commands():
    card = parse_madspin_card(CARD, "card")
    assert card.commands == [
        "set spinmode = None",
        "define lep = e+ mu+",
        "decay t > w+ b, w+ > lep vl",
    ]
    assert card.spin_mode == "none"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("decay z > e+ e-; ! ls", "cannot run `! ls`"),
        ("import model heft\ndecay h > a a", "cannot run `import model heft`"),
        ("decay z > e+ e-\nlaunch\ndecay z > mu+ mu-", "cannot run `decay z > mu"),
        ("set BW_cut 10\nlaunch", "has no `decay` command"),
    ],
)
def test_parse_madspin_card_rejects_invalid_card(text, message):
    with pytest.raises(InputError, match=f"^card: {message}"):
        parse_madspin_card(text, "card")

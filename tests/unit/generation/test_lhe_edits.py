"""The plug-in function of `edit_lhe`, applied to one event."""

import numpy as np
import pytest

from hepmill.config.plugin import Plugin
from hepmill.errors import InputError
from hepmill.formats.lhe import split_event
from hepmill.generation.lhe_edits import edit_event

EVENT = """<event npLO=" -1 ">
 2 1 -2.5e+00 91 0.007 0.1
 23 2 0 0 0 0 0 0 1.2345678901D+01 92 91 0 9
 11 1 1 1 0 0 1 2 3 4 0 0 -1
<scales pt_clust_2="13000"></scales>
</event>"""


def apply_edit(statement):
    plugin = Plugin(f"def edit(event, rng):\n    {statement}\n", "edits.py")
    return edit_event(EVENT, plugin, "edit", np.random.default_rng(0))


def test_edit_event_changes_only_edited_values():
    text = apply_edit("event.particles[1].pdg_id = 13; event.scale_gev /= 2")
    tokens, particle_lines, trailing_lines = split_event(text)
    assert text.startswith('<event npLO=" -1 ">\n')
    assert tokens == ["2", "1", "-2.5e+00", "45.5", "0.007", "0.1"]
    assert float(particle_lines[0].split()[8]) == 12.345678901
    assert list(map(float, particle_lines[1].split())) == [13, 1, 1, 1, 0, 0, 1, 2, 3, 4, 0, 0, -1]
    assert trailing_lines == ['<scales pt_clust_2="13000"></scales>']


def test_edit_event_updates_particle_count():
    assert split_event(apply_edit("del event.particles[1]")).tokens[0] == "1"


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("return False", "it returned False"),
        ("event.weight = 2", "edits.py, line 2: AttributeError"),
        ("event.particles[0].px = float('nan')", "a value is nan"),
        ("event.particles[0].pdg_id = 1.5", "a fraction"),
        ("event.particles[1].last_mother = 3", "not among its 2 particles"),
    ],
)
def test_edit_event_rejects_invalid_edit(statement, message):
    with pytest.raises(InputError, match=message):
        apply_edit(statement)

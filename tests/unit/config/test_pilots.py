"""Tests of `pilots.json`."""

import pytest

from hepmill.config.pilots import NO_PILOT, PilotFile, get_pilot_path, read_pilots
from hepmill.errors import InputError
from hepmill.versions import FormatVersionError


@pytest.fixture
def study_path(tmp_path):
    return tmp_path / "study.toml"


def test_read_pilots_inverts_format_json(study_path):
    pilot_file = PilotFile(samples={"top": NO_PILOT, "750_350": NO_PILOT})
    get_pilot_path(study_path).write_text(pilot_file.format_json())
    assert read_pilots(study_path) == pilot_file


def test_read_pilots_rejects_newer_format(study_path):
    get_pilot_path(study_path).write_text('{"format": 2, "new_key": []}')
    with pytest.raises(FormatVersionError, match=r"pilots\.json: has format version 2"):
        read_pilots(study_path)


def test_read_pilots_rejects_cyclic_tree(study_path):
    text = PilotFile(samples={"top": NO_PILOT}).format_json()
    get_pilot_path(study_path).write_text(text.replace('"trees":[]', '"trees":[[[0,0.5,0,0]]]'))
    with pytest.raises(InputError, match=r"pilots\.json: is corrupt .*node 0 of tree 0"):
        read_pilots(study_path)

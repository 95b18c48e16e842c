"""Tests of the tracking of data files that Pythia and Delphes cards name."""

import pytest

from hepmill.config.copy import copy_study
from hepmill.planning.graph import Planner
from hepmill.toolchain.programs import Toolchain
from hepmill.workflow.loading import load_study
from tests.helpers.files import replace_in_file
from tests.helpers.studies import DETECTOR_CARD, SHOWER_CARD


@pytest.fixture
def study_with_files(study):
    """A study whose shower card includes a file that names a spectrum, with pile-up."""
    (study / SHOWER_CARD).write_text("include = more.cmnd")
    (study / SHOWER_CARD).with_name("more.cmnd").write_text("SLHA:file = spectrum.slha")
    (study / "spectrum.slha").write_text("BLOCK MASS\n")
    card_path = study / DETECTOR_CARD
    (card_path.parent / "parts").mkdir()
    (card_path.parent / "parts" / "pile-up.tcl").write_text(
        "module PileUpMerger Merger {\n set InputArray Delphes/stableParticles\n"
        " set PileUpFile {min bias.pileup}\n}"
    )
    card_path.with_name("min bias.pileup").write_bytes(b"\xff\x00")
    replace_in_file(card_path, "Delphes/stableParticles", "Merger/stableParticles")
    replace_in_file(
        card_path, "set ExecutionPath {", "source parts/pile-up.tcl\nset ExecutionPath {Merger"
    )
    return study


def plan_first_simulation(study_path):
    plan = Planner(load_study(study_path, only=("zbbbb",)), Toolchain()).plan_simulation({})
    return plan.samples["zbbbb"].simulation_tasks[0]


def list_input_paths(task):
    return [path for path, _ in task.files.values()]


@pytest.mark.parametrize("name", ["spectrum.slha", "delphes_cards/min bias.pileup"])
def test_card_file_content_changes_task_key(study_with_files, name):
    original_task = plan_first_simulation(study_with_files)
    assert str(study_with_files / name) in list_input_paths(original_task)
    (study_with_files / name).write_text("BLOCK MASS\n 25 130\n")
    assert plan_first_simulation(study_with_files).key != original_task.key


def test_copy_study_includes_card_files(study_with_files, tmp_path):
    copy_path = copy_study(load_study(study_with_files), tmp_path / "copy")
    task = plan_first_simulation(copy_path)
    assert task.key == plan_first_simulation(study_with_files).key
    assert all(path.startswith(str(copy_path.parent)) for path in list_input_paths(task))

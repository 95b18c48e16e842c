"""With the same seeds, the shower executable must reproduce the stock DelphesPythia8 exactly."""

import subprocess

import numpy as np
import pytest

from hepmill.config.pilots import ShowerPlan
from hepmill.config.selection import STORED_LEAVES, slim_detector_card
from hepmill.events.delphes import read_batches
from hepmill.execution.bundled import BundledEvents
from hepmill.simulate.cards import (
    PLAN_CARD,
    ShowerCommand,
    build_program_cards,
    derive_detector_requirements,
    format_plan_card,
)
from hepmill.toolchain.environment import build_clean_variables
from hepmill.toolchain.location import InstallLocation
from hepmill.toolchain.programs import Toolchain
from hepmill.workflow.loading import load_study
from tests.helpers.generation import read_lhe_text, truncate_lhe_text

EVENT_COUNT = 100
SHOWER_SEED = 7
DETECTOR_SEED = 3
STOCK_PYTHIA_CARD = f"""Beams:frameType = 4
Beams:LHEF = events.lhe
Main:numberOfEvents = {EVENT_COUNT}
Random:setSeed = on
Random:seed = {SHOWER_SEED}
"""


def read_bundled_events(study, sample_name):
    bundle = BundledEvents(study.path)
    key = next(key for key, item in bundle.manifests.items() if item["sample"] == sample_name)
    return read_lhe_text(bundle.directory, f"{key}.lhe.gz")


def write_cards(study, directory):
    detector = slim_detector_card(study.selection, study.detector)
    requirements = derive_detector_requirements(detector, STORED_LEAVES)
    cards = build_program_cards(study.shower_card.lines, detector) | {
        PLAN_CARD: format_plan_card(ShowerPlan(), requirements),
        "stock.tcl": f"set RandomSeed {DETECTOR_SEED}\n{detector.text}",
        "stock.cmnd": STOCK_PYTHIA_CARD,
    }
    directory.mkdir()
    for name, text in cards.items():
        (directory / name).write_text(text)


@pytest.mark.programs
def test_shower_executable_equals_delphes_pythia8(toolchains, tmp_path):
    study = load_study("dihiggs-met")
    events = truncate_lhe_text(read_bundled_events(study, "ttbb_semilep"), EVENT_COUNT)
    (tmp_path / "events.lhe").write_text(events)
    write_cards(study, tmp_path / "cards")
    command = ShowerCommand(
        events_path="events.lhe",
        shower_seed=SHOWER_SEED,
        detector_seed=DETECTOR_SEED,
        output_path="actual.root",
    )
    stock_argv = ["DelphesPythia8", "cards/stock.tcl", "cards/stock.cmnd", "expected.root"]
    environment = Toolchain().build_environment("shower", InstallLocation())
    for argv in (command.to_argv(), stock_argv):
        subprocess.run(
            [*environment.build_command_prefix(tmp_path), *argv],
            cwd=tmp_path,
            env=build_clean_variables(tmp_path),
            capture_output=True,
            check=True,
        )
    actual = next(read_batches(tmp_path / "actual.root", study.selection)).collections
    expected = next(read_batches(tmp_path / "expected.root", study.selection)).collections
    assert actual["Jet"].counts.sum() > 4 * EVENT_COUNT
    for name, collection in actual.items():
        for field, values in collection.fields.items():
            assert np.array_equal(values, expected[name].fields[field]), (name, field)

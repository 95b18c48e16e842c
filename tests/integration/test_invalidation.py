"""Tests of which task keys change with a study's files, and of the bundled events' keys."""

import csv

import numpy as np
import pytest

from hepmill.config.pilots import read_pilots
from hepmill.config.site import load_site
from hepmill.execution.bundled import MAX_BUNDLE_BYTES, BundledEvents
from hepmill.paths import find_study
from hepmill.planning.graph import Planner
from hepmill.store.task import walk_graph
from hepmill.toolchain.programs import Toolchain
from hepmill.workflow.loading import load_study
from hepmill.workflow.run import Run
from tests.helpers.files import replace_in_file, require_shared_file
from tests.helpers.studies import (
    DETECTOR_CARD,
    PLUGIN_FILE,
    PROCESS_CARD,
    RUN_CARD,
    SHOWER_CARD,
    STUDY_FILE,
    TABLE_FILE,
)

STAGES = (
    "compile",
    "survey",
    "refine",
    "generate",
    "simulate",
    "select",
    "collect",
    "train",
    "score",
    "infer",
    "report",
)


def list_stages_from(stage):
    return set(STAGES[STAGES.index(stage) :])


def plan_stages_by_key(study_name, **options):
    """Return the stage name of every task of a complete run, by task key."""
    run = Run(load_study(study_name, **options), load_site("laptop"))
    return {task.key: task.stage.name for task in walk_graph(run.list_targets())}


def check_bundled_chunks(study_name):
    """Return, for each generation task of a background, whether its events are bundled."""
    study = load_study(study_name)
    plan = Planner(study, Toolchain()).plan_simulation({})
    bundled_events = BundledEvents(study.path)
    return [
        task in bundled_events
        for name in study.background_names
        for task in plan.samples[name].generation_tasks
    ]


@pytest.mark.fault(21)
@pytest.mark.parametrize(
    ("file_name", "old", "new", "expected_stages"),
    [
        (STUDY_FILE, "missing.pt > 200", "missing.pt > 250", list_stages_from("select")),
        (STUDY_FILE, '"no lepton" =', "# ", list_stages_from("select")),
        (PLUGIN_FILE, "0.1 *", "0.2 *", list_stages_from("select")),
        (STUDY_FILE, "0.58**2", "0.6**2", list_stages_from("collect")),
        (STUDY_FILE, "dropout = 0.21", "dropout = 0.1", list_stages_from("train")),
        (STUDY_FILE, "luminosity_ifb = 1000", "luminosity_ifb = 3000", list_stages_from("infer")),
        (DETECTOR_CARD, "ParameterR 0.6", "ParameterR 0.4", list_stages_from("simulate")),
        (DETECTOR_CARD, "# 6 is anti-kT", "# a new comment", set()),
        (RUN_CARD, "20.0    = ptb", "2d1 = PTB # the same", set()),
    ],
)
def test_edit_invalidates_only_affected_stages(study, file_name, old, new, expected_stages):
    original_keys = plan_stages_by_key(study)
    replace_in_file(study / file_name, old, new)
    stages = {stage for key, stage in plan_stages_by_key(study).items() if key not in original_keys}
    assert stages == expected_stages


def test_larger_scale_keeps_existing_chunks():
    later_stages = list_stages_from("collect")
    stages_by_key = plan_stages_by_key("dihiggs-met")
    chunk_keys = {key for key, stage in stages_by_key.items() if stage not in later_stages}
    assert chunk_keys <= plan_stages_by_key("dihiggs-met", scale="laptop").keys()


def test_windows_encoding_keeps_keys(study):
    expected = plan_stages_by_key(study)
    cards = (RUN_CARD, PROCESS_CARD, SHOWER_CARD, DETECTOR_CARD)
    for name in (STUDY_FILE, PLUGIN_FILE, TABLE_FILE, *cards):
        text = (study / name).read_text(encoding="utf-8")
        (study / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert plan_stages_by_key(study) == expected


def test_bundled_events_cover_backgrounds():
    assert set(check_bundled_chunks("dihiggs-met")) == {True}
    directory = BundledEvents(find_study("dihiggs-met")).directory
    assert sum(path.stat().st_size for path in directory.iterdir()) <= MAX_BUNDLE_BYTES


def test_bundled_events_unused_after_card_edit(study):
    replace_in_file(study / RUN_CARD, "200.0", "180.0")
    assert set(check_bundled_chunks(study)) == {False}


def test_bundled_pilots_cover_all_samples():
    study = load_study("dihiggs-met", scale="laptop")
    assert study.samples.keys() <= read_pilots(study.path).samples.keys()


def test_bundled_cross_sections_match_paper():
    with require_shared_file("reference/paper-backgrounds.csv").open() as file:
        expected_fb = {
            row["sample"]: float(row["cross_section_fb"]) for row in csv.DictReader(file)
        }
    manifests = BundledEvents(find_study("dihiggs-met")).manifests.values()
    for name, cross_section_fb in expected_fb.items():
        chunk_values_pb = [
            manifest["result"]["cross_section_pb"]
            for manifest in manifests
            if manifest["sample"] == name
        ]
        assert 1000 * np.mean(chunk_values_pb) == pytest.approx(cross_section_fb, rel=0.05)

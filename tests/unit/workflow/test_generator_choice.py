"""The fallback from the fast generator to MadGraph's own generation."""

import pytest

from hepmill.contracts.generation import COMPILE
from hepmill.execution.dispatch import TaskFailure
from hepmill.planning.graph import Planner
from hepmill.store.store import Store
from hepmill.toolchain.programs import Toolchain
from hepmill.workflow.generator_choice import Fallbacks
from hepmill.workflow.loading import load_study
from tests.helpers.generation import write_generated_study

PROCESS = 'process = "generate p p > t t~"\n'
BUILD_ERROR = "python exited with status 1: A compilation Error occurs"


def create_planner(directory, keys=PROCESS):
    return Planner(load_study(write_generated_study(directory, keys)), Toolchain())


def record_build_failure(directory, planner, cause):
    setup_tasks = planner.sample_planners["top"].list_setup_tasks()
    build = next(task for task in setup_tasks if task.stage is COMPILE)
    return Fallbacks(Store(directory)).record_failures(planner, [TaskFailure(build, cause)])


def list_generator_names(directory, planner):
    planners = Fallbacks(Store(directory)).apply(planner).sample_planners
    return [planners[name].generator_name for name in ("signal", "top")]


def test_fallbacks_persist_until_cards_change(tmp_path):
    assert record_build_failure(tmp_path, create_planner(tmp_path), BUILD_ERROR)
    assert list_generator_names(tmp_path, create_planner(tmp_path)) == ["fast", "madgraph"]
    changed_planner = create_planner(tmp_path, PROCESS + "run = { ptj = 30 }")
    assert list_generator_names(tmp_path, changed_planner) == ["fast", "fast"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (PROCESS + 'generator = "fast"', BUILD_ERROR),
        (PROCESS, "python was killed, perhaps for lack of memory."),
        (PROCESS, "the process has no phase space. Check the masses and the cuts."),
    ],
)
def test_record_failures_ignores_forced_generator_and_other_causes(tmp_path, keys, cause):
    planner = create_planner(tmp_path, keys)
    assert not record_build_failure(tmp_path, planner, cause)
    assert list_generator_names(tmp_path, planner) == ["fast", "fast"]

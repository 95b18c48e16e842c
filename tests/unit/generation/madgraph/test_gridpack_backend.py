"""The samples that MadGraph's own generation takes, and the tasks that it plans."""

import pytest

from hepmill.contracts.madgraph import DECAY, GRIDRUN
from hepmill.errors import InputError
from hepmill.store.task import walk_graph
from tests.helpers.generation import create_sample_planner, write_generated_study

PROCESS = 'process = "generate p p > t t~"\n'
LOOP_PROCESS = 'process = "generate g g > h h [noborn=QCD]"\n'
MADSPIN = 'madspin_card = "madspin.dat"\n'


def plan_background(directory, keys):
    return create_sample_planner(write_generated_study(directory, keys), "top")


@pytest.mark.parametrize(
    ("keys", "expected_name", "expected_stages"),
    [
        (PROCESS, "fast", {"compile", "survey", "refine", "generate"}),
        (PROCESS + 'generator = "madgraph"', "madgraph", {"output", "gridpack", "gridrun"}),
        (LOOP_PROCESS, "madgraph", {"collier", "output", "gridpack", "gridrun"}),
        (PROCESS + MADSPIN, "madgraph", {"output", "gridpack", "gridrun", "madspin", "decay"}),
    ],
)
def test_select_generator_follows_features(tmp_path, keys, expected_name, expected_stages):
    (tmp_path / "madspin.dat").write_text("decay t > w+ b\n")
    planner = plan_background(tmp_path, keys)
    tasks = walk_graph(planner.plan_tasks(None).generation_tasks)
    assert planner.generator_name == expected_name
    assert {task.stage.name for task in tasks} == expected_stages


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (LOOP_PROCESS + 'generator = "fast"', "loop-induced, which the fast generator"),
        (PROCESS + 'run = { boost_event = "lambda p: p.pid == 6" }', "Set boost_event to false"),
        (PROCESS + 'run = { bias_module = "my_bias" }', r"my_bias/my_bias\.f does not exist"),
        (PROCESS + 'edit_lhe = "missing"', "edit_lhe of top: .* no function 'missing'"),
    ],
)
def test_planner_rejects_invalid_sample(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        plan_background(tmp_path, keys)


def test_plan_chunks_share_setup_with_distinct_seeds(tmp_path):
    (tmp_path / "madspin.dat").write_text("set seed 1\ndecay t > w+ b\n")
    decays = plan_background(tmp_path, PROCESS + MADSPIN).plan_tasks(None).generation_tasks
    runs = [task.inputs["events"] for task in decays]
    assert len({DECAY.read_parameters(task).seed for task in decays}) == 3
    assert len({GRIDRUN.read_parameters(task).seed for task in runs}) == 3
    assert len({task.inputs["madspin"].key for task in decays}) == 1
    assert len({task.inputs["gridpack"].key for task in runs}) == 1


def test_gridpack_key_depends_on_bias_source(tmp_path):
    (tmp_path / "MyBias").mkdir()
    (tmp_path / "MyBias" / "makefile").write_text("all:\n")
    keys = set()
    for source in ("c first\n", "c second\n"):
        (tmp_path / "MyBias" / "MyBias.f").write_text(source)
        planner = plan_background(tmp_path, PROCESS + 'run = { bias_module = "MyBias" }')
        keys.add(planner.plan_tasks(None).generation_tasks[0].inputs["gridpack"].key)
    assert len(keys) == 2

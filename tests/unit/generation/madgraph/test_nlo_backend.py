"""The input that the NLO generator rejects, and the tasks that it plans."""

import json

import pytest

from hepmill.contracts.nlo import NLO_GENERATE, NLO_REFINE
from hepmill.errors import InputError
from hepmill.workflow.loading import load_study
from tests.helpers.generation import create_sample_planner, write_generated_study

PROCESS = 'process = "generate p p > t t~ [QCD]"\n'


def plan_chunks(directory, background):
    planner = create_sample_planner(write_generated_study(directory, background), "top")
    return planner.plan_tasks(None).generation_tasks


@pytest.mark.parametrize(
    ("background", "message"),
    [
        (PROCESS + 'run = { parton_shower = "HERWIG6" }', r"top\.run: .*parton_shower to PYTHIA8"),
        (PROCESS + "run = { ickkw = 4 }", r"top\.run: ickkw is 4.*FxFx"),
        (PROCESS + "run = { mcatnlo_delta = true }", "mcatnlo_delta to False"),
        (PROCESS + "run = { req_acc = 0 }", "req_acc must be above 0"),
        (PROCESS + 'generator = "fast"', "Remove `generator"),
        ('process = "generate p p > z [real=QED]"', "line 1: .*only QCD corrections"),
        ('process = "generate p p > z [virt=QCD]"', "no events"),
        ('process = "generate p p > t t~ [QCD], t > b w+"', "madspin_card"),
        ('process = ["generate p p > z [QCD]", "add process p p > z j"]', "line 2: .*order"),
        ('process = ["generate p p > z [QCD]", "add process p p > z j [QCD]"]', "line 2: .*FxFx"),
    ],
)
def test_validate_cards_rejects_unsupported_input(tmp_path, background, message):
    with pytest.raises(InputError, match=message):
        load_study(write_generated_study(tmp_path, background), only=("signal",))


def test_plan_chunks_share_integration_with_distinct_seeds(tmp_path):
    tasks = plan_chunks(tmp_path, PROCESS)
    assert len({NLO_GENERATE.read_parameters(task).seed for task in tasks}) == 3
    assert all(task.inputs == tasks[0].inputs for task in tasks)


def test_plan_chunks_with_other_accuracy_reuse_build(tmp_path):
    default = plan_chunks(tmp_path, PROCESS)[0].inputs
    precise = plan_chunks(tmp_path, PROCESS + "run = { req_acc = 0.001 }")[0].inputs
    assert precise["build"].key == default["build"].key
    assert NLO_REFINE.read_parameters(precise["grids-0"]).relative_accuracy == 0.001


def test_compile_cards_select_pythia_and_disable_variations(tmp_path):
    (tmp_path / "run.dat").write_text("True = reweight_scale\n2, 2, 1 = folding\n4 = niters_FO\n")
    build = plan_chunks(tmp_path, PROCESS + 'run_card = "run.dat"')[0].inputs["build"]
    run_settings = json.loads(build.cards["settings.json"])["run"]
    assert run_settings["parton_shower"] == "PYTHIA8"
    assert run_settings["reweight_scale"] == "False"
    assert run_settings["folding"] == "2, 2, 1"
    assert "niters_fo" not in run_settings

"""The features that the fast LO generator rejects, and the tasks that it plans."""

import pytest

from hepmill.contracts.generation import GENERATE
from hepmill.errors import InputError
from hepmill.workflow.loading import load_study
from tests.helpers.generation import create_sample_planner, write_generated_study

PROCESS = 'process = "generate p p > t t~"\n'


@pytest.mark.parametrize(
    ("background", "message"),
    [
        (PROCESS + "run = { ktdurham = 20 }", r"backgrounds\.top\.run: .*CKKW-L.*ktdurham to -1"),
        (PROCESS + 'run = { bias_module = "ptj_bias" }', r"top\.run: .*bias_module to none"),
        (PROCESS + 'run_card = "run.dat"', r"run\.dat, line 2: .*ptlund to -1"),
        ('process = "generate p p > t t~ [QCD]"', r"top\.process, line 1: the process is NLO"),
    ],
)
def test_validate_cards_rejects_unsupported_feature_of_unselected_sample(
    tmp_path, background, message
):
    (tmp_path / "run.dat").write_text("20 = ptj\n30 = ptlund\n")
    with pytest.raises(InputError, match=message):
        load_study(
            write_generated_study(tmp_path, f'{background}\ngenerator = "fast"'), only=("signal",)
        )


def test_validate_cards_accepts_default_values(tmp_path):
    path = write_generated_study(tmp_path, PROCESS + "run = { ktdurham = -1, boost_event = false }")
    assert load_study(path).samples["top"].madgraph_input.run_settings["ktdurham"] == "-1.0"


def test_plan_chunks_share_integration_with_distinct_seeds(tmp_path):
    planner = create_sample_planner(write_generated_study(tmp_path), "top")
    tasks = planner.plan_tasks(None, added_pilots=[None]).generation_tasks
    assert [task.detail for task in tasks] == ["1/3", "2/3", "3/3", "4 (added)"]
    assert len({GENERATE.read_parameters(task).seed for task in tasks}) == 4
    assert all(task.inputs == tasks[0].inputs for task in tasks)

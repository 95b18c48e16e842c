"""The tasks of one sample."""

from hepmill.config.pilots import NO_PILOT, ShowerPlan
from tests.helpers.generation import create_sample_planner, write_generated_study


def list_keys(tasks):
    return [task.key for task in tasks]


def test_plan_tasks_with_max_chunk_count_plans_leading_chunks(tmp_path):
    planner = create_sample_planner(write_generated_study(tmp_path), "top")
    partial = planner.plan_tasks(None, max_chunk_count=1)
    complete = planner.plan_tasks(None)
    assert len(complete.selection_tasks) == 3
    assert partial.generation_tasks == complete.generation_tasks[:1]
    assert list_keys(partial.simulation_tasks) == list_keys(complete.simulation_tasks[:1])
    assert list_keys(partial.features.inputs.values()) == list_keys(complete.selection_tasks[:1])


def test_plan_tasks_with_added_pilots_keeps_training_features(tmp_path):
    planner = create_sample_planner(write_generated_study(tmp_path), "top")
    added_pilot = NO_PILOT.model_copy(update={"plan": ShowerPlan(showers=4)})
    plan = planner.plan_tasks(NO_PILOT, added_pilots=[added_pilot, None])
    shower_counts = [task.cards["plan.txt"].split()[0] for task in plan.simulation_tasks]
    assert shower_counts == ["1.0", "1.0", "1.0", "4.0", "1.0"]
    assert len(plan.features.inputs) == 5
    assert plan.training_features.key == planner.plan_tasks(NO_PILOT).features.key

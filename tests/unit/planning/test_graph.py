import pytest

from hepmill.errors import InputError
from hepmill.planning.graph import Planner
from hepmill.toolchain.programs import Toolchain
from hepmill.workflow.loading import load_study


def test_select_points_keeps_task_keys():
    planner = Planner(load_study("starter"), Toolchain())
    point = planner.study.point_names[-1]
    full_plan = planner.plan_simulation({})
    partial_plan = planner.select_points([point]).plan_simulation({})
    assert list(partial_plan.samples) == [point, *planner.study.background_names]
    for name, sample in partial_plan.samples.items():
        assert sample.features.key == full_plan.samples[name].features.key


def test_added_chunks_change_inference_but_not_training():
    planner = Planner(load_study("starter"), Toolchain())
    background = planner.study.background_names[0]
    plan = planner.plan_methods(planner.plan_simulation({}))
    extended_plan = planner.plan_methods(planner.plan_simulation({}, {background: [None]}))

    def list_keys(plan, stage_name):
        return {task.key for task in plan.list_targets("infer") if task.stage.name == stage_name}

    assert list_keys(plan, "train") == list_keys(extended_plan, "train") != set()
    assert list_keys(plan, "infer").isdisjoint(list_keys(extended_plan, "infer"))


def test_check_methods_requires_training_point():
    study = load_study("dihiggs-met")
    point = study.point_names[0]
    changes = {"methods": {"xgboost": {"parameterised": True, "left_out": [point]}}}
    Planner(load_study("dihiggs-met", changes=changes), Toolchain()).check_methods()
    study = load_study("dihiggs-met", only=(point, *study.background_names), changes=changes)
    with pytest.raises(InputError, match=r"methods\.xgboost\.left_out"):
        Planner(study, Toolchain()).check_methods()

from hepmill.config.pilots import read_pilots
from hepmill.planning.graph import Planner
from hepmill.toolchain.programs import Toolchain
from hepmill.workflow.loading import load_study


def list_simulation_keys(study_name):
    study = load_study(study_name, scale="laptop")
    plan = Planner(study, Toolchain()).plan_simulation(read_pilots(study.path).samples)
    return {task.key for task in plan.list_targets("simulate")}


def test_extended_study_reuses_simulation():
    assert list_simulation_keys("dihiggs-met") < list_simulation_keys("dihiggs-met-plus")

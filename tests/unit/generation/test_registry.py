"""A new generator needs only a class and an entry in the registry."""

import pytest

from hepmill.contracts.base import Inputs, StageSpec
from hepmill.contracts.generation import GenerateParameters, PartonStatistics
from hepmill.errors import InputError
from hepmill.generation import registry
from hepmill.generation.base import Capabilities, EventGenerator, PartonChunk
from hepmill.workflow.loading import load_study
from tests.helpers.generation import create_sample_planner, write_generated_study

TOY_GENERATE = StageSpec(
    "toy",
    1,
    "toy:generate_chunk",
    "generate",
    parameters_type=GenerateParameters,
    inputs_type=Inputs,
    result_type=PartonStatistics,
)


class ToyGenerator(EventGenerator):
    """Takes over the backgrounds, supports CKKW-L, and rejects the setting `ptj`."""

    capabilities = Capabilities()

    def __init__(self, study, sample, toolchain):
        self.sample = sample
        self.chunk_count = sample.chunk_count

    @staticmethod
    def accepts_sample(sample):
        return not sample.is_signal

    @staticmethod
    def validate_cards(sample):
        if "ptj" in sample.madgraph_input.run_settings:
            raise InputError("the toy generator has no ptj.")

    def plan_chunks(self, indices, get_seed):
        return [self.plan_pilot_chunk(get_seed(index)) for index in indices]

    def plan_pilot_chunk(self, seed):
        parameters = GenerateParameters(event_count=10, seed=seed, keep_large_weights=False)
        return PartonChunk(TOY_GENERATE.create_task(self.sample.name, parameters), 10)

    def get_provenance(self):
        return {"generator": "toy"}


@pytest.fixture(autouse=True)
def toy_registration(monkeypatch):
    monkeypatch.setattr(registry, "GENERATORS", [f"{__name__}:ToyGenerator", *registry.GENERATORS])


def test_registered_generator_feeds_pilot_shower_and_collection(tmp_path):
    path = write_generated_study(tmp_path)
    planner = create_sample_planner(path, "top")
    plan = planner.plan_tasks(None)
    assert [task.stage for task in plan.generation_tasks] == [TOY_GENERATE] * 3
    assert [task.inputs["events"] for task in plan.simulation_tasks] == plan.generation_tasks
    assert {task.stage for task in planner.plan_pilot().inputs.values()} == {TOY_GENERATE}
    assert plan.features.parameters["provenance"]["generator"] == "toy"
    signal_plan = create_sample_planner(path, "signal").plan_tasks(None)
    assert signal_plan.generation_tasks[0].stage.name == "generate"


def test_registered_generator_validates_its_samples(tmp_path):
    process = 'process = "generate p p > t t~"\n'
    study = load_study(write_generated_study(tmp_path, process + "run = { ktdurham = 20 }"))
    assert registry.select_generator(study.samples["top"]) is ToyGenerator
    with pytest.raises(InputError, match="the toy generator has no ptj"):
        load_study(write_generated_study(tmp_path, process + "run = { ptj = 20 }"))

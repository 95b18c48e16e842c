from dataclasses import dataclass
from typing import Annotated

import pytest
from pydantic import Field, ValidationError

from hepmill.contracts.base import Inputs, Parameters, Result, StageSpec, StoredAs
from hepmill.store.artifact import Artifact
from hepmill.store.store import Store
from hepmill.store.task import Stage, Task


class CountParameters(Parameters):
    event_count: int = Field(alias="events")
    variations: tuple[str, ...] = Field((), exclude_if=lambda names: not names)


class CountResult(Result):
    event_count: int = Field(alias="events")


@dataclass(frozen=True)
class SumInputs(Inputs):
    first: Artifact[CountResult]
    chunks: Annotated[list[Artifact[CountResult]], StoredAs("chunk-")]
    samples: Annotated[dict[str, Artifact[CountResult]], StoredAs("sample/")]
    base: Artifact[CountResult] | None = None


def create_stage(name, result_type):
    types = {"parameters_type": CountParameters, "inputs_type": Inputs, "result_type": result_type}
    return StageSpec(name, 1, "module:function", "generate", **types)


COUNT = create_stage("count", CountResult)


def create_count_task(event_count):
    return COUNT.create_task("sample", CountParameters(event_count=event_count))


def test_create_task_hashes_aliases_and_omits_defaults():
    stage = Stage("count", 1, "module:function", "generate")
    task = create_count_task(5)
    assert task.to_task_file() == Task(stage, "sample", parameters={"events": 5}).to_task_file()
    assert COUNT.read_parameters(task).event_count == 5


def test_parameters_reject_unknown_field_and_result_ignores_it():
    with pytest.raises(ValidationError, match="seed"):
        CountParameters(event_count=1, seed=2)
    assert CountResult.model_validate({"events": 1, "seed": 2}).event_count == 1


def test_inputs_round_trip_through_stored_names(tmp_path):
    tasks = [create_count_task(event_count) for event_count in range(12)]
    linked = SumInputs.link_tasks(first=tasks[3], chunks=tasks, samples={"a/b": tasks[7]})
    assert list(linked) == ["first", *(f"chunk-{index}" for index in range(12)), "sample/a/b"]
    store = Store(tmp_path)
    for task in tasks:
        manifest = {"key": task.key, "result": task.parameters}
        store.publish_artifact(store.create_attempt(task.key), manifest)

    inputs = SumInputs.from_artifacts(
        {name: store.get_artifact(linked[name].key) for name in sorted(linked)}
    )
    assert inputs.first.result == CountResult(event_count=3)
    assert [chunk.result.event_count for chunk in inputs.chunks] == list(range(12))
    assert inputs.samples["a/b"].result.event_count == 7
    assert inputs.base is None


@pytest.mark.parametrize(
    ("producers", "message"),
    [
        ({}, "requires the input 'first'"),
        ({"first": create_count_task(1), "frist": None}, "no inputs .*frist"),
        ({"first": Task(create_stage("other", Result), "")}, "cannot read stage 'other'"),
    ],
)
def test_link_tasks_rejects_invalid_producers(producers, message):
    with pytest.raises(TypeError, match=message):
        SumInputs.link_tasks(**producers)

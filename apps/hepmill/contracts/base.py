"""The base types of a stage's contract, which the planner and the worker share.

Serialised field names and input names are hashed into task keys, so they are a stored format:
a renamed field keeps its alias, and a new field is omitted at its default.
"""

import functools
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self, Unpack, get_args, get_origin

from pydantic import BaseModel, ConfigDict

from hepmill.store.artifact import Artifact
from hepmill.store.context import TaskContext
from hepmill.store.task import Stage, Task, TaskOptions


class ContractModel(BaseModel):
    """A frozen model that is serialised by its fields' aliases."""

    # Most processes use few of the models, so each validator is built on first use.
    model_config = ConfigDict(
        frozen=True, validate_by_name=True, serialize_by_alias=True, defer_build=True
    )


class Parameters(ContractModel):
    """The values that a task reads. They are hashed into its key."""

    model_config = ConfigDict(extra="forbid")


class Result(ContractModel):
    """The values that a task stores in its manifest. Fields of other releases are ignored."""

    model_config = ConfigDict(extra="ignore")


@dataclass(frozen=True)
class StoredAs:
    """The `name` of an input in the task's key. For a list or a dict it is the prefix."""

    name: str


@dataclass(frozen=True)
class _InputField:
    stored_name: str
    container: type | None  # list, dict, or None for one artifact
    is_required: bool
    result_types: tuple[type, ...]  # empty if any result is accepted
    parse_result: Callable[[Any], Any]

    def name_tasks(self, value: Any) -> dict[str, Task]:
        if self.container is list:
            return {f"{self.stored_name}{index}": task for index, task in enumerate(value or ())}
        if self.container is dict:
            return {f"{self.stored_name}{name}": task for name, task in (value or {}).items()}
        return {self.stored_name: value} if value else {}

    def select_artifacts(self, artifacts: Mapping[str, Artifact]) -> Any:
        if self.container is None:
            artifact = artifacts.get(self.stored_name)
            return artifact and artifact.with_result_parser(self.parse_result)
        by_suffix = {
            name.removeprefix(self.stored_name): artifact.with_result_parser(self.parse_result)
            for name, artifact in artifacts.items()
            if name.startswith(self.stored_name)
        }
        if self.container is dict:
            return by_suffix
        return [by_suffix[str(index)] for index in range(len(by_suffix))]


def _parse_input_field(name: str, annotation: Any) -> _InputField:
    if get_origin(annotation) is Annotated:
        annotation, stored_as = get_args(annotation)
        name = stored_as.name
    container = get_origin(annotation) if get_origin(annotation) in (list, dict) else None
    is_optional = types.NoneType in get_args(annotation)
    if container:
        annotation = get_args(annotation)[-1]
    elif is_optional:
        annotation = get_args(annotation)[0]
    result_types = tuple(item for item in get_args(annotation) if item is not Any)
    parse_result = result_types[0].model_validate if result_types else dict
    is_required = not (container or is_optional)
    return _InputField(name, container, is_required, result_types, parse_result)


@dataclass(frozen=True)
class Inputs:
    """The artifacts that a task reads.

    Each field is an `Artifact[R]`, an optional one, a list of them or a dict of them, and may be
    annotated with `StoredAs`. `R` is the producer's result type, a base class of it, or `Any`.
    """

    @classmethod
    @functools.cache
    def _get_fields(cls) -> dict[str, _InputField]:
        annotations = typing.get_type_hints(cls, include_extras=True)
        return {name: _parse_input_field(name, item) for name, item in annotations.items()}

    @classmethod
    def link_tasks(
        cls, **producers: Task | Sequence[Task] | Mapping[str, Task] | None
    ) -> dict[str, Task]:
        """Return `Task.inputs` for the `producers` of each field, after checking their types."""
        input_fields = cls._get_fields()
        if unknown_names := producers.keys() - input_fields.keys():
            raise TypeError(f"{cls.__name__} has no inputs {sorted(unknown_names)}.")
        linked: dict[str, Task] = {}
        for name, input_field in input_fields.items():
            tasks = input_field.name_tasks(producers.get(name))
            if input_field.is_required and not tasks:
                raise TypeError(f"{cls.__name__} requires the input {name!r}.")
            for task in tasks.values():
                if not _has_result_type(task.stage, input_field.result_types):
                    raise TypeError(f"{cls.__name__}.{name} cannot read stage {task.stage.name!r}.")
            linked |= tasks
        return linked

    @classmethod
    def from_artifacts(cls, artifacts: Mapping[str, Artifact]) -> Self:
        """Return the inputs among `artifacts`, whose keys are the stored names."""
        input_fields = cls._get_fields().items()
        return cls(**{name: item.select_artifacts(artifacts) for name, item in input_fields})


def _has_result_type(stage: Stage, result_types: tuple[type, ...]) -> bool:
    if not (result_types and isinstance(stage, StageSpec)):
        return True
    # Not `issubclass`, which is slow for pydantic's metaclass and runs for every edge.
    return result_types[0] in stage.result_type.__mro__


@dataclass(frozen=True, kw_only=True)
class StageSpec[P: Parameters, I: Inputs, R: Result](Stage):
    """A stage whose function maps a `TaskContext[P, I]` to an `R`."""

    parameters_type: type[P]
    inputs_type: type[I]
    result_type: type[R]

    def create_task(
        self,
        sample: str,
        parameters: P,
        inputs: Mapping[str, Task] | None = None,
        **options: Unpack[TaskOptions],
    ) -> Task:
        """Return a task of `sample` with `parameters`, `options` and the linked `inputs`."""
        serialised = parameters.model_dump(mode="json")
        return Task(self, sample, parameters=serialised, inputs=inputs or {}, **options)

    def read_parameters(self, task: Task) -> P:
        """Return the parameters of `task`, which belongs to this stage."""
        return self.parameters_type.model_validate(task.parameters)

    def read_result(self, artifact: Artifact) -> R:
        """Return the result in `artifact`, which this stage published."""
        return self.result_type.model_validate(artifact.manifest["result"])


@functools.cache
def get_context_types(function: Callable[..., Any]) -> tuple[Any, ...]:
    """Return `P` and `I` of the `TaskContext[P, I]` that the stage's `function` takes."""
    context_annotation, *_ = typing.get_type_hints(function).values()
    return get_args(context_annotation)


def parse_context(context: TaskContext, function: Callable[..., Any]) -> TaskContext:
    """Convert the serialised parameters and named artifacts in `context` for `function`."""
    parameters_type, inputs_type = get_context_types(function)
    return replace(
        context,
        parameters=parameters_type.model_validate(context.parameters),
        inputs=inputs_type.from_artifacts(context.inputs),
    )


def serialize_result(result: Result) -> dict[str, Any]:
    """Return `result` as the manifest stores it."""
    return result.model_dump()

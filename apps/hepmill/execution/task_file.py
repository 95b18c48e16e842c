"""`task.json`: everything but the store that a process needs to run one task."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from hepmill.errors import HepmillError
from hepmill.store.atomic import read_json, write_json
from hepmill.store.hashing import get_file_signature
from hepmill.store.task import Stage, Task
from hepmill.toolchain.environment import Environment


class ExternalFile(NamedTuple):
    """An input file outside the store, with its `get_file_signature` at planning time, if any."""

    path: str
    signature: list[int] | None = None

    def require_unchanged(self) -> None:
        """Raise a HepmillError if the file no longer has its signature."""
        if self.signature and get_file_signature(Path(self.path)) != self.signature:
            raise HepmillError(f"{self.path} has changed since the run began. Run again.")


@dataclass(frozen=True)
class TaskRuntime:
    """The site-dependent part of a task file, which does not enter the task's key."""

    # Of the stage's programs, or else of the task's Python. Empty for the worker's Python.
    environments: tuple[Environment, ...] = ()
    scratch: str | None = None  # as in the site file, with its variables unexpanded
    timeout_hours: float = 12.0
    device: str = "cpu"
    gpu_count: int = 0  # of the job; the task uses one of them
    thread_count: int = 1

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """Return the runtime that `to_json` serialised as `fields`."""
        return cls(
            environments=tuple(Environment(**values) for values in fields["environments"]),
            scratch=fields.get("scratch"),
            timeout_hours=fields.get("timeout_hours", cls.timeout_hours),
            device=fields["device"],
            gpu_count=fields.get("gpus", cls.gpu_count),
            thread_count=fields.get("thread_count", cls.thread_count),
        )

    def to_json(self) -> dict[str, Any]:
        """Return the task file's `runtime` object."""
        return {
            "environments": [vars(environment) for environment in self.environments],
            "scratch": self.scratch,
            "timeout_hours": self.timeout_hours,
            "device": self.device,
            "gpus": self.gpu_count,
            "thread_count": self.thread_count,
        }


@dataclass(frozen=True)
class TaskFile:
    """A `Task` with its cards and inputs replaced by references into the store, and a runtime."""

    key: str
    label: str
    sample: str
    files: Mapping[str, ExternalFile]
    stage: Stage
    parameters: Mapping[str, Any]  # serialised; the stage's contract has their type
    cards: Mapping[str, str]  # digests, by name
    commands: Mapping[str, list[str]]
    versions: Mapping[str, str]
    inputs: Mapping[str, str]  # keys, by name
    runtime: TaskRuntime

    @classmethod
    def from_task(cls, task: Task, runtime: TaskRuntime) -> Self:
        """Return the task file that runs `task` with `runtime`."""
        return cls.from_description(task.to_task_file(), runtime)

    @classmethod
    def from_description(cls, description: Mapping[str, Any], runtime: TaskRuntime) -> Self:
        """Return the task file with `runtime` and the `description` from `Task.to_task_file`."""
        return cls(
            key=description["key"],
            label=description["label"],
            sample=description["sample"],
            files={name: ExternalFile(*file) for name, file in description["files"].items()},
            stage=Stage(**description["stage"]),
            parameters=description["params"],
            cards=description["cards"],
            commands=description["commands"],
            versions=description["versions"],
            inputs=description["inputs"],
            runtime=runtime,
        )

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """Return the task file that `to_json` serialised as `fields`."""
        return cls.from_description(fields, TaskRuntime.from_json(fields["runtime"]))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the task file at `path`."""
        return cls.from_json(read_json(path))

    @property
    def input_file_name(self) -> str | None:
        """The only file that the task reads of an input that holds the chunks of many tasks."""
        return self.parameters.get("part")

    def to_description(self) -> dict[str, Any]:
        """Return all fields but `runtime` in their stored form, with which a manifest starts."""
        return {
            "key": self.key,
            "label": self.label,
            "sample": self.sample,
            "files": self.files,
            "stage": vars(self.stage),
            "params": self.parameters,
            "cards": self.cards,
            "commands": self.commands,
            "versions": self.versions,
            "inputs": self.inputs,
        }

    def to_json(self) -> dict[str, Any]:
        """Return the contents of `task.json`."""
        return self.to_description() | {"runtime": self.runtime.to_json()}

    def write(self, path: Path) -> None:
        """Write the task file to `path`, atomically."""
        write_json(path, self.to_json())

    def __reduce__(self) -> tuple[Callable[[str], "TaskFile"], tuple[str]]:
        """Pickle as JSON text: Parsl's pickler, dill, visits each nested value in Python."""
        return _parse_task_file, (json.dumps(self.to_json()),)


def _parse_task_file(text: str) -> TaskFile:
    return TaskFile.from_json(json.loads(text))

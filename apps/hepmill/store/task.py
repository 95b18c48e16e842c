"""Tasks, their graph, and the keys that address their artifacts."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypedDict

from hepmill.store.hashing import hash_json, hash_text

KEY_LENGTH = 32

type ExternalFiles = Mapping[str, tuple[str, list[int]]]
"""Files outside the store, by name: each one's path and `get_file_signature`."""

type GpuSavingEstimator = Callable[[Sequence[Mapping[str, Any]], int], float]
"""From a task's inputs' JSON results and a job's core count, the seconds that a GPU saves."""


@dataclass(frozen=True)
class Stage:
    """One kind of task. Raise `version` whenever the same inputs would give another result."""

    name: str
    version: int
    function: str  # "module:name", imported only by the process that runs it
    phase: str
    program: str | None = None  # the toolchain environment of its commands
    is_setup: bool = False  # its cost does not grow with the number of events
    needs_libraries: bool = True  # whether a stage with no program runs in the training image


@dataclass(frozen=True)
class Batching:
    """Lets the tasks of one `group` run in one process.

    `function` ("module:name") takes their contexts, and yields each one's index and result.
    """

    function: str
    group: str
    max_cpu_size: int = 1  # tasks in a batch on the CPU


class TaskOptions(TypedDict, total=False):
    """The optional fields of `Task`, as keyword arguments."""

    detail: str
    cost_seconds: float
    can_use_gpu: bool
    estimate_gpu_saving: GpuSavingEstimator | None
    uses_keras: bool
    batching: Batching | None
    pool: str
    files: ExternalFiles
    cards: Mapping[str, str]
    commands: Mapping[str, list[str]]
    versions: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Task:
    """A node of a study's graph. Its key hashes only `stage` and the fields from `parameters` on.

    `files` lie outside the store, so `parameters` or `cards` must hold their digests.
    """

    stage: Stage
    sample: str
    detail: str = ""
    cost_seconds: float = 1.0
    can_use_gpu: bool = False
    estimate_gpu_saving: GpuSavingEstimator | None = None  # None always prefers the GPU
    uses_keras: bool = False
    batching: Batching | None = None
    pool: str = ""  # overrides the pool that the site assigns to the stage
    files: ExternalFiles = field(default_factory=dict)
    parameters: Mapping[str, Any] = field(default_factory=dict)  # serialised
    cards: Mapping[str, str] = field(default_factory=dict)
    commands: Mapping[str, list[str]] = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=dict)
    inputs: Mapping[str, "Task"] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return " ".join(filter(None, (self.stage.name, self.sample, self.detail)))

    @functools.cached_property
    def key(self) -> str:
        return hash_json([self.stage.name, self.stage.version, self._get_key_fields()])[:KEY_LENGTH]

    def to_task_file(self) -> dict[str, Any]:
        """Return the contents of the task file, which is all that a worker needs but the store."""
        return {
            "key": self.key,
            "label": self.label,
            "sample": self.sample,
            "files": self.files,
            "stage": {item.name: getattr(self.stage, item.name) for item in fields(Stage)},
            **self._get_key_fields(),
        }

    def _get_key_fields(self) -> dict[str, Any]:
        return {
            "params": self.parameters,
            "cards": {name: hash_text(text) for name, text in self.cards.items()},
            "commands": self.commands,
            "versions": self.versions,
            "inputs": {name: task.key for name, task in self.inputs.items()},
        }


def walk_graph(
    targets: Iterable[Task], stop: Callable[[Task], bool] = lambda task: False
) -> list[Task]:
    """Return `targets` and their dependencies in topological order.

    A task for which `stop` is true is listed, but its inputs are not visited.
    """
    visited: dict[str, Task] = {}

    def visit_task(task: Task) -> None:
        if task.key in visited:
            return
        if not stop(task):
            for dependency in task.inputs.values():
                visit_task(dependency)
        visited[task.key] = task

    for target in targets:
        visit_task(target)
    return list(visited.values())

"""A batch: a task that runs its member tasks in one process, and publishes each as it finishes."""

import shutil
import time
import traceback
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from hepmill.contracts.base import Inputs, Parameters, Result, StageSpec, StoredAs, parse_context
from hepmill.execution.task_file import TaskFile
from hepmill.execution.task_runner import (
    TaskCost,
    import_function,
    measure_cpu_seconds,
    prepare_context,
    publish_result,
)
from hepmill.store.artifact import Artifact
from hepmill.store.context import TaskContext
from hepmill.store.filenames import LOG_FILE, TASK_FILE
from hepmill.store.hashing import hash_text
from hepmill.store.store import Store
from hepmill.store.task import Task

# With no shared file system, the members' artifacts return in this directory of the batch's.
MEMBER_STORE_DIRECTORY = "members"


class BatchParameters(Parameters):
    """The members of a batch, and the function that runs them."""

    function: str
    members: list[dict[str, Any]]  # from `Task.to_task_file`
    embed_members: bool = Field(alias="returns_members")
    nonce: str = Field(alias="once")  # gives each submission a new key


@dataclass(frozen=True)
class BatchInputs(Inputs):
    """The inputs of all members, by key."""

    artifacts: Annotated[dict[str, Artifact[Any]], StoredAs("")]


class BatchResult(Result):
    """A batch has no result besides its members' artifacts."""


BATCH = StageSpec(
    "batch",
    1,
    f"{__name__}:run_batch",
    "train",
    parameters_type=BatchParameters,
    inputs_type=BatchInputs,
    result_type=BatchResult,
)


def create_batch_task(members: Sequence[Task], *, embed_members: bool) -> Task:
    """Return a task that runs `members`; `embed_members` puts their artifacts inside its own."""
    first_member = members[0]
    assert first_member.batching
    parameters = BatchParameters(
        function=first_member.batching.function,
        members=[member.to_task_file() for member in members],
        embed_members=embed_members,
        nonce=uuid.uuid4().hex,
    )
    input_tasks = {task.key: task for member in members for task in member.inputs.values()}
    return BATCH.create_task(
        first_member.sample,
        parameters,
        BatchInputs.link_tasks(artifacts=input_tasks),
        detail=f"{first_member.detail} and {len(members) - 1} more",
        cost_seconds=sum(member.cost_seconds for member in members),
        cards={hash_text(text): text for member in members for text in member.cards.values()},
    )


def collect_members(batch: Task, members: Sequence[Task], store: Store) -> list[Task]:
    """Move `batch`'s embedded artifacts to `store`, delete it, and return unfinished `members`."""
    member_store = Store(store.get_artifact(batch.key).directory / MEMBER_STORE_DIRECTORY)
    for member in members:
        artifact = member_store.get_artifact(member.key)
        if artifact.is_intact(rehash=True):
            store.publish_artifact(artifact.directory, artifact.manifest)
    store.discard_artifact(batch.key)
    return [member for member in members if not store.get_artifact(member.key).is_intact()]


class _CostMeter:
    """Divides a batch's time among its members. Concurrent members share each interval equally."""

    def __init__(self, member_count: int, *, is_concurrent: bool) -> None:
        self._unfinished_count = member_count
        self._is_concurrent = is_concurrent
        self._previous_cpu_seconds = 0.0  # the process's start-up is charged too
        self._previous_time = time.monotonic()
        self._previous_cost = TaskCost(0.0, 0.0)

    def measure_member(self) -> TaskCost:
        """Return the cost of the member that has just finished."""
        total_cpu_seconds = measure_cpu_seconds()
        now = time.monotonic()
        cost = TaskCost(total_cpu_seconds - self._previous_cpu_seconds, now - self._previous_time)
        if self._is_concurrent:
            cost = TaskCost(
                self._previous_cost.cpu_seconds + cost.cpu_seconds / self._unfinished_count,
                self._previous_cost.wall_seconds + cost.wall_seconds / self._unfinished_count,
            )
        self._unfinished_count -= 1
        self._previous_cpu_seconds = total_cpu_seconds
        self._previous_time = now
        self._previous_cost = cost
        return cost


type BatchContext = TaskContext[BatchParameters, BatchInputs]


def _prepare_member(batch: BatchContext, task_file: TaskFile, store: Store) -> TaskContext:
    """Create the member's attempt directory, whose log links to the batch's while it runs."""
    attempt_directory = store.create_attempt(task_file.key)
    task_file.write(attempt_directory / TASK_FILE)
    (attempt_directory / LOG_FILE).symlink_to(batch.output_directory / LOG_FILE)
    scratch_directory = batch.scratch_directory / task_file.key
    scratch_directory.mkdir()
    inputs = {name: batch.inputs.artifacts[key] for name, key in task_file.inputs.items()}
    return prepare_context(task_file, store, inputs, attempt_directory, scratch_directory)


def _copy_log(batch_log_path: Path, offset: int, member_log_path: Path) -> int:
    """Replace the link `member_log_path` by the log from `offset` on; return the next offset."""
    log_bytes = batch_log_path.read_bytes()[offset:] if batch_log_path.exists() else b""
    member_log_path.unlink()
    member_log_path.write_bytes(log_bytes)
    return offset + len(log_bytes)


def run_batch(batch: TaskContext[BatchParameters, BatchInputs]) -> BatchResult:
    """Run the unfinished members of `batch`.

    A member's error does not fail the batch: the coordinator resubmits the unpublished members.
    """
    store = Store(batch.output_directory.parents[1])
    output_store = store
    if batch.parameters.embed_members:
        output_store = Store(batch.output_directory / MEMBER_STORE_DIRECTORY)
    runtime = TaskFile.read(batch.output_directory / TASK_FILE).runtime
    task_files = [
        TaskFile.from_description(description, runtime)
        for description in batch.parameters.members
        if not store.get_artifact(description["key"]).is_intact()
    ]
    if not task_files:
        return BatchResult()
    meter = _CostMeter(len(task_files), is_concurrent=batch.device != "cpu")
    contexts = [_prepare_member(batch, task_file, store) for task_file in task_files]
    batch_log_path = batch.output_directory / LOG_FILE
    log_offset = 0
    try:
        typed_contexts = [
            parse_context(context, import_function(task_file.stage.function))
            for task_file, context in zip(task_files, contexts, strict=True)
        ]
        for index, result in import_function(batch.parameters.function)(typed_contexts):
            context = contexts[index]
            log_offset = _copy_log(batch_log_path, log_offset, context.output_directory / LOG_FILE)
            publish_result(task_files[index], context, result, meter.measure_member(), output_store)
    except Exception:
        traceback.print_exc()
    for context in contexts:
        shutil.rmtree(context.output_directory, ignore_errors=True)
    return BatchResult()

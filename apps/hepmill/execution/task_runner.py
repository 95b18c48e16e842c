"""Run one task from its task file, and publish its artifact.

An attempt directory in the store holds the task file and the log, and receives the output. It is
renamed to the artifact's directory on success, and kept with the error message on failure.
"""

import errno
import importlib
import logging
import os
import platform
import re
import resource
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hepmill.contracts.base import Result, parse_context, serialize_result
from hepmill.errors import HepmillError, ProgramError
from hepmill.execution.task_file import TaskFile, TaskRuntime
from hepmill.paths import SCRIPTS_DIRECTORY
from hepmill.store.artifact import Artifact
from hepmill.store.context import TaskContext
from hepmill.store.filenames import ERROR_FILE, LOG_FILE, TASK_FILE
from hepmill.store.process import DISK_FULL_HINT, DISK_FULL_PATTERN, KilledError
from hepmill.store.store import Store
from hepmill.toolchain.environment import (
    build_clean_variables,
    build_runtime_variables,
    format_bind_mount,
)
from hepmill.versions import HEPMILL_VERSION

WORKER_MODULE = "hepmill.workflow.worker"  # the entry point that calls `main`
SUPERVISED_OPTION = "--supervised"
EXIT_RETRYABLE = 75  # EX_TEMPFAIL
KILLED_PATTERN = re.compile(rb"\bKilled\b|SIGKILL|(code|status) (-9|137)\b")
CONTAINER_WORKDIR_TEMPLATE = "container-{index}"
MIN_FREE_BYTES = 1_000_000
# A task of these phases records its ancestors' costs too, since they may be deleted before it.
HISTORY_PHASES = ("generate", "simulate", "features")


@dataclass(frozen=True)
class TaskCost:
    """The CPU time (of child processes too) and the wall time of a task."""

    cpu_seconds: float
    wall_seconds: float


def build_command_prefixes(
    runtime: TaskRuntime,
    input_paths: Iterable[Path],
    attempt_directory: Path,
    scratch_directory: Path,
) -> list[list[str]]:
    """Return the argv prefix that enters each environment of `runtime`.

    A container can read `input_paths`, and write only `attempt_directory` and `scratch_directory`.
    """
    read_only_paths = dict.fromkeys((SCRIPTS_DIRECTORY, *input_paths))
    prefixes = []
    for index, environment in enumerate(runtime.environments):
        binds = []
        if environment.image:
            binds = [format_bind_mount(path) for path in read_only_paths]
            binds.append(format_bind_mount(attempt_directory, writable=True))
        workdir = CONTAINER_WORKDIR_TEMPLATE.format(index=index)
        prefixes.append(environment.build_command_prefix(scratch_directory, binds, workdir=workdir))
    return prefixes


def _prepare_program_directory(
    task_file: TaskFile,
    inputs: Mapping[str, Artifact],
    attempt_directory: Path,
    scratch_directory: Path,
) -> list[list[str]]:
    """Link what commands refer to into `scratch_directory`, and return their argv prefixes."""
    (scratch_directory / "inputs").mkdir()
    for name, artifact in inputs.items():
        (scratch_directory / "inputs" / name).symlink_to(artifact.directory)
    (scratch_directory / "output").symlink_to(attempt_directory)
    (scratch_directory / "scripts").symlink_to(SCRIPTS_DIRECTORY)
    for index in range(len(task_file.runtime.environments)):
        (scratch_directory / CONTAINER_WORKDIR_TEMPLATE.format(index=index)).mkdir()
    input_paths = [artifact.directory for artifact in inputs.values()]
    # The stage's function reads the "events" file, so the programs need no mount for it.
    input_paths += [Path(file.path) for name, file in task_file.files.items() if name != "events"]
    return build_command_prefixes(
        task_file.runtime, input_paths, attempt_directory, scratch_directory
    )


def prepare_context(
    task_file: TaskFile,
    store: Store,
    inputs: Mapping[str, Artifact],
    attempt_directory: Path,
    scratch_directory: Path,
) -> TaskContext:
    """Fill `scratch_directory` from `store`, and return `task_file`'s context for `parse_context`.

    The context reads the artifacts `inputs`, and writes to `attempt_directory`.
    """
    for name, digest in task_file.cards.items():
        card_path = scratch_directory / "cards" / name
        card_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(store.get_card_path(digest), card_path)
    for file in task_file.files.values():
        file.require_unchanged()
    command_prefixes = []
    environment_variables = build_clean_variables(scratch_directory)
    if task_file.stage.program:
        command_prefixes = _prepare_program_directory(
            task_file, inputs, attempt_directory, scratch_directory
        )
        for environment in task_file.runtime.environments:
            environment_variables |= build_runtime_variables(environment.runtime)
    return TaskContext(
        parameters=task_file.parameters,
        commands=task_file.commands,
        versions=task_file.versions,
        inputs=inputs,
        files={name: Path(file.path) for name, file in task_file.files.items()},
        output_directory=attempt_directory,
        scratch_directory=scratch_directory,
        command_prefixes=command_prefixes,
        environment_variables=environment_variables,
        device=task_file.runtime.device,
        thread_count=task_file.runtime.thread_count,
    )


def _delete_outputs(attempt_directory: Path) -> None:
    for path in attempt_directory.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name not in (TASK_FILE, LOG_FILE):
            path.unlink()


def _require_free_space(*directories: Path) -> None:
    """On a full disk, a program may truncate a file without reporting an error."""
    for directory in directories:
        usage = shutil.disk_usage(directory)
        if usage.total and usage.free < MIN_FREE_BYTES:  # some network file systems report 0
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(directory))


def import_function(qualified_name: str) -> Callable[..., Any]:
    """Import and return the function with the `qualified_name` "module:name"."""
    module_name, _, function_name = qualified_name.partition(":")
    return getattr(importlib.import_module(module_name), function_name)


def _get_resource_usage() -> list[resource.struct_rusage]:
    return [resource.getrusage(resource.RUSAGE_SELF), resource.getrusage(resource.RUSAGE_CHILDREN)]


def measure_cpu_seconds() -> float:
    """Return the user and system time of this process and its terminated children."""
    return sum(usage.ru_utime + usage.ru_stime for usage in _get_resource_usage())


def run_task(task_file_path: Path) -> None:
    """Run the task at `task_file_path`, in an attempt directory, and publish its artifact."""
    start_time = time.monotonic()
    attempt_directory = task_file_path.parent
    store = Store(attempt_directory.parents[1])
    task_file = TaskFile.read(task_file_path)
    _delete_outputs(attempt_directory)
    with tempfile.TemporaryDirectory(prefix="task-") as scratch_name:
        scratch_directory = Path(scratch_name)
        _require_free_space(store.root, scratch_directory)
        inputs = {
            name: store.get_verified_artifact(key, task_file.input_file_name)
            for name, key in task_file.inputs.items()
        }
        context = prepare_context(task_file, store, inputs, attempt_directory, scratch_directory)
        function = import_function(task_file.stage.function)
        result = function(parse_context(context, function))
        cost = TaskCost(measure_cpu_seconds(), time.monotonic() - start_time)
        publish_result(task_file, context, result, cost, store)


def publish_result(
    task_file: TaskFile, context: TaskContext, result: Result, cost: TaskCost, store: Store
) -> None:
    """Publish the output of `prepare_context`'s `context` to `store`, with `result` and `cost`."""
    _require_free_space(context.output_directory, context.scratch_directory)
    for file in task_file.files.values():
        file.require_unchanged()
    history = {task_file.key: [task_file.stage.is_setup, cost.cpu_seconds]}
    if task_file.stage.phase in HISTORY_PHASES:
        for artifact in context.inputs.values():
            history |= artifact.manifest["history"]
    environments = task_file.runtime.environments
    manifest = task_file.to_description() | {
        "read": [file.path for file in task_file.files.values()],
        "hepmill": HEPMILL_VERSION,
        "result": serialize_result(result),
        "history": history,
        "cpu_seconds": cost.cpu_seconds,
        "wall_seconds": cost.wall_seconds,
        "peak_memory_mb": max(usage.ru_maxrss for usage in _get_resource_usage()) / 1024,
        "host": platform.node(),
        "images": [environment.image for environment in environments if environment.image],
    }
    store.publish_artifact(context.output_directory, manifest)


def format_error(error: Exception) -> str:
    """Return the message for users of `error`; an unexpected error's starts with its type."""
    message = str(error)
    if DISK_FULL_PATTERN.search(message) and DISK_FULL_HINT not in message:
        return f"{message}. {DISK_FULL_HINT}"
    if isinstance(error, HepmillError | OSError):
        return message
    return f"{type(error).__name__}: {message}"


def _was_killed(error: Exception, log_path: Path) -> bool:
    """A program's killed child, such as a compiler out of memory, shows only in the log."""
    if isinstance(error, KilledError | BrokenPipeError):
        return True
    if isinstance(error, ProgramError) and log_path.exists():
        return bool(KILLED_PATTERN.search(log_path.read_bytes()))
    return False


def _exit_with_parent(scratch_directory: str) -> None:
    """Kill the process group when standard input, a pipe that only the parent holds, closes."""
    os.read(0, 1)
    shutil.rmtree(scratch_directory, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _log_to_stdout() -> None:
    """Send the stages' log records to the task's log, in place of any inherited handler."""
    package_logger = logging.getLogger("hepmill")
    package_logger.handlers = [logging.StreamHandler(sys.stdout)]
    package_logger.setLevel(logging.INFO)
    package_logger.propagate = False


def main(task_file_name: str, *options: str) -> int:
    """Run the task file `task_file_name`, record any error beside it, and return an exit status.

    With `SUPERVISED_OPTION` in `options`, the task is killed when the launcher exits.
    """
    _log_to_stdout()
    if SUPERVISED_OPTION in options:
        scratch_directory = os.environ["TMPDIR"]
        # On a full disk, tempfile would fall back to /tmp or the working directory.
        tempfile.tempdir = scratch_directory
        threading.Thread(target=_exit_with_parent, args=[scratch_directory], daemon=True).start()
    task_file_path = Path(task_file_name).resolve()
    attempt_directory = task_file_path.parent
    try:
        run_task(task_file_path)
    except Exception as error:
        _delete_outputs(attempt_directory)  # first, since the disk may be full
        cause = format_error(error)
        is_expected = isinstance(error, HepmillError | OSError)
        print(f"Failed: {cause}" if is_expected else traceback.format_exc())
        (attempt_directory / ERROR_FILE).write_text(cause, encoding="utf-8")
        return EXIT_RETRYABLE if _was_killed(error, attempt_directory / LOG_FILE) else 1
    return 0

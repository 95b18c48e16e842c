"""Start a task as a separate, supervised process that cannot outlive its worker."""

import contextlib
import functools
import os
import platform
import shutil
import signal
import site
import sys
import tempfile
import threading
import traceback
import warnings
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from hepmill.contracts.stages import STAGES
from hepmill.errors import HepmillError
from hepmill.execution import task_runner
from hepmill.execution.batch_runner import BATCH
from hepmill.execution.directories import is_writable_directory, resolve_scratch_directory
from hepmill.execution.task_file import TaskFile, TaskRuntime
from hepmill.execution.task_runner import EXIT_RETRYABLE, SUPERVISED_OPTION, WORKER_MODULE
from hepmill.paths import PACKAGE_DIRECTORY
from hepmill.store.filenames import ERROR_FILE, LOG_FILE, TASK_FILE
from hepmill.store.process import extract_error_line, get_termination_signal
from hepmill.store.store import Store
from hepmill.toolchain.environment import (
    build_clean_variables,
    build_runtime_variables,
    format_bind_mount,
)

# A job's script copies the scheduler's CUDA_VISIBLE_DEVICES here, before Parsl can overwrite it.
ALLOCATED_GPUS_VARIABLE = "HEPMILL_GPUS"
MAX_CLOSED_DESCRIPTOR = 4096


class TaskError(HepmillError):
    """A task failed with `cause`. `is_retryable` if another attempt may succeed."""

    def __init__(self, cause: str, log_path: str | None = None, is_retryable: bool = False) -> None:
        super().__init__(cause, log_path, is_retryable)  # so that it can be pickled
        self.cause = cause
        self.log_path = log_path
        self.is_retryable = is_retryable


def build_python_command(*arguments: str, python: str | None = None) -> list[str]:
    """Return the argv that runs `python`, by default this interpreter, with `arguments`.

    It ignores PYTHONPATH, and the user's site-packages unless hepmill is installed there.
    """
    is_user_install = PACKAGE_DIRECTORY.is_relative_to(Path(site.getusersitepackages()).resolve())
    isolation_options = ["-E", "-P"] if is_user_install else ["-I"]
    return [python or sys.executable, *isolation_options, "-u", *arguments]


def select_worker_gpu(gpu_count: int) -> str:
    """Return this worker's device among the job's `gpu_count` GPUs, round-robin; "" for none."""
    if not gpu_count:
        return ""
    if allocated_gpus := os.environ.get(ALLOCATED_GPUS_VARIABLE):
        devices = allocated_gpus.split(",")[:gpu_count]
    else:
        devices = [str(index) for index in range(gpu_count)]
    worker_rank = int(os.environ.get("PARSL_WORKER_RANK", os.getpid()))
    return devices[worker_rank % len(devices)]


def _build_gpu_variables(gpu_count: int) -> dict[str, str]:
    """By default TensorFlow and JAX reserve most of a GPU's memory, which tasks may share."""
    return {
        "CUDA_VISIBLE_DEVICES": select_worker_gpu(gpu_count),
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }


def build_task_command(
    task_file: TaskFile, store: Store, attempt_directory: Path, scratch_directory: Path
) -> list[str]:
    """Return the argv that runs `task_file` in another Python, or [] if it runs in the worker's.

    A stage with a program runs in the worker's Python; only its commands enter an environment.
    """
    runtime = task_file.runtime
    if task_file.stage.program or not runtime.environments:
        return []
    environment = runtime.environments[0]
    variables = environment.variables | _build_gpu_variables(runtime.gpu_count)
    binds = []
    if environment.image:
        binds.append(format_bind_mount(store.root, writable=True))
        binds += [format_bind_mount(file.path) for file in task_file.files.values()]
    prefix = replace(environment, variables=variables).build_command_prefix(
        scratch_directory, binds, gpu=bool(runtime.gpu_count)
    )
    return [*prefix, "python", "-I", "-u", "-m", WORKER_MODULE, str(attempt_directory / TASK_FILE)]


def _redirect_streams(stdin_descriptor: int, log_path: Path) -> None:
    """Read from `stdin_descriptor`, write to `log_path`, and close all other descriptors."""
    os.dup2(stdin_descriptor, 0)
    log_descriptor = os.open(log_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    os.dup2(log_descriptor, 1)
    os.dup2(log_descriptor, 2)
    os.closerange(3, min(os.sysconf("SC_OPEN_MAX"), MAX_CLOSED_DESCRIPTOR))
    sys.stdout = sys.stderr = os.fdopen(1, "w", buffering=1, encoding="utf-8", errors="replace")


def _run_child(
    task_file: TaskFile,
    store: Store,
    attempt_directory: Path,
    scratch_directory: Path,
    parent_pipe: int,
) -> NoReturn:
    """Run the task in this forked process. Starting a new Python takes longer than many tasks."""
    exit_status = 1
    try:
        os.setsid()
        _redirect_streams(parent_pipe, attempt_directory / LOG_FILE)
        command = build_task_command(task_file, store, attempt_directory, scratch_directory)
        variables = build_clean_variables(scratch_directory) | _build_gpu_variables(0)
        if command:
            os.chdir(scratch_directory)
            variables |= build_runtime_variables(task_file.runtime.environments[0].runtime)
            os.execve(command[0], [*command, SUPERVISED_OPTION], variables)
        variables["MPLCONFIGDIR"] = str(store.root.parent / "matplotlib")
        os.environ.clear()
        os.environ.update(variables)
        exit_status = task_runner.main(str(attempt_directory / TASK_FILE), SUPERVISED_OPTION)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(exit_status)


def _kill_process_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


@functools.cache
def _preload_contract(stage_name: str) -> None:
    """Build the stage's validators once in the worker, so that each forked task inherits them."""
    for stage in (*STAGES, BATCH):
        if stage.name == stage_name:
            stage.parameters_type.model_rebuild()
            stage.result_type.model_rebuild()


def _supervise_task(
    task_file: TaskFile, store: Store, attempt_directory: Path, scratch_directory: Path
) -> int | None:
    """Fork and wait for the task. Return its exit status, or None if it timed out."""
    _preload_contract(task_file.stage.name)
    read_descriptor, write_descriptor = os.pipe()
    # Python warns of a fork with threads, but the other threads only feed Parsl's queues.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
        if pid == 0:
            os.close(write_descriptor)
            _run_child(task_file, store, attempt_directory, scratch_directory, read_descriptor)
    timed_out = threading.Event()

    def handle_timeout() -> None:
        timed_out.set()
        _kill_process_group(pid)

    timer = threading.Timer(3600 * task_file.runtime.timeout_hours, handle_timeout)
    timer.daemon = True
    timer.start()
    try:
        _, wait_status = os.waitpid(pid, 0)
    finally:
        timer.cancel()
        _kill_process_group(pid)
        os.close(read_descriptor)
        os.close(write_descriptor)
    return None if timed_out.is_set() else os.waitstatus_to_exitcode(wait_status)


def _locate_container_runtime(program: str) -> str:
    """Return this node's path of `program`; its modules may differ from the coordinator's."""
    if not program:
        return ""
    candidates = [program, Path(program).name]
    if "/toolchains/apptainer-" in program:  # the cluster's build is preferred to hepmill's
        candidates.reverse()
    for candidate in candidates:
        if path := shutil.which(candidate):
            return path
    return program


def _localise_runtime(runtime: TaskRuntime) -> TaskRuntime:
    environments = tuple(
        replace(environment, runtime=_locate_container_runtime(environment.runtime))
        for environment in runtime.environments
    )
    return replace(runtime, environments=environments)


def _require_node_directories(scratch_root: Path, store: Store) -> None:
    """The errors are retryable, since another node may have the directories."""
    if not is_writable_directory(scratch_root):
        raise TaskError(
            f"{platform.node()} has no writable directory {scratch_root}. "
            "Correct the site's `scratch`.",
            is_retryable=True,
        )
    if not store.root.is_dir():
        raise TaskError(
            f"{platform.node()} cannot access {store.root}. Move HEPMILL_HOME to a shared file "
            "system, or set `shared_filesystem = false`.",
            is_retryable=True,
        )


def _create_task_error(
    exit_status: int | None, attempt_directory: Path, timeout_hours: float
) -> TaskError:
    """Return the error of an attempt that published nothing, and record its cause there."""
    error_path = attempt_directory / ERROR_FILE
    log_path = attempt_directory / LOG_FILE
    signal_number = 0 if exit_status is None else get_termination_signal(exit_status)
    if exit_status is None:
        cause = f"it exceeded the site's task_timeout_hours ({timeout_hours:g})."
    elif signal_number:
        cause = f"its process was terminated by a signal ({signal.strsignal(signal_number)})."
    else:
        cause = f"its process exited with status {exit_status}."
    with contextlib.suppress(OSError):  # the disk may be full
        if error_path.exists():
            cause = error_path.read_text(encoding="utf-8")
        elif exit_status and not signal_number:
            log_text = log_path.read_text(encoding="utf-8", errors="replace")
            cause += f" {extract_error_line(log_text)}"
        error_path.write_text(cause, encoding="utf-8")
    is_retryable = bool(signal_number) or exit_status == EXIT_RETRYABLE
    return TaskError(cause, str(log_path), is_retryable)


def launch_task(task_file: TaskFile, store: Store) -> None:
    """Run `task_file` in a child process; raise a TaskError unless its artifact is in `store`."""
    if store.get_artifact(task_file.key).is_intact():
        return  # published by another run, or by a worker that was presumed lost
    scratch_root = resolve_scratch_directory(task_file.runtime.scratch)
    _require_node_directories(scratch_root, store)
    task_file = replace(task_file, runtime=_localise_runtime(task_file.runtime))
    attempt_directory = store.create_attempt(task_file.key)
    task_file.write(attempt_directory / TASK_FILE)
    with tempfile.TemporaryDirectory(
        prefix="hepmill-", dir=scratch_root, ignore_cleanup_errors=True
    ) as scratch_name:
        exit_status = _supervise_task(task_file, store, attempt_directory, Path(scratch_name))
    if not store.get_artifact(task_file.key).is_intact():
        raise _create_task_error(exit_status, attempt_directory, task_file.runtime.timeout_hours)


def launch_app(task_file: TaskFile, store: Store, parsl_resource_specification: object) -> None:
    """`launch_task(task_file, store)` with the signature of a Parsl app that has a priority."""
    launch_task(task_file, store)

"""A record of each run, from which `status`, `logs` and `cancel` work in any shell, on any host."""

import _thread
import os
import platform
import shutil
import signal
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple, Self

import psutil

from hepmill.errors import InputError
from hepmill.execution.schedulers.base import BatchJob
from hepmill.execution.schedulers.registry import get_scheduler
from hepmill.paths import get_home_directory
from hepmill.store.atomic import read_json, write_json
from hepmill.store.filenames import ERROR_FILE, LOG_FILE
from hepmill.store.store import Store
from hepmill.store.task import Task

RUN_FILE = "run.json"
TASKS_FILE = "tasks.json"  # separate, because it is as long as the plan
CANCEL_FILE = "cancel"
COORDINATOR_LOG_FILE = "driver.log"
MAX_RECORDS = 50
HEARTBEAT_INTERVAL_SECONDS = 1
HEARTBEAT_TIMEOUT_SECONDS = 120
PROCESS_START_TOLERANCE_SECONDS = 5


class RunState(StrEnum):
    """The state of a run."""

    QUEUED = "queued"
    RUNNING = "running"
    FINISHED = "finished"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    CANCELLED = "cancelled"


ACTIVE_STATES = (RunState.QUEUED, RunState.RUNNING)


@dataclass(frozen=True)
class RunMetadata:
    """The contents of `run.json`."""

    study_path: str
    study_name: str
    scale: str
    output_directory: str | None
    scheduler_names: Sequence[str]  # those that may still have jobs of the run
    start_time: float  # in seconds since the epoch
    host: str
    pid: int
    process_start_time: float  # distinguishes the coordinator from a later process with its `pid`
    state: RunState  # as last written; `RunRecord.state` also detects a killed coordinator
    coordinator_scheduler: str | None  # set if the coordinator is itself a batch job
    error: str | None

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """Return the metadata that `run.json` stores as `fields`."""
        return cls(
            study_path=fields["study"],
            study_name=fields["name"],
            scale=fields["scale"],
            output_directory=fields["out"],
            scheduler_names=fields["schedulers"],
            start_time=fields["started"],
            host=fields["host"],
            pid=fields["pid"],
            process_start_time=fields["process_started"],
            state=RunState(fields["state"]),
            coordinator_scheduler=fields.get("driver_scheduler"),
            error=fields.get("error"),
        )


class TaskSummary(NamedTuple):
    """A value of `tasks.json`, which stores it as an array."""

    stage: str
    sample: str
    label: str


def _describe_process(pid: int) -> dict[str, Any]:
    start_time = psutil.Process(pid).create_time()
    return {"host": platform.node(), "pid": pid, "process_started": start_time}


class RunRecord:
    """The `directory` of one run under HEPMILL_HOME. Its batch jobs are named after it."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.log_path = directory / COORDINATOR_LOG_FILE
        self.job_name = f"hepmill-{directory.name}"
        self.coordinator_job_name = f"{self.job_name}-driver"
        self._fields: dict[str, Any] = {}
        self._tasks: dict[str, TaskSummary] = {}
        self.reload()

    @classmethod
    def create(
        cls,
        *,
        study_path: Path | str,
        study_name: str,
        scale: str,
        output_directory: Path | None = None,
        scheduler_names: Sequence[str] = (),
    ) -> Self:
        """Record that this process runs `study_path` at `scale`, with jobs of `scheduler_names`.

        It also cancels the jobs that killed coordinators have left, and deletes old records.
        """
        for index, old_record in enumerate(list_records()):
            if not old_record.is_alive:
                old_record.cancel_jobs()
                if index >= MAX_RECORDS:
                    old_record.remove()
        record = cls(get_home_directory() / "runs" / f"{time.time_ns()}-{os.getpid()}")
        record._update_fields(
            study=str(study_path),
            name=study_name,
            scale=scale,
            out=str(output_directory.resolve()) if output_directory else None,
            schedulers=list(scheduler_names),
            started=time.time(),
            **_describe_process(os.getpid()),
            state=RunState.RUNNING,
        )
        return record

    def reload(self) -> None:
        """Read `run.json` again, which another process may have changed."""
        with suppress(OSError, ValueError):  # the record is being created or deleted
            self._fields = read_json(self.directory / RUN_FILE)

    def _update_fields(self, **fields: Any) -> None:
        self._fields |= fields
        write_json(self.directory / RUN_FILE, self._fields)

    @property
    def has_metadata(self) -> bool:
        """Whether `run.json` could be read."""
        return bool(self._fields)

    @property
    def metadata(self) -> RunMetadata:
        """The contents of `run.json`, as last read or written by this object."""
        return RunMetadata.from_json(self._fields)

    def set_state(self, state: RunState) -> None:
        """Record the run's `state`."""
        self._update_fields(state=state)

    def set_process(self, pid: int) -> None:
        """Record that the process `pid` of this host is the coordinator."""
        self._update_fields(**_describe_process(pid))

    def mark_queued(self, coordinator_scheduler: str | None) -> None:
        """Record that the coordinator is to start as a `coordinator_scheduler` job or a process."""
        self._update_fields(state=RunState.QUEUED, driver_scheduler=coordinator_scheduler)

    def mark_ended(self, *, has_failures: bool) -> None:
        """Record that the run has released its jobs, and has failed if it `has_failures`."""
        state = RunState.FAILED if has_failures else RunState.FINISHED
        self._update_fields(state=state, schedulers=[])

    def remove(self) -> None:
        """Delete the record's directory."""
        shutil.rmtree(self.directory, ignore_errors=True)

    def add_tasks(self, tasks: Iterable[Task]) -> None:
        """Add `tasks` to those that `status` and `logs` report on."""
        for task in tasks:
            self._tasks[task.key] = TaskSummary(task.stage.name, task.sample, task.label)
        write_json(self.directory / TASKS_FILE, self._tasks, indent=None)

    def read_tasks(self) -> Iterator[tuple[str, TaskSummary]]:
        """Yield the key and the summary of each task in `tasks.json`."""
        path = self.directory / TASKS_FILE
        if path.exists():
            summaries = read_json(path)
            yield from zip(summaries, map(TaskSummary._make, summaries.values()), strict=True)

    @property
    def is_alive(self) -> bool:
        """Whether the coordinator is queued or running. If its scheduler is down, it may be."""
        if self._fields.get("state") not in ACTIVE_STATES:
            return False
        metadata = self.metadata
        if metadata.state == RunState.QUEUED and metadata.coordinator_scheduler:
            scheduler = get_scheduler(metadata.coordinator_scheduler)
            return scheduler.list_jobs(self.coordinator_job_name) != {}
        if metadata.host != platform.node():
            return time.time() - self.directory.stat().st_mtime < HEARTBEAT_TIMEOUT_SECONDS
        try:
            process = psutil.Process(metadata.pid)
            offset_seconds = abs(process.create_time() - metadata.process_start_time)
            is_same_process = offset_seconds < PROCESS_START_TOLERANCE_SECONDS
            return is_same_process and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    @property
    def state(self) -> RunState:
        """The recorded state, or `INTERRUPTED` if the coordinator died without recording one."""
        state = self.metadata.state
        return RunState.INTERRUPTED if state in ACTIVE_STATES and not self.is_alive else state

    @property
    def has_jobs(self) -> bool:
        """Whether worker jobs remain, as after a killed coordinator, or a scheduler is down."""
        names = self.metadata.scheduler_names
        return any(get_scheduler(name).list_jobs(self.job_name) != {} for name in names)

    def list_jobs(self) -> list[BatchJob]:
        """Return the unfinished worker jobs in all of the run's schedulers that respond."""
        jobs: list[BatchJob] = []
        for name in self.metadata.scheduler_names:
            jobs += (get_scheduler(name).list_jobs(self.job_name) or {}).values()
        return jobs

    def cancel_jobs(self) -> None:
        """Cancel the run's worker jobs."""
        self.reload()  # the coordinator may have recorded its end just before it exited
        if scheduler_names := self.metadata.scheduler_names:
            for name in scheduler_names:
                get_scheduler(name).cancel_jobs(self.job_name)
            self._update_fields(schedulers=[])

    def request_cancellation(self) -> None:
        """Ask the coordinator to stop, and cancel its batch job if that is still queued."""
        (self.directory / CANCEL_FILE).touch()
        metadata = self.metadata
        if metadata.state == RunState.QUEUED and metadata.coordinator_scheduler:
            get_scheduler(metadata.coordinator_scheduler).cancel_jobs(self.coordinator_job_name)

    @contextmanager
    def track_run(self) -> Iterator[None]:
        """Record this process as the coordinator, and any exception that ends the block.

        On success the block must record the final state. Cancellation interrupts it like Ctrl-C.
        """
        self._update_fields(**_describe_process(os.getpid()), state=RunState.RUNNING)
        block_ended = threading.Event()
        threading.Thread(target=self._send_heartbeats, args=[block_ended], daemon=True).start()
        try:
            yield
        except BaseException as error:
            if isinstance(error, Exception):
                state = RunState.FAILED
            elif (self.directory / CANCEL_FILE).exists():
                state = RunState.CANCELLED
            else:
                state = RunState.INTERRUPTED
            with suppress(OSError):  # the disk may be full
                self._update_fields(state=state, error=str(error))
            raise
        finally:
            block_ended.set()

    def _send_heartbeats(self, block_ended: threading.Event) -> None:
        """Touch the directory until `block_ended`; on cancellation, interrupt the main thread."""
        while not (self.directory / CANCEL_FILE).exists():
            if block_ended.wait(HEARTBEAT_INTERVAL_SECONDS):
                return
            with suppress(OSError):
                os.utime(self.directory)
        has_sigterm_handler = callable(signal.getsignal(signal.SIGTERM))
        _thread.interrupt_main(signal.SIGTERM if has_sigterm_handler else signal.SIGINT)


def list_records(study_path: Path | None = None) -> Iterator[RunRecord]:
    """Yield the records of `study_path`, or of all studies, the latest first."""
    for directory in sorted((get_home_directory() / "runs").glob("*/"), reverse=True):
        record = RunRecord(directory)
        if not record.has_metadata:
            continue
        if study_path is None or record.metadata.study_path == str(study_path):
            yield record


class TaskState(StrEnum):
    """The state of a task of a run."""

    DONE = "done"
    RUNNING = "running"
    WAITING = "waiting"
    FAILED = "failed"


class TaskStatus(NamedTuple):  # a large run has 10^5 of them, and a frozen dataclass is slower
    """A task of a run, with its latest unpublished attempt and the `cause` of its failure."""

    stage: str
    sample: str
    label: str
    key: str
    state: TaskState
    attempt_directory: Path | None = None
    cause: str = ""

    @property
    def log_path(self) -> Path | None:
        """The log of the attempt or of the artifact, if there is one."""
        directory = self.attempt_directory or Store.open_default().get_artifact(self.key).directory
        path = directory / LOG_FILE
        return path if path.exists() else None


def load_latest_run(study_path: Path | None) -> tuple[RunRecord, list[TaskStatus]]:
    """Return the latest record of `study_path`, or of any study, and the status of its tasks."""
    record = next(list_records(study_path), None)
    if record is None:
        subject = f"run of {study_path}" if study_path else "run"
        raise InputError(
            f"{get_home_directory()}: holds no {subject}. Start one with `hepmill run`."
        )
    return record, list(_list_task_statuses(record))


def _list_task_statuses(record: RunRecord) -> Iterator[TaskStatus]:
    store = Store.open_default()
    attempt_directories = store.list_attempts()
    stored_keys = store.list_keys()
    is_alive = record.is_alive
    earliest_attempt_time = record.metadata.start_time - 1  # modification times may be rounded
    for key, (stage, sample, label) in record.read_tasks():
        if key in stored_keys:
            yield TaskStatus(stage, sample, label, key, TaskState.DONE)
            continue
        attempt_directory = attempt_directories.get(key)
        state = TaskState.WAITING
        cause = ""
        if attempt_directory:
            with suppress(FileNotFoundError):  # it has not failed, or has just been published
                if attempt_directory.stat().st_mtime >= earliest_attempt_time:
                    state = TaskState.RUNNING if is_alive else TaskState.WAITING
                    cause = (attempt_directory / ERROR_FILE).read_text(encoding="utf-8")
                    state = TaskState.FAILED
        yield TaskStatus(stage, sample, label, key, state, attempt_directory, cause)

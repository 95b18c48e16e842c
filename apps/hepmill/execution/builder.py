"""Build the artifacts of a task graph that are missing from the store."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hepmill.config.site import Site
from hepmill.errors import HepmillError
from hepmill.execution.bundled import BundledEvents
from hepmill.execution.directories import require_writable
from hepmill.execution.dispatch import TaskFailure, TaskObserver, execute_tasks
from hepmill.execution.placement import Placement
from hepmill.execution.progress import format_task_count, show_progress
from hepmill.execution.records import RunRecord
from hepmill.store import gc_roots
from hepmill.store.store import Store
from hepmill.store.task import Task, walk_graph

logger = logging.getLogger(__name__)

REBUILD_NOTICE = "Stored artifacts are corrupt or missing, and are being rebuilt."
MAX_BUILD_PASSES = 4  # each pass may find that the inputs of a corrupt artifact are corrupt too
MAX_LISTED_FAILURES = 10


@dataclass(frozen=True)
class _RecordingObserver:
    """Adds each outcome to `builder`, and passes it on to `progress`."""

    builder: ArtifactBuilder
    progress: TaskObserver

    def on_success(self, task: Task) -> None:
        self.builder.executed_keys.add(task.key)
        self.progress.on_success(task)

    def on_failure(self, failure: TaskFailure) -> None:
        self.builder.failures.append(failure)
        self.progress.on_failure(failure)

    def on_wait(self) -> None:
        self.progress.on_wait()


class ArtifactBuilder:
    """Runs the tasks on `site` whose artifacts are in neither the store nor `bundled_events`.

    Attributes
    ----------
    executed_keys
        The keys of the tasks that it has run successfully.
    failures
        The tasks that have failed. Building does not raise for them; `require_success` does.
    root_keys
        The keys that it has protected from garbage collection.
    """

    _record: RunRecord

    def __init__(self, site: Site, *, bundled_events: BundledEvents) -> None:
        self.site = site
        self.bundled_events = bundled_events
        self.store = Store.open_default()
        self.placement = Placement(site)
        self.executed_keys: set[str] = set()
        self.failures: list[TaskFailure] = []
        self.root_keys: set[str] = set()
        # Called with the pending tasks once their environments are ready, before any of them runs.
        self.task_checks: list[Callable[[Sequence[Task]], None]] = []
        self._output_directory: Path | None = None
        self._is_stored_cache: dict[str, bool] = {}

    def is_stored(self, key: str) -> bool:
        """Return whether the store has an intact artifact for `key`; cached between builds."""
        if key not in self._is_stored_cache:
            self._is_stored_cache[key] = self.store.get_artifact(key).is_intact()
        return self._is_stored_cache[key]

    def is_done(self, task: Task) -> bool:
        """Return whether `task`'s artifact is stored or bundled."""
        return self.is_stored(task.key) or task in self.bundled_events

    def list_pending(self, targets: Iterable[Task]) -> list[Task]:
        """Return the tasks that building `targets` would run, in topological order."""
        return [task for task in walk_graph(targets, stop=self.is_done) if not self.is_done(task)]

    def require_success(self) -> None:
        """Raise a HepmillError that lists the failures, if there are any."""
        if self.failures:
            failure_lines = "\n".join(map(str, self.failures[:MAX_LISTED_FAILURES]))
            raise HepmillError(
                f"{format_task_count(len(self.failures))} failed.\n{failure_lines}\n"
                "All finished work is kept. Fix the cause and run the same command again."
            )

    def validate_site(self, tasks: Sequence[Task]) -> None:
        """Raise an InputError if the store, a pool or an environment of `tasks` is unusable."""
        if not tasks:
            return
        from hepmill.execution.pools.manager import validate_pools  # Parsl is slow to import

        require_writable(self.store.root, "Set HEPMILL_HOME to a store that you can write to.")
        validate_pools(self.placement.select_pools(tasks), self.site)
        environment_names = self.placement.select_environment_names(tasks)
        self.placement.provisioner.validate_environments(environment_names)

    def create_record(
        self,
        *,
        study_path: Path | str,
        study_name: str,
        scale: str,
        output_directory: Path | None = None,
    ) -> RunRecord:
        """Return `RunRecord.create` of these arguments, with the site's schedulers."""
        return RunRecord.create(
            study_path=study_path,
            study_name=study_name,
            scale=scale,
            output_directory=output_directory,
            scheduler_names=self.placement.batch_scheduler_names,
        )

    @contextmanager
    def record_run(self, record: RunRecord, output_directory: Path | None = None) -> Iterator[None]:
        """Track the block in `record`. The methods that build or register work only within it.

        Garbage collection keeps the artifacts for as long as `output_directory` exists.
        """
        self._record = record
        self._output_directory = output_directory
        with record.track_run():
            yield
            record.mark_ended(has_failures=bool(self.failures))

    def register_gc_roots(self, targets: Iterable[Task]) -> None:
        """Protect the graph of `targets` from `gc`. Call it before asking what is stored."""
        self.root_keys.update(task.key for task in walk_graph(targets))
        gc_roots.write_keys(self._record.directory, self.root_keys)
        self._is_stored_cache.clear()

    def build_targets(self, targets: Sequence[Task]) -> None:
        """Build the missing artifacts of `targets`, and rebuild inputs that prove corrupt."""
        for pass_number in range(1, MAX_BUILD_PASSES + 1):
            earlier_failure_count = len(self.failures)
            self._build_missing(targets)
            input_keys = (
                input_task.key
                for failure in self.failures[earlier_failure_count:]
                for input_task in failure.task.inputs.values()
            )
            if pass_number == MAX_BUILD_PASSES or all(map(self.is_stored, input_keys)):
                return
            logger.info(REBUILD_NOTICE)
            del self.failures[earlier_failure_count:]

    def rebuild_corrupt(self, corrupt_keys: Iterable[str], targets: Sequence[Task]) -> None:
        """Discard the artifacts of `corrupt_keys`, and build `targets` unless a task has failed."""
        logger.info(REBUILD_NOTICE)
        for key in corrupt_keys:
            self.store.discard_artifact(key)
        if not self.failures:
            self.build_targets(targets)

    def _build_missing(self, targets: Sequence[Task]) -> None:
        self.register_gc_roots(targets)
        required_tasks = walk_graph(targets, stop=self.is_done)
        self._record.add_tasks(required_tasks)
        pending_tasks = [task for task in required_tasks if not self.is_done(task)]
        self.validate_site(pending_tasks)
        if self._output_directory and pending_tasks:
            gc_roots.add_keys(self.store, self._output_directory, self.root_keys)
        for task in required_tasks:
            if task in self.bundled_events and not self.is_stored(task.key):
                self.bundled_events.copy_to_store(self.store, task)
        if pending_tasks:
            environment_names = self.placement.select_environment_names(pending_tasks)
            self.placement.provisioner.prepare_environments(environment_names)
            for check_tasks in self.task_checks:
                check_tasks(pending_tasks)
            self._execute_tasks(pending_tasks)
        self._is_stored_cache.clear()

    def _execute_tasks(self, tasks: Sequence[Task]) -> None:
        from hepmill.execution.pools.manager import PoolManager  # Parsl is slow to import

        pools = self.placement.select_pools(tasks)
        slot_count = max(pool.slot_count * pool.max_jobs for pool in pools.values())
        manager = PoolManager(pools, self.site, self._record.job_name)
        with (
            manager.run_pools(self._record.directory),
            show_progress(tasks, slot_count) as progress,
        ):
            observer = _RecordingObserver(self, progress)
            execute_tasks(tasks, self.store, self.placement, manager, observer)

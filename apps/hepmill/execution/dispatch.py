"""Submit each task of a graph to its pool once its inputs are finished."""

import graphlib
import heapq
import math
import queue
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from hepmill.execution.batch_runner import collect_members, create_batch_task
from hepmill.execution.batching import Batcher, split_evenly
from hepmill.execution.launcher import TaskError
from hepmill.execution.placement import Placement
from hepmill.execution.task_file import TaskFile
from hepmill.execution.task_runner import format_error
from hepmill.store.store import Store
from hepmill.store.task import Task

if TYPE_CHECKING:  # Parsl is slow to import
    from hepmill.execution.pools.manager import PoolManager

# Parsl needs some kilobytes for each submitted task, so it gets few more than can run.
SUBMISSIONS_PER_SLOT = 2
MIN_SUBMISSION_LIMIT = 200
HEALTH_CHECK_INTERVAL_SECONDS = 0.5
LOST_JOB_CAUSE = (
    "its job ended while it ran, in every attempt. If it needs more time or memory, raise the "
    "pool's `walltime` and `drain_minutes`, or its `memory_gb`."
)


@dataclass(frozen=True)
class TaskFailure:
    """A task that failed in its last attempt, and the log of that attempt, if there is one."""

    task: Task
    cause: str
    log_path: str | None = None

    def __str__(self) -> str:
        message = f"{self.task.label} failed: {self.cause}"
        return f"{message}\n  log: {self.log_path}" if self.log_path else message


class TaskObserver(Protocol):
    """Is told the outcome of each task, in the thread that called `execute_tasks`."""

    def on_success(self, task: Task) -> None:
        """Handle `task`, whose artifact is now in the store."""

    def on_failure(self, failure: TaskFailure) -> None:
        """Handle `failure`, whose task will not be retried."""

    def on_wait(self) -> None:
        """Handle an interval in which no task has ended."""


class _ReadyItem(NamedTuple):
    """A heap entry for one task, or for the members of a batch."""

    negated_priority: float
    first_key: str  # breaks ties
    members: Sequence[Task]


class _Submission(NamedTuple):
    pool_name: str
    task: Task  # the only member, or the batch
    members: Sequence[Task]
    future: Future[None]


def _compute_priorities(tasks: Sequence[Task]) -> dict[str, float]:
    """Return the seconds of the longest path from each of the topologically sorted `tasks`."""
    path_seconds = {task.key: task.cost_seconds for task in tasks}
    for task in reversed(tasks):
        for dependency in task.inputs.values():
            if dependency.key in path_seconds:
                seconds = dependency.cost_seconds + path_seconds[task.key]
                path_seconds[dependency.key] = max(path_seconds[dependency.key], seconds)
    return path_seconds


def _create_failure(task: Task, error: Exception) -> TaskFailure:
    if isinstance(error, TaskError):
        return TaskFailure(task, error.cause, error.log_path)
    if type(error).__name__.endswith("Lost"):  # Parsl's WorkerLost and ManagerLost
        return TaskFailure(task, LOST_JOB_CAUSE)
    return TaskFailure(task, format_error(error))


class _Dispatcher:
    """Keeps a priority queue of ready tasks for each pool, and limits each pool's submissions."""

    def __init__(
        self,
        tasks: Sequence[Task],
        store: Store,
        placement: Placement,
        manager: PoolManager,
        observer: TaskObserver | None,
    ) -> None:
        self._store = store
        self._placement = placement
        self._manager = manager
        self._observer = observer
        self._tasks_by_key = {task.key: task for task in tasks}
        self._graph: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
        for key, task in self._tasks_by_key.items():
            input_keys = (dependency.key for dependency in task.inputs.values())
            self._graph.add(key, *filter(self._tasks_by_key.__contains__, input_keys))
        self._priorities = _compute_priorities(tasks)
        self._batcher = Batcher(tasks, placement)
        self._ready_heaps: dict[str, list[_ReadyItem]] = {name: [] for name in manager.pools}
        self._free_slots = {}
        for name, pool in manager.pools.items():
            slot_count = pool.config.slot_count * pool.config.max_jobs
            self._free_slots[name] = max(SUBMISSIONS_PER_SLOT * slot_count, MIN_SUBMISSION_LIMIT)
        self._completed: queue.SimpleQueue[_Submission] = queue.SimpleQueue()
        self._running_count = 0
        self._failures: list[TaskFailure] = []

    def run_graph(self) -> list[TaskFailure]:
        """Run tasks until none is ready or running, and return the failures."""
        self._graph.prepare()
        while True:
            for key in self._graph.get_ready():
                self._add_ready_task(self._tasks_by_key[key])
            self._submit_ready_tasks()
            if not self._running_count:
                return self._failures
            try:
                submission = self._completed.get(timeout=HEALTH_CHECK_INTERVAL_SECONDS)
            except queue.Empty:
                self._manager.require_healthy()
                if self._observer:
                    self._observer.on_wait()
            else:
                self._receive_submission(submission)

    def _add_ready_task(self, task: Task) -> None:
        task = self._placement.choose_device(task, self._store)
        if task.batching:
            self._batcher.add_task(task)
        else:
            self._enqueue_members([task])

    def _enqueue_members(self, members: Sequence[Task]) -> None:
        priority = max(self._priorities[member.key] for member in members)
        priority += sum(member.cost_seconds for member in members[1:])
        heap = self._ready_heaps[self._placement.get_pool_name(members[0])]
        heapq.heappush(heap, _ReadyItem(-priority, members[0].key, members))

    def _submit_ready_tasks(self) -> None:
        is_idle = not (self._running_count or any(self._ready_heaps.values()))
        for members in self._batcher.release_batches(is_idle=is_idle):
            self._enqueue_members(members)
        for pool_name, heap in self._ready_heaps.items():
            while heap and self._free_slots[pool_name]:
                item = heapq.heappop(heap)
                self._submit_members(pool_name, item.members, -item.negated_priority)

    def _submit_members(self, pool_name: str, members: Sequence[Task], priority: float) -> None:
        pool = self._manager.pools[pool_name]
        task = members[0]
        if len(members) > 1:
            task = create_batch_task(members, embed_members=not pool.config.shared_filesystem)
        task_file = TaskFile.from_task(task, self._placement.build_runtime(members[0]))
        future = pool.submit(task, task_file, self._store, priority)
        future.add_done_callback(
            lambda done: self._completed.put(_Submission(pool_name, task, members, done))
        )
        self._free_slots[pool_name] -= 1
        self._running_count += 1

    def _receive_submission(self, submission: _Submission) -> None:
        """Only a task that ran alone can fail; a batch's unfinished members are bisected."""
        self._free_slots[submission.pool_name] += 1
        self._running_count -= 1
        is_batch = len(submission.members) > 1
        pool = self._manager.pools[submission.pool_name]
        try:
            pool.receive(submission.task, self._store, submission.future)
        except Exception as error:
            if not is_batch:
                self._record_failure(_create_failure(submission.task, error))
                return
        unfinished = []
        if is_batch:
            unfinished = collect_members(submission.task, submission.members, self._store)
            for half in split_evenly(unfinished, math.ceil(len(unfinished) / 2)):
                self._enqueue_members(half)
        for member in submission.members:
            if member not in unfinished:
                self._record_success(member)

    def _record_success(self, task: Task) -> None:
        self._graph.done(task.key)
        if self._observer:
            self._observer.on_success(task)

    def _record_failure(self, failure: TaskFailure) -> None:
        self._failures.append(failure)
        if self._observer:
            self._observer.on_failure(failure)


def execute_tasks(
    tasks: Sequence[Task],
    store: Store,
    placement: Placement,
    manager: PoolManager,
    observer: TaskObserver | None = None,
) -> list[TaskFailure]:
    """Run the topologically sorted `tasks` in `manager`'s pools, and return the failures.

    The artifacts go to `store`, and `observer` is told each outcome. Tasks on the longest paths
    start first. A failure blocks only the tasks that depend on it.
    """
    store.root.mkdir(parents=True, exist_ok=True)
    for card_text in {text for task in tasks for text in task.cards.values()}:
        store.snapshot_card(card_text)
    return _Dispatcher(tasks, store, placement, manager, observer).run_graph()

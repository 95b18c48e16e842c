"""Notices and progress on standard error: live bars on a terminal, and log lines elsewhere.

Every command installs the handler, so the slow imports are deferred until there is output.
"""

import functools
import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hepmill.phases import sort_stage_names

if TYPE_CHECKING:
    from rich.console import Console

    from hepmill.execution.dispatch import TaskFailure, TaskObserver
    from hepmill.store.task import Task

logger = logging.getLogger(__name__)

# The estimate of the remaining time weights the tasks' nominal costs like this much measured work.
PRIOR_WEIGHT_SECONDS = 100
MAX_PROGRESS_LINES = 500
FIRST_WAIT_NOTICE_SECONDS = 60  # without a finished task; the interval then doubles


@functools.cache
def _get_console() -> Console:
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class ConsoleHandler(logging.Handler):
    """Prints the bare message of each record to standard error, above any live progress bars."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print `record`."""
        _get_console().print(self.format(record))


def _has_console_handler() -> bool:
    handlers = logging.getLogger("hepmill").handlers
    return any(isinstance(handler, ConsoleHandler) for handler in handlers)


def install_log_handler() -> None:
    """Print the `hepmill` logger's records to standard error. Repeated calls have no effect.

    The logger's level becomes INFO unless it is set. WARNING silences notices and progress bars.
    """
    if _has_console_handler():
        return
    package_logger = logging.getLogger("hepmill")
    package_logger.addHandler(ConsoleHandler())
    package_logger.propagate = False  # a root handler would repeat each line
    if package_logger.level == logging.NOTSET:
        package_logger.setLevel(logging.INFO)


def format_duration(seconds: float) -> str:
    """Format `seconds` in s below 90 s, in min below 90 min, and otherwise in h."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def format_task_count(task_count: int) -> str:
    """Return `task_count` with its noun, as in "1 task" and "2 tasks"."""
    return "1 task" if task_count == 1 else f"{task_count} tasks"


class _ProgressObserver:
    """Estimates the time that the rest of `tasks` takes on `slot_count` slots; logs failures."""

    def __init__(self, tasks: Sequence[Task], slot_count: int) -> None:
        self._slot_count = min(slot_count, len(tasks))
        self._start_time = time.monotonic()
        self._task_count = len(tasks)
        self._finished_count = 0
        self._total_cost_seconds = sum(task.cost_seconds for task in tasks)
        self._finished_cost_seconds = 0.0

    def _format_remaining_time(self) -> str:
        slot_seconds = (time.monotonic() - self._start_time) * self._slot_count
        slowdown = (slot_seconds + PRIOR_WEIGHT_SECONDS) / (
            self._finished_cost_seconds + PRIOR_WEIGHT_SECONDS
        )
        remaining_cost_seconds = max(self._total_cost_seconds - self._finished_cost_seconds, 0)
        return f"about {format_duration(remaining_cost_seconds * slowdown / self._slot_count)} left"

    def on_success(self, task: Task) -> None:
        self._finished_count += 1
        self._finished_cost_seconds += task.cost_seconds

    def on_failure(self, failure: TaskFailure) -> None:
        self._total_cost_seconds -= failure.task.cost_seconds
        logger.warning("%s\nThe tasks that do not depend on it continue.", failure)


class _ProgressLines(_ProgressObserver):
    """Logs a line for each finished task, or for every n-th to stay in `MAX_PROGRESS_LINES`."""

    def __init__(self, tasks: Sequence[Task], slot_count: int) -> None:
        super().__init__(tasks, slot_count)
        self._restart_wait()

    def _restart_wait(self) -> None:
        self._wait_start_time = time.monotonic()
        self._notice_seconds: float = FIRST_WAIT_NOTICE_SECONDS

    def on_wait(self) -> None:
        wait_seconds = time.monotonic() - self._wait_start_time
        if wait_seconds >= self._notice_seconds:
            self._notice_seconds = 2 * wait_seconds
            logger.info(
                "[%d/%d] still running, %s since the last finished task; see `hepmill status`",
                self._finished_count,
                self._task_count,
                format_duration(wait_seconds),
            )

    def on_success(self, task: Task) -> None:
        super().on_success(task)
        self._restart_wait()
        interval = 1 + self._task_count // MAX_PROGRESS_LINES
        if self._finished_count % interval == 0 or self._finished_count == self._task_count:
            logger.info(
                "[%d/%d] %s done, %s",
                self._finished_count,
                self._task_count,
                task.label,
                self._format_remaining_time(),
            )


class _ProgressBars(_ProgressObserver):
    """Draws a live bar for each stage and one for all tasks, while `display` is entered."""

    def __init__(self, tasks: Sequence[Task], slot_count: int) -> None:
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn

        super().__init__(tasks, slot_count)
        self.display = Progress(
            SpinnerColumn(finished_text="✓"),
            TextColumn("{task.description}"),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[note]}", markup=False),
            console=_get_console(),
            refresh_per_second=4,
        )
        stage_counts = Counter(task.stage.name for task in tasks)
        self._stage_bars = {
            name: self.display.add_task(name, total=stage_counts[name], note="")
            for name in sort_stage_names(stage_counts)
        }
        self._overall_bar = self.display.add_task(
            "all", total=len(tasks), note=self._format_remaining_time()
        )

    def on_success(self, task: Task) -> None:
        super().on_success(task)
        stage_bar = self._stage_bars[task.stage.name]
        self.display.update(stage_bar, advance=1, note=f"{task.sample} {task.detail}")
        self.display.update(self._overall_bar, advance=1, note=self._format_remaining_time())

    def on_wait(self) -> None:
        self.display.update(self._overall_bar, note=self._format_remaining_time())


@contextmanager
def show_progress(tasks: Sequence[Task], slot_count: int) -> Iterator[TaskObserver]:
    """Yield an observer that reports the progress of `tasks`, which run `slot_count` at a time."""
    logger.info("Running %s, up to %d at a time", format_task_count(len(tasks)), slot_count)
    is_printed = _has_console_handler() and logger.isEnabledFor(logging.INFO)
    if is_printed and _get_console().is_terminal:
        bars = _ProgressBars(tasks, slot_count)
        with bars.display:
            yield bars
    else:
        yield _ProgressLines(tasks, slot_count)

"""Distinguish a pool that waits in a queue from one whose jobs will never run a task."""

import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from parsl.jobs.states import JobState, JobStatus

from hepmill.config.site import PoolConfig, Site
from hepmill.store.process import extract_error_line

MAX_UNCONNECTED_JOBS = 2
RESUBMIT_DELAY_SECONDS = 300
MAX_OUTAGE_SECONDS = 3600
UNREACHABLE_PATTERN = re.compile("No viable ZMQ url|couldn't connect|could not connect")


class HealthMonitor:
    """An executor's `block_error_handler`, which Parsl calls after each query of the queue.

    Parsl's default handler would disable a pool permanently if its first job was cancelled.
    `count_connections` returns the number of jobs that have connected to `address` so far.

    Attributes
    ----------
    rejection_reason
        Why the scheduler will not run the pool's jobs, or empty.
    failure_reason
        Why the pool's jobs run no task, or empty.
    """

    def __init__(
        self, config: PoolConfig, site: Site, address: str, count_connections: Callable[[], int]
    ) -> None:
        self.rejection_reason = ""
        self.failure_reason = ""
        self._config = config
        self._site = site
        self._address = address
        self._count_connections = count_connections
        self._connection_count = 0
        self._ended_block_ids: set[str] = set()
        self._ended_since_connection: list[JobStatus] = []
        self._first_running_time: float | None = None
        self._submission_error = ""
        self._resubmit_time = math.inf
        self._last_accepted_time = time.monotonic()

    def __call__(self, executor: Any, statuses: Mapping[str, JobStatus]) -> None:
        """Update the reasons from `statuses`, the status of each job of `executor` by block ID."""
        active_states = [status.state for status in statuses.values() if not status.terminal]
        newly_ended = {
            block_id: status
            for block_id, status in statuses.items()
            if status.terminal and block_id not in self._ended_block_ids
        }
        self._ended_block_ids.update(newly_ended)
        self._check_held_jobs(statuses)
        self._record_ended_jobs(executor, newly_ended, len(active_states))
        self._check_outage(executor, has_active_jobs=bool(active_states))
        if newly_ended or not self._connection_count:
            self._update_connection_count()
        self._check_ended_jobs()
        self._check_connection_timeout(active_states)

    def stop_submissions(self, executor: Any) -> None:
        """Prevent `executor` from submitting any further job."""
        self._resubmit_time = math.inf
        executor.provider.max_blocks = 0

    def _check_held_jobs(self, statuses: Mapping[str, JobStatus]) -> None:
        held_statuses = [status for status in statuses.values() if status.state == JobState.HELD]
        # Parsl replaces a held job. In a working pool, a few may be due to a bad node or a limit.
        max_held_count = self._config.max_jobs if self._connection_count else 0
        if len(held_statuses) > max_held_count:
            reason = held_statuses[-1].message
            self.rejection_reason = f"the scheduler will not start its jobs ({reason})"

    def _record_ended_jobs(
        self, executor: Any, newly_ended: Mapping[str, JobStatus], active_count: int
    ) -> None:
        for block_id, status in newly_ended.items():
            was_submitted = block_id in executor.blocks_to_job_id
            if not was_submitted and (active_count or self._connection_count):
                # The scheduler limits the queued jobs or is down; an immediate retry would load it.
                executor.provider.max_blocks = active_count
                self._resubmit_time = time.monotonic() + RESUBMIT_DELAY_SECONDS
                self._submission_error = status.message or "no response"
            elif status.state != JobState.SCALED_IN:
                self._ended_since_connection.append(status)

    def _check_outage(self, executor: Any, *, has_active_jobs: bool) -> None:
        now = time.monotonic()
        if now > self._resubmit_time:
            executor.provider.max_blocks = self._config.max_jobs
            self._resubmit_time = math.inf
        if has_active_jobs or not self._submission_error:
            self._last_accepted_time = now
            self._submission_error = ""
        elif now - self._last_accepted_time > MAX_OUTAGE_SECONDS:
            error_line = extract_error_line(self._submission_error)
            self.rejection_reason = f"the scheduler has accepted no job for an hour ({error_line})"

    def _update_connection_count(self) -> None:
        connection_count = self._count_connections()
        if connection_count > self._connection_count:
            self._connection_count = connection_count
            self._ended_since_connection = []

    def _check_ended_jobs(self) -> None:
        max_ended_count = MAX_UNCONNECTED_JOBS
        if self._connection_count:  # all jobs of a pool may reach their walltime together
            max_ended_count += self._config.max_jobs
        if len(self._ended_since_connection) >= max_ended_count:
            self.failure_reason = self._explain_job_exit(self._ended_since_connection[-1])

    def _check_connection_timeout(self, active_states: Sequence[JobState]) -> None:
        timeout_seconds = self._site.connect_timeout_seconds
        if JobState.RUNNING not in active_states or self._connection_count:
            self._first_running_time = None
        elif self._first_running_time is None:
            self._first_running_time = time.monotonic()
        elif time.monotonic() - self._first_running_time > timeout_seconds:
            self.failure_reason = (
                f"its job is running, but no worker has connected within {timeout_seconds:g} s. "
                f"{self._address_hint} If the nodes are slow to start Python, raise "
                "`connect_timeout_seconds`."
            )

    @property
    def _address_hint(self) -> str:
        lowest_port, highest_port = self._site.ports
        return (
            f"The nodes must reach the coordinator at {self._address}, on a port from "
            f"{lowest_port} to {highest_port}: check the site's `address` and `ports`."
        )

    def _explain_job_exit(self, status: JobStatus) -> str:
        log_text = status.stderr_summary or status.stdout_summary or ""
        if not log_text.strip() and status.state != JobState.MISSING:
            log_text = status.message or ""
        if UNREACHABLE_PATTERN.search(log_text):
            return f"its workers cannot reach the coordinator. {self._address_hint}"
        if not log_text.strip():
            if self._config.shared_filesystem:
                requirement = "mount HEPMILL_HOME, or set `shared_filesystem = false`"
            else:
                requirement = "have the pool's `python`, with this version of hepmill"
            return (
                "its jobs exit before they connect to the coordinator, and write no log. Check "
                f"that the nodes {requirement}. {self._address_hint}"
            )
        message = (
            "its jobs exit before they connect to the coordinator: "
            f"{extract_error_line(log_text)}\nCheck the pool's `modules`, `setup` and `python`."
        )
        if status.stderr_path:
            message += f"\n  log: {status.stderr_path}"
        return message

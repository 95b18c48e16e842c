"""What all schedulers' Parsl providers share: job set-up lines, and job tracking by name."""

import os
import shlex
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from parsl.jobs.states import JobState, JobStatus
from parsl.launchers import SimpleLauncher
from parsl.providers.cluster_provider import ClusterProvider

from hepmill.config.site import PoolConfig
from hepmill.execution.launcher import ALLOCATED_GPUS_VARIABLE
from hepmill.execution.schedulers.base import COMMAND_TIMEOUT_SECONDS, BatchJobState, Scheduler
from hepmill.toolchain.environment import build_task_variables

PARSL_JOB_STATES = {
    BatchJobState.PENDING: JobState.PENDING,
    BatchJobState.RUNNING: JobState.RUNNING,
    BatchJobState.STUCK: JobState.HELD,
}
# Configuration errors show in the first minutes. After them, poll less to spare the scheduler.
STARTUP_SECONDS = 600
STARTUP_POLL_INTERVAL_SECONDS = 3
POLL_INTERVAL_SECONDS = 30


def build_watchdog_command(kill_target: str) -> str:
    """Return a shell job that runs `kill -- kill_target` once the coordinator or the shell exits.

    Without it, Parsl's processes would outlive a coordinator that received SIGKILL.
    """
    return (
        f"(while kill -0 {os.getpid()} && kill -0 $$; do sleep 0.5; done; kill -- {kill_target}) "
        "</dev/null >/dev/null 2>&1 &"
    )


def build_worker_init(pool: PoolConfig) -> str:
    """Return the shell lines that a job of `pool` runs before it starts its workers."""
    lines = []
    if pool.is_local:
        lines.append(build_watchdog_command("0"))  # 0 is the job's process group
    if pool.modules:
        lines.append("type module >/dev/null 2>&1 || . /etc/profile")
        lines.append(f"module load {shlex.join(pool.modules)} || exit 1")
    lines += pool.setup
    thread_limits = " ".join(
        f"{name}={value}"
        for name, value in build_task_variables(Path()).items()
        if "THREADS" in name
    )
    lines.append(f'export {ALLOCATED_GPUS_VARIABLE}="$CUDA_VISIBLE_DEVICES" {thread_limits}')
    return "\n".join(lines)


def build_provider_options(pool: PoolConfig) -> dict[str, Any]:
    """Return the keyword arguments that every Parsl provider takes for `pool`."""
    return {
        "launcher": SimpleLauncher(),
        "init_blocks": 0,
        "max_blocks": pool.max_jobs,
        "worker_init": build_worker_init(pool),
    }


class BatchProvider(ClusterProvider):
    """Tracks jobs with `scheduler.list_jobs(job_name)`. List it before Parsl's class as a base.

    Parsl's tracking takes a new SLURM job for ended, and never sees an HTCondor job leave the
    queue. `command_prefix` precedes each scheduler command that Parsl runs.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        job_name: str,
        command_prefix: Sequence[str] = (),
        **options: Any,
    ) -> None:
        self.scheduler = scheduler
        self.job_name = job_name
        self.command_prefix = command_prefix
        self._creation_time = time.monotonic()
        self._script_path = Path()
        self._is_dry_run = False
        super().__init__(**options)

    @property
    def status_polling_interval(self) -> int:
        """The seconds between two queries of the queue."""
        is_starting = time.monotonic() - self._creation_time < STARTUP_SECONDS
        return STARTUP_POLL_INTERVAL_SECONDS if is_starting else POLL_INTERVAL_SECONDS

    def execute_wait(self, cmd: str, timeout: int | None = None) -> tuple[int, str, str]:
        """Run the shell command `cmd`, with `COMMAND_TIMEOUT_SECONDS` in place of `timeout`."""
        if self._is_dry_run:
            return 1, "", ""
        command = f"{shlex.join(self.command_prefix)} {cmd}"
        return super().execute_wait(command, COMMAND_TIMEOUT_SECONDS)

    def submit(self, command: str, tasks_per_node: int, job_name: str = "job") -> object:
        """Submit `command` as Parsl does, record the path of its logs, and return the job's ID."""
        job_id = super().submit(command, tasks_per_node, job_name)  # type: ignore[safe-super]
        self.resources[job_id]["log_prefix"] = str(self._script_path).removesuffix(".submit")
        return job_id

    def write_script(self, command: str, script_path: Path) -> Path:
        """Write the script that submits `command` to `script_path`; the provider is then spent."""
        self.script_dir = str(script_path.parent)
        self._is_dry_run = True
        try:
            self.submit(command, 1, script_path.stem)
        except Exception:  # each provider raises a different error for the skipped submission
            if not self._script_path.is_file():
                raise
        return self._script_path.rename(script_path)

    def _write_submit_script(
        self, template: str, script_filename: str, job_name: str, configs: Any
    ) -> None:
        self._script_path = Path(script_filename)
        super()._write_submit_script(template, script_filename, job_name, configs)

    def _status(self) -> None:
        unfinished_resources = {
            job_id: resource
            for job_id, resource in self.resources.items()
            if not resource["status"].terminal
        }
        if not unfinished_resources:
            return
        jobs = self.scheduler.list_jobs(self.job_name)
        if jobs is None:
            return
        for job_id, resource in unfinished_resources.items():
            job = jobs.get(str(job_id))
            resource["status"] = JobStatus(
                PARSL_JOB_STATES[job.state] if job else JobState.COMPLETED,
                message=job.reason if job and job.state == BatchJobState.STUCK else None,
                stdout_path=resource["log_prefix"] + ".stdout",
                stderr_path=resource["log_prefix"] + ".stderr",
            )

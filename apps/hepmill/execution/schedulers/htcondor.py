"""HTCondor, through `condor_submit`, `condor_q` and `condor_rm`."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hepmill.execution.schedulers.base import (
    BatchJob,
    BatchJobState,
    run_scheduler_command,
    run_trial_submission,
)

if TYPE_CHECKING:
    from hepmill.config.site import PoolConfig
    from hepmill.execution.schedulers.providers import BatchProvider

# Values of the `JobStatus` attribute. A job with any other value counts as pending.
JOB_STATES = {
    "2": BatchJobState.RUNNING,
    "5": BatchJobState.STUCK,  # held
    "6": BatchJobState.RUNNING,  # transferring output
}
ENDED_STATUS_CODES = ("3", "4")  # removed, completed


def _build_job_filter(job_name: str) -> list[str]:
    return ["-constraint", f'JobBatchName == "{job_name}"']


def _build_directives(pool: PoolConfig, job_name: str) -> str:
    """Parsl's provider supports no GPUs or walltime, and would leave ended jobs in the queue."""
    walltime_seconds = 60 * pool.walltime_minutes
    lines = [
        f"batch_name = {job_name}",
        "leave_in_queue = False",
        "when_to_transfer_output = ON_EXIT",
        'transfer_output_files = ""',
        f"periodic_remove = JobStatus == 2 && time() - EnteredCurrentStatus > {walltime_seconds}",
    ]
    if pool.gpus:
        lines.append(f"request_gpus = {pool.gpus}")
    if pool.account:
        lines.append(f"accounting_group = {pool.account}")
    return "\n".join([*lines, *pool.directives])


class HtcondorScheduler:
    """The `Scheduler` for HTCondor."""

    def create_provider(self, pool: PoolConfig, job_name: str) -> BatchProvider:
        """Return a provider that submits jobs named `job_name` with `pool`'s resources."""
        from parsl.jobs.states import JobState, JobStatus
        from parsl.providers import CondorProvider

        from hepmill.execution.schedulers.providers import BatchProvider, build_provider_options

        class Provider(BatchProvider, CondorProvider):
            def cancel(self, job_ids: Sequence) -> list[bool]:
                """Omit Parsl's `-forcex`, which blocks a job's slot until its lease expires."""
                if job_ids:
                    self.execute_wait(shlex.join(["condor_rm", *job_ids]))
                for job_id in job_ids:
                    self.resources[job_id]["status"] = JobStatus(JobState.CANCELLED)
                return [True] * len(job_ids)

        return Provider(
            self,
            job_name,
            cores_per_slot=pool.cores,
            mem_per_slot=pool.memory_gb,
            project='"hepmill"',
            requirements=pool.requirements or "True",
            scheduler_options=_build_directives(pool, job_name),
            transfer_input_files=[],
            environment={"PATH": "/usr/local/bin:/usr/bin:/bin"},
            **build_provider_options(pool),
        )

    def write_submit_script(
        self, pool: PoolConfig, job_name: str, command: str, directory: Path, stem: str
    ) -> Path:
        """Write `directory/stem.submit`, which runs `command` as `pool`'s job `job_name`."""
        provider = self.create_provider(pool, job_name)
        return provider.write_script(command, directory / f"{stem}.submit")

    def validate_submission(self, pool: PoolConfig, script_path: Path) -> str | None:
        """Return why `condor_submit -dry-run` rejects `pool`'s `script_path`, or None."""
        return run_trial_submission(["condor_submit", "-dry-run", "/dev/null", str(script_path)])

    def list_jobs(self, job_name: str) -> dict[str, BatchJob] | None:
        """Return the unfinished jobs named `job_name` by ID, or None if `condor_q` fails."""
        process = run_scheduler_command(
            ["condor_q", *_build_job_filter(job_name), "-af:j", "JobStatus", "HoldReason"]
        )
        if process.returncode:
            return None
        jobs = {}
        for line in process.stdout.strip().splitlines():
            job_id, status_code, *reason_tokens = line.split()
            if status_code not in ENDED_STATUS_CODES:
                state = JOB_STATES.get(status_code, BatchJobState.PENDING)
                jobs[job_id] = BatchJob(state, " ".join(reason_tokens))
        return jobs

    def cancel_jobs(self, job_name: str) -> None:
        """Run `condor_rm` on the jobs named `job_name`."""
        run_scheduler_command(["condor_rm", *_build_job_filter(job_name)])

"""SLURM, through `sbatch`, `squeue` and `scancel`."""

import getpass
import os
import re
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

# By default SLURM accepts a job that its partition forbids, and leaves it pending indefinitely.
STUCK_REASON_PATTERN = re.compile(
    "Invalid(Account|QOS)|NotAllowed|not (permitted|known)|BadConstraints|PerJob|"
    "Partition(Config|TimeLimit)"
)
# These variables filter the jobs of `squeue` and `scancel`, or override a script's directives.
OVERRIDING_VARIABLE_PATTERN = re.compile(
    "SQUEUE_.*|SCANCEL_.*|"
    "SBATCH_(JOB_NAME|TIMELIMIT|OUTPUT|ERROR|CLUSTERS|ARRAY_INX|WAIT|REQUEUE|MEM_PER_.*|GRES)"
)
# The user's SBATCH_* variable for one of these keys applies if the pool does not set the key.
KEYS_WITH_USER_DEFAULTS = ("partition", "account", "qos", "constraint")


def build_env_prefix(pool: PoolConfig | None = None) -> list[str]:
    """Return an `env` command that unsets the variables that would override hepmill or `pool`."""
    pool_variables = {
        f"SBATCH_{key.upper()}" for key in KEYS_WITH_USER_DEFAULTS if pool and getattr(pool, key)
    }
    prefix = ["env"]
    for name in os.environ:
        if name in pool_variables or OVERRIDING_VARIABLE_PATTERN.fullmatch(name):
            prefix += ["-u", name]
    return prefix


def _build_job_filter(job_name: str) -> list[str]:
    return [f"--user={getpass.getuser()}", f"--name={job_name}"]


def _build_directives(pool: PoolConfig, job_name: str) -> str:
    options = [f"--job-name={job_name}", "--no-requeue"]  # these override Parsl's directives
    if not pool.shared_filesystem:  # a job whose log cannot be opened does not start
        options += ["--output=/dev/null", "--error=/dev/null", "--chdir=/tmp"]
    options += pool.directives
    return "\n".join(f"#SBATCH {option.removeprefix('#SBATCH ')}" for option in options)


def _format_gres(pool: PoolConfig) -> str | None:
    if not pool.gpus:
        return None
    return f"gpu:{pool.gpu_type}:{pool.gpus}" if pool.gpu_type else f"gpu:{pool.gpus}"


class SlurmScheduler:
    """The `Scheduler` for SLURM."""

    def create_provider(self, pool: PoolConfig, job_name: str) -> BatchProvider:
        """Return a provider that submits jobs named `job_name` with `pool`'s resources."""
        from parsl.providers import SlurmProvider

        from hepmill.execution.schedulers.providers import BatchProvider, build_provider_options

        class Provider(BatchProvider, SlurmProvider):  # type: ignore[misc]
            def execute_wait(self, cmd: str, timeout: int | None = None) -> tuple[int, str, str]:
                """Report `sacct` as missing: it takes a job that it has yet to see for ended."""
                if cmd.startswith("sacct"):
                    return 1, "", ""
                return super().execute_wait(cmd, timeout)

            def cancel(self, job_ids: Sequence) -> list[bool]:
                """With no `job_ids`, Parsl would still run `scancel`, twice a second."""
                return super().cancel(job_ids) if job_ids else []

        hours, minutes = divmod(pool.walltime_minutes, 60)
        return Provider(
            self,
            job_name,
            build_env_prefix(pool),
            **pool.model_dump(include={*KEYS_WITH_USER_DEFAULTS, "exclusive"}),
            cores_per_node=pool.cores,
            mem_per_node=pool.memory_gb,
            gres=_format_gres(pool),
            walltime=f"{hours}:{minutes:02}:00",
            scheduler_options=_build_directives(pool, job_name),
            **build_provider_options(pool),
        )

    def write_submit_script(
        self, pool: PoolConfig, job_name: str, command: str, directory: Path, stem: str
    ) -> Path:
        """Write `directory/stem.sbatch`, which runs `command` as `pool`'s job `job_name`."""
        provider = self.create_provider(pool, job_name)
        return provider.write_script(command, directory / f"{stem}.sbatch")

    def validate_submission(self, pool: PoolConfig, script_path: Path) -> str | None:
        """Return why `sbatch --test-only` rejects `pool`'s `script_path`, or None."""
        argv = ["sbatch", "--test-only", str(script_path)]
        return run_trial_submission(argv, build_env_prefix(pool))

    def list_jobs(self, job_name: str) -> dict[str, BatchJob] | None:
        """Return the unfinished jobs named `job_name` by ID, or None if `squeue` fails."""
        options = ["--all", "--noheader", "--format=%i %t %r"]
        process = run_scheduler_command(
            [*build_env_prefix(), "squeue", *_build_job_filter(job_name), *options]
        )
        if process.returncode:
            return None
        jobs = {}
        for line in process.stdout.strip().splitlines():
            job_id, state_code, *reason_tokens = line.split()
            reason = " ".join(reason_tokens)
            if state_code == "CG":  # completing
                continue
            if state_code == "R":
                state = BatchJobState.RUNNING
            elif STUCK_REASON_PATTERN.search(reason):
                state = BatchJobState.STUCK
            else:
                state = BatchJobState.PENDING
            jobs[job_id] = BatchJob(state, reason)
        return jobs

    def cancel_jobs(self, job_name: str) -> None:
        """Run `scancel` on the user's jobs named `job_name`."""
        run_scheduler_command([*build_env_prefix(), "scancel", *_build_job_filter(job_name)])

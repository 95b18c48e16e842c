"""The `Scheduler` protocol, and helpers for running a scheduler's command-line tools.

`hepmill status` imports the schedulers, so they import Parsl and Pydantic only inside methods.
"""

import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from parsl.providers.base import ExecutionProvider

    from hepmill.config.site import PoolConfig

COMMAND_TIMEOUT_SECONDS = 90


class BatchJobState(StrEnum):
    """The state of a job that has not ended. A `STUCK` job will never start by itself."""

    PENDING = "pending"
    RUNNING = "running"
    STUCK = "stuck"


@dataclass(frozen=True)
class BatchJob:
    """A job that has not ended, with the scheduler's `reason` for its `state`."""

    state: BatchJobState
    reason: str = ""


class Scheduler(Protocol):
    """A batch system. Jobs are addressed by name, and all worker jobs of a run share one name."""

    def create_provider(self, pool: PoolConfig, job_name: str) -> ExecutionProvider:
        """Return a Parsl provider that submits jobs named `job_name` with `pool`'s resources."""

    def write_submit_script(
        self, pool: PoolConfig, job_name: str, command: str, directory: Path, stem: str
    ) -> Path:
        """Write `stem.*`, the script that submits `command`, to `directory`; submit nothing."""

    def validate_submission(self, pool: PoolConfig, script_path: Path) -> str | None:
        """Return why `pool`'s `script_path` would be rejected, or None; submit nothing."""

    def list_jobs(self, job_name: str) -> dict[str, BatchJob] | None:
        """Return the unfinished jobs named `job_name` by ID, or None if the query fails."""

    def cancel_jobs(self, job_name: str) -> None:
        """Cancel all of the user's jobs named `job_name`."""


def run_scheduler_command(argv: Sequence[str]) -> subprocess.CompletedProcess[str]:
    """Run `argv` and capture its output. A timeout or a failure to start gives exit status 1."""
    try:
        return subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=COMMAND_TIMEOUT_SECONDS,
            start_new_session=True,  # a second Ctrl-C must not interrupt the cancellation of jobs
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(argv, 1, "", str(error))


def run_trial_submission(argv: Sequence[str], command_prefix: Sequence[str] = ()) -> str | None:
    """Run the dry-run submission `argv` after `command_prefix`; return its error, or None."""
    program = argv[0]
    if not shutil.which(program):
        return f"{program} is not on the PATH. Run on a login node, or choose another site"
    process = run_scheduler_command([*command_prefix, *argv])
    if not process.returncode:
        return None
    return f"{program} rejects its jobs ({' '.join(process.stderr.split())})"

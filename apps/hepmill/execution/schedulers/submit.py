"""Submit a single batch job outside any worker pool, such as a detached run's coordinator."""

from pathlib import Path

from parsl.providers.errors import SubmitException

from hepmill.config.site import PoolConfig
from hepmill.errors import HepmillError
from hepmill.execution.schedulers.registry import get_scheduler
from hepmill.paths import require_shell_safe_path


def submit_job(pool: PoolConfig, job_name: str, command: str, script_directory: Path) -> str:
    """Submit the shell text `command` as `pool`'s job `job_name`, and return the job's ID.

    The job's script and logs are written to `script_directory`.
    """
    require_shell_safe_path(script_directory, "Set HEPMILL_HOME to another directory.", "Parsl")
    provider = get_scheduler(pool.scheduler).create_provider(pool, job_name)
    provider.script_dir = str(script_directory)
    try:
        return str(provider.submit(command, 1, "driver"))
    except SubmitException as error:
        raise HepmillError(
            f"The scheduler {pool.scheduler!r} rejects the job {job_name}: {error.stderr}"
        ) from None

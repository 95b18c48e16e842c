"""The scheduler of a single machine, whose job is a child process of the coordinator."""

from pathlib import Path
from typing import TYPE_CHECKING

from hepmill.execution.schedulers.base import BatchJob

if TYPE_CHECKING:
    from parsl.providers.base import ExecutionProvider

    from hepmill.config.site import PoolConfig

POLL_INTERVAL_SECONDS = 1


class LocalScheduler:
    """A `Scheduler` with no queue. A watchdog ends its jobs when the coordinator exits."""

    def create_provider(self, pool: PoolConfig, job_name: str) -> ExecutionProvider:
        """Return a provider that starts `pool`'s workers on this host; `job_name` is unused."""
        from parsl.providers import LocalProvider

        from hepmill.execution.schedulers.providers import build_provider_options

        class Provider(LocalProvider):
            @property
            def status_polling_interval(self) -> int:
                return POLL_INTERVAL_SECONDS

        return Provider(**build_provider_options(pool))

    def write_submit_script(
        self, pool: PoolConfig, job_name: str, command: str, directory: Path, stem: str
    ) -> Path:
        """Write `directory/stem.sh`, which runs `pool`'s set-up lines and then `command`."""
        from hepmill.execution.schedulers.providers import build_worker_init

        script_path = directory / f"{stem}.sh"
        script_path.write_text(f"#!/bin/bash\n{build_worker_init(pool)}\n{command}\n")
        return script_path

    def validate_submission(self, pool: PoolConfig, script_path: Path) -> str | None:
        """Accept every `pool` and `script_path`."""
        return None

    def list_jobs(self, job_name: str) -> dict[str, BatchJob] | None:
        """Return no jobs, whatever the `job_name`."""
        return {}

    def cancel_jobs(self, job_name: str) -> None:
        """Do nothing: no job named `job_name` outlives the coordinator."""

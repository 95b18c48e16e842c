"""The life cycle of a run's pools: validation, start-up, health checks and shutdown."""

import logging
import math
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import parsl

from hepmill.config.site import PoolConfig, Site
from hepmill.execution.directories import resolve_scratch_directory
from hepmill.execution.launcher import TaskError
from hepmill.execution.pools.base import WorkerPool, create_rejection_error
from hepmill.execution.pools.network import select_coordinator_address
from hepmill.execution.pools.registry import create_pool
from hepmill.execution.schedulers.registry import get_scheduler
from hepmill.paths import require_shell_safe_path

SHUTDOWN_TIMEOUT_SECONDS = 20
DEAD_POOL_SHUTDOWN_TIMEOUT_SECONDS = 2
EXAMPLE_JOB_NAME = "hepmill-RUN"


def _silence_parsl_logger() -> None:
    logging.getLogger("parsl").setLevel(logging.CRITICAL)


def write_job_script(name: str, config: PoolConfig, site: Site, directory: Path) -> Path:
    """Write the job script of `site`'s pool `name` to `directory`, and return its path.

    Upper-case placeholders stand for the values that are chosen when a run starts.
    """
    _silence_parsl_logger()
    address = select_coordinator_address(site, config) if config.is_local else "ADDRESS"
    command = create_pool(name, config, site, address, EXAMPLE_JOB_NAME).build_example_command()
    scheduler = get_scheduler(config.scheduler)
    return scheduler.write_submit_script(config, EXAMPLE_JOB_NAME, command, directory, name)


def validate_pools(configs: Mapping[str, PoolConfig], site: Site) -> None:
    """Raise an InputError if `site`'s address is invalid or a scheduler rejects one of `configs`.

    A training pool may submit its first job only after hours, so all are checked in advance.
    """
    for name, config in configs.items():
        select_coordinator_address(site, config)
        if config.is_local:
            continue
        with tempfile.TemporaryDirectory() as directory:
            script_path = write_job_script(name, config, site, Path(directory))
            reason = get_scheduler(config.scheduler).validate_submission(config, script_path)
        if reason:
            raise create_rejection_error(name, config, site, reason)


def _get_retry_cost(error: Exception, task_record: object) -> float:
    """A program that failed by itself would fail again with the same seed, so is not retried."""
    is_permanent = isinstance(error, TaskError) and not error.is_retryable
    return math.inf if is_permanent else 1


class PoolManager:
    """One `WorkerPool` for each of `configs`, by name. All of their jobs are named `job_name`."""

    def __init__(self, configs: Mapping[str, PoolConfig], site: Site, job_name: str) -> None:
        self._site = site
        self._job_name = job_name
        self.pools = {
            name: create_pool(
                name, config, site, select_coordinator_address(site, config), job_name
            )
            for name, config in configs.items()
        }
        self._started_pools: list[WorkerPool] = []

    def require_healthy(self) -> None:
        """Raise a HepmillError if any pool will never run its queued tasks."""
        for pool in self._started_pools:
            pool.require_healthy()

    @contextmanager
    def run_pools(self, shared_directory: Path) -> Iterator[PoolManager]:
        """Run the pools within the block; batch jobs' scripts and logs go to `shared_directory`."""
        _silence_parsl_logger()
        with ExitStack() as stack:
            run_directory = stack.enter_context(self._create_run_directory(shared_directory))
            kernel = self._create_kernel(run_directory)
            stack.callback(self._shut_down, kernel)
            for pool in self.pools.values():
                stack.callback(pool.close)
                pool.start(kernel)
                self._started_pools.append(pool)
            yield self

    @contextmanager
    def _create_run_directory(self, shared_directory: Path) -> Iterator[Path]:
        configs = [pool.config for pool in self.pools.values()]
        if all(config.is_local for config in configs):
            with tempfile.TemporaryDirectory(
                prefix="hepmill-parsl-",
                dir=resolve_scratch_directory(configs[0].scratch),
                ignore_cleanup_errors=True,
            ) as directory:
                yield Path(directory)
        else:
            run_directory = shared_directory / "parsl"
            hint = "Set HEPMILL_HOME to another directory."
            require_shell_safe_path(run_directory, hint, "Parsl")
            run_directory.mkdir(mode=0o700, exist_ok=True)  # it holds the encryption keys
            yield run_directory

    def _create_kernel(self, run_directory: Path) -> parsl.DataFlowKernel:
        config = parsl.Config(
            executors=[],
            retries=self._site.retries,
            retry_handler=_get_retry_cost,
            run_dir=str(run_directory),
            strategy="htex_auto_scale",
            strategy_period=0.5,
            max_idletime=self._site.idle_seconds,
            usage_tracking=0,
            initialize_logging=False,
        )
        return parsl.DataFlowKernel(config)

    def _shut_down(self, kernel: parsl.DataFlowKernel) -> None:
        """Clean up with a timeout: Parsl would block on a dead interchange, and cancel no job."""
        kernel.config.retries = 0
        cleanup_thread = threading.Thread(target=kernel.cleanup, daemon=True)
        try:
            cleanup_thread.start()
            if all(pool.is_alive for pool in self._started_pools):
                cleanup_thread.join(SHUTDOWN_TIMEOUT_SECONDS)
            else:
                cleanup_thread.join(DEAD_POOL_SHUTDOWN_TIMEOUT_SECONDS)
        finally:
            for scheduler_name in {pool.config.scheduler for pool in self.pools.values()}:
                get_scheduler(scheduler_name).cancel_jobs(self._job_name)

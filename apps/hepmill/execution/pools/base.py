"""The `WorkerPool` protocol."""

from concurrent.futures import Future
from typing import TYPE_CHECKING, Protocol

from hepmill.config.site import PoolConfig, Site
from hepmill.errors import InputError
from hepmill.execution.task_file import TaskFile
from hepmill.store.store import Store
from hepmill.store.task import Task

if TYPE_CHECKING:
    from parsl import DataFlowKernel

RESOURCE_KEYS = {
    *("partition", "account", "qos", "constraint", "requirements", "directives"),
    *("cores", "memory_gb", "gpus", "gpu_type", "walltime"),
}


class WorkerPool(Protocol):
    """The workers of one pool of a site, for the duration of one task graph."""

    config: PoolConfig

    def __init__(
        self, name: str, config: PoolConfig, site: Site, address: str, job_name: str
    ) -> None:
        """Configure `site`'s pool `name`, whose jobs are `job_name` and connect to `address`."""

    @staticmethod
    def supports_config(config: PoolConfig) -> bool:
        """Return whether this type of pool implements `config`."""

    @property
    def is_alive(self) -> bool:
        """Whether the started pool can still distribute tasks."""

    def build_example_command(self) -> str:
        """Return a job's shell command, with upper-case placeholders for a run's values."""

    def start(self, kernel: DataFlowKernel) -> None:
        """Start listening for workers, and register any executor with `kernel`."""

    def submit(self, task: Task, task_file: TaskFile, store: Store, priority: float) -> Future:
        """Queue `task_file`, whose inputs are in `store`. A higher `priority` starts earlier."""

    def receive(self, task: Task, store: Store, future: Future) -> None:
        """Return once the completed `future` has left `task`'s artifact in `store`, or raise."""

    def require_healthy(self) -> None:
        """Raise a HepmillError if the pool will never run its queued tasks."""

    def close(self) -> None:
        """Stop submitting jobs and release resources. It is called even if `start` failed."""


def create_rejection_error(name: str, config: PoolConfig, site: Site, reason: str) -> InputError:
    """Return the error for `site`'s pool `name`, whose `config` was rejected for `reason`."""
    resources = config.model_dump(include=RESOURCE_KEYS)
    request = ", ".join(f"{key} = {value!r}" for key, value in resources.items() if value)
    return InputError(
        f"{site.format_key(f'pools.{name}')}: {reason}. Check that you may request {request}."
    )

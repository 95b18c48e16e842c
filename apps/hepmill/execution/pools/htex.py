"""A pool whose nodes mount the store, on Parsl's HighThroughputExecutor."""

import shlex
import shutil
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import parsl
from parsl.executors.high_throughput.executor import DEFAULT_LAUNCH_CMD

from hepmill.config.site import PoolConfig, Site
from hepmill.errors import HepmillError
from hepmill.execution.launcher import build_python_command, launch_app
from hepmill.execution.pools.base import create_rejection_error
from hepmill.execution.pools.health import HealthMonitor
from hepmill.execution.pools.network import find_free_ports
from hepmill.execution.schedulers.providers import build_watchdog_command
from hepmill.execution.schedulers.registry import get_scheduler
from hepmill.execution.task_file import TaskFile
from hepmill.store.store import Store
from hepmill.store.task import Task

WORKER_POOL_MODULE = "parsl.executors.high_throughput.process_worker_pool"
INTERCHANGE_MODULE = "parsl.executors.high_throughput.interchange"
MAX_ADDRESS_PROBE_SECONDS = 20
HEARTBEATS_PER_TIMEOUT = 12


class _Executor(parsl.HighThroughputExecutor):
    def scale_in(self, blocks: int, max_idletime: float | None = None) -> list[str]:
        """With `blocks` = 0, Parsl would cancel each job that has yet to connect, repeatedly."""
        return super().scale_in(blocks, max_idletime) if blocks > 0 else []


def _build_launch_template(config: PoolConfig) -> str:
    command = shlex.join(build_python_command("-m", WORKER_POOL_MODULE, python=config.python))
    escaped_command = command.replace("{", "{{{{").replace("}", "}}}}")  # Parsl formats it twice
    return DEFAULT_LAUNCH_CMD.replace("process_worker_pool.py", escaped_command)


def _build_interchange_command() -> list[str]:
    # In a separate session it survives a signal to our process group, so can be shut down in order.
    prefix = ["setsid"] if shutil.which("setsid") else []
    script = f"trap '' INT HUP; {build_watchdog_command('$$')} exec \"$@\""
    python_command = build_python_command("-m", INTERCHANGE_MODULE)
    return [*prefix, "bash", "-c", script, "interchange", *python_command]


class HtexPool:
    """The `WorkerPool` for `shared_filesystem = true`: tasks read and write the store directly."""

    _app: Callable[..., Future]

    def __init__(
        self, name: str, config: PoolConfig, site: Site, address: str, job_name: str
    ) -> None:
        self.config = config
        self._name = name
        self._site = site
        self._address = address
        probe_timeout_seconds = min(site.connect_timeout_seconds, MAX_ADDRESS_PROBE_SECONDS)
        seconds_until_drain = 60 * config.walltime_minutes - config.drain_seconds
        self._executor: Any = _Executor(
            label=name,
            address=address,  # without one, Parsl queries an external web service
            worker_port_range=(site.ports[0], site.ports[1]),
            encrypted=True,  # other users of the machine can connect to loopback too
            max_workers_per_node=config.slot_count,
            cores_per_worker=0.01,  # otherwise Parsl caps the workers at the cores that it counts
            heartbeat_period=max(round(site.lost_after_seconds / HEARTBEATS_PER_TIMEOUT), 1),
            heartbeat_threshold=round(site.lost_after_seconds),
            address_probe_timeout=max(round(probe_timeout_seconds), 1),
            drain_period=None if config.is_local else seconds_until_drain,
            poll_period=50,
            launch_cmd=_build_launch_template(config),
            interchange_launch_cmd=_build_interchange_command(),
            provider=get_scheduler(config.scheduler).create_provider(config, job_name),
        )
        self._monitor = HealthMonitor(config, site, address, self._count_connections)

    @staticmethod
    def supports_config(config: PoolConfig) -> bool:
        """Return whether the nodes of `config` mount the store."""
        return config.shared_filesystem

    @property
    def is_alive(self) -> bool:
        """Whether Parsl's interchange process, which distributes the tasks, is running."""
        return self._executor.interchange_proc.poll() is None

    def _count_connections(self) -> int:
        """Return the number of jobs that have connected so far."""
        return len(self._executor.connected_blocks())

    def build_example_command(self) -> str:
        """Return a job's shell command, with placeholders. The pool cannot be started after it."""
        self._executor.worker_port = "PORT"
        self._executor.cert_dir = "CERTIFICATES"
        self._executor.run_dir = "RUN_DIRECTORY"
        self._executor.logconf_path = None
        self._executor.initialize_scaling()
        return self._executor.launch_cmd.format(block_id=0)

    def start(self, kernel: parsl.DataFlowKernel) -> None:
        """Start the executor in `kernel`, on a free port of the site's `ports`."""
        self._start_executor(kernel, launch_app)

    def _start_executor(self, kernel: parsl.DataFlowKernel, function: Callable[..., None]) -> None:
        """Start the executor in `kernel`, with `function` as the app that its workers run."""
        ports = find_free_ports(self._site, self._address)
        self._executor.worker_port_range = (ports.start, ports.stop)  # half-open in pyzmq
        kernel.add_executors([self._executor])
        self._executor.block_error_handler = self._monitor
        self._app = parsl.python_app(function, data_flow_kernel=kernel, executors=[self._name])

    def submit(self, task: Task, task_file: TaskFile, store: Store, priority: float) -> Future:
        """Queue `task_file` to run in `store`. A higher `priority` starts earlier."""
        return self._app(task_file, store, parsl_resource_specification={"priority": -priority})

    def receive(self, task: Task, store: Store, future: Future) -> None:
        """Raise the error of `future`, if any; the worker has published `task` to `store`."""
        future.result()

    def require_healthy(self) -> None:
        """Raise a HepmillError if the pool will never run its queued tasks."""
        if reason := self._monitor.rejection_reason:
            raise create_rejection_error(self._name, self.config, self._site, reason)
        reason = self._monitor.failure_reason
        if not self.is_alive:
            reason = "Parsl's interchange process, which distributes its tasks, has exited."
        if reason:
            key = self._site.format_key(f"pools.{self._name}")
            raise HepmillError(f"{key}: {reason}\nAll finished work is kept.")

    def close(self) -> None:
        """Stop submitting jobs."""
        self._monitor.stop_submissions(self._executor)

"""The keys of a site file, which describes the machines that run a study and has no physics.

`docs/reference/site-keys.md` is generated from the docstrings here.
"""

import datetime
import ipaddress
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from hepmill.config.field_types import Count, PositiveFloat, TypeLabel
from hepmill.config.loading import (
    Section,
    add_error_context,
    expand_home,
    find_config_file,
    read_toml,
    resolve_path,
)
from hepmill.errors import InputError, require_known, suggest_name
from hepmill.phases import PHASES

LOOPBACK_ADDRESS = "127.0.0.1"
AUTO_ADDRESS = "auto"
DEFAULT = "default"  # the default toolchain's name, and the fallback key of `stages`
LOCAL_SCHEDULER = "local"
DEFAULT_POOL_NAME = "cpu"
DEFAULT_CLUSTER_CORES = 8
DEFAULT_MEMORY_GB_PER_CORE = 2
MAX_DEFAULT_DRAIN_MINUTES = 30
WALLTIME_PATTERN = re.compile(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)")


@dataclass(frozen=True)
class SchedulerKeys:
    """The scheduler-specific `pool_keys` that a scheduler accepts, and whether `driver` may."""

    pool_keys: frozenset[str] = frozenset()
    can_run_coordinator: bool = False


_BATCH_KEYS = frozenset(
    {"account", "directives", "drain_minutes", "max_jobs", "memory_gb", "walltime"}
)
# A pool key that no scheduler lists here is valid for all of them.
SCHEDULER_KEYS = {
    LOCAL_SCHEDULER: SchedulerKeys(),
    "slurm": SchedulerKeys(
        _BATCH_KEYS | {"constraint", "exclusive", "gpu_type", "partition", "qos"},
        can_run_coordinator=True,
    ),
    "htcondor": SchedulerKeys(_BATCH_KEYS | {"requirements"}),
}


def _validate_scheduler_name(name: str) -> str:
    if name not in SCHEDULER_KEYS:
        raise ValueError(f"there is no scheduler {name!r}. {suggest_name(name, SCHEDULER_KEYS)}")
    return name


def _validate_script_token(text: str) -> str:
    if not re.fullmatch(r"\w[\w.,:@+&|*/-]*", text):
        raise ValueError(f"{text!r} is not valid in a batch script. Remove its spaces and quotes.")
    return text


def _validate_pool_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,30}", name):
        raise ValueError(f"{name!r} cannot name a pool. Use up to 31 letters, digits, `_` and `-`.")
    return name


def _validate_single_line(text: str) -> str:
    if "\n" in text or "\r" in text:
        raise ValueError(f"{text!r:.80} has a line break. Make each line a separate entry.")
    return text


def _validate_directive(line: str) -> str:
    if re.search(r"(^|\s)(-M|--clusters?\b)", line):
        raise ValueError(
            f"{line!r} submits to another cluster, where `squeue` would not list the jobs. Export "
            "SLURM_CLUSTERS instead."
        )
    return line


def _parse_walltime_minutes(walltime: str) -> int:
    """Return `walltime` in minutes, rounded up, since SLURM reads 0 minutes as no limit."""
    match = WALLTIME_PATTERN.fullmatch(walltime)
    if not match:
        raise ValueError(f'{walltime!r} is not a duration. Write "HH:MM:SS" or "D-HH:MM:SS".')
    days, hours, minutes, seconds = (int(group or 0) for group in match.groups())
    return (days * 24 + hours) * 60 + minutes + (1 if seconds else 0)


def _validate_walltime(value: object) -> object:
    if isinstance(value, datetime.time):  # TOML reads an unquoted 04:00:00 as a time of day
        value = value.isoformat()
    if isinstance(value, str) and not _parse_walltime_minutes(value):
        raise ValueError(f"is {value!r}, and must be at least a minute.")
    return value


SchedulerName = Annotated[
    str,
    AfterValidator(_validate_scheduler_name),
    TypeLabel(" or ".join(f'`"{name}"`' for name in SCHEDULER_KEYS)),
]
PoolName = Annotated[str, AfterValidator(_validate_pool_name)]
ScriptToken = Annotated[str, AfterValidator(_validate_script_token)]
ScriptLine = Annotated[str, AfterValidator(_validate_single_line)]
Port = Annotated[int, Field(ge=1024, le=65535)]


class PoolConfig(Section):
    """A pool of identical workers. Each of its batch jobs runs many tasks, one per core."""

    scheduler: SchedulerName | None = None
    """Scheduler of this pool.
    Default: the site's `scheduler`"""
    cores: Count | None = None
    """CPU cores per job.
    Default: 8 on a cluster; the site's `workers` for `"local"`"""
    memory_gb: Count | None = None
    """Memory per job, in GB.
    Default: 2 per core"""
    walltime: Annotated[str, BeforeValidator(_validate_walltime)] = "04:00:00"
    """Time limit per job, as `HH:MM:SS` or `D-HH:MM:SS`."""
    drain_minutes: PositiveFloat | None = None
    """A job starts no new task within this many minutes of its time limit.
    Default: a quarter of `walltime`, and at most 30"""
    max_jobs: Count = 10
    """Maximum number of queued and running jobs."""
    gpus: Annotated[int, Field(ge=0)] = 0
    """GPUs per job."""
    gpu_type: ScriptToken | None = None
    """SLURM only: the GPU model, as in `--gres=gpu:TYPE:N`.
    Default: any model"""
    tasks_per_gpu: Count = 1
    """Number of batches of training tasks that share one GPU."""
    partition: ScriptToken | None = None
    """SLURM only: the value of `--partition`.
    Default: the cluster's"""
    account: ScriptToken | None = None
    """SLURM's `--account`, or HTCondor's accounting group.
    Default: the cluster's"""
    qos: ScriptToken | None = None
    """SLURM only: the value of `--qos`.
    Default: the cluster's"""
    constraint: ScriptToken | None = None
    """SLURM only: the value of `--constraint`."""
    exclusive: bool = False
    """SLURM only: whether to request entire nodes."""
    requirements: ScriptLine | None = None
    """HTCondor only: the `requirements` expression."""
    directives: list[Annotated[ScriptLine, AfterValidator(_validate_directive)]] = []
    """Additional `sbatch` options, or lines of HTCondor's submit file."""
    modules: list[ScriptToken] = []
    """Environment modules to `module load` at the start of a job."""
    setup: list[ScriptLine] = []
    """Shell commands to run at the start of a job, after `modules` are loaded."""
    scratch: str | None = None
    """Scratch directory for this pool's tasks.
    Default: the site's `scratch`"""
    python: str | None = None
    """Path, on the nodes, of a Python interpreter with this version of hepmill.
    Default: the coordinator's interpreter"""
    shared_filesystem: bool = True
    """Whether the nodes can access the store. If not, each task's files are staged to its node."""

    @property
    def is_local(self) -> bool:
        """Whether the workers run on the coordinator's machine."""
        return self.scheduler == LOCAL_SCHEDULER

    @property
    def slot_count(self) -> int:
        """The number of tasks that one job runs concurrently."""
        cores = self.cores or 1
        return min(cores, self.gpus * self.tasks_per_gpu) if self.gpus else cores

    @property
    def walltime_minutes(self) -> int:
        """`walltime` in minutes, rounded up."""
        return _parse_walltime_minutes(self.walltime)

    @property
    def drain_seconds(self) -> int:
        """The interval before a job's time limit in which it starts no task."""
        default_minutes = min(self.walltime_minutes / 4, MAX_DEFAULT_DRAIN_MINUTES)
        return round(60 * (self.drain_minutes or default_minutes))


class ImagesConfig(Section):
    """Container images from `hepmill image build`: SIF files, sandbox directories or URIs."""

    simulation: str | None = None
    """Image with MadGraph, Pythia and Delphes.
    Default: built on first use"""
    training: str | None = None
    """Image for all other tasks.
    Default: built on first use"""
    training_cuda: str | None = None
    """Image for training on a GPU.
    Default: built on first use"""


class Site(Section):
    """A site file describes the machines that run a study: a laptop or a batch cluster."""

    scheduler: SchedulerName
    """Scheduler of every pool that sets none. `"local"` runs tasks on this machine."""
    address: str | None = None
    """Address at which workers reach the coordinator (the `hepmill run` process): an IPv4 address,
    a network interface such as `"ib0"`, or `"auto"` for the address of its host name.
    Default: `"auto"` on a cluster, and otherwise `"127.0.0.1"`"""
    ports: Annotated[list[Port], Field(min_length=2, max_length=2)] = [54000, 55000]
    """Lowest and highest port on which the coordinator may listen."""
    workers: Count | None = None
    """Number of concurrent tasks on this machine.
    Default: the number of cores"""
    scratch: str | None = None
    """Directory in which tasks keep temporary files. `$VARIABLES` are expanded on the node.
    Default: the node's temporary directory"""
    toolchain: str = DEFAULT
    """Name of a bundled toolchain, or the path of a toolchain file."""
    container: str | None = None
    """Container runtime: `"apptainer"`, `"singularity"`, or the path of either.
    Default: no containers"""
    images: ImagesConfig = ImagesConfig()
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """Device for XGBoost and neural networks. `"auto"` uses a GPU where that is faster."""
    gpu_start_seconds: Annotated[float, Field(ge=0)] = 15.0
    """Start-up overhead of a GPU. `"auto"` uses one for a method if it saves more time than
    this."""
    keras_backend: Literal["tensorflow", "jax"] = "tensorflow"
    """Keras back end for the neural networks."""
    pools: dict[PoolName, PoolConfig] = {}
    """Worker pools by name.
    Default: one pool, `cpu`"""
    stages: dict[str, str] = {}
    """Pool by stage (`generate`, `simulate`, `features`, `train`, `infer` or `report`). The key
    `default` covers the unlisted stages.
    Default: the first pool with GPUs trains, and the first without runs the other stages"""
    driver: str | None = None
    """Name of a SLURM pool in which `run --detach` runs the coordinator.
    Default: a background process on this machine"""
    retries: Annotated[int, Field(ge=0, le=10)] = 2
    """Number of retries of a task that was killed, or whose worker was lost."""
    idle_seconds: PositiveFloat = 60.0
    """A job that has had no task for this long is released."""
    lost_after_seconds: Annotated[float, Field(ge=5)] = 60.0
    """Heartbeat timeout: the tasks of a job that does not respond for this long are retried."""
    connect_timeout_seconds: PositiveFloat = 120.0
    """Timeout for a pool's first running job to connect to the coordinator."""
    task_timeout_hours: PositiveFloat = 12.0
    """A task that runs for longer is terminated, and fails."""

    _source: str = "the site"  # the path, once `load_site` has set it

    @property
    def path(self) -> Path:
        """The site file from which `load_site` read these keys."""
        return Path(self._source)

    @property
    def resolved_pools(self) -> dict[str, PoolConfig]:
        """All pools by name, with their site-dependent defaults filled in."""
        pools = self.pools or {DEFAULT_POOL_NAME: PoolConfig()}
        return {name: self.resolve_pool(pool) for name, pool in pools.items()}

    def format_key(self, key: str) -> str:
        """Return the site's file and `key`, as the prefix of an error message."""
        return f"{self._source}: {key}"

    def resolve_pool(self, pool: PoolConfig) -> PoolConfig:
        """Return `pool` with its site-dependent defaults filled in."""
        scheduler = pool.scheduler or self.scheduler
        if scheduler == LOCAL_SCHEDULER:
            cores = pool.cores or self.workers or count_usable_cores()
            max_jobs = 1
        else:
            cores = pool.cores or DEFAULT_CLUSTER_CORES
            max_jobs = pool.max_jobs
        resolved_values = {
            "scheduler": scheduler,
            "cores": cores,
            "memory_gb": pool.memory_gb or DEFAULT_MEMORY_GB_PER_CORE * cores,
            "max_jobs": max_jobs,
            "scratch": pool.scratch or self.scratch,
        }
        return pool.model_copy(update=resolved_values)


def count_usable_cores() -> int:
    """Return the number of cores on which this process may run."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def load_site(name: str, **overrides: Any) -> Site:
    """Load the site with the path or bundled name `name`, and apply the non-None `overrides`.

    Paths in the file are relative to its directory.
    """
    path = find_config_file(name, "sites", "site")
    site = read_toml(path, Site)
    site._source = str(path)
    with add_error_context(path):
        _check_site(site)
        updates: dict[str, Any] = {"images": _resolve_images(site.images, path.parent)}
    toolchain_path = path.parent / expand_home(site.toolchain)
    if toolchain_path.is_file():
        updates["toolchain"] = str(toolchain_path)
    updates |= {key: value for key, value in overrides.items() if value is not None}
    if worker_count := overrides.get("workers"):
        updates["pools"] = _resize_local_pools(site, worker_count)
    return site.model_copy(update=updates)


def _resize_local_pools(site: Site, worker_count: int) -> dict[str, PoolConfig]:
    """Return the pools of `site`, in which those on this machine have `worker_count` cores."""
    local_names = [name for name, pool in site.resolved_pools.items() if pool.is_local]
    if not local_names:
        raise InputError(
            f"{site.format_key('pools')}: --workers {worker_count} applies to this machine, but "
            "all tasks run in batch jobs. Set the pools' `cores` and `max_jobs` instead."
        )
    return {
        name: pool.model_copy(update={"cores": worker_count}) if name in local_names else pool
        for name, pool in site.pools.items()
    }


def _resolve_images(images: ImagesConfig, directory: Path) -> ImagesConfig:
    """Return `images` with each one that is not a URI resolved against `directory`."""
    locations = {
        name: image if "://" in image else str(resolve_path(image, directory))
        for name, image in images.model_dump(exclude_none=True).items()
    }
    return ImagesConfig(**locations)


def _check_site(site: Site) -> None:
    for name, pool in site.pools.items():
        with add_error_context(f"pools.{name}"):
            _check_pool(pool, pool.scheduler or site.scheduler)
    pools = site.resolved_pools
    for stage, pool_name in site.stages.items():
        require_known(stage, [DEFAULT, *PHASES], f"stages.{stage}", "stage")
        require_known(pool_name, pools, f"stages.{stage}", "pool")
    if site.driver:
        require_known(site.driver, pools, "driver", "pool")
        _check_coordinator_pool(site.driver, pools[site.driver])
    lowest_port, highest_port = site.ports
    if lowest_port >= highest_port:
        raise InputError(f"ports: is {site.ports}. Give the lowest port, then a higher one.")
    if site.images != ImagesConfig() and not site.container:
        raise InputError('images: requires a container runtime. Add container = "apptainer".')
    is_single_machine = all(pool.is_local for pool in pools.values())
    if is_single_machine and site.address and not _is_loopback(site.address):
        raise InputError(
            f"address: {site.address!r} is not a loopback address, and all pools are local. "
            f'Write "{LOOPBACK_ADDRESS}".'
        )


def _check_pool(pool: PoolConfig, scheduler: str) -> None:
    specific_keys = {key for keys in SCHEDULER_KEYS.values() for key in keys.pool_keys}
    unsupported_keys = specific_keys - SCHEDULER_KEYS[scheduler].pool_keys
    if invalid_keys := pool.model_fields_set & unsupported_keys:
        raise InputError(
            f"{min(invalid_keys)} does not apply to the scheduler {scheduler!r}. Remove it."
        )
    if pool.drain_seconds >= 60 * pool.walltime_minutes:
        raise InputError(
            f"drain_minutes = {pool.drain_seconds / 60:g} leaves no time for tasks within walltime "
            f"= {pool.walltime!r}. Reduce it, or increase walltime."
        )
    if pool.gpu_type and not pool.gpus:
        raise InputError(f"gpu_type = {pool.gpu_type!r} requires a GPU. Add gpus = 1.")


def _check_coordinator_pool(name: str, pool: PoolConfig) -> None:
    schedulers = [name for name, keys in SCHEDULER_KEYS.items() if keys.can_run_coordinator]
    if pool.scheduler not in schedulers or not pool.shared_filesystem:
        raise InputError(
            f"driver: the pool {name!r} cannot run the coordinator, which needs a shared file "
            f"system and the scheduler {' or '.join(map(repr, schedulers))}. Name another pool, or "
            "remove driver."
        )


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.IPv4Address(address).is_loopback
    except ValueError:
        return False

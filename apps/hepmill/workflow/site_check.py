"""`hepmill check --site`: a probe job in each pool."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

from hepmill.config.site import PoolConfig
from hepmill.errors import HepmillError
from hepmill.execution.directories import validate_directories
from hepmill.execution.dispatch import TaskFailure, execute_tasks
from hepmill.execution.placement import Placement
from hepmill.execution.pools.manager import PoolManager, validate_pools
from hepmill.execution.records import RunRecord
from hepmill.phases import PHASES
from hepmill.store.artifact import Artifact
from hepmill.store.store import Store
from hepmill.store.task import Task
from hepmill.workflow.probe import PROBE, GpuStatus, create_probe_task

MAX_PROBE_MINUTES = 10  # a short job starts sooner
PROBE_DRAIN_MINUTES = 1.0

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finding:
    """Whether a `resource` can be used from the pool `pool_name`."""

    pool_name: str
    resource: str
    is_usable: bool | None  # None if it was not probed
    detail: str
    is_required: bool = True


def probe_site(placement: Placement) -> Iterator[Finding]:
    """Probe each pool of `placement`. Nothing is installed or built, since that takes minutes."""
    site = placement.site
    validate_directories(placement)
    validate_pools(placement.pools, site)
    probes = {
        name: _plan_probes(placement, name)
        for name in placement.pools
        if name != site.driver or name == placement.default_pool_name
    }
    all_tasks = [task for tasks in probes.values() for task in tasks]
    placement.provisioner.validate_environments(
        {name for task in all_tasks for name in placement.list_environment_names(task)}
    )
    record = RunRecord.create(
        study_path="",
        study_name="a check",
        scale="probe",
        output_directory=None,
        scheduler_names=placement.batch_scheduler_names,
    )
    with record.track_run():
        for pool_name, tasks in probes.items():
            logger.info("Probing the pool %s. On a cluster, its job may have to queue.", pool_name)
            ready_tasks = [task for task in tasks if _is_environment_ready(placement, task)]
            findings = _run_probes(placement, pool_name, ready_tasks, record)
            # Every probe reports the store and the scratch disk, so keep one finding of each.
            yield from {finding.resource: finding for finding in findings}.values()
            for task in tasks:
                if task not in ready_tasks:
                    yield Finding(pool_name, task.detail, None, _explain_setup(placement, task))
    record.remove()


def _plan_probes(placement: Placement, pool_name: str) -> list[Task]:
    """Return a probe of each environment that the stages in the pool `pool_name` use."""
    phases = {
        phase
        for phase in PHASES
        if placement.phase_pool_names.get(phase, placement.default_pool_name) == pool_name
    }
    environments: list[str | None] = []
    if "generate" in phases:
        environments.append("madgraph")
    if "simulate" in phases:
        environments.append("shower")
        if placement.toolchain.is_piped:
            environments.append("delphes")
    if phases - {"generate", "simulate"} or not environments:
        environments.append(None)
    return [create_probe_task(pool_name, environment) for environment in environments]


def _is_environment_ready(placement: Placement, task: Task) -> bool:
    return all(map(placement.provisioner.is_ready, placement.list_environment_names(task)))


def _explain_setup(placement: Placement, task: Task) -> str:
    if image := placement.provisioner.get_image(placement.list_environment_names(task)[0]):
        return f"not built yet; a run builds it, as does `{image.build_command}`"
    return "not installed yet; a run installs it, as does `hepmill toolchain install --site SITE`"


def _shorten_pool(pool: PoolConfig) -> PoolConfig:
    """Return `pool` with one job, of at most `MAX_PROBE_MINUTES`."""
    if pool.walltime_minutes > MAX_PROBE_MINUTES:
        limits = {"walltime": f"00:{MAX_PROBE_MINUTES}:00", "drain_minutes": PROBE_DRAIN_MINUTES}
        pool = pool.model_copy(update=limits)
    return pool.model_copy(update={"max_jobs": 1})


def _run_probes(
    placement: Placement, pool_name: str, tasks: list[Task], record: RunRecord
) -> Iterator[Finding]:
    store = Store.open_default()
    pools = {pool_name: _shorten_pool(placement.pools[pool_name])}
    tasks = tasks or [create_probe_task(pool_name, None, bare=True)]
    failures: list[TaskFailure] = []
    try:
        manager = PoolManager(pools, placement.site, record.job_name)
        with manager.run_pools(record.directory):
            failures = execute_tasks(tasks, store, placement, manager)
    except HepmillError as error:
        yield Finding(pool_name, "jobs", False, str(error).rpartition(f"pools.{pool_name}: ")[2])
    for task in tasks:
        artifact = store.get_artifact(task.key)
        if artifact.is_intact():
            yield from _read_findings(placement, task, artifact)
            store.discard_artifact(task.key)
    for failure in failures:
        yield Finding(pool_name, failure.task.detail, False, failure.cause)


def _read_findings(placement: Placement, task: Task, artifact: Artifact) -> Iterator[Finding]:
    """Yield the findings of the probe `task`, which has published `artifact`."""
    pool_name = task.pool
    result = PROBE.read_result(artifact)
    is_shared = placement.pools[pool_name].shared_filesystem
    access = "shared with" if is_shared else "files are staged to and from"
    yield Finding(pool_name, "store", True, f"{access} {artifact.manifest['host']}")
    scratch_detail = f"{result.scratch_directory}, {result.scratch_free_gb:.0f} GB free"
    yield Finding(pool_name, "scratch", True, scratch_detail)
    images = artifact.manifest["images"]
    yield Finding(pool_name, task.detail, True, f"image {images[0]}" if images else "no container")
    if result.gpu:
        is_required = placement.site.device == "gpu"
        detail = _describe_gpu(result.gpu, is_required=is_required)
        yield Finding(pool_name, "GPU", not result.gpu.problem, detail, is_required)


def _describe_gpu(gpu: GpuStatus, *, is_required: bool) -> str:
    detail = f"device {gpu.visible_devices} is allocated"
    if gpu.model:
        detail += f" ({gpu.model})"
    if gpu.problem:
        detail += f", but {gpu.problem}"
        if not is_required:
            detail += " Training would use the CPU."
    return detail

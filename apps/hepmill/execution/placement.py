"""Assign each task to a pool, a device and environments of a site."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import replace

from hepmill.config.site import DEFAULT, PoolConfig, Site
from hepmill.errors import InputError
from hepmill.execution.environments import EnvironmentProvisioner
from hepmill.execution.task_file import TaskFile, TaskRuntime
from hepmill.simulate.delphes_pipe import DELPHES_COMMAND_NAME
from hepmill.store.store import Store
from hepmill.store.task import Task
from hepmill.toolchain.images import TRAINING_CUDA_IMAGE, TRAINING_IMAGE
from hepmill.toolchain.programs import Toolchain

GPU_POOL_NAME = "gpu"
MAX_GPU_TASK_THREADS = 8


def count_local_gpus() -> int:
    """Return the number of this machine's GPUs that CUDA_VISIBLE_DEVICES permits."""
    program = shutil.which("nvidia-smi")
    if not program:
        return 0
    stdout_text = subprocess.run([program, "-L"], capture_output=True, text=True).stdout
    gpu_count = sum(line.startswith("GPU ") for line in stdout_text.splitlines())
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not gpu_count or visible_devices is None:
        return gpu_count
    return sum(1 for device in visible_devices.split(",") if device and not device.startswith("-"))


class Placement:
    """Maps tasks to the pools of `site`. A local site with no `pools` gets one for its GPUs.

    Attributes
    ----------
    pools
        The resolved pools, by name.
    default_pool_name
        The pool of every phase that is not in `phase_pool_names`.
    provisioner
        Validates and installs the environments that `list_environment_names` returns.
    """

    def __init__(self, site: Site) -> None:
        self.site = site
        self.toolchain = Toolchain(site.toolchain)
        self.provisioner = EnvironmentProvisioner(site, self.toolchain)
        self.pools = site.resolved_pools
        detects_gpus = not site.pools and all(pool.is_local for pool in self.pools.values())
        if detects_gpus and site.device != "cpu" and (gpu_count := count_local_gpus()):
            self.pools[GPU_POOL_NAME] = site.resolve_pool(PoolConfig(gpus=gpu_count))
        worker_names = [name for name in self.pools if name != site.driver] or list(self.pools)
        cpu_names = (name for name in worker_names if not self.pools[name].gpus)
        gpu_names = (name for name in worker_names if self.pools[name].gpus)
        self.default_pool_name = site.stages.get(DEFAULT) or next(cpu_names, worker_names[0])
        self.phase_pool_names = {"train": next(gpu_names, self.default_pool_name)} | site.stages
        if site.device == "gpu" and not self.pools[self.phase_pool_names["train"]].gpus:
            reason = "nvidia-smi lists none" if detects_gpus else "the training pool has none"
            raise InputError(
                f'{site.format_key("device")}: "gpu" requires a GPU, and {reason}. '
                'Set the device to "auto".'
            )

    @property
    def batch_scheduler_names(self) -> list[str]:
        """The schedulers whose jobs can outlive the coordinator."""
        return sorted({pool.scheduler or "" for pool in self.pools.values() if not pool.is_local})

    def select_pools(self, tasks: Iterable[Task]) -> dict[str, PoolConfig]:
        """Return the pools in which `tasks` may run, by name."""
        names = {self.get_pool_name(task) for task in self._list_variants(tasks)}
        return {name: self.pools[name] for name in sorted(names)}

    def select_environment_names(self, tasks: Iterable[Task]) -> set[str]:
        """Return the environments that `tasks` may need."""
        variants = self._list_variants(tasks)
        return {name for task in variants for name in self.list_environment_names(task)}

    def _has_device_choice(self, task: Task) -> bool:
        return bool(task.estimate_gpu_saving) and self.site.device == "auto" and self.uses_gpu(task)

    def _list_variants(self, tasks: Iterable[Task]) -> Iterator[Task]:
        """Yield every task that `choose_device` may return for `tasks`."""
        for task in tasks:
            yield task
            if self._has_device_choice(task):
                yield replace(task, can_use_gpu=False)

    def choose_device(self, task: Task, store: Store) -> Task:
        """Return `task`, whose inputs are in `store`, or a copy for the CPU if that is faster."""
        if not (task.estimate_gpu_saving and self._has_device_choice(task)):
            return task
        core_count = self.pools[self.default_pool_name].slot_count
        try:
            results = [store.get_artifact(source.key).result for source in task.inputs.values()]
            saving_seconds = task.estimate_gpu_saving(results, core_count)
        except OSError, ValueError, KeyError:
            return task  # which will report its corrupt input
        if saving_seconds < self.site.gpu_start_seconds:
            return replace(task, can_use_gpu=False)
        return task

    def _may_use_gpu(self, task: Task) -> bool:
        return task.can_use_gpu and self.site.device != "cpu"

    def uses_gpu(self, task: Task) -> bool:
        """Return whether `task` gets a GPU."""
        return self._may_use_gpu(task) and self.pools[self.get_pool_name(task)].gpus > 0

    def get_pool_name(self, task: Task) -> str:
        """Return the name of the pool that runs `task`."""
        if task.pool:
            return task.pool
        name = self.phase_pool_names.get(task.stage.phase, self.default_pool_name)
        if task.stage.phase == "train" and self.pools[name].gpus and not self._may_use_gpu(task):
            return self.default_pool_name  # it would leave a GPU idle
        return name

    def list_environment_names(self, task: Task) -> tuple[str, ...]:
        """Return the environments of `task`'s programs, or of its Python if not the worker's."""
        if program := task.stage.program:
            is_piped = DELPHES_COMMAND_NAME in task.commands and program != DELPHES_COMMAND_NAME
            return (program, DELPHES_COMMAND_NAME) if is_piped else (program,)
        if not task.stage.needs_libraries:
            return ()
        if self.uses_gpu(task):
            return (TRAINING_CUDA_IMAGE,)
        needs_jax = task.uses_keras and self.site.keras_backend == "jax"
        return (TRAINING_IMAGE,) if self.site.container or needs_jax else ()

    def build_runtime(self, task: Task) -> TaskRuntime:
        """Return the site-dependent part of `task`'s task file."""
        pool = self.pools[self.get_pool_name(task)]
        names = self.list_environment_names(task)
        runtime = TaskRuntime(
            environments=tuple(map(self.provisioner.get_environment, names)),
            scratch=pool.scratch,
            timeout_hours=self.site.task_timeout_hours,
        )
        if TRAINING_CUDA_IMAGE not in names:
            return runtime
        thread_count = min((pool.cores or 1) // pool.slot_count, MAX_GPU_TASK_THREADS)
        return replace(
            runtime, device=self.site.device, gpu_count=pool.gpus, thread_count=thread_count
        )

    def create_task_file(self, task: Task) -> TaskFile:
        """Return the task file that runs `task` on this site."""
        return TaskFile.from_task(task, self.build_runtime(task))

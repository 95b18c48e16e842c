"""The `probe` stage, which tests a node's program environment, scratch disk and GPU."""

import dataclasses
import os
import shutil
import uuid

from hepmill.contracts.base import Inputs, Parameters, Result, StageSpec
from hepmill.learn.backends.registry import list_libraries_without_gpu
from hepmill.learn.devices import query_gpu
from hepmill.paths import require_shell_safe_path
from hepmill.store.context import TaskContext
from hepmill.store.task import Task

# By environment, a script that starts the real programs, and fails if one lacks a library.
PROBE_SCRIPTS = {
    "madgraph": (
        "gfortran --version && python -c 'import six, sys; assert sys.version > \"3\"' && "
        "command -v mg5_aMC"
    ),
    "shower": "hepmill-shower | grep '^Error: '",  # the message about missing arguments
    "delphes": '{ DelphesHepMC2 || DelphesHepMC; } 2>&1 | grep "Usage"',
}


class ProbeParameters(Parameters):
    """A random `nonce`, so that no probe is ever found in the store."""

    nonce: str


class GpuStatus(Result):
    """The GPU that a probe was allocated."""

    visible_devices: str | None
    model: str | None
    problem: str | None  # why training cannot use it


class ProbeResult(Result):
    """A node's scratch disk and, if the probe was given one, its GPU."""

    scratch_directory: str
    scratch_free_gb: float
    gpu: GpuStatus | None


PROBE = StageSpec(
    "probe",
    1,
    f"{__name__}:probe_node",
    "train",
    parameters_type=ProbeParameters,
    inputs_type=Inputs,
    result_type=ProbeResult,
)


def create_probe_task(pool_name: str, environment: str | None, *, bare: bool = False) -> Task:
    """Return a probe of a program's `environment` in the pool `pool_name`.

    With no `environment` it probes the pool's Python libraries or, if `bare`, only the node.
    """
    stage = dataclasses.replace(PROBE, program=environment, needs_libraries=not bare)
    return stage.create_task(
        pool_name,
        ProbeParameters(nonce=uuid.uuid4().hex),
        detail="node" if bare else environment or "python",
        can_use_gpu=not environment,
        pool=pool_name,
        commands={"trial": ["sh", "-c", PROBE_SCRIPTS[environment]]} if environment else {},
    )


def probe_node(context: TaskContext[ProbeParameters, Inputs]) -> ProbeResult:
    """Run the commands in `context`, and describe the node."""
    scratch_directory = context.scratch_directory
    require_shell_safe_path(scratch_directory, "Set `scratch` in the site file to another path.")
    for command in context.commands.values():
        context.run_command(command)
    return ProbeResult(
        scratch_directory=str(scratch_directory.parents[1]),
        scratch_free_gb=shutil.disk_usage(scratch_directory).free / 1e9,
        gpu=None if context.device == "cpu" else _probe_gpu(),
    )


def _probe_gpu() -> GpuStatus:
    gpu = query_gpu()
    incompatibility = gpu.explain_incompatibility() if gpu else None
    return GpuStatus(
        visible_devices=os.environ.get("CUDA_VISIBLE_DEVICES"),
        model=str(gpu) if gpu else None,
        problem=incompatibility or _check_gpu_libraries(),
    )


def _check_gpu_libraries() -> str | None:
    """Return a message that names the training libraries that see no GPU, if there are any."""
    if names := list_libraries_without_gpu():
        return f"{' and '.join(names)} cannot use it. Check the node's NVIDIA driver."
    return None

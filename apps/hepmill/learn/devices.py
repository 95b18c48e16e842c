"""Whether a task can use the GPU that it was allocated."""

import functools
import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

from hepmill.errors import HepmillError

MIN_DRIVER_VERSION = "525.60.13"  # CUDA 12's oldest Linux driver
MIN_COMPUTE_CAPABILITY = "7.5"  # the oldest that TensorFlow and XGBoost are compiled for
# An old driver rejects the field `compute_cap`.
QUERIED_FIELDS = (("name", "driver_version", "compute_cap"), ("name", "driver_version"))


def _is_older(version: str, minimum: str) -> bool:
    """Return whether `version` is below `minimum`; False if it is not numeric, such as "[N/A]"."""
    numbers = version.split(".")
    if not all(map(str.isdigit, numbers)):
        return False
    return list(map(int, numbers)) < list(map(int, minimum.split(".")))


@dataclass(frozen=True)
class Gpu:
    """A GPU as `nvidia-smi` reports it."""

    name: str
    driver_version: str
    compute_capability: str = "unknown"

    def __str__(self) -> str:
        return (
            f"{self.name}, compute capability {self.compute_capability}, "
            f"driver {self.driver_version}"
        )

    def explain_incompatibility(self) -> str | None:
        """Return why the libraries cannot use this GPU and the remedy, or None if they can."""
        if _is_older(self.compute_capability, MIN_COMPUTE_CAPABILITY):
            return (
                f"the card {self.name} is too old: its compute capability is "
                f"{self.compute_capability}, and {MIN_COMPUTE_CAPABILITY} is the minimum. "
                "Choose a newer card with the pool's `gpu_type` or `constraint`."
            )
        if _is_older(self.driver_version, MIN_DRIVER_VERSION):
            return (
                f"the NVIDIA driver {self.driver_version} is too old: CUDA 12 needs "
                f"{MIN_DRIVER_VERSION} or newer. Ask the site's administrators to update it."
            )
        return None


@functools.cache
def query_gpu() -> Gpu | None:
    """Return the first GPU of CUDA_VISIBLE_DEVICES, or None if `nvidia-smi` does not list it."""
    device_id = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    executable = shutil.which("nvidia-smi")
    if not (device_id and executable):
        return None
    for fields in QUERIED_FIELDS:
        query = f"--query-gpu={','.join(fields)}"
        command = [executable, f"--id={device_id}", query, "--format=csv,noheader"]
        process = subprocess.run(command, capture_output=True, text=True, errors="replace")
        values = process.stdout.strip().split(", ")
        if not process.returncode and len(values) == len(fields):
            return Gpu(*values)
    return None


def resolve_device(
    requested_device: str, library_name: str, is_gpu_available: Callable[[], bool]
) -> str:
    """Return "gpu" or "cpu" for `requested_device`, which may also be "auto".

    `is_gpu_available` asks the library called `library_name`. If "gpu" is requested and unusable,
    raise HepmillError.
    """
    if requested_device == "cpu":
        return "cpu"
    gpu = query_gpu()  # first, because a library may list a GPU that it cannot use
    problem = gpu.explain_incompatibility() if gpu else None
    if not problem and is_gpu_available():
        return "gpu"
    if requested_device == "gpu":
        problem = problem or f"{library_name} finds no usable GPU."
        raise HepmillError(
            f'device = "gpu", but {problem} Check the pool with `hepmill check --site`, or set '
            'device = "auto".'
        )
    return "cpu"

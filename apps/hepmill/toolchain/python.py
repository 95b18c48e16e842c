"""A second Python for tasks, with the coordinator's library versions: for an image, CUDA or JAX."""

import functools
import importlib.metadata
import re
import subprocess
from pathlib import Path

from hepmill.errors import HepmillError
from hepmill.paths import PACKAGE_DIRECTORY
from hepmill.store.hashing import hash_json
from hepmill.store.process import extract_error_line
from hepmill.toolchain.environment import Environment, format_bind_mount
from hepmill.toolchain.install import link_packages
from hepmill.toolchain.location import Component, InstallLocation
from hepmill.toolchain.lock import read_lock

PYTHON_LOCK_NAME = "python3.14"
PACKAGE_PATH_IN_PREFIX = f"lib/{PYTHON_LOCK_NAME}/site-packages/hepmill"
COORDINATOR_ONLY_LIBRARIES = {
    *("fissix", "hepdata-lib", "parsl", "particle", "psutil"),
    *("py-rattler", "pyarrow", "pyhepmc", "rich"),
}
JAX_VERSION = "0.12.2"
# TensorFlow has wheels only for CUDA 12. Wheels for two CUDA versions overwrite each other's files.
CUDA_DISTRIBUTIONS = {
    "tensorflow": "tensorflow[and-cuda]",
    "xgboost": "xgboost-cu12",
    "jax": "jax[cuda12]",
}
CPU_DISTRIBUTIONS = {"tensorflow": "tensorflow-cpu", "xgboost": "xgboost-cpu"}


@functools.cache
def get_library_version(name: str) -> str:
    """Return the installed version of the distribution `name` or its CPU build, or "missing"."""
    for distribution in (name, f"{name}-cpu"):
        try:
            return importlib.metadata.version(distribution)
        except importlib.metadata.PackageNotFoundError:
            continue
    return "missing"


@functools.cache
def get_worker_libraries() -> dict[str, str]:
    """Return the installed version of each requirement that a task may import, and JAX's."""
    names = {
        re.split(r"[^\w.-]", requirement)[0].removesuffix("-cpu")
        for requirement in importlib.metadata.requires("hepmill") or ()
        if "extra" not in requirement
    }
    worker_names = sorted(names - COORDINATOR_ONLY_LIBRARIES)
    return {name: get_library_version(name) for name in worker_names} | {"jax": JAX_VERSION}


def compute_python_identity() -> str:
    """Return a digest of the Python and its libraries. It is the same with CUDA and without."""
    return hash_json([read_lock(PYTHON_LOCK_NAME).digest, get_worker_libraries()])[:12]


def _get_directory_name(location: InstallLocation, cuda: bool) -> str:
    if location.image:
        return "python"
    digest = hash_json([compute_python_identity(), str(PACKAGE_DIRECTORY)])[:12]
    return f"python-{'cuda' if cuda else 'cpu'}-{digest}"


def _install_libraries(prefix: Path, cuda: bool) -> None:
    distributions = CUDA_DISTRIBUTIONS if cuda else CPU_DISTRIBUTIONS
    requirements = [
        f"{distributions.get(name, name)}=={version}"
        for name, version in get_worker_libraries().items()
    ]
    pip = [str(prefix / "bin" / "python"), "-I", "-m", "pip", "--disable-pip-version-check"]
    command = [*pip, "install", "--quiet", *requirements]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if process.returncode:
        raise HepmillError(
            f"pip could not install the libraries into {prefix}: "
            f"{extract_error_line(process.stderr)}\n"
            f"Check the network and that the disk has {10 if cuda else 3} GB free."
        )


def create_python_component(location: InstallLocation, *, cuda: bool) -> Component:
    """Return the tasks' Python for `location`, with the libraries' CUDA builds if `cuda`."""

    def install_python(target: InstallLocation) -> None:
        prefix = target.get_host_path(_get_directory_name(target, cuda))
        link_packages(read_lock(PYTHON_LOCK_NAME), prefix, target.root / prefix.name)
        _install_libraries(prefix, cuda)
        # Tasks import the coordinator's hepmill, so that an upgrade needs no new image.
        if target.image:
            (prefix / PACKAGE_PATH_IN_PREFIX).mkdir()  # a mount point
        else:
            (prefix / PACKAGE_PATH_IN_PREFIX).symlink_to(PACKAGE_DIRECTORY)

    if cuda:
        message = "Installing the tasks' Python with CUDA (about 4 GB to download)"
    else:
        message = "Installing the tasks' Python (about 600 MB to download)"
    return Component(_get_directory_name(location, cuda), message, install_python)


def build_python_environment(
    location: InstallLocation, keras_backend: str, *, cuda: bool
) -> Environment:
    """Return the environment of the tasks' Python at `location`, for `keras_backend` and `cuda`."""
    prefix = location.root / _get_directory_name(location, cuda)
    binds = []
    if location.image:
        binds.append(format_bind_mount(PACKAGE_DIRECTORY, prefix / PACKAGE_PATH_IN_PREFIX))
    return Environment(
        search_paths={"PATH": [str(prefix / "bin")]},
        variables={"KERAS_BACKEND": keras_backend},
        image=location.image,
        runtime=location.runtime,
        binds=binds,
    )

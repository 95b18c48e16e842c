"""The container runtime, Apptainer or Singularity, which builds and pulls images."""

import logging
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hepmill.errors import HepmillError, InputError
from hepmill.paths import get_home_directory
from hepmill.store.hashing import hash_text
from hepmill.store.process import extract_error_line
from hepmill.toolchain.location import InstallLocation, create_locked_component
from hepmill.toolchain.lock import read_lock

logger = logging.getLogger(__name__)

RUNTIME_NAMES = ("apptainer", "singularity")


def find_runtime(name: str) -> str:
    """Return the absolute path of the container runtime `name`, a program name or a path.

    Each of `RUNTIME_NAMES` also matches the other. If neither is on the PATH, conda-forge's
    Apptainer is installed.
    """
    is_program_name = name in RUNTIME_NAMES
    candidates = [name, *RUNTIME_NAMES] if is_program_name else [str(Path(name).expanduser())]
    for candidate in candidates:
        if executable := shutil.which(candidate):
            return str(Path(executable).absolute())
    if not is_program_name:
        raise InputError(f'container: {name} is not an executable. Use "apptainer", or its path.')
    component = create_locked_component(read_lock("apptainer"), "Apptainer")
    location = InstallLocation()
    component.install(location)
    return str(location.root / component.name / "bin" / "apptainer")


def get_images_directory() -> Path:
    """Return the directory in HEPMILL_HOME that holds built and pulled images."""
    return (get_home_directory() / "images").resolve()


@contextmanager
def create_build_directory(image_path: Path) -> Iterator[Path]:
    """Yield a temporary directory next to `image_path`, because /tmp is often too small."""
    image_path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix=".building-", dir=image_path.parent, ignore_cleanup_errors=True
    ) as directory:
        yield Path(directory)


def run_runtime(
    runtime: str, arguments: Sequence[str], directory: Path, *, action: str, hint: str
) -> None:
    """Run `runtime` with `arguments` in `directory`; on failure, name the `action` and a `hint`."""
    # The user's default bind mounts would have to exist in the image under construction.
    variables = {name: value for name, value in os.environ.items() if "_BIND" not in name}
    variables |= {f"{name.upper()}_TMPDIR": str(directory) for name in RUNTIME_NAMES}
    variables["PATH"] = f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin:{Path(runtime).parent}"
    process = subprocess.run(
        [runtime, *arguments],
        cwd=directory,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if process.returncode:
        raise HepmillError(f"Could not {action}: {extract_error_line(process.stdout)}\n{hint}")


def get_local_image_path(image: str) -> Path:
    """Return the path of `image`, or for a URI the path that it is pulled to."""
    if "://" in image:
        return get_images_directory() / f"pulled-{hash_text(image)[:12]}.sif"
    return Path(image)


def fetch_image(image: str, runtime: str) -> Path:
    """Return the local path of `image`, after pulling it with `runtime` if it is a new URI.

    The coordinator pulls it, because the nodes may have no network.
    """
    path = get_local_image_path(image)
    if path.exists():
        return path
    if "://" not in image:
        raise InputError(f"there is no image {path}. Correct the path, or build it there.")
    logger.info("Pulling %s into %s", image, path)
    with create_build_directory(path) as directory:
        arguments = ["pull", "image.sif", image]
        try:
            run_runtime(runtime, arguments, directory, action="pull it", hint="Check the URI.")
        except HepmillError as error:
            raise InputError(f"{image}: {error}") from None
        (directory / "image.sif").replace(path)
    return path

"""Install a lock's packages into a dedicated prefix, without root or conda."""

import asyncio
import fcntl
import platform
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hepmill.errors import HepmillError, InputError
from hepmill.paths import get_home_directory, require_shell_safe_path
from hepmill.toolchain.lock import CHANNEL, PackageLock

COMPLETION_MARKER = ".hepmill-complete"


def is_complete(directory: Path) -> bool:
    """Return whether `directory` was built completely, at this path: a moved one does not work."""
    marker = directory / COMPLETION_MARKER
    return marker.exists() and marker.read_bytes() == bytes(directory.resolve())


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `directory`. The kernel releases it if the process is killed."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with (directory.parent / f".{directory.name}.lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        yield


def build_once(directory: Path, build: Callable[[], None]) -> None:
    """Call `build` to fill `directory`, unless it is complete.

    Its files contain its path, so it cannot be published by a rename. A concurrent caller waits,
    and the remains of an interrupted build are deleted.
    """
    if is_complete(directory):
        return
    with lock_directory(directory):
        if not is_complete(directory):
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            build()
            (directory / COMPLETION_MARKER).write_bytes(bytes(directory.resolve()))


def require_installable(directory: Path) -> None:
    """Raise InputError unless the programs can run on this platform, and from `directory`."""
    platform_name = f"{platform.system()} {platform.machine()}"
    if platform_name != "Linux x86_64":
        raise InputError(
            "MadGraph, Pythia and Delphes are packaged for Linux x86_64, and this is "
            f"{platform_name}. Simulate on such a machine. `run --dry-run` works here, and so do "
            "`convert` and `run` on Delphes files."
        )
    require_shell_safe_path(directory, "Set HEPMILL_HOME to another directory.")


def link_packages(lock: PackageLock, prefix: Path, runtime_prefix: Path) -> None:
    """Download the uncached packages of `lock`, check their digests, and link all into `prefix`.

    `runtime_prefix` is the path of `prefix` when its programs run, which differs in an image.
    """
    import rattler
    from rattler.exceptions import InstallerError
    from rattler.package.build_string import BuildString

    channel = rattler.Channel(CHANNEL).base_url
    records = [
        rattler.RepoDataRecord(
            rattler.PackageRecord(
                package.name,
                package.version,
                BuildString(package.build),
                build_number=0,
                subdir=package.subdir,
                noarch=package.noarch or None,  # type: ignore[arg-type]
                sha256=bytes.fromhex(package.sha256),
                size=int(package.size),
            ),
            package.file_name,
            f"{channel}{package.subdir}/{package.file_name}",
            channel,
        )
        for package in lock.packages
    ]
    try:
        asyncio.run(
            rattler.install(
                records,
                prefix,
                cache_dir=get_home_directory() / "packages",
                show_progress=sys.stderr.isatty(),
                alternative_target_prefix=runtime_prefix,
            )
        )
    except InstallerError as error:
        raise HepmillError(
            f"Could not install {lock.name} into {prefix}: {error}\n"
            f"Check that {CHANNEL} can be reached and that the disk has 5 GB free, then run "
            "again. Finished downloads are kept."
        ) from error

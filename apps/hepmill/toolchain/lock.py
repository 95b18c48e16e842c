"""Package locks: the exact conda-forge packages of each program's environment."""

import asyncio
import csv
import functools
import hashlib
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any

from hepmill.paths import get_data_root

CHANNEL = "conda-forge"
SUBDIRS = ("linux-64", "noarch")

# The oldest platform that the locks support, as name, version and build.
VIRTUAL_PACKAGES = (
    ("__glibc", "2.17", "0"),
    ("__linux", "3.10", "0"),
    ("__unix", "0", "0"),
    ("__archspec", "1", "x86_64"),
)


@dataclass(frozen=True)
class Recipe:
    """The conda match specifications from which a lock is solved."""

    with_dependencies: tuple[str, ...] = ()
    without_dependencies: tuple[str, ...] = ()


RECIPES = {
    # Leading order needs none of mg5amcnlo's NLO dependencies, so only what it calls is solved.
    # MadGraph 3.5.7's Fortran formats crash with libgfortran 16.
    "madgraph": Recipe(
        with_dependencies=(
            *("python 3.11.*", "six", "numpy", "make", "binutils", "perl", "tar", "gzip", "bc"),
            *("gfortran 14.3.*", "gxx 14.3.*", "libgfortran5 14.3.*"),
        ),
        without_dependencies=("mg5amcnlo ==3.5.7 py311*",),
    ),
    "detector": Recipe(with_dependencies=("delphes 3.5.1.*", "pythia8 8.312.*")),
    # The shower executable needs only its library, not its Python bindings.
    "pythia8244": Recipe(without_dependencies=("pythia8 ==8.244 py38h709712a_2",)),
    "apptainer": Recipe(with_dependencies=("apptainer 1.4.*",)),
    "python3.14": Recipe(with_dependencies=("python 3.14.*", "pip")),
}


@dataclass(frozen=True)
class Package:
    """One row of a lock file, whose columns have these names."""

    name: str
    version: str
    build: str
    subdir: str
    archive: str  # the file extension
    noarch: str
    size: str  # in bytes
    sha256: str

    @property
    def file_name(self) -> str:
        """The name of its archive on the channel."""
        return f"{self.name}-{self.version}-{self.build}.{self.archive}"


@dataclass(frozen=True)
class PackageLock:
    """The packages that are installed into one prefix."""

    name: str
    packages: tuple[Package, ...]

    @functools.cached_property
    def digest(self) -> str:
        """The SHA-256 of the packages' digests."""
        digests = "".join(package.sha256 for package in self.packages)
        return hashlib.sha256(digests.encode()).hexdigest()

    @property
    def directory_name(self) -> str:
        """The name of its install prefix."""
        return f"{self.name}-{self.digest[:12]}"

    @property
    def versions(self) -> dict[str, str]:
        """Its entry among the versions in a task key."""
        return {f"{self.name} lock": self.digest[:12]}

    @property
    def download_mb(self) -> int:
        """The total size of the packages' archives."""
        return sum(int(package.size) for package in self.packages) // 10**6


def get_lock_path(name: str) -> Path:
    """Return the path of the bundled lock `name`."""
    return get_data_root() / "containers" / "locks" / f"{name}.lock"


@functools.cache
def read_lock(name: str) -> PackageLock:
    """Return the bundled lock `name`."""
    with get_lock_path(name).open(encoding="utf-8", newline="") as stream:
        return PackageLock(name, tuple(Package(**row) for row in csv.DictReader(stream)))


def regenerate_lock(name: str) -> None:
    """Solve the recipe `name` against the current conda-forge, and overwrite its lock."""
    packages = asyncio.run(_solve_recipe(RECIPES[name]))
    read_lock.cache_clear()
    with get_lock_path(name).open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(field.name for field in fields(Package))
        writer.writerows(sorted(map(astuple, packages)))


def _convert_record(record: Any) -> Package:
    """Return the lock's row for `record`, a `rattler.RepoDataRecord`."""
    noarch = ""
    if record.noarch.python:
        noarch = "python"
    elif record.noarch.generic:
        noarch = "generic"
    return Package(
        name=record.name.normalized,
        version=str(record.version),
        build=str(record.build),
        subdir=record.subdir,
        archive="conda" if record.file_name.endswith(".conda") else "tar.bz2",
        noarch=noarch,
        size=str(record.size),
        sha256=(record.sha256 or b"").hex(),
    )


async def _solve_recipe(recipe: Recipe) -> list[Package]:
    import rattler
    from rattler.package.build_string import BuildString

    gateway = rattler.Gateway()
    virtual_packages = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), BuildString(build)
        )
        for name, version, build in VIRTUAL_PACKAGES
    ]
    subdirs = [rattler.Subdir(subdir) for subdir in SUBDIRS]
    records = await rattler.solve(
        [CHANNEL],
        recipe.with_dependencies,
        gateway=gateway,
        platforms=subdirs,
        virtual_packages=virtual_packages,
    )
    for spec in recipe.without_dependencies:
        records_by_subdir = await gateway.query([CHANNEL], subdirs, [spec], recursive=False)
        matches = [record for subdir_records in records_by_subdir for record in subdir_records]
        records.append(max(matches, key=lambda record: record.build_number))
    return list(map(_convert_record, records))

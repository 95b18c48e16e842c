"""Where one program comes from, a lock or an existing installation, and which version it is."""

import re
from dataclasses import dataclass
from pathlib import Path

from hepmill.config.loading import add_error_context, resolve_path
from hepmill.config.toolchain import ProgramConfig
from hepmill.errors import InputError, suggest_name
from hepmill.toolchain.environment import Environment
from hepmill.toolchain.location import InstallLocation
from hepmill.toolchain.lock import PackageLock, read_lock

INSTALLS_DIRECTORY = "installs"  # in an image, holds the copies of existing installations


@dataclass(frozen=True)
class ProgramSpec:
    """A program's locked versions, and how to detect the version of an installation."""

    title: str
    lock_names: dict[str, str]  # by version; the first is the default
    version_file: str
    version_pattern: str


PROGRAM_SPECS = {
    "madgraph": ProgramSpec(
        "MadGraph", {"3.5.7": "madgraph"}, "VERSION", r"version\s*=\s*([\d.]+\d)"
    ),
    "pythia": ProgramSpec(
        "Pythia",
        {"8.312": "detector", "8.244": "pythia8244"},
        "include/Pythia8/Pythia.h",
        r"#define PYTHIA_VERSION\s+([\d.]+)",
    ),
    "delphes": ProgramSpec("Delphes", {"3.5.1": "detector"}, "VERSION", r"^\s*(\d\S*)"),
}


def parse_version(version: str) -> tuple[int, ...]:
    """Return the numbers in `version`, for comparisons."""
    return tuple(map(int, re.findall(r"\d+", version)))


class ProgramSource:
    """The `program` in the table `key` of the toolchain file at `toolchain_path`."""

    def __init__(self, key: str, program: ProgramConfig, toolchain_path: Path) -> None:
        self.key = key
        self.spec = PROGRAM_SPECS[key]
        self.program = program
        self.toolchain_path = toolchain_path
        self.version = program.version or next(iter(self.spec.lock_names))
        self.lock = None if program.path else self._read_lock()
        # A run from a finished image, or a dry run, needs no installation if the version is given.
        if self.is_on_host and (not program.version or self._has_directories()):
            detected_version = self._detect_version(Environment())
            self.version = program.version or detected_version
            self._require_version(detected_version)

    @property
    def title(self) -> str:
        """The program's name and version."""
        return f"{self.spec.title} {self.version}"

    @property
    def versions(self) -> dict[str, str]:
        """The versions in task keys. A lock's digest also covers the compilers and libraries."""
        return {self.spec.title: self.version, **(self.lock.versions if self.lock else {})}

    @property
    def is_on_host(self) -> bool:
        """Whether it is an existing installation outside any image."""
        return bool(self.program.path and not self.program.image)

    @property
    def configured_directories(self) -> dict[str, str]:
        """The `path`, `root` and `libraries` as written in the toolchain file, by dotted key."""
        settings = self.program.model_dump()
        paths = {name: settings.get(name) for name in ("path", "root")}
        for index, path in enumerate(settings.get("libraries", ())):
            paths[f"libraries.{index}"] = path
        return {f"{self.key}.{name}": path for name, path in paths.items() if path}

    @property
    def directories(self) -> dict[str, Path]:
        """The `configured_directories`, resolved and checked unless they are in an image."""
        return {
            key: Path(path) if self.program.image else self._resolve_directory(key, path)
            for key, path in self.configured_directories.items()
        }

    def get_directories(self, location: InstallLocation) -> dict[str, Path]:
        """Return `path`, `root` and `libraries.N`, as programs at `location` see them."""
        if self.lock:
            return {"path": location.root / self.lock.directory_name}
        if location.image and self.is_on_host:
            copies = location.root / INSTALLS_DIRECTORY
            directories = {key: copies / key for key in self.configured_directories}
        else:
            directories = self.directories
        return {key.partition(".")[2]: directory for key, directory in directories.items()}

    def validate_version(self, environment: Environment) -> None:
        """Raise InputError if an existing installation in `environment` lacks this version."""
        if self.program.path:
            self._require_version(self._detect_version(environment))

    def _read_lock(self) -> PackageLock:
        if self.version not in self.spec.lock_names:
            raise InputError(
                f"{self.toolchain_path}: {self.key}.version: hepmill installs only "
                f"{' and '.join(self.spec.lock_names)}. For {self.version}, name an existing "
                f"installation with {self.key}.path."
            )
        return read_lock(self.spec.lock_names[self.version])

    def _resolve_directory(self, key: str, configured_path: str) -> Path:
        with add_error_context(f"{self.toolchain_path}: {key}"):
            path = resolve_path(configured_path, self.toolchain_path.parent)
            if not path.is_dir():
                siblings = [sibling.name for sibling in path.parent.glob("*/")]
                raise InputError(f"{path} is not a directory. {suggest_name(path.name, siblings)}")
        return path

    def _has_directories(self) -> bool:
        try:
            return bool(self.directories)
        except InputError:
            return False

    def _detect_version(self, environment: Environment) -> str:
        prefix = self.directories[f"{self.key}.path"]
        process = environment.run(["cat", str(prefix / self.spec.version_file)])
        match = re.search(self.spec.version_pattern, process.stdout)
        if process.returncode or not match:
            raise InputError(
                f"{self.toolchain_path}: {self.key}.path: {prefix} has no "
                f"{self.spec.version_file} that gives a version of {self.spec.title}. Name the top "
                "directory of its installation."
            )
        return match[1]

    def _require_version(self, detected_version: str) -> None:
        if detected_version != self.version:
            raise InputError(
                f"{self.toolchain_path}: {self.key}.path: holds {self.spec.title} "
                f"{detected_version}, and this toolchain is for {self.version}. Name another "
                "installation or toolchain."
            )

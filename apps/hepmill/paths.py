"""The directories of hepmill's state and of its bundled data."""

import os
import re
from pathlib import Path

import platformdirs

from hepmill.errors import InputError, suggest_name

PACKAGE_DIRECTORY = Path(__file__).resolve().parent
SCRIPTS_DIRECTORY = PACKAGE_DIRECTORY / "simulate" / "scripts"
STUDY_FILE = "study.toml"
BUNDLED_EVENTS_DIRECTORY = "shipped"


def get_home_directory() -> Path:
    """Return the directory of the toolchains and the store, which `HEPMILL_HOME` overrides."""
    directory = os.environ.get("HEPMILL_HOME") or platformdirs.user_data_dir("hepmill")
    return Path(directory).expanduser().resolve()


def get_data_root() -> Path:
    """Return the directory of the bundled studies, sites, cards and locks."""
    wheel_directory = PACKAGE_DIRECTORY / "_data"
    return wheel_directory if wheel_directory.is_dir() else PACKAGE_DIRECTORY.parents[1]


def find_study(name: str) -> Path:
    """Return the study file for `name`: a file, a directory, or a bundled study's name."""
    bundled = {path.parent.name: path for path in get_data_root().glob(f"studies/*/{STUDY_FILE}")}
    for candidate in (Path(name), Path(name) / STUDY_FILE, bundled.get(name)):
        if candidate and candidate.is_file():
            return candidate.resolve()
    raise InputError(
        f"{name}: is not a study file, a directory with a {STUDY_FILE}, or a bundled study. "
        f"{suggest_name(name, bundled)}"
    )


def require_shell_safe_path(directory: Path, hint: str, program: str = "MadGraph") -> None:
    """Raise an InputError that ends in `hint` if `program` cannot run in `directory`.

    MadGraph, the compilers and Parsl put paths into shell commands unquoted.
    """
    if unsafe := re.search(r"[^\w/.+@-]", str(directory)):
        raise InputError(f"{directory}: {program} cannot work in a path with {unsafe[0]!r}. {hint}")

"""Checks that the directories a run writes to are usable, before any task starts."""

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from hepmill.errors import InputError
from hepmill.paths import get_home_directory, require_shell_safe_path

if TYPE_CHECKING:  # workers import this module, and need none of Placement's imports
    from hepmill.execution.placement import Placement


def resolve_scratch_directory(scratch: str | None) -> Path:
    """Expand a pool's `scratch` with this node's variables; None is its temporary directory."""
    return Path(os.path.expandvars(scratch or tempfile.gettempdir())).expanduser().resolve()


def is_writable_directory(path: Path) -> bool:
    """Return whether `path` is a directory in which this process can create files."""
    return path.is_dir() and os.access(path, os.W_OK | os.X_OK)


def require_writable(directory: Path, hint: str) -> None:
    """Raise an InputError that ends in `hint` unless `directory` is writable or can be created."""
    directory = directory.resolve()
    existing_path = next(path for path in (directory, *directory.parents) if path.exists())
    if not is_writable_directory(existing_path):
        raise InputError(f"{existing_path}: is not a writable directory. {hint}")


def validate_directories(placement: Placement) -> None:
    """Raise an InputError if HEPMILL_HOME or the scratch of a local pool in `placement` is bad."""
    hint = "Set HEPMILL_HOME to a directory with enough space for the programs and events."
    require_writable(get_home_directory(), hint)
    for pool in placement.pools.values():
        if not pool.is_local:
            continue
        scratch_directory = resolve_scratch_directory(pool.scratch)
        if not is_writable_directory(scratch_directory):
            raise InputError(
                f"{placement.site.format_key('scratch')}: {scratch_directory} is not a writable "
                "directory. Create it, or choose another."
            )
        require_shell_safe_path(scratch_directory, "Set another `scratch` in the site file.")

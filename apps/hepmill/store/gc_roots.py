"""Garbage-collection roots: the keys that a results directory or an active run retains.

The keys are stored in that directory, so they move with it. The store holds only a link to it.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from hepmill.errors import InputError
from hepmill.store.atomic import read_json, write_json
from hepmill.store.hashing import hash_json
from hepmill.store.store import Store
from hepmill.versions import check_format_version

ROOT_FILE = ".hepmill-needs.json"
LINK_DIRECTORY = "claims"
FORMAT_VERSION = 1


def read_keys(directory: Path) -> set[str] | None:
    """Return the keys that `directory` retains, or None if it is not a root."""
    path = directory / ROOT_FILE
    try:
        content = read_json(path)
        check_format_version(path, content["format"], FORMAT_VERSION)
        return set(content["keys"])
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path}: is corrupt. Run its study to the end again.") from None


def write_keys(directory: Path, keys: Collection[str]) -> None:
    """Write `keys` as the only ones that `directory` retains, without registering it."""
    write_json(directory / ROOT_FILE, {"format": FORMAT_VERSION, "keys": sorted(keys)}, indent=None)


def replace_keys(store: Store, directory: Path, keys: Collection[str]) -> None:
    """Make `directory` a root of `store` that retains exactly `keys`."""
    write_keys(directory, keys)
    if os.access(store.root, os.W_OK) or not store.root.exists():
        register_root(store, directory)


def add_keys(store: Store, directory: Path, keys: Collection[str]) -> None:
    """Make `directory` a root of `store` that retains `keys` as well as its present ones."""
    with suppress(InputError):  # a corrupt root file must not stop the run that repairs it
        keys = {*keys, *(read_keys(directory) or ())}
    replace_keys(store, directory, keys)


def register_root(store: Store, directory: Path) -> None:
    """Link `directory` from `store`, so that garbage collection reads its keys."""
    target = directory.resolve()
    link = store.root / LINK_DIRECTORY / hash_json(str(target))[:32]
    link.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(target)


def list_roots(store: Store) -> dict[Path, Path]:
    """Return the directory that each root link in `store` points to."""
    return {link: link.readlink() for link in sorted((store.root / LINK_DIRECTORY).glob("*"))}

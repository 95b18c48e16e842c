"""Garbage collection of the artifacts that no output directory and no active run references."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hepmill.errors import InputError
from hepmill.execution.records import list_records
from hepmill.store import gc_roots
from hepmill.store.artifact import CHECKSUM_FIELD, Artifact
from hepmill.store.store import Store

# The categories that are not stage names.
ATTEMPT = "failed or killed attempts"
CORRUPT = "corrupt"


@dataclass(frozen=True)
class GarbageItem:
    """The artifact or the attempt in `directory`, of the task `key`."""

    key: str
    directory: Path
    category: str  # a stage name, ATTEMPT or CORRUPT
    cpu_seconds: float = 0.0
    is_unlisted: bool = False  # it predates garbage-collection roots, so any result may need it

    @property
    def size_bytes(self) -> int:
        return _measure_directory(self.directory)


class GarbageCollector:
    """Finds and deletes the garbage in `store`, after registering `moved_directories` as roots."""

    def __init__(self, store: Store, moved_directories: Iterable[Path] = ()) -> None:
        self._store = store
        for directory in moved_directories:
            if gc_roots.read_keys(directory) is None:
                raise InputError(
                    f"{directory}: has no {gc_roots.ROOT_FILE}. Name a run's output directory."
                )
            gc_roots.register_root(store, directory)
        # List the store before the roots: a run registers a key before it starts that task.
        stored_keys = store.list_keys()
        attempt_directories = list((store.root / "attempts").glob("*-*"))
        self._read_roots()
        items = [
            _describe_artifact(key, store.get_artifact(key))
            for key in sorted(stored_keys - self._referenced_keys)
        ]
        items += [
            GarbageItem(directory.name.partition("-")[0], directory, ATTEMPT)
            for directory in attempt_directories
        ]
        self.unreferenced_items = [item for item in items if not self._is_referenced(item)]

    def delete_items(self, items: Iterable[GarbageItem]) -> int:
        """Delete those of `items` that are still unreferenced, and return the bytes freed.

        An artifact is quarantined before the last reading of the roots. A run that registers its
        key after that reading therefore finds it missing, and builds it again.
        """
        self._read_roots()
        directories = {
            item: self._quarantine_item(item) for item in items if not self._is_referenced(item)
        }
        self._read_roots()
        freed_bytes = 0
        for item, directory in directories.items():
            if not self._is_referenced(item):
                freed_bytes += _measure_directory(directory)
                shutil.rmtree(directory, ignore_errors=True)
            elif directory != item.directory:
                with suppress(OSError):  # the run has rebuilt it
                    directory.rename(item.directory)
        for link, directory in gc_roots.list_roots(self._store).items():
            if gc_roots.read_keys(directory) is None:
                link.unlink(missing_ok=True)
        return freed_bytes

    def _read_roots(self) -> None:
        # Read the runs first: a run writes its output directory's root before it ends.
        self.active_runs = [run for run in list_records() if run.is_alive or run.has_jobs]
        self._active_keys: set[str] = set()
        for run in self.active_runs:
            # A run of a release before 0.4.0 has no root, only its list of tasks.
            task_keys = (key for key, _ in run.read_tasks())
            self._active_keys.update(gc_roots.read_keys(run.directory) or task_keys)
        self._referenced_keys = set(self._active_keys)
        self.root_directories: list[Path] = []
        self.missing_directories: list[Path] = []
        for directory in gc_roots.list_roots(self._store).values():
            keys = gc_roots.read_keys(directory)
            if keys is None:
                self.missing_directories.append(directory)
            else:
                self.root_directories.append(directory)
                self._referenced_keys |= keys

    def _is_referenced(self, item: GarbageItem) -> bool:
        keys = self._active_keys if item.category == ATTEMPT else self._referenced_keys
        return item.key in keys

    def _quarantine_item(self, item: GarbageItem) -> Path:
        if item.category == ATTEMPT:
            return item.directory
        return self._store.quarantine_artifact(item.key)


def _describe_artifact(key: str, artifact: Artifact) -> GarbageItem:
    try:
        manifest = artifact.manifest
        return GarbageItem(
            key,
            artifact.directory,
            manifest["stage"]["name"],
            cpu_seconds=manifest["cpu_seconds"],
            is_unlisted=CHECKSUM_FIELD not in manifest,
        )
    except FileNotFoundError, ValueError, KeyError, TypeError:
        return GarbageItem(key, artifact.directory, CORRUPT)


def _measure_directory(directory: Path) -> int:
    """Return the total size in bytes of the files under `directory`."""
    size_bytes = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with suppress(FileNotFoundError):  # another process has deleted it
                size_bytes += Path(parent, name).lstat().st_size
    return size_bytes

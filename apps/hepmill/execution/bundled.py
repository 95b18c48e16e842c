"""Parton-level events that are bundled with a study, so that its first run need not integrate.

They are the artifacts of `generate` tasks, by key. A change to the cards, the seed or the
toolchain changes the keys, and the bundled events are then not used.
"""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hepmill.errors import InputError
from hepmill.paths import BUNDLED_EVENTS_DIRECTORY
from hepmill.store.atomic import read_json, write_json
from hepmill.store.filenames import EVENTS_FILE
from hepmill.store.hashing import hash_file
from hepmill.store.store import Store
from hepmill.store.task import Task
from hepmill.versions import check_format_version

BUNDLE_INDEX_FILE = "manifests.json"
FORMAT_VERSION = 1
MAX_BUNDLE_BYTES = 10_000_000


def _create_corruption_error(path: Path) -> InputError:
    return InputError(f"{path}: is corrupt. Restore it, or run with --no-shipped-events.")


def _read_manifests(index_path: Path) -> dict[str, Any]:
    try:
        index = read_json(index_path)
        check_format_version(index_path, index["format"], FORMAT_VERSION)
        return dict(index["tasks"])
    except ValueError, KeyError, TypeError:
        raise _create_corruption_error(index_path) from None


class BundledEvents:
    """The events beside `study_path`; none if not `enabled`. `manifests` has them by task key."""

    def __init__(self, study_path: Path, *, enabled: bool = True) -> None:
        self.directory = study_path.parent / BUNDLED_EVENTS_DIRECTORY
        index_path = self.directory / BUNDLE_INDEX_FILE
        self.manifests = _read_manifests(index_path) if enabled and index_path.exists() else {}

    def __contains__(self, task: Task) -> bool:
        return task.key in self.manifests

    def _get_events_path(self, key: str) -> Path:
        return self.directory / f"{key}.lhe.gz"

    def copy_to_store(self, store: Store, task: Task) -> None:
        """Verify the bundled events of `task`, and publish them to `store` as its artifact."""
        manifest = self.manifests[task.key]
        events_path = self._get_events_path(task.key)
        expected_digest = manifest["files"][EVENTS_FILE]["sha256"]
        if not events_path.exists() or hash_file(events_path) != expected_digest:
            raise _create_corruption_error(events_path)
        attempt_directory = store.create_attempt(task.key)
        shutil.copyfile(events_path, attempt_directory / EVENTS_FILE)
        store.publish_artifact(attempt_directory, manifest | {"key": task.key, "shipped": True})

    def replace_events(self, store: Store, tasks: Iterable[Task]) -> int:
        """Replace the bundle by the events of `tasks` in `store`; return their size in bytes."""
        artifacts = {task.key: store.get_verified_artifact(task.key) for task in tasks}
        size_bytes = sum(artifact.files[EVENTS_FILE]["bytes"] for artifact in artifacts.values())
        if size_bytes > MAX_BUNDLE_BYTES:
            raise InputError(
                f"{self.directory}: the events take {size_bytes / 1e6:.1f} MB, and at most "
                f"{MAX_BUNDLE_BYTES / 1e6:g} MB can be bundled. Choose a smaller --scale."
            )
        self.directory.mkdir(exist_ok=True)
        for key, artifact in artifacts.items():
            shutil.copyfile(artifact.directory / EVENTS_FILE, self._get_events_path(key))
        manifests = {key: artifact.manifest for key, artifact in artifacts.items()}
        index = {"format": FORMAT_VERSION, "tasks": manifests}
        write_json(self.directory / BUNDLE_INDEX_FILE, index)
        for key in self.manifests.keys() - artifacts.keys():
            self._get_events_path(key).unlink(missing_ok=True)
        return size_bytes

"""The upgrade of an output directory of 0.4.0 or earlier, which listed its files without digests.

Those releases copied each file with its mtime, and then wrote the list, `results.json` and the
garbage-collection root, in that order. The timestamps therefore show which files are unedited.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from hepmill.errors import InputError
from hepmill.report.file_names import RESULTS_JSON
from hepmill.store import gc_roots
from hepmill.store.atomic import read_json
from hepmill.store.hashing import hash_file
from hepmill.store.output_directory import OutputDirectory
from hepmill.store.output_record import is_contained
from hepmill.store.store import Store
from hepmill.workflow.output_names import RUN_GROUP, get_feature_name, is_feature_name

UNVERSIONED_LIST = ".hepmill-files.json"
MAX_WRITE_GAP_NS = 2_000_000_000  # between the list and results.json, which followed it at once
MIN_COPY_DELAY_NS = 20_000_000  # between storing a file and copying it; above a clock tick
MTIME_RESOLUTION_NS = 1_000_000  # archives and some file systems round an mtime
UNKNOWN_DIGEST = ""


class _FileVersion(NamedTuple):
    """A file's digest, and its mtime in units of `MTIME_RESOLUTION_NS`."""

    digest: str
    mtime: int


def migrate_file_list(directory: Path) -> None:
    """Replace the file list in `directory` with an output record of the provably unedited files."""
    list_path = directory / UNVERSIONED_LIST
    try:
        listed_names = [name for name in read_json(list_path) if is_contained(name)]
        list_status = list_path.stat()
    except OSError, ValueError, TypeError:
        return
    if not os.access(directory, os.W_OK):
        return
    statuses = {
        name: (directory / name).lstat()
        for name in (*listed_names, RESULTS_JSON)
        if (directory / name).is_file()
    }
    versions = {
        name: _FileVersion(hash_file(directory / name), status.st_mtime_ns // MTIME_RESOLUTION_NS)
        for name, status in statuses.items()
    }
    stored_versions = _list_stored_versions(directory)
    stored_digests = {version.digest for version in stored_versions}
    unedited_names = {name for name in versions if versions[name].digest in stored_digests}
    has_original_mtimes = not stored_versions.isdisjoint(versions.values())  # even in a copy

    if _has_original_ctimes(directory, list_status, statuses, is_list_empty=not listed_names):
        if _is_summary_unedited(directory, list_status, statuses, "st_ctime_ns"):
            unedited_names.add(RESULTS_JSON)
            unedited_names |= _list_unchanged_files(directory, list_status, statuses)
    elif has_original_mtimes and _is_summary_unedited(
        directory, list_status, statuses, "st_mtime_ns"
    ):
        unedited_names.add(RESULTS_JSON)

    digests = {
        name: version.digest if name in unedited_names else UNKNOWN_DIGEST
        for name, version in versions.items()
    }
    OutputDirectory(directory, RUN_GROUP).record_digests(digests)
    list_path.unlink(missing_ok=True)


def _has_original_ctimes(
    directory: Path,
    list_status: os.stat_result,
    statuses: Mapping[str, os.stat_result],
    *,
    is_list_empty: bool,
) -> bool:
    """Return whether `directory` is the one that the run wrote, and not a copy of it."""
    if abs(list_status.st_ctime_ns - list_status.st_mtime_ns) >= MAX_WRITE_GAP_NS:
        return False
    has_file_from_store = any(
        status.st_mtime_ns + MIN_COPY_DELAY_NS < status.st_ctime_ns <= list_status.st_mtime_ns
        for status in statuses.values()
    )
    if has_file_from_store:
        return True
    root_directories = gc_roots.list_roots(Store.open_default()).values()
    return is_list_empty and directory.resolve() in root_directories


def _is_summary_unedited(
    directory: Path,
    list_status: os.stat_result,
    statuses: Mapping[str, os.stat_result],
    timestamp: Literal["st_ctime_ns", "st_mtime_ns"],
) -> bool:
    """Return whether the `timestamp` of results.json lies between the list's and the root's."""
    if RESULTS_JSON not in statuses:
        return False
    earliest_ns = getattr(list_status, timestamp)
    latest_ns = earliest_ns + MAX_WRITE_GAP_NS
    with suppress(OSError):
        latest_ns = min(latest_ns, getattr((directory / gc_roots.ROOT_FILE).stat(), timestamp))
    return earliest_ns <= getattr(statuses[RESULTS_JSON], timestamp) <= latest_ns


def _list_unchanged_files(
    directory: Path, list_status: os.stat_result, statuses: Mapping[str, os.stat_result]
) -> set[str]:
    """Return the files in `statuses` that the last run wrote, and whose ctime precedes the list."""
    # A run with `--only` listed other samples' features again without verifying them.
    sample_names = read_json(directory / RESULTS_JSON)["samples"]
    written_features = set(map(get_feature_name, sample_names))
    return {
        name
        for name, status in statuses.items()
        if status.st_ctime_ns <= list_status.st_ctime_ns
        and (name in written_features or not is_feature_name(name))
    }


def _list_stored_versions(directory: Path) -> set[_FileVersion]:
    """Return the files of the artifacts that the garbage-collection root in `directory` lists."""
    store = Store.open_default()
    versions = set()
    with suppress(InputError):
        for key in gc_roots.read_keys(directory) or ():
            with suppress(OSError, ValueError, KeyError):
                versions |= {
                    _FileVersion(file["sha256"], file.get("modified_ns", 0) // MTIME_RESOLUTION_NS)
                    for file in store.get_artifact(key).files.values()
                }
    return versions

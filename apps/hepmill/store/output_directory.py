"""Write files outside the store without losing any of the user's.

A file is replaced or deleted only if the directory's record shows that hepmill wrote it and its
digest is unchanged. New files are completed in a staging directory and then swapped in by a
journalled transaction: first all old files go, then all new ones come, so the two never mix.
"""

import errno
import os
import platform
import shutil
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from hepmill.errors import InputError
from hepmill.store.atomic import write_atomically
from hepmill.store.hashing import hash_file
from hepmill.store.output_record import (
    STAGING_PREFIX,
    FileRecord,
    OutputRecord,
    Transaction,
    get_signature,
    lock_directory,
)

MAX_LISTED_FILES = 10


class OutputConflictError(InputError):
    """Writing would replace or delete a file that is the user's."""


class StoredFile(NamedTuple):
    """A file in the store, with its digest."""

    path: Path
    sha256: str


def supersede_all(name: str, digest: str) -> bool:
    """Select a file for deletion, whatever its `name` and `digest`."""
    return True


class OutputDirectory:
    """One `group` of files in `directory`: those of one kind of command, such as "run".

    `force` permits replacing the user's files, but never a directory or one of `inputs`.
    `supersedes(name, digest)` selects the group's files that are deleted unless written again.
    `marker` names the file that is deleted first and written last, so it implies all others.
    """

    def __init__(
        self,
        directory: Path,
        group: str,
        *,
        force: bool = False,
        inputs: Iterable[Path] = (),
        supersedes: Callable[[str, str], bool] = lambda name, digest: False,
        marker: str = "",
    ) -> None:
        self.directory = directory
        self.group = group
        self.force = force
        self.supersedes = supersedes
        self.marker = marker
        self.inputs = {identity for path in inputs if (identity := _get_identity(path))}
        self.changed_names: set[str] = set()  # by the latest `stage_files`

    def get_digests(self) -> dict[str, str]:
        """Return the digest that each of the group's files had when it was written."""
        finish_pending(self.directory)
        files = OutputRecord.load(self.directory).files
        return {name: file.sha256 for name, file in files.items() if file.group == self.group}

    def list_intact_digests(self) -> dict[str, str]:
        """Return the digests of those of the group's files that exist and are unchanged."""
        digests = self.get_digests()
        record = OutputRecord.load(self.directory)
        return {
            name: file.sha256
            for name, file in record.files.items()
            if name in digests and record.matches(name, file)
        }

    def record_digests(self, digests: Mapping[str, str]) -> None:
        """Record `digests`, by file name, for files that hepmill wrote but did not record."""
        with lock_directory(self.directory):
            record = _recover_record(self.directory)
            record.files |= {
                name: FileRecord(self.group, digest) for name, digest in digests.items()
            }
            record.save()

    def check_writable(self, names: Collection[str]) -> None:
        """Raise an InputError if writing the files `names` would lose data. Call it before work."""
        _require_writable(self.directory)
        finish_pending(self.directory)
        self._find_removals(OutputRecord.load(self.directory), names)

    @contextmanager
    def stage_files(
        self, copies: Mapping[str, StoredFile] | None = None, sources: Iterable[Path] = ()
    ) -> Iterator[Path]:
        """Yield an empty directory. On success its files, and `copies`, replace the old ones.

        Nothing is replaced if one of `sources` changes during the block.
        """
        _require_writable(self.directory)
        signatures = {path: get_signature(path) for path in sources}
        created = [path for path in (self.directory, *self.directory.parents) if not path.exists()]
        staging = self.directory / f"{_get_staging_prefix()}{os.getpid()}-{uuid.uuid4().hex[:8]}"
        self.directory.resolve().mkdir(parents=True, exist_ok=True)
        staging.mkdir(parents=True)
        try:
            yield staging
            paths = (path for path in staging.rglob("*") if path.is_file())
            digests = {path.relative_to(staging).as_posix(): hash_file(path) for path in paths}
            with lock_directory(self.directory):
                for path, signature in signatures.items():
                    if get_signature(path) != signature:
                        raise InputError(f"{path}: changed while it was read. Repeat the command.")
                self._commit(staging, digests, copies or {})
        finally:
            pending = OutputRecord.load(self.directory).pending if staging.exists() else None
            if not (pending and pending.staging == staging.name):
                shutil.rmtree(staging, ignore_errors=True)
            with suppress(OSError):  # at the first directory that is not empty
                for directory in created:
                    directory.rmdir()

    def _commit(
        self, staging: Path, digests: dict[str, str], copies: Mapping[str, StoredFile]
    ) -> None:
        record = _recover_record(self.directory)
        _remove_abandoned_staging(self.directory)
        digests = digests | {name: file.sha256 for name, file in copies.items()}
        added = {}
        identical = {}
        for name in sorted(digests, key=lambda name: name == self.marker):
            previous = record.files.get(name)
            signature = get_signature(self.directory / name)
            new = FileRecord(self.group, digests[name])
            expected = previous if previous and previous.sha256 == new.sha256 else new
            if name != self.marker and record.matches(name, expected):
                identical[name] = new._replace(signature=signature)
            else:
                added[name] = new
        for name in added.keys() & copies.keys():
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(copies[name].path, staging / name)
        removed = self._find_removals(record, added, retained=identical)
        record.files |= identical
        record.pending = Transaction(staging.name, removed, added)
        self.changed_names = removed.keys() | added.keys()
        record.save()
        try:
            _apply_pending(record)
        except KeyboardInterrupt:
            _recover_record(self.directory)
            raise

    def _find_removals(
        self, record: OutputRecord, names: Collection[str], retained: Collection[str] = ()
    ) -> dict[str, FileRecord]:
        """Return the existing files that writing `names` replaces or deletes, the marker first."""
        managed = {name: file for name, file in record.files.items() if file.group == self.group}
        superseded = [
            name
            for name, file in managed.items()
            if name not in retained and self.supersedes(name, file.sha256)
        ]
        for parent in {(self.directory / name).parent for name in names}:
            _require_writable(parent)
        removals = {}
        conflicts = []
        for name in sorted({*names, *superseded}, key=lambda name: (name != self.marker, name)):
            path = self.directory / name
            if not (signature := get_signature(path)):
                continue
            if _get_identity(path) in self.inputs:
                raise InputError(f"{path}: is one of the input files. Choose another output path.")
            if path.is_dir() and not path.is_symlink():
                raise InputError(f"{path}: is a directory. Move it, or choose another output path.")
            if name in managed and record.matches(name, managed[name]):
                removals[name] = managed[name]._replace(signature=signature)
                continue
            removals[name] = FileRecord(self.group, "", signature)
            cause = self._describe_conflict(managed.get(name))
            action = "replaced" if name in names else "deleted"
            conflicts.append(f"{path}: {cause}, and would be {action}.")
        if conflicts and not self.force:
            raise OutputConflictError(_format_conflicts(conflicts))
        return removals

    def _describe_conflict(self, file: FileRecord | None) -> str:
        if file:
            return f"{'has' if file.sha256 else 'may have'} changed since it was written"
        if self.group:
            return "already exists but was not written by this command"
        return "already exists"


@contextmanager
def write_output_file(
    path: Path, group: str, *, force: bool = False, inputs: Iterable[Path] = ()
) -> Iterator[Path]:
    """Check `path` at once, and yield a temporary path that replaces it if the block succeeds.

    `group`, `force` and `inputs` are as for `OutputDirectory`.
    """
    output = OutputDirectory(path.parent, group, force=force, inputs=inputs)
    output.check_writable([path.name])
    with output.stage_files() as staging:
        yield staging / path.name


def finish_pending(directory: Path) -> None:
    """Complete a replacement in `directory` that a killed process left half done."""
    if any(directory.glob(f"{STAGING_PREFIX}*")) and os.access(directory, os.W_OK):
        with lock_directory(directory):
            _recover_record(directory)


def _recover_record(directory: Path) -> OutputRecord:
    """Load the record and apply its pending transaction. The caller holds the lock."""
    record = OutputRecord.load(directory)
    _apply_pending(record)
    return record


def _apply_pending(record: OutputRecord) -> None:
    """Apply the transaction of `record`. This is idempotent, and keeps files changed since."""
    if not (pending := record.pending):
        return
    directory = record.directory
    staging = directory / pending.staging
    for name, file in pending.removed.items():
        is_inserted = name in pending.added and not (staging / name).exists()
        if not is_inserted and record.matches(name, file):
            (directory / name).unlink()
    for name, file in pending.added.items():
        signature = ""
        if (staging / name).exists() and not get_signature(directory / name):
            _move_file(staging / name, directory / name)
            signature = get_signature(directory / name)
        record.files[name] = file._replace(signature=signature)
    for name in pending.removed.keys() - pending.added.keys():
        if not get_signature(directory / name):
            record.files.pop(name, None)
        with suppress(OSError):  # at the first directory that is not empty
            for parent in Path(name).parents[:-1]:
                (directory / parent).rmdir()
    record.pending = None
    record.save()
    shutil.rmtree(staging, ignore_errors=True)


def _move_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:  # a subdirectory may link to another file system
            raise
        with write_atomically(target) as temporary:
            shutil.copy2(source, temporary)
        source.unlink()


def _get_staging_prefix() -> str:
    return f"{STAGING_PREFIX}{platform.node()}-"


def _remove_abandoned_staging(directory: Path) -> None:
    """Remove the staging directories of this host's processes that no longer exist."""
    for staging in directory.glob(f"{STAGING_PREFIX}*-*-*"):
        prefix, process_id, _ = staging.name.rsplit("-", 2)
        if f"{prefix}-" == _get_staging_prefix() and process_id.isdecimal():
            try:
                os.kill(int(process_id), 0)
            except ProcessLookupError:
                shutil.rmtree(staging, ignore_errors=True)
            except PermissionError:
                continue  # another user's process


def _get_identity(path: Path) -> tuple[int, int] | None:
    """Return the device and inode that `path` resolves to, or None if it resolves to nothing."""
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def _require_writable(directory: Path) -> None:
    resolved = directory.resolve()
    existing = next(path for path in (resolved, *resolved.parents) if get_signature(path))
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise InputError(
            f"{existing}: is not a directory that you can write to. Choose another output path."
        )


def _format_conflicts(conflicts: list[str]) -> str:
    lines = conflicts[:MAX_LISTED_FILES]
    if omitted_count := len(conflicts) - len(lines):
        lines.append(f"... and {omitted_count:,} more files.")
    pronoun = "them" if len(conflicts) > 1 else "it"
    hint = (
        f"No file was replaced. Move {pronoun}, choose another output path, or discard {pronoun} "
        "with --force (force=True in Python)."
    )
    return "\n".join([*lines, hint])

"""The record of the files that hepmill has written into a directory outside the store."""

import errno
import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Self

from hepmill.store.atomic import read_json, write_json
from hepmill.store.hashing import hash_file
from hepmill.versions import check_format_version

RECORD_FILE = ".hepmill-outputs.json"
LOCK_FILE = ".hepmill-lock"
STAGING_PREFIX = ".hepmill-new-"
FORMAT_VERSION = 1
NO_GROUP = ""  # of files that are the user's once they are written, and so are not recorded
LOCKING_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


class FileRecord(NamedTuple):
    """A file as it was written. A matching `signature` avoids hashing it again."""

    group: str
    sha256: str
    signature: str = ""


def get_signature(path: Path) -> str:
    """Return a string that any write to `path` changes, or "" if there is no such path."""
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return ""
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def is_contained(name: str) -> bool:
    """Return whether the relative path `name` stays inside its directory."""
    path = PurePosixPath(name)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts


@dataclass
class Transaction:
    """A replacement whose new files are complete in the subdirectory `staging`."""

    staging: str
    removed: dict[str, FileRecord]  # in the order of removal
    added: dict[str, FileRecord]  # in the order of insertion


@dataclass
class OutputRecord:
    """The `files` that hepmill wrote in `directory`, and its `pending` transaction."""

    directory: Path
    files: dict[str, FileRecord] = field(default_factory=dict)
    pending: Transaction | None = None
    saved_ns: int = 0

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the record of `directory`. If it is missing or corrupt, no file is hepmill's."""
        path = directory / RECORD_FILE
        try:
            content = read_json(path)
            check_format_version(path, int(content["format"]), FORMAT_VERSION)
            record = cls(directory, _parse_files(content["files"]), None, path.stat().st_mtime_ns)
            if (pending := content["pending"]) and _is_staging_name(pending["staging"]):
                record.pending = Transaction(
                    pending["staging"],
                    removed=_parse_files(pending["removed"]),
                    added=_parse_files(pending["added"]),
                )
        except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
            return cls(directory)
        return record

    def save(self) -> None:
        """Write the record atomically, or delete it if it is empty."""
        path = self.directory / RECORD_FILE
        self.files = {name: file for name, file in self.files.items() if file.group != NO_GROUP}
        if not (self.files or self.pending):
            path.unlink(missing_ok=True)
            return
        pending = self.pending and vars(self.pending)
        write_json(path, {"format": FORMAT_VERSION, "files": self.files, "pending": pending}, None)
        self.saved_ns = path.stat().st_mtime_ns

    def matches(self, name: str, expected: FileRecord) -> bool:
        """Return whether the file `name` exists and is as `expected` describes it."""
        path = self.directory / name
        if not (signature := get_signature(path)):
            return False
        status = path.lstat()
        is_digestible = stat.S_ISREG(status.st_mode) and bool(expected.sha256)
        # A write within the clock tick in which the record was saved may leave the same signature.
        if signature == expected.signature and (
            status.st_ctime_ns < self.saved_ns or not is_digestible
        ):
            return True
        return is_digestible and os.access(path, os.R_OK) and hash_file(path) == expected.sha256


def _is_staging_name(name: str) -> bool:
    return str(name).startswith(STAGING_PREFIX) and "/" not in name


def _parse_files(files: Any) -> dict[str, FileRecord]:
    return {name: FileRecord(*row) for name, row in dict(files).items() if is_contained(name)}


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Exclude other hepmill processes from `directory`, if its file system supports locks."""
    path = directory / LOCK_FILE
    while True:
        with path.open("a") as handle:
            try:
                fcntl.flock(handle, fcntl.LOCK_EX)
            except OSError as error:
                if error.errno not in LOCKING_UNSUPPORTED:
                    raise
            is_current = False  # the previous holder unlinks the file that it locked
            with suppress(FileNotFoundError):
                is_current = os.path.samestat(path.stat(), os.fstat(handle.fileno()))
            if is_current:
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                return

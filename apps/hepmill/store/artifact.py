"""The published output of one task: its files, and a manifest that describes them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from hepmill.store.atomic import read_json
from hepmill.store.filenames import MANIFEST_FILE
from hepmill.store.hashing import hash_file, hash_json

CHECKSUM_FIELD = "checksum"


class ManifestFile(TypedDict):
    """One file of an artifact, as it was published."""

    bytes: int
    modified_ns: NotRequired[int]
    sha256: str


def compute_checksum(manifest: dict[str, Any]) -> str:
    """Return the digest of `manifest` without its checksum field."""
    return hash_json(manifest | {CHECKSUM_FIELD: None})


def has_valid_checksum(manifest: dict[str, Any]) -> bool:
    """Return whether `manifest` matches its checksum. Manifests from before 0.4.0 have none."""
    return CHECKSUM_FIELD not in manifest or manifest[CHECKSUM_FIELD] == compute_checksum(manifest)


@dataclass(frozen=True)
class Artifact[R]:
    """A finished task's `directory`. `parse_result` converts its JSON result to the type `R`."""

    directory: Path
    parse_result: Callable[[Any], Any] = field(default=dict, compare=False, repr=False)

    @functools.cached_property
    def manifest(self) -> dict[str, Any]:
        return dict(read_json(self.directory / MANIFEST_FILE))

    @functools.cached_property
    def result(self) -> R:
        return self.parse_result(self.manifest["result"])

    @property
    def files(self) -> dict[str, ManifestFile]:
        return self.manifest["files"]

    def with_result_parser[T](self, parse_result: Callable[[Any], T]) -> "Artifact[T]":
        """Return this artifact with its result converted by `parse_result`."""
        artifact = Artifact[T](self.directory, parse_result)
        if "manifest" in vars(self):  # avoids a second read
            vars(artifact)["manifest"] = self.manifest
        return artifact

    def is_intact(self, *, rehash: bool = False, file_name: str | None = None) -> bool:
        """Return whether all files, or only `file_name` if it is one, match the manifest.

        A file with an unchanged modification time is hashed only if `rehash` is set. An I/O error
        propagates, because it does not show that the artifact is corrupt.
        """
        try:
            if not has_valid_checksum(self.manifest):
                return False
            names = [file_name] if file_name and file_name in self.files else self.files
            return all(self._matches_manifest(name, rehash) for name in names)
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return False

    def _matches_manifest(self, file_name: str, rehash: bool) -> bool:
        path = self.directory / file_name
        expected = self.files[file_name]
        status = path.stat()
        if status.st_size != expected["bytes"]:
            return False
        if not rehash and status.st_mtime_ns == expected.get("modified_ns"):
            return True
        return hash_file(path) == expected["sha256"]

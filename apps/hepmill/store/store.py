"""The content-addressed store of artifacts. It is the only record of which tasks are finished."""

import errno
import json
import os
import shutil
import tempfile
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from hepmill.errors import HepmillError
from hepmill.paths import get_home_directory
from hepmill.store.artifact import CHECKSUM_FIELD, Artifact, ManifestFile, compute_checksum
from hepmill.store.atomic import write_json, write_text
from hepmill.store.filenames import LOG_FILE, MANIFEST_FILE, METADATA_FILES, TASK_FILE
from hepmill.store.hashing import hash_file, hash_text

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Store:
    """The artifacts, card snapshots and unpublished attempts under `root`."""

    root: Path

    @classmethod
    def open_default(cls) -> Self:
        """Return the store in `HEPMILL_HOME`."""
        return cls((get_home_directory() / f"store-v{FORMAT_VERSION}").resolve())

    def get_artifact(self, key: str) -> Artifact:
        """Return the artifact of the task `key`, which need not exist."""
        return Artifact(self.root / "tasks" / key[:2] / key)

    def get_verified_artifact(self, key: str, file_name: str | None = None) -> Artifact:
        """Return the artifact of `key` after hashing its files, or only `file_name`.

        A corrupt artifact is discarded, so that the next run rebuilds it.
        """
        artifact = self.get_artifact(key)
        if not artifact.is_intact(rehash=True, file_name=file_name):
            self.discard_artifact(key)
            raise HepmillError(
                f"{artifact.directory}: is corrupt or missing. Run again to rebuild it."
            )
        return artifact

    def list_keys(self) -> set[str]:
        """Return the keys of all artifacts, intact or not."""
        prefixes = (self.root / "tasks").glob("*")
        return {key for prefix in prefixes for key in os.listdir(prefix)}  # noqa: PTH208

    def get_card_path(self, digest: str) -> Path:
        """Return the path of the card snapshot whose text has `digest`."""
        return self.root / "cards" / digest

    def snapshot_card(self, text: str) -> None:
        """Store a card's `text` by its digest, so that a later edit cannot reach a queued task."""
        path = self.get_card_path(hash_text(text))
        if not (path.exists() and hash_file(path) == path.name):
            write_text(path, text)

    def create_attempt(self, key: str) -> Path:
        """Return a new staging directory for `key`. A failed task leaves its log there."""
        parent = self.root / "attempts"
        parent.mkdir(parents=True, exist_ok=True)
        directory = Path(tempfile.mkdtemp(prefix=f"{key}-", dir=parent))
        directory.chmod(parent.stat().st_mode)
        return directory

    def list_attempts(self) -> dict[str, Path]:
        """Return the latest unpublished staging directory of each key."""
        attempts = []
        for directory in (self.root / "attempts").glob("*-*"):
            with suppress(FileNotFoundError):  # published concurrently
                attempts.append((directory.stat().st_mtime, directory))
        return {directory.name.partition("-")[0]: directory for _, directory in sorted(attempts)}

    def publish_artifact(self, staging_directory: Path, manifest: dict[str, Any]) -> None:
        """Write `manifest` into `staging_directory`, and rename that to its key's artifact."""
        manifest = manifest | {"format": FORMAT_VERSION, "files": _sync_files(staging_directory)}
        # The checksum covers the JSON round trip, in which numeric keys sort as strings.
        manifest = json.loads(json.dumps(manifest))
        manifest[CHECKSUM_FIELD] = compute_checksum(manifest)
        write_json(staging_directory / MANIFEST_FILE, manifest)
        (staging_directory / TASK_FILE).unlink(missing_ok=True)
        log_path = staging_directory / LOG_FILE
        if log_path.exists() and not log_path.stat().st_size:
            log_path.unlink()  # clusters have inode quotas

        artifact = self.get_artifact(manifest["key"])
        artifact.directory.parent.mkdir(parents=True, exist_ok=True)
        if artifact.directory.exists() and not artifact.is_intact(rehash=True):
            self.discard_artifact(manifest["key"])
        try:
            staging_directory.rename(artifact.directory)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            shutil.rmtree(staging_directory)  # a concurrent run published the same key first

    def quarantine_artifact(self, key: str) -> Path:
        """Move the artifact of `key` to the returned path, by a rename that needs no disk space."""
        destination = self.root / "attempts" / f"{key}-{uuid.uuid4().hex[:8]}"
        destination.parent.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):  # moved concurrently
            self.get_artifact(key).directory.rename(destination)
        return destination

    def discard_artifact(self, key: str) -> None:
        """Delete the artifact of `key`. No reader sees it partly deleted."""
        shutil.rmtree(self.quarantine_artifact(key), ignore_errors=True)


def _sync_files(directory: Path) -> dict[str, ManifestFile]:
    """Flush the output files in `directory` to disk, and return their manifest records."""
    files = {}
    for path in sorted(directory.rglob("*")):
        name = path.relative_to(directory).as_posix()
        if path.is_file() and name not in METADATA_FILES:
            with path.open("rb") as stream:
                os.fsync(stream.fileno())
            status = path.stat()
            files[name] = ManifestFile(
                bytes=status.st_size, modified_ns=status.st_mtime_ns, sha256=hash_file(path)
            )
    return files

"""Store a program's working directory in an artifact, and restore it in another task."""

import tarfile
from pathlib import Path

from hepmill.store.artifact import Artifact
from hepmill.store.context import TaskContext

ARCHIVE_FILE = "directory.tar.gz"


def store_directory(context: TaskContext, name: str) -> None:
    """Archive the directory `name` of the scratch directory of `context` as its output."""
    with tarfile.open(context.output_directory / ARCHIVE_FILE, "w:gz", compresslevel=1) as archive:
        archive.add(context.scratch_directory / name, name)


def restore_directory(artifact: Artifact, scratch_directory: Path) -> None:
    """Extract the directory that `store_directory` wrote to `artifact` into `scratch_directory`."""
    with tarfile.open(artifact.directory / ARCHIVE_FILE) as archive:
        archive.extractall(scratch_directory, filter="tar")

"""A run's output directory: which of its files are hepmill's, and how they are replaced."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from hepmill.errors import InputError
from hepmill.report.file_names import RESULTS_JSON
from hepmill.store.atomic import read_json, write_json
from hepmill.store.output_directory import OutputDirectory, StoredFile, supersede_all
from hepmill.workflow.migration import migrate_file_list
from hepmill.workflow.output_names import EXPORT_DIRECTORY, RUN_GROUP

EXPORT_FORMATS = ("parquet", "csv", "pyhf", "hepdata")

logger = logging.getLogger(__name__)


class ResultsDirectory(OutputDirectory):
    """A run's `directory`, with `force` and `inputs` as in `OutputDirectory`.

    A new run supersedes all files of the earlier one, except those in `retained_digests`.
    """

    def __init__(
        self, directory: Path, *, force: bool = False, inputs: Iterable[Path] = ()
    ) -> None:
        self.retained_digests: Mapping[str, str] = {}  # by file name
        super().__init__(
            directory,
            RUN_GROUP,
            force=force,
            inputs=inputs,
            supersedes=lambda name, digest: self.retained_digests.get(name) != digest,
            marker=RESULTS_JSON,
        )
        migrate_file_list(directory)

    def has_successful_run(self) -> bool:
        """Return whether the directory holds results of a run in which no task failed."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            return not read_json(self.directory / RESULTS_JSON)["tasks"]["failed"]
        return bool(self.get_digests())

    def write_results(self, files: Mapping[str, StoredFile], summary: object) -> None:
        """Copy `files`, so that no edit reaches the store, and write `summary` as results.json."""
        with self.stage_files(files) as staging_directory:
            write_json(staging_directory / RESULTS_JSON, summary)

    def remove_stale_exports(self) -> None:
        """Delete the unedited default exports, if `write_results` has changed their sources."""
        if not self.changed_names - {RESULTS_JSON}:
            return
        directory = self.directory / EXPORT_DIRECTORY
        for export_format in EXPORT_FORMATS:
            export = open_export_directory(directory, export_format)
            if not export.get_digests():
                continue
            subject = f"The {export_format} export in {directory} is of the earlier results"
            try:
                with export.stage_files():
                    pass  # an empty export supersedes all files of the earlier one
            except InputError:
                logger.warning("%s. It was kept, because it has been edited.", subject)
            else:
                logger.info("%s, and was deleted. Run `hepmill export` again.", subject)


def open_export_directory(
    directory: Path, export_format: str, *, force: bool = False, inputs: Iterable[Path] = ()
) -> OutputDirectory:
    """Return `directory` for an export that supersedes the earlier one in `export_format`.

    `force` and `inputs` are as in `OutputDirectory`.
    """
    return OutputDirectory(
        directory, f"export-{export_format}", force=force, inputs=inputs, supersedes=supersede_all
    )

"""The publication of a run's results in its output directory."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

from hepmill.config.scan import build_scan_points
from hepmill.config.study import ResolvedStudy
from hepmill.phases import PHASES
from hepmill.planning.graph import Plan
from hepmill.report.file_names import RESULTS_JSON, list_report_files
from hepmill.report.summary import RunSummary
from hepmill.store.output_directory import OutputConflictError, StoredFile
from hepmill.workflow.output_names import MODELS_DIRECTORY, get_feature_name, is_feature_name
from hepmill.workflow.outputs import list_model_directories
from hepmill.workflow.results_directory import ResultsDirectory

logger = logging.getLogger(__name__)


class Publisher:
    """Replaces the results in `output_directory` with those of a run of `study`.

    `force` permits replacing the user's files, but never one of `inputs`.
    """

    def __init__(
        self, study: ResolvedStudy, output_directory: Path, *, force: bool, inputs: Iterable[Path]
    ) -> None:
        self._study = study
        self._output = ResultsDirectory(output_directory, force=force, inputs=inputs)

    def has_models(self) -> bool:
        """Return whether the output directory contains a directory of trained models."""
        return (self._output.directory / MODELS_DIRECTORY).is_dir()

    def list_published_digests(self) -> dict[str, str]:
        """Return, by file name, the digests of the earlier results that are unchanged."""
        return self._output.list_intact_digests()

    def list_other_samples(self) -> list[str]:
        """Return the samples outside this run whose features an earlier run published."""
        settings = self._study.settings
        digests = self._output.get_digests()
        return [
            name
            for name in (*build_scan_points(settings.signal), *settings.backgrounds)
            if name not in self._study.samples and get_feature_name(name) in digests
        ]

    def retain_features(self, digests: Mapping[str, str]) -> None:
        """Keep the published features of each sample in `digests`, if they have that digest."""
        self._output.retained_digests = {
            get_feature_name(name): digest for name, digest in digests.items()
        }

    def check_writable(self, until: str, plan: Plan | None) -> None:
        """Raise an InputError if a run to the phase `until` would overwrite the user's files.

        The directories of the models in `plan` are checked too, if it is given.
        """
        study = self._study
        names = {RESULTS_JSON}  # a superset of what the run will write
        if PHASES.index(until) >= PHASES.index("features"):
            names.update(map(get_feature_name, study.samples))
        if plan:
            for directory in list_model_directories(plan):
                for path in (self._output.directory / directory).glob("[!.]*"):
                    if not path.is_dir():
                        names.add(f"{directory}/{path.name}")
        if until == "report":
            selection = study.selection
            names |= list_report_files(
                study.point_names, study.methods, selection.regions, len(selection.features)
            )
        self._output.check_writable(names)

    def publish_results(self, files: Mapping[str, StoredFile], summary: RunSummary) -> bool:
        """Publish `files` and `summary`, and return whether they replaced the earlier results.

        The partial results of a failed run replace neither a successful run's nor the user's files.
        """
        has_failed = summary.tasks.failed > 0
        if has_failed:
            if self._output.has_successful_run():
                return False
            self._output.force = False
        try:
            self._output.write_results(files, summary.model_dump(mode="json"))
        except OutputConflictError as error:
            if has_failed:
                return False
            raise OutputConflictError(
                f"{error}\nAll tasks are finished and stored, so none will run again."
            ) from None
        self._output.remove_stale_exports()
        return True

    def log_deleted_features(self) -> None:
        """Log the other samples' feature files that `publish_results` deleted as out of date."""
        run_names = set(map(get_feature_name, self._study.samples))
        deleted_names = sorted(filter(is_feature_name, self._output.changed_names - run_names))
        if not deleted_names:
            return
        subject = str(self._output.directory / deleted_names[0])
        if len(deleted_names) > 1:
            subject += f" and {len(deleted_names) - 1} more"
        logger.info(
            "Deleted %s: the study no longer gives those features. Run those samples again.",
            subject,
        )

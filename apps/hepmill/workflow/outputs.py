"""The finished products of a run: its summary, and its files in the store."""

import functools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from hepmill.config.study import ResolvedStudy
from hepmill.contracts.base import Result, StageSpec
from hepmill.contracts.events import COLLECT
from hepmill.contracts.inference import INFER
from hepmill.contracts.report import SampleNotes
from hepmill.events.normalisation import compute_cross_section_fb
from hepmill.planning.graph import Plan
from hepmill.planning.samples import SamplePlan
from hepmill.report.remarks import list_remarks
from hepmill.report.summary import (
    RunSummary,
    SampleRow,
    SignificanceSummary,
    TaskCounts,
    summarise_generated_sample,
    summarise_sample,
    summarise_significances,
)
from hepmill.store.artifact import Artifact
from hepmill.store.filenames import ALL_POINTS, FEATURES_FILE, MODEL_DIRECTORY
from hepmill.store.output_directory import StoredFile
from hepmill.store.store import Store
from hepmill.store.task import Task
from hepmill.versions import HEPMILL_VERSION
from hepmill.workflow.output_names import MODELS_DIRECTORY, get_feature_name
from hepmill.workflow.refinement import RunScope


def list_model_directories(plan: Plan) -> dict[str, Task]:
    """Return the training tasks of `plan` by their directories, relative to the output's."""
    directories = {}
    for (point, method), folds in plan.training_tasks.items():
        for fold_index, task in enumerate(folds):
            point_directory = point if task.sample == point else ALL_POINTS
            directories[f"{MODELS_DIRECTORY}/{point_directory}/{method}/fold-{fold_index}"] = task
    return directories


class _ArtifactFile(NamedTuple):
    """The file `name` in `artifact`."""

    artifact: Artifact
    name: str


class RunOutputs:
    """Those `targets` of `plan` whose artifacts are intact in `store`."""

    def __init__(self, plan: Plan, targets: Iterable[Task], store: Store) -> None:
        self._plan = plan
        artifacts = {task.key: store.get_artifact(task.key) for task in targets}
        self._artifacts = {key: item for key, item in artifacts.items() if item.is_intact()}

    @functools.cached_property
    def stored_files(self) -> dict[str, StoredFile]:
        """The files to publish, by their names in the output directory."""
        return {
            output_name: StoredFile(artifact.directory / name, artifact.files[name]["sha256"])
            for output_name, (artifact, name) in self._artifact_files.items()
        }

    def find_corrupt_keys(self, published_digests: Mapping[str, str]) -> set[str]:
        """Return the keys of corrupt files, among those that differ from `published_digests`."""
        return {
            artifact.manifest["key"]
            for output_name, (artifact, name) in self._artifact_files.items()
            if published_digests.get(output_name) != self.stored_files[output_name].sha256
            and not artifact.is_intact(rehash=True, file_name=name)
        }

    def summarise_run(
        self, scope: RunScope, notes: Mapping[str, SampleNotes], task_counts: TaskCounts
    ) -> RunSummary:
        """Return the summary of a run of `scope`, with the samples' `notes` and `task_counts`."""
        study = scope.planner.study
        planners = scope.planner.sample_planners
        samples = {
            name: row.model_copy(update={"generator": planners[name].generator_name})
            for name, sample in self._plan.samples.items()
            if (row := self._summarise_sample(sample, notes[name]))
        }
        remarks = list_remarks(samples, study.selection.why_tags_are_drawn)
        summary = RunSummary(
            hepmill_version=HEPMILL_VERSION,
            versions=scope.planner.toolchain.versions,
            study=study.name,
            scale=study.scale,
            seed=study.settings.seed,
            luminosity_ifb=study.settings.collider.luminosity_ifb,
            points={name: study.samples[name].point for name in study.point_names},
            samples=samples,
            significances=self._summarise_significances(study),
            remarks=[*scope.outcome.remarks, *remarks],
            tasks=task_counts,
        )
        return summary.model_copy(update=scope.outcome.summary_fields)

    @functools.cached_property
    def _artifact_files(self) -> dict[str, _ArtifactFile]:
        """The source of each file, by its name in the output directory."""
        files = {}
        for sample_name, sample in self._plan.samples.items():
            if artifact := self._artifacts.get(sample.features.key):
                files[get_feature_name(sample_name)] = _ArtifactFile(artifact, FEATURES_FILE)
        for directory, task in list_model_directories(self._plan).items():
            if artifact := self._artifacts.get(task.key):
                for name in artifact.files:
                    output_name = name.replace(MODEL_DIRECTORY, directory, 1)
                    files[output_name] = _ArtifactFile(artifact, name)
        report_task = self._plan.report_task
        if report_task and (artifact := self._artifacts.get(report_task.key)):
            files |= {name: _ArtifactFile(artifact, name) for name in artifact.files}
        return files

    def _summarise_sample(self, sample: SamplePlan, notes: SampleNotes) -> SampleRow | None:
        """Return the summary of the last phase of `sample` that is a target, if it is finished."""
        if features := self._artifacts.get(sample.features.key):
            return summarise_sample(features, notes)
        is_simulated = any(task.key in self._artifacts for task in sample.simulation_tasks)
        tasks = sample.simulation_tasks if is_simulated else sample.generation_tasks
        if not tasks or any(task.key not in self._artifacts for task in tasks):
            return None
        chunks = [self._artifacts[task.key] for task in tasks]
        cross_section = compute_cross_section_fb(
            map(self._read_result, tasks),
            COLLECT.read_parameters(sample.features),
        )
        return summarise_generated_sample(chunks, cross_section.value, cross_section.error, notes)

    def _read_result(self, task: Task) -> Result:
        assert isinstance(task.stage, StageSpec)
        return task.stage.read_result(self._artifacts[task.key])

    def _summarise_significances(self, study: ResolvedStudy) -> list[SignificanceSummary]:
        methods = study.methods
        group_names = list(study.background_groups)
        significances = []
        for (point, method), task in self._plan.inference_tasks.items():
            if artifact := self._artifacts.get(task.key):
                region = methods[method].region_label
                significances += summarise_significances(
                    point, method, region, INFER.read_result(artifact), group_names
                )
        return significances

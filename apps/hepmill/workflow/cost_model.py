"""The CPU time and disk space of a task, extrapolated from similar tasks of a trial."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hepmill.contracts.events import COLLECT
from hepmill.contracts.generation import GENERATE
from hepmill.contracts.inference import INFER
from hepmill.contracts.madgraph import DECAY, EDIT, GRIDRUN
from hepmill.contracts.nlo import NLO_GENERATE
from hepmill.contracts.report import REPORT
from hepmill.contracts.training import SCORE, TRAIN
from hepmill.execution.builder import ArtifactBuilder
from hepmill.formats.features import read_features
from hepmill.learn.examples import compute_example_limit
from hepmill.physics.weights import WeightSums
from hepmill.planning.graph import Plan, Planner
from hepmill.store.artifact import Artifact
from hepmill.store.filenames import FEATURES_FILE
from hepmill.store.task import Task, walk_graph

TASK_START_SECONDS = 0.7  # of the Python interpreter, whatever the size of the task
COLLECT_FRACTION_PER_CHUNK = 0.05  # of a one-chunk `collect` task; the rest is its start-up
ANY_POINT = ""
VARIABLE_SIZE_STAGES = (GENERATE, GRIDRUN, NLO_GENERATE, DECAY, EDIT, REPORT)


class CostEstimate(NamedTuple):
    """The CPU time of a task, and the size of its artifact."""

    cpu_seconds: float
    disk_bytes: float


class _TaskKind(NamedTuple):
    """What tasks of similar cost have in common."""

    stage_name: str
    sample_name: str  # or ANY_POINT
    method_name: str  # empty before the stage `train`


class _ChunkRows(NamedTuple):
    """The selected rows of one chunk: the sums of their absolute weights, and their number."""

    sums: WeightSums
    row_count: int


class _DatasetSize(NamedTuple):
    """The training examples of one fold and the rows of all folds, as counts or as ratios."""

    examples: float
    rows: float


def get_manifest_cost(manifest: Mapping[str, Any]) -> CostEstimate:
    """Return the cost in `manifest`. Bundled events took no CPU time here."""
    cpu_seconds = 0 if manifest.get("shipped") else manifest["cpu_seconds"]
    return CostEstimate(cpu_seconds, sum(file["bytes"] for file in manifest["files"].values()))


class CostModel:
    """Estimates the tasks of `plan` from the `trial_targets` of `trial`.

    `planner` has created both plans, and `builder` has built the trial.
    """

    def __init__(
        self,
        planner: Planner,
        builder: ArtifactBuilder,
        plan: Plan,
        trial: Plan,
        trial_targets: Iterable[Task],
    ) -> None:
        self._planner = planner
        self._builder = builder
        self._point_names = set(planner.study.point_names)
        self._background_names = planner.study.background_names
        self._method_names = _map_method_names(plan) | _map_method_names(trial)
        self._trial_tasks: dict[_TaskKind, list[Task]] = defaultdict(list)
        self._artifacts: dict[str, Artifact] = {}
        for task in walk_graph(trial_targets):
            if builder.is_stored(task.key) and task not in builder.bundled_events:
                self._artifacts[task.key] = builder.store.get_artifact(task.key)
                for kind in self._list_kinds(task):
                    self._trial_tasks[kind].append(task)
        self._chunk_rows = {
            name: self._read_chunk_rows(sample.features) for name, sample in trial.samples.items()
        }

    def estimate_cost(self, task: Task) -> CostEstimate:
        """Return the measured cost of `task` if it is finished, and otherwise an extrapolation."""
        if self._builder.is_stored(task.key):
            return get_manifest_cost(self._builder.store.get_artifact(task.key).manifest)
        if task in self._builder.bundled_events:
            manifest = self._builder.bundled_events.manifests[task.key]
            return CostEstimate(0, get_manifest_cost(manifest).disk_bytes)
        for kind in self._list_kinds(task):
            if kind in self._trial_tasks:
                return self._extrapolate_cost(task, self._trial_tasks[kind])
        return CostEstimate(task.cost_seconds, 0)  # a pilot

    def _list_kinds(self, task: Task) -> list[_TaskKind]:
        """Return the kinds of `task`, the most specific first."""
        kind = _TaskKind(task.stage.name, task.sample, self._method_names.get(task.key, ""))
        if task.sample in self._point_names:
            return [kind, kind._replace(sample_name=ANY_POINT)]
        return [kind]

    def _read_chunk_rows(self, features: Task) -> _ChunkRows:
        path = self._builder.store.get_artifact(features.key).directory / FEATURES_FILE
        weights = np.abs(read_features(path, ["weight"])["weight"])
        return _ChunkRows(WeightSums.from_weights(weights), len(weights))

    def _extrapolate_cost(self, task: Task, trial_tasks: list[Task]) -> CostEstimate:
        """Return the mean cost of `trial_tasks`, scaled in the part that grows with the input."""
        artifacts = [self._artifacts[item.key] for item in trial_tasks]
        seconds, size = np.mean([get_manifest_cost(item.manifest) for item in artifacts], axis=0)
        trial_task = trial_tasks[0]
        if task.stage is COLLECT:
            chunk_count = len(task.inputs)
            time_factor = 1 + COLLECT_FRACTION_PER_CHUNK * (chunk_count - 1)
            return CostEstimate(seconds * time_factor, size * chunk_count)
        if task.stage is TRAIN:
            growth = self._compute_training_growth(task, trial_task)
            fit_seconds = np.mean([TRAIN.read_result(item).fit_seconds or 0 for item in artifacts])
            return CostEstimate(seconds + fit_seconds * (growth - 1), size)
        if task.stage is SCORE:
            growth = self._compute_growth(task.sample, trial_task.sample).rows
            results = map(SCORE.read_result, artifacts)
            scoring_seconds = np.mean([result.scoring_seconds or 0 for result in results])
            return CostEstimate(seconds + scoring_seconds * (growth - 1), size * growth)
        if task.stage is INFER:
            growth = self._compute_growth(task.sample, trial_task.sample).rows
            return CostEstimate(seconds + max(seconds - TASK_START_SECONDS, 0) * (growth - 1), size)
        if task.files or task.stage in VARIABLE_SIZE_STAGES:
            growth = task.cost_seconds / trial_task.cost_seconds
            return CostEstimate(seconds * growth, size * growth)
        return CostEstimate(seconds, size)

    def _compute_training_growth(self, task: Task, trial_task: Task) -> float:
        """Return the ratio of the training examples of `task` to those of `trial_task`."""
        input_names = (item.sample for item in trial_task.inputs.values())
        trial_point = next(name for name in input_names if name in self._point_names)
        point = task.sample if task.sample in self._point_names else trial_point
        point_ratio = _count_training_points(task) / _count_training_points(trial_task)
        return self._compute_growth(point, trial_point).examples * point_ratio

    def _compute_growth(self, point: str, trial_point: str) -> _DatasetSize:
        """Return the ratio of the dataset at `point` to the trial's, which is at `trial_point`."""
        trial_names = [trial_point, *self._background_names]
        planners = self._planner.sample_planners
        chunk_counts = [planners[name].chunk_count for name in (point, *self._background_names)]
        trial_size = self._compute_dataset_size(trial_names, [1] * len(trial_names))
        full_size = self._compute_dataset_size(trial_names, chunk_counts)
        return _DatasetSize(
            full_size.examples / max(trial_size.examples, 1),
            full_size.rows / max(trial_size.rows, 1),
        )

    def _compute_dataset_size(
        self, trial_names: Sequence[str], chunk_counts: Sequence[int]
    ) -> _DatasetSize:
        """Return the size of `chunk_counts` chunks of `trial_names`, of which one is the signal."""
        fold_count = self._planner.study.settings.statistics.folds
        training_fraction = (fold_count - 2) / fold_count  # one fold tests, and one validates
        samples = [
            (self._chunk_rows[name], chunk_count)
            for name, chunk_count in zip(trial_names, chunk_counts, strict=True)
        ]
        total_examples = 0.0
        total_rows = 0
        for class_samples in (samples[:1], samples[1:]):  # the signal, and all backgrounds
            # The weights are in fb, so more chunks leave their sum and divide their squares' sum.
            sums = WeightSums(
                sum(chunk.sums.weight_sum for chunk, _ in class_samples),
                sum(chunk.sums.weight_square_sum / count for chunk, count in class_samples),
            )
            row_count = sum(chunk.row_count * count for chunk, count in class_samples)
            example_limit = compute_example_limit(training_fraction * sums.effective_count)
            total_examples += min(example_limit, training_fraction * row_count)
            total_rows += row_count
        return _DatasetSize(total_examples, total_rows)


def _count_training_points(task: Task) -> int:
    return len(TRAIN.read_parameters(task).points)


def _map_method_names(plan: Plan) -> dict[str, str]:
    """Return the method of each `train`, `score` and `infer` task in `plan`, by task key."""
    method_names: dict[str, str] = {}
    for (_, method), folds in plan.training_tasks.items():
        for task in folds:
            method_names.setdefault(task.key, method)
    for (_, method), inference in plan.inference_tasks.items():
        method_names.setdefault(inference.key, method)
        # A method of kind "best" reads other methods' scores, so a score takes its models' method.
        for scoring in (task for task in inference.inputs.values() if task.stage is SCORE):
            models = [task for task in scoring.inputs.values() if task.stage is TRAIN]
            classifier = next(method_names[task.key] for task in models if task.key in method_names)
            for task in (scoring, *models):
                method_names.setdefault(task.key, classifier)
    return method_names

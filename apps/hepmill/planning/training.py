"""The tasks that train classifiers and score events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hepmill.config import schema
from hepmill.config.expressions import list_referenced_columns
from hepmill.config.methods import MethodInstance
from hepmill.config.scan import SIGNAL
from hepmill.config.selection import REGION_COLUMN
from hepmill.config.study import ResolvedStudy
from hepmill.contracts.training import (
    SCORE,
    SCORE_BATCH_FUNCTION,
    TRAIN,
    TRAIN_BATCH_FUNCTION,
    ClassifierParameters,
    ScoreInputs,
    ScoreParameters,
    TrainInputs,
    TrainParameters,
)
from hepmill.errors import InputError
from hepmill.learn.backends.base import ClassifierBackend
from hepmill.learn.backends.registry import get_backend
from hepmill.learn.folds import PAPER_SPLIT, FoldSplit, list_cross_validation_splits
from hepmill.planning.gpu_costs import GpuCostModel
from hepmill.planning.samples import SamplePlan
from hepmill.store.filenames import PLUGIN_CARD
from hepmill.store.seeds import derive_seed
from hepmill.store.task import Batching, Task
from hepmill.toolchain.python import get_library_version

COMMON_LIBRARIES = ("scikit-learn",)  # whose versions are in the key of every training task
COST_EXPONENT = 0.7  # of a parameterised model's training time in the number of points


@dataclass(frozen=True)
class _Classifier:
    """A trainable method of the study, as its back end sees it."""

    name: str
    instance: MethodInstance
    backend: ClassifierBackend[Any]
    parameters: ClassifierParameters
    input_expressions: list[str]
    excluded_points: Sequence[str]

    def create_batching(self, function: str, max_cpu_size: int) -> Batching | None:
        """Group all of this method's tasks for `function`, since they share an architecture."""
        if not self.backend.can_use_gpu:
            return None
        return Batching(function, f"{function} {self.name}", max_cpu_size)


@dataclass(frozen=True)
class _ModelTasks:
    """The training tasks of one method for one point, or for the whole scan."""

    folds: list[Task]
    split: Task | None


class TrainingPlanner:
    """Plans the `train` and `score` tasks of `study`, from the tasks of its `samples`."""

    def __init__(self, study: ResolvedStudy, samples: Mapping[str, SamplePlan]) -> None:
        self.study = study
        self.samples = samples
        self._point_names = [name for name in study.point_names if name in samples]
        self._background_names = study.background_names
        self._methods = study.methods
        self._classifiers = {
            name: self._resolve_classifier(name, instance, instance.method)
            for name, instance in self._methods.items()
            if isinstance(instance.method, schema.TrainableMethod)
        }
        self._model_tasks: dict[tuple[str, str], _ModelTasks] = {}

    def get_point_values(self, point_name: str, expressions: Sequence[str]) -> dict[str, float]:
        """Return the values at `point_name` of the scanned parameters that `expressions` read."""
        names = set(list_referenced_columns(expressions)) - self.study.selection.features.keys()
        point = self.study.samples[point_name].point
        return {name: value for name, value in point.items() if name in names}

    def list_feature_tasks(self, point_name: str) -> list[Task]:
        """Return the `collect` tasks of the signal `point_name` and then of each background."""
        return [self.samples[name].features for name in (point_name, *self._background_names)]

    def plan_folds(self, point_name: str, method_name: str) -> list[Task]:
        """Return the `train` task of each fold; none if `method_name` is fixed at `point_name`."""
        if method_name not in self._classifiers:
            return []
        if get_fixed_cuts(self._methods[method_name].method, point_name) is not None:
            return []
        return list(self._plan_models(point_name, self._classifiers[method_name]).folds)

    def plan_scoring(self, point_name: str, method_name: str) -> Task:
        """Return the `score` task of `point_name` with the trainable method `method_name`."""
        classifier = self._classifiers[method_name]
        models = self._plan_models(point_name, classifier)
        parameters = ScoreParameters(
            point=self.get_point_values(point_name, classifier.input_expressions),
            region_columns=list_region_columns(classifier.instance),
        )
        inputs = ScoreInputs.link_tasks(
            samples=self.list_feature_tasks(point_name),
            fold_models=models.folds,
            split_model=models.split,
        )
        costs = GpuCostModel(
            classifier.parameters, len(classifier.input_expressions), len(self._point_names)
        )
        return SCORE.create_task(
            point_name,
            parameters,
            inputs,
            detail=method_name,
            can_use_gpu=classifier.backend.can_use_gpu,
            uses_keras=classifier.backend.uses_keras,
            batching=classifier.create_batching(SCORE_BATCH_FUNCTION, 1),
            estimate_gpu_saving=costs.estimate_scoring_saving,
        )

    def _resolve_classifier(
        self, name: str, instance: MethodInstance, method: schema.TrainableMethod
    ) -> _Classifier:
        backend = get_backend(instance.method.kind)
        parameters = backend.select_parameters(method)
        spec = backend.input_spec(parameters, list(self.study.settings.signal.scan))
        return _Classifier(name, instance, backend, parameters, spec.expressions, method.left_out)

    def _plan_models(self, point_name: str, classifier: _Classifier) -> _ModelTasks:
        """Return the tasks of `classifier` for `point_name`; all share a parameterised one's."""
        sample_name = SIGNAL if classifier.parameters.parameterised else point_name
        if (sample_name, classifier.name) not in self._model_tasks:
            tasks = self._create_model_tasks(sample_name, classifier)
            self._model_tasks[sample_name, classifier.name] = tasks
        return self._model_tasks[sample_name, classifier.name]

    def _list_training_points(self, sample_name: str, classifier: _Classifier) -> list[str]:
        if not classifier.parameters.parameterised:
            return [sample_name]
        names = [name for name in self._point_names if name not in classifier.excluded_points]
        if not names:
            raise InputError(
                f"methods.{classifier.name}.left_out: {list(classifier.excluded_points)} leaves no "
                "point of this run to train on. Remove one from it, or add a point to the run."
            )
        return names

    def _create_model_tasks(self, sample_name: str, classifier: _Classifier) -> _ModelTasks:
        settings = self.study.settings
        backend = classifier.backend
        fold_count = settings.statistics.folds
        point_names = self._list_training_points(sample_name, classifier)
        expressions = classifier.input_expressions
        points = [self.get_point_values(name, expressions) for name in point_names]
        sample_plans = [self.samples[name] for name in (*point_names, *self._background_names)]
        inputs = TrainInputs.link_tasks(samples=[plan.training_features for plan in sample_plans])
        libraries = (*COMMON_LIBRARIES, *backend.libraries)

        task_count = fold_count + 1 if settings.statistics.paper_protocol else fold_count
        if not classifier.parameters.parameterised:
            task_count *= len(self._point_names)
        costs = GpuCostModel(classifier.parameters, len(expressions), task_count, len(points))

        def create_task(model_index: int, split: FoldSplit) -> Task:
            parameters = TrainParameters(
                classifier=classifier.parameters,
                input_expressions=expressions,
                points=points,
                fold_count=split.fold_count,
                test_folds=split.test_folds,
                validation_folds=split.validation_folds,
                fold_seed=derive_seed(settings.seed, "", "folds"),
                seed=derive_seed(settings.seed, sample_name, "train", model_index),
                region_columns=list_region_columns(classifier.instance),
            )
            return TRAIN.create_task(
                sample_name,
                parameters,
                inputs,
                detail=f"{classifier.name} {split.label}",
                cost_seconds=backend.typical_training_seconds * len(points) ** COST_EXPONENT,
                can_use_gpu=backend.can_use_gpu,
                uses_keras=backend.uses_keras,
                batching=classifier.create_batching(
                    TRAIN_BATCH_FUNCTION, backend.max_cpu_batch_size
                ),
                estimate_gpu_saving=costs.estimate_training_saving,
                cards={PLUGIN_CARD: self.study.selection.plugin_card}
                if backend.uses_plugin
                else {},
                versions={library: get_library_version(library) for library in libraries},
            )

        splits = list_cross_validation_splits(fold_count)
        fold_tasks = [create_task(index, split) for index, split in enumerate(splits)]
        if settings.statistics.paper_protocol and not classifier.instance.is_fit:
            return _ModelTasks(fold_tasks, create_task(fold_count, PAPER_SPLIT))
        return _ModelTasks(fold_tasks, None)


def get_fixed_cuts(method: schema.AnyMethod, point_name: str) -> list[str] | None:
    """Return the cuts that `method` applies at `point_name`, or None if it is trained there."""
    if isinstance(method, schema.CountingMethod):
        return method.cuts
    if isinstance(method, schema.CutsMethod):
        return method.fixed.get(point_name)
    return None


def list_region_columns(instance: MethodInstance) -> list[str]:
    """Return the feature-file columns that mark the regions of `instance`."""
    return [REGION_COLUMN.format(region) for region in instance.regions]

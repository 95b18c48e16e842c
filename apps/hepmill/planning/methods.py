"""The tasks that take the samples' features to significances."""

from collections.abc import Mapping

from hepmill.config.methods import MethodInstance
from hepmill.config.scan import SIGNAL
from hepmill.config.schema import BestMethod, StatisticsConfig
from hepmill.config.study import ResolvedStudy
from hepmill.contracts.inference import INFER, InferInputs, InferParameters, StatisticsParameters
from hepmill.planning.samples import SamplePlan
from hepmill.planning.training import TrainingPlanner, get_fixed_cuts, list_region_columns
from hepmill.store.seeds import derive_seed
from hepmill.store.task import Task
from hepmill.toolchain.python import get_library_version


class MethodPlanner:
    """Plans the training and inference tasks of a study's methods."""

    def __init__(self, study: ResolvedStudy, samples: Mapping[str, SamplePlan]) -> None:
        """`samples` has the plans of the backgrounds of `study`, and of the points to analyse."""
        self._study = study
        self._training = TrainingPlanner(study, samples)
        self._statistics = select_statistics(study.settings.statistics)
        self._background_names = list(study.background_names)
        groups = study.background_groups
        self._group_names = list(groups)
        # Sample 0 is the signal.
        group_indices = {
            name: index for index, members in enumerate(groups.values(), 1) for name in members
        }
        self._sample_of_source = [0, *(group_indices[name] for name in self._background_names)]

    def plan_folds(self, point: str, method_name: str) -> list[Task]:
        """Return the training task of each fold of `method_name` at `point`, if it is trained."""
        return self._training.plan_folds(point, method_name)

    def plan_inference(self, point: str, method_name: str) -> Task:
        """Return the task that computes the significances of `method_name` at `point`."""
        settings = self._study.settings
        instance = self._study.methods[method_name]
        fixed_cuts = get_fixed_cuts(instance.method, point)
        classifier_names = _list_classifiers(method_name, instance) if fixed_cuts is None else []
        parameters = InferParameters(
            statistics=self._statistics,
            luminosity_ifb=settings.collider.luminosity_ifb,
            fixed_cuts=fixed_cuts,
            is_fit=instance.is_fit,
            # The name of a single classifier would only stop two methods from sharing this task.
            classifier_names=[""] if len(classifier_names) == 1 else classifier_names,
            point_values=self._training.get_point_values(point, fixed_cuts or []),
            sample_names=[SIGNAL, *self._group_names],
            background_names=self._background_names,
            sample_of_source=self._sample_of_source,
            seed=derive_seed(settings.seed, point, "resample"),
            reference_selected_fb=None if instance.regions else self._get_reference_fb(point),
            regions=list(instance.regions),
            region_columns=list_region_columns(instance),
        )
        inputs = InferInputs.link_tasks(
            sources=self._training.list_feature_tasks(point),
            scores=[self._training.plan_scoring(point, name) for name in classifier_names],
        )
        versions = {"pyhf": get_library_version("pyhf")}
        return INFER.create_task(point, parameters, inputs, detail=method_name, versions=versions)

    def _get_reference_fb(self, point: str) -> list[float] | None:
        """Return the published selected cross sections of `point` and each group, if all exist."""
        cross_sections = self._study.reference_values.cross_sections
        selected_fb = []
        for name in (point, *self._group_names):
            published = cross_sections.get(name)
            if published is None or published.selected_fb is None:
                return None
            selected_fb.append(published.selected_fb)
        return selected_fb


def select_statistics(config: StatisticsConfig) -> StatisticsParameters:
    """Return the keys of `config` that enter the key of an inference task."""
    return StatisticsParameters(
        systematics=config.systematics,
        fold_count=config.folds,
        min_background_events=config.min_background_events,
        min_effective_events=config.min_effective_events,
        max_bin_count=config.bins,
        normalisations=config.normalisations,
        includes_test_split=config.paper_protocol,
    )


def _list_classifiers(method_name: str, instance: MethodInstance) -> list[str]:
    """Return the methods whose scores the `instance` called `method_name` reads."""
    if isinstance(instance.method, BestMethod):
        return list(dict.fromkeys(instance.method.among))
    return [method_name]

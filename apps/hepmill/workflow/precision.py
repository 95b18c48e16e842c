"""`--precision`: add chunks where they most reduce the significances' MC statistical uncertainty.

The classifiers remain those trained on the scale's events. Every choice follows from stored
results and a fixed cost model, so a resumed run takes the same steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hepmill.config.study import ResolvedStudy
from hepmill.contracts.events import COLLECT, SELECT
from hepmill.contracts.inference import CROSS_VALIDATED, INFER, SignificanceRow
from hepmill.errors import InputError
from hepmill.physics.allocation import allocate_chunks
from hepmill.pilots.costs import estimate_chunk_cost
from hepmill.planning.graph import Plan
from hepmill.report.summary import PrecisionOutcome, sum_cpu_time
from hepmill.store.task import Task
from hepmill.workflow.adaptive import AdaptiveOutcome, ChunkRequest, PlanExtension, RoundResults

DEFAULT_BUDGET_FACTOR = 10  # times the CPU time of the scale's events
VARIANCE_MARGIN = 0.9  # without it, a run would approach its target over many rounds
# The fraction of the target variance that the samples may use, however much the training takes.
MIN_SAMPLE_VARIANCE_FRACTION = 0.25
MIN_EVENT_FACTOR = 2  # by which the backgrounds grow if a significance is missing
MIN_IMPORTANCE_SAMPLED_CHUNKS = 3  # the pilot for them costs about one chunk
MAX_ROUNDS = 20


@dataclass(frozen=True)
class _Variances:
    """The variance of each significance, as a fraction of Z²."""

    labels: list[str]
    by_sample: sparse.csr_array  # [significance, extensible sample]
    irreducible: np.ndarray  # by any chunk; infinite if no number of events gives a significance
    has_z: np.ndarray

    @property
    def relative_errors(self) -> np.ndarray:
        return np.where(self.has_z, np.sqrt(self.by_sample.sum(1) + self.irreducible), np.inf)

    @property
    def worst_index(self) -> int:
        return int(self.relative_errors.argmax())


class _ChunkCosts(NamedTuple):
    """For each extensible sample: its number of chunks, and the cost of one chunk."""

    chunk_counts: np.ndarray
    modelled_costs: np.ndarray  # independent of the machine
    measured_seconds: np.ndarray


@dataclass(frozen=True)
class PrecisionStrategy:
    """Adds chunks until every `z_error` is at most `relative_error` times its `z`.

    `budget_hours` limits the added CPU time. None selects `DEFAULT_BUDGET_FACTOR`.
    """

    relative_error: float
    budget_hours: float | None = None

    def __post_init__(self) -> None:
        if not 0 < self.relative_error < 1:
            raise InputError(
                f"precision={self.relative_error:g} (--precision) is {100 * self.relative_error:g}%"
                " of Z, but must be between 0 and 100%. Give it as 10% or 0.1."
            )

    def select_initial_points(self, study: ResolvedStudy) -> Sequence[str]:
        """Return all points of `study`."""
        return study.point_names

    def list_required_tasks(self, study: ResolvedStudy, plan: Plan) -> list[Task]:
        """Return the final inferences, the features and each sample's last chunk in `plan`."""
        return [
            *_select_final_inferences(study, plan).values(),
            *(sample.features for sample in plan.samples.values()),
            *(sample.selection_tasks[-1] for sample in plan.samples.values()),
        ]

    def propose(self, results: RoundResults) -> PlanExtension:
        """Return the chunks that remove the most excess variance in `results` for their cost."""
        if len(results.extensions) >= MAX_ROUNDS:
            return PlanExtension()
        variances = self._compute_variances(results)
        remaining_seconds = self._compute_budget_seconds(results) - results.added_cpu_seconds
        chunk_counts = self._allocate_chunks(results, variances, remaining_seconds)
        requests = [
            ChunkRequest(name, count, _plan_importance_pilot(results, name, count))
            for name, count in chunk_counts.items()
        ]
        counts_text = ", ".join(f"{count} of {name}" for name, count in chunk_counts.items())
        message = f"{_format_largest_error(variances)} Adding chunks: {counts_text}."
        return PlanExtension(requests, message=message)

    def summarise_rounds(self, results: RoundResults) -> AdaptiveOutcome:
        """Return whether `results` reach the precision and, if not, why.

        The note is a parameter of the `report` task, so rewording it changes that task's key.
        """
        variances = self._compute_variances(results)
        largest_error = float(variances.relative_errors[variances.worst_index])
        is_reached = largest_error <= self.relative_error
        verdict = "reached"
        if not is_reached:
            verdict = f"NOT reached: {self._explain_shortfall(results, variances)}"
        note = (
            f"The precision of {100 * self.relative_error:g}% was {verdict}. "
            f"{_format_largest_error(variances)}"
        )
        outcome = PrecisionOutcome(
            requested=self.relative_error,
            is_reached=is_reached,
            largest_error=largest_error if variances.has_z[variances.worst_index] else None,
            round_count=len(results.extensions),
            cpu_seconds=results.added_cpu_seconds,
            note=note,
        )
        return AdaptiveOutcome([note], {"precision": outcome})

    def _explain_shortfall(self, results: RoundResults, variances: _Variances) -> str:
        worst_index = variances.worst_index
        is_irreducible = variances.irreducible[worst_index] >= self.relative_error**2
        if is_irreducible or not self._allocate_chunks(results, variances, np.inf):
            # No budget would help.
            if not variances.has_z[worst_index]:
                return "the table of yields says what stops it"
            cause = (
                "the scatter from training is too large; train on more events, with a larger scale"
            )
            if len(_list_extensible_samples(results)) < len(results.plan.samples):
                return f"files are too small, or {cause}"
            return cause
        if len(results.extensions) == MAX_ROUNDS:
            return f"{MAX_ROUNDS} rounds were not enough"
        budget_hours = self._compute_budget_seconds(results) / 3600
        return f"the budget of {budget_hours:.3g} CPU-hours does not buy it"

    def _compute_budget_seconds(self, results: RoundResults) -> float:
        if self.budget_hours:
            return 3600 * self.budget_hours
        costs = _compute_chunk_costs(results, results.initial_plan)
        return DEFAULT_BUDGET_FACTOR * costs.chunk_counts @ costs.measured_seconds

    def _allocate_chunks(
        self, results: RoundResults, variances: _Variances, budget_seconds: float
    ) -> dict[str, int]:
        """Return the positive numbers of chunks to add within `budget_seconds`, by sample."""
        target_variance = self.relative_error**2
        sample_targets = np.maximum(
            target_variance - variances.irreducible, MIN_SAMPLE_VARIANCE_FRACTION * target_variance
        )
        if (variances.by_sample.sum(1) <= sample_targets).all():
            return {}
        costs = _compute_chunk_costs(results, results.plan)
        added_counts = allocate_chunks(
            variances.by_sample,
            VARIANCE_MARGIN * sample_targets,
            costs.chunk_counts,
            costs.modelled_costs,
            costs.measured_seconds,
            budget_seconds,
        )
        names = _list_extensible_samples(results)
        return {name: int(count) for name, count in zip(names, added_counts, strict=True) if count}

    def _compute_variances(self, results: RoundResults) -> _Variances:
        sample_indices = {name: i for i, name in enumerate(_list_extensible_samples(results))}
        labels: list[str] = []
        irreducible: list[float] = []
        has_z: list[bool] = []
        # The matrix is sparse because a significance depends on only one point of the scan.
        entries: dict[tuple[int, int], float] = {}
        for (point, method), task in _select_final_inferences(results.study, results.plan).items():
            for row in INFER.read_result(results.store.get_artifact(task.key)).rows:
                if row.protocol != CROSS_VALIDATED:
                    continue
                by_sample, other_variance = self._split_variance(results, point, row)
                file_variances = []
                for name, variance in by_sample.items():
                    if name in sample_indices:
                        entries[len(labels), sample_indices[name]] = variance
                    else:
                        file_variances.append(variance)
                labels.append(f"{method} at {point}, {row.systematic:.0%} systematic")
                irreducible.append(other_variance + sum(file_variances))
                has_z.append(bool(row.z))
        coordinates = tuple(np.array(list(entries), dtype=int).reshape(-1, 2).T)
        shape = (len(labels), len(sample_indices))
        matrix = sparse.csr_array((list(entries.values()), coordinates), shape, float)
        return _Variances(labels, matrix, np.array(irreducible), np.array(has_z))

    def _split_variance(
        self, results: RoundResults, point: str, row: SignificanceRow
    ) -> tuple[dict[str, float], float]:
        """Return the variance of `row` at `point` over Z²: each sample's part, and the rest."""
        background_names = results.study.background_names
        if row.z and row.variances:
            fractions = np.array(row.variances.by_source) / row.z**2
            by_sample = dict(zip((point, *background_names), fractions, strict=True))
            return by_sample, row.variances.training / row.z**2
        if not row.more_events_factor:
            return {}, np.inf
        # Too few events pass for a significance, so use the errors of the selected cross sections.
        feature_tasks = (results.plan.samples[name].features for name in background_names)
        squared_errors = np.square(
            [
                COLLECT.read_result(results.store.get_artifact(task.key)).selected_error_fb
                for task in feature_tasks
            ]
        )
        fractions = squared_errors / (squared_errors.sum() or 1)
        variance = max(row.more_events_factor, MIN_EVENT_FACTOR) * self.relative_error**2
        return dict(zip(background_names, variance * fractions, strict=True)), 0


def _select_final_inferences(study: ResolvedStudy, plan: Plan) -> dict[tuple[str, str], Task]:
    """Return the inference tasks in `plan` of `statistics.final`, or of all methods."""
    method_names = study.settings.statistics.final or list(study.methods)
    return {
        (point, method): task
        for (point, method), task in plan.inference_tasks.items()
        if method in method_names
    }


def _list_extensible_samples(results: RoundResults) -> list[str]:
    planners = results.planner.sample_planners
    return [name for name, planner in planners.items() if planner.capabilities.can_add_chunks]


def _compute_chunk_costs(results: RoundResults, plan: Plan) -> _ChunkCosts:
    chunk_counts = []
    modelled_costs = []
    measured_seconds = []
    for name in _list_extensible_samples(results):
        sample = plan.samples[name]
        chunk_count = len(sample.selection_tasks)
        last_chunk = results.store.get_artifact(sample.selection_tasks[-1].key)
        cpu_time = sum_cpu_time([results.store.get_artifact(sample.features.key)], 0)
        chunk_counts.append(chunk_count)
        modelled_costs.append(estimate_chunk_cost(SELECT.read_result(last_chunk)))
        measured_seconds.append(cpu_time.cpu_seconds / chunk_count)
    return _ChunkCosts(*np.array([chunk_counts, modelled_costs, measured_seconds], dtype=float))


def _plan_importance_pilot(
    results: RoundResults, sample_name: str, chunk_count: int
) -> Task | None:
    """Return the pilot task for `chunk_count` more chunks of `sample_name`, if they merit one.

    A background gets at most one such pilot, which all of its later chunks use too.
    """
    for extension in results.extensions:
        for request in extension.chunks:
            if request.sample_name == sample_name and request.pilot_task:
                return request.pilot_task
    study = results.study
    pilot = results.pilots.get(sample_name)
    is_thinned = pilot and pilot.select_plan(study.settings.fast_path).trees
    is_background = sample_name in study.background_names
    if not (pilot and is_thinned and is_background) or chunk_count < MIN_IMPORTANCE_SAMPLED_CHUNKS:
        return None
    inference_tasks = list(_select_final_inferences(study, results.plan).values())
    sample_planner = results.planner.sample_planners[sample_name]
    sample_plan = results.plan.samples[sample_name]
    return sample_planner.plan_importance_pilot(pilot, sample_plan, inference_tasks)


def _format_largest_error(variances: _Variances) -> str:
    index = variances.worst_index
    label = variances.labels[index]
    if not variances.has_z[index]:
        return f"There is no significance for {label}."
    return f"The largest error is {variances.relative_errors[index]:.1%}, for {label}."

"""The protocol and the registry of adaptive strategies, which extend a plan from its results.

A strategy holds no state and builds nothing. `workflow.refinement` builds the tasks that it
requires, passes it their results, and applies its extension, until the extension is empty.
"""

import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from hepmill.config.pilots import Pilot
from hepmill.config.study import ResolvedStudy
from hepmill.errors import InputError
from hepmill.planning.graph import Plan, Planner
from hepmill.store.store import Store
from hepmill.store.task import Task

# By the option that enables it, each strategy's class, which takes that option's value and
# `budget_hours`. A module is imported only when its strategy is used.
STRATEGIES = {
    "precision": "hepmill.workflow.precision:PrecisionStrategy",
}


@dataclass(frozen=True)
class ChunkRequest:
    """A request for `chunk_count` more chunks of the sample `sample_name`.

    If `pilot_task` is set, it is built first, and the chunks are importance-sampled with its plan.
    """

    sample_name: str
    chunk_count: int
    pilot_task: Task | None = None


@dataclass(frozen=True)
class PlanExtension:
    """The `chunks` and the scan points `point_names` to add, with a `message` for the log."""

    chunks: Sequence[ChunkRequest] = ()
    point_names: Sequence[str] = ()
    message: str = ""

    @property
    def is_empty(self) -> bool:
        return not (self.chunks or self.point_names)


@dataclass(frozen=True)
class RoundResults:
    """The state after a round. `store` holds the strategy's required tasks of both plans."""

    study: ResolvedStudy  # with all points of the scale, simulated or not
    planner: Planner  # of the points in `plan`
    pilots: Mapping[str, Pilot]  # of the samples in `plan`
    plan: Plan
    initial_plan: Plan
    extensions: Sequence[PlanExtension]  # those that lead from `initial_plan` to `plan`
    added_cpu_seconds: float  # of the tasks that `initial_plan` does not contain
    store: Store


@dataclass(frozen=True)
class AdaptiveOutcome:
    """A strategy's `remarks` for the report, and the `summary_fields` it sets in `RunSummary`."""

    remarks: Sequence[str] = ()
    summary_fields: Mapping[str, object] = field(default_factory=dict)


class AdaptiveStrategy(Protocol):
    """A rule that adds chunks or scan points to a run. All methods are pure functions."""

    def select_initial_points(self, study: ResolvedStudy) -> Sequence[str]:
        """Return the points of `study` that the first round simulates."""

    def list_required_tasks(self, study: ResolvedStudy, plan: Plan) -> list[Task]:
        """Return the tasks in `plan`, a plan of `study`, whose results `propose` reads."""

    def propose(self, results: RoundResults) -> PlanExtension:
        """Return what to add after `results`. An empty extension ends the rounds."""

    def summarise_rounds(self, results: RoundResults) -> AdaptiveOutcome:
        """Return the outcome, from the `results` of the last round."""


def create_strategy(
    *, budget_hours: float | None = None, **options: object
) -> AdaptiveStrategy | None:
    """Return the strategy whose entry in `options` is not None, or None if there is none.

    `budget_hours` limits the CPU time that the strategy adds.
    """
    enabled = {name: value for name, value in options.items() if value is not None}
    if len(enabled) > 1:
        raise InputError(f"{' and '.join(enabled)} cannot be combined. Set only one of them.")
    if budget_hours is not None:
        if not enabled:
            required = " or ".join(f"{name} (--{name})" for name in STRATEGIES)
            raise InputError(
                f"budget_hours={budget_hours:g} (--budget) requires {required}, which is not set."
            )
        if not budget_hours > 0:
            raise InputError(
                f"budget_hours={budget_hours:g} (--budget) must be a positive number of CPU-hours."
            )
    if not enabled:
        return None
    name, value = enabled.popitem()
    return pkgutil.resolve_name(STRATEGIES[name])(value, budget_hours)

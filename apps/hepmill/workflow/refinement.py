"""The rounds of an adaptive run: build the required tasks, ask the strategy, extend the plan."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field

from hepmill.config.pilots import Pilot
from hepmill.execution.builder import ArtifactBuilder
from hepmill.pilots.results import read_pilot
from hepmill.planning.graph import AddedPilots, Plan, Planner
from hepmill.store.task import Task, walk_graph
from hepmill.workflow.adaptive import (
    AdaptiveOutcome,
    AdaptiveStrategy,
    ChunkRequest,
    PlanExtension,
    RoundResults,
)
from hepmill.workflow.pilots import PilotManager

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunScope:
    """What a run covers: the points of `planner` and the chunks of `added_pilots`.

    `outcome` is that of the strategy that chose them.
    """

    planner: Planner
    added_pilots: AddedPilots = field(default_factory=dict)
    outcome: AdaptiveOutcome = field(default_factory=AdaptiveOutcome)


class Refinement:
    """One execution of `strategy` on the study of `planner`, using `pilots` and `builder`."""

    def __init__(
        self,
        strategy: AdaptiveStrategy,
        planner: Planner,
        pilots: PilotManager,
        builder: ArtifactBuilder,
    ) -> None:
        self._strategy = strategy
        self._scale_planner = planner
        self._pilots = pilots
        self._builder = builder
        self._planner = planner.select_points(strategy.select_initial_points(planner.study))
        self._added_pilots: dict[str, list[Pilot | None]] = {}
        self._extensions: list[PlanExtension] = []
        self._initial_keys: set[str] = set()
        self._added_cpu_seconds: dict[str, float] = {}  # by task key

    @property
    def scope(self) -> RunScope:
        return RunScope(self._planner, self._added_pilots)

    def run_rounds(self) -> RunScope:
        """Extend the plan until the strategy proposes nothing or a task fails.

        The pilots of the initial `scope` must exist, and the builder must be recording a run.
        """
        study = self._scale_planner.study
        initial_plan = plan = self._create_plan()
        self._initial_keys = {task.key for task in walk_graph(plan.list_targets("infer"))}
        while not self._builder.failures:
            self._build_tasks(self._strategy.list_required_tasks(study, plan))
            if self._builder.failures:
                break
            results = RoundResults(
                study=study,
                planner=self._planner,
                pilots=self._pilots.active_pilots,
                plan=plan,
                initial_plan=initial_plan,
                extensions=tuple(self._extensions),
                added_cpu_seconds=sum(self._added_cpu_seconds.values()),
                store=self._builder.store,
            )
            extension = self._strategy.propose(results)
            if extension.is_empty:
                outcome = self._strategy.summarise_rounds(results)
                return RunScope(self._planner, self._added_pilots, outcome)
            self._apply_extension(extension)
            plan = self._create_plan()
        return self.scope

    def _create_plan(self) -> Plan:
        plan = self._planner.plan_simulation(self._pilots.active_pilots, self._added_pilots)
        return self._planner.plan_methods(plan)

    def _apply_extension(self, extension: PlanExtension) -> None:
        if extension.message:
            logger.info(extension.message)
        self._extensions.append(extension)
        if extension.point_names:
            point_names = {*self._planner.study.point_names, *extension.point_names}
            self._planner = self._scale_planner.select_points(point_names)
            self._pilots.build_pilots(self._pilots.plan_missing_pilots(self._planner))
        self._build_tasks(request.pilot_task for request in extension.chunks if request.pilot_task)
        if self._builder.failures:
            return
        for request in extension.chunks:
            chunk_pilots = [self._read_pilot(request)] * request.chunk_count
            self._added_pilots.setdefault(request.sample_name, []).extend(chunk_pilots)

    def _read_pilot(self, request: ChunkRequest) -> Pilot | None:
        """Return the pilot of the chunks in `request`, or None for their sample's pilot."""
        if not request.pilot_task:
            return None
        pilot = read_pilot(self._builder.store.get_artifact(request.pilot_task.key))
        return pilot if pilot.plan.trees else None  # without trees it favours no event

    def _build_tasks(self, tasks: Iterable[Task]) -> None:
        """Build `tasks`, and count the CPU time of those outside the initial plan.

        A reused task counts too, so that a resumed run takes the same steps.
        """
        targets = list(tasks)
        self._builder.build_targets(targets)
        for task in walk_graph(targets, stop=lambda task: task.key in self._initial_keys):
            if task.key not in self._initial_keys and self._builder.is_stored(task.key):
                manifest = self._builder.store.get_artifact(task.key).manifest
                self._added_cpu_seconds[task.key] = manifest["cpu_seconds"]

"""The task graph of a study."""

import resource
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import psutil

from hepmill.config.pilots import Pilot
from hepmill.config.schema import TrainableMethod
from hepmill.config.study import ResolvedStudy
from hepmill.contracts.report import SampleNotes
from hepmill.errors import InputError
from hepmill.generation.files import reject_duplicate_files
from hepmill.phases import PHASES
from hepmill.planning.methods import MethodPlanner
from hepmill.planning.report import plan_report
from hepmill.planning.samples import SamplePlan, SamplePlanner, build_seed_tables
from hepmill.store.seeds import SeedTable
from hepmill.store.task import Task
from hepmill.toolchain.programs import Toolchain

# The three tasks of a chunk take 4.5 kB when planned, and a little more when executed.
BYTES_PER_CHUNK = 6000
STARTUP_BYTES = 600_000_000
MIN_PLAN_BYTES = STARTUP_BYTES // 10  # permitted under any memory limit

type AddedPilots = Mapping[str, Sequence[Pilot | None]]
"""By sample, the pilot of each chunk beyond the scale's. None selects the sample's pilot."""


@dataclass(frozen=True)
class Plan:
    """A study's tasks. Training and inference tasks are keyed by point name and method name."""

    samples: Mapping[str, SamplePlan]
    training_tasks: Mapping[tuple[str, str], list[Task]] = field(default_factory=dict)
    inference_tasks: Mapping[tuple[str, str], Task] = field(default_factory=dict)
    report_task: Task | None = None

    def list_targets(self, until: str) -> list[Task]:
        """Return the tasks whose artifacts a run needs if it stops after the phase `until`.

        The dependencies of a stored target may be missing from the store.
        """
        if until == "generate":
            return [task for sample in self.samples.values() for task in sample.generation_tasks]
        if until == "simulate":
            return [task for sample in self.samples.values() for task in sample.simulation_tasks]
        tasks = [sample.features for sample in self.samples.values()]
        tasks += [task for folds in self.training_tasks.values() for task in folds]
        tasks += self.inference_tasks.values()
        if self.report_task:
            tasks.append(self.report_task)
        phases = PHASES[: PHASES.index(until) + 1]
        return [task for task in tasks if task.stage.phase in phases]


class Planner:
    """Creates the tasks of `study` for the programs of `toolchain`."""

    def __init__(self, study: ResolvedStudy, toolchain: Toolchain) -> None:
        self.study = study
        self.toolchain = toolchain
        # The sample planners share this dict, which can be filled only from their chunk counts.
        self._seed_tables: dict[str, SeedTable] = {}
        self.sample_planners = {
            name: SamplePlanner(study, sample, toolchain, self._seed_tables)
            for name, sample in study.samples.items()
        }
        self._assign_seeds({})
        event_files = {name: planner.event_files for name, planner in self.sample_planners.items()}
        reject_duplicate_files(study, event_files)

    def select_points(self, point_names: Collection[str]) -> Planner:
        """Return a planner for `point_names` and all backgrounds. Their seeds are unchanged."""
        selected_names = {*point_names, *self.study.background_names}
        if selected_names >= self.study.samples.keys():
            return self
        return Planner(_select_samples(self.study, selected_names), self.toolchain)

    def check_methods(self) -> None:
        """Raise any InputError of `plan_methods`, from one chunk of as few points as possible."""
        all_points = self.study.point_names
        point_names = all_points[:1]
        for method in self.study.settings.methods.values():
            if isinstance(method, TrainableMethod):  # a parameterised one needs a point to train on
                point_names += [name for name in all_points if name not in method.left_out][:1]
        samples = {
            name: self.sample_planners[name].plan_tasks(None, max_chunk_count=1)
            for name in {*point_names, *self.study.background_names}
        }
        self.plan_methods(Plan(samples), all_points[:1])

    def plan_simulation(
        self, pilots: Mapping[str, Pilot], added_pilots: AddedPilots | None = None
    ) -> Plan:
        """Return the tasks up to each sample's features, given `pilots` and `added_pilots`."""
        added_pilots = added_pilots or {}
        if any(added_pilots.values()):
            self._assign_seeds(added_pilots)
        self._check_memory()
        samples = {
            name: planner.plan_tasks(pilots.get(name), added_pilots=added_pilots.get(name, ()))
            for name, planner in self.sample_planners.items()
        }
        return Plan(samples)

    def plan_methods(self, plan: Plan, point_names: Sequence[str] | None = None) -> Plan:
        """Return `plan` with every method's tasks at `point_names`, by default all points.

        A parameterised classifier is trained on all points in `plan`.
        """
        planner = MethodPlanner(self.study, plan.samples)
        method_names = list(self.study.methods)
        training_tasks = {}
        inference_tasks = {}
        for point in self.study.point_names if point_names is None else point_names:
            for method in method_names:
                training_tasks[point, method] = planner.plan_folds(point, method)
                inference_tasks[point, method] = planner.plan_inference(point, method)
        return replace(plan, training_tasks=training_tasks, inference_tasks=inference_tasks)

    def plan_report(
        self, plan: Plan, notes: Mapping[str, SampleNotes], remarks: Sequence[str] = ()
    ) -> Plan:
        """Return `plan` with a report task, which shows `remarks` and the samples in `notes`."""
        study = _select_samples(self.study, notes)
        report_task = plan_report(
            study,
            {name: plan.samples[name].features for name in study.samples},
            plan.inference_tasks,
            self.toolchain.versions,
            notes,
            self._seed_tables,
            remarks,
        )
        return replace(plan, report_task=report_task)

    def _assign_seeds(self, added_pilots: AddedPilots) -> None:
        chunk_counts = {
            name: planner.chunk_count + len(added_pilots.get(name, ()))
            for name, planner in self.sample_planners.items()
        }
        self._seed_tables |= build_seed_tables(self.study, chunk_counts)

    def _check_memory(self) -> None:
        """Raise an InputError if the plan cannot fit in the memory of this process."""
        chunk_count = sum(planner.chunk_count for planner in self.sample_planners.values())
        plan_bytes = chunk_count * BYTES_PER_CHUNK
        available_bytes = psutil.virtual_memory().total
        address_space_bytes, _ = resource.getrlimit(resource.RLIMIT_AS)
        if address_space_bytes != resource.RLIM_INFINITY:
            available_bytes = min(available_bytes, address_space_bytes - STARTUP_BYTES)
        if plan_bytes > max(available_bytes, MIN_PLAN_BYTES):
            required_gb = (STARTUP_BYTES + plan_bytes) / 1e9
            raise InputError(
                f"{self.study.path}: scales.{self.study.scale}: planning {chunk_count:,} chunks "
                f"takes about {required_gb:.1f} GB, more than this process may use. Raise "
                "chunk_events, run parts with --only, or raise the memory limit (`ulimit -v`)."
            )


def _select_samples(study: ResolvedStudy, sample_names: Collection[str]) -> ResolvedStudy:
    samples = {name: sample for name, sample in study.samples.items() if name in sample_names}
    return study if len(samples) == len(study.samples) else replace(study, samples=samples)

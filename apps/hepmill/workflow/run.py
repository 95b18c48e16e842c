"""The orchestration of a run: pilots, adaptive rounds, the remaining tasks, and publication."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Protocol

from hepmill.config.pilots import NO_PILOT
from hepmill.config.site import Site
from hepmill.config.study import ResolvedStudy
from hepmill.contracts.report import SampleNotes
from hepmill.errors import InputError
from hepmill.execution.builder import ArtifactBuilder
from hepmill.execution.bundled import BundledEvents
from hepmill.execution.directories import validate_directories
from hepmill.execution.records import RunRecord
from hepmill.phases import PHASES
from hepmill.planning.graph import Plan, Planner
from hepmill.report.summary import RunSummary, TaskCounts
from hepmill.store import gc_roots
from hepmill.store.filenames import FEATURES_FILE
from hepmill.store.task import Task, walk_graph
from hepmill.workflow.adaptive import AdaptiveStrategy
from hepmill.workflow.generator_choice import Fallbacks, log_generator_choices
from hepmill.workflow.input_files import list_input_files
from hepmill.workflow.madgraph_check import check_pending_tasks
from hepmill.workflow.outputs import RunOutputs
from hepmill.workflow.pilot_file import check_pilot_file
from hepmill.workflow.pilots import PilotManager, plan_pilots
from hepmill.workflow.publication import Publisher
from hepmill.workflow.refinement import Refinement, RunScope
from hepmill.workflow.validation import check_expressions


class StudyLoader(Protocol):
    """Loads a run's study again, with other samples."""

    def __call__(self, *, only: tuple[str, ...]) -> ResolvedStudy:
        """Return the study with the samples `only`."""


class Run:
    """A run of `study` on `site`, which stops after the phase `until`.

    `use_bundled_events` permits using the events that are bundled with the study, `strategy`
    extends the plan adaptively, and `force` permits replacing the user's files. `reload_study`
    lets `execute` keep the features of samples that `study` leaves out.
    """

    def __init__(
        self,
        study: ResolvedStudy,
        site: Site,
        until: str = "report",
        *,
        use_bundled_events: bool = True,
        strategy: AdaptiveStrategy | None = None,
        force: bool = False,
        reload_study: StudyLoader | None = None,
    ) -> None:
        check_expressions(study)
        self.site = site
        self.strategy = strategy
        self.force = force
        self._reload_study = reload_study
        bundled_events = BundledEvents(study.path, enabled=use_bundled_events)
        self.builder = ArtifactBuilder(site, bundled_events=bundled_events)
        self.builder.task_checks.append(
            lambda tasks: check_pending_tasks(study, self.builder.placement, tasks)
        )
        self._fallbacks = Fallbacks(self.builder.store)
        self.planner = self._fallbacks.apply(Planner(study, self.builder.placement.toolchain))
        self.pilots = PilotManager(study, self.builder, force=force)
        self.until = _limit_phase(study, until)
        self.is_truncated = self.until != until
        self.is_published = False  # whether `execute` has replaced the earlier results
        if strategy and not (self.includes_training and study.methods):
            raise InputError(
                "An adaptive run (--precision) requires significances, but this run has "
                f"until={self.until!r} and {len(study.methods)} methods. Run a signal point and "
                "all backgrounds with at least one method, beyond the stage `features`."
            )

    @property
    def study(self) -> ResolvedStudy:
        """The study, in which samples that have fallen back request MadGraph's generation."""
        return self.planner.study

    @property
    def includes_training(self) -> bool:
        return PHASES.index(self.until) > PHASES.index("features")

    @property
    def default_output_directory(self) -> Path:
        return Path("results") / f"{self.study.name}-{self.study.scale}"

    def create_plan(self, scope: RunScope | None = None) -> Plan:
        """Return the tasks of `scope`, by default of the scale.

        A sample that lacks a pilot is planned with one unthinned shower for each event.
        """
        scope = scope or RunScope(self.planner)
        plan = scope.planner.plan_simulation(self.pilots.active_pilots, scope.added_pilots)
        if not self.includes_training:
            return plan
        plan = scope.planner.plan_methods(plan)
        notes = self.collect_notes(plan, scope)
        return scope.planner.plan_report(plan, notes, scope.outcome.remarks)

    def collect_notes(self, plan: Plan, scope: RunScope | None = None) -> dict[str, SampleNotes]:
        """Return the notes on each sample in `plan`, which is a plan of `scope`."""
        added_pilots = scope.added_pilots if scope else {}
        is_thinned = self.study.settings.fast_path.thinning
        has_truth_tagging = self.study.selection.tag_weights is not None
        notes = {}
        for name, sample in plan.samples.items():
            pilot = self.pilots.active_pilots.get(name, NO_PILOT)
            chunk_pilots = added_pilots.get(name, ())
            needs_detector = self.planner.sample_planners[name].capabilities.needs_detector
            notes[name] = SampleNotes(
                bundled_chunk_count=sum(
                    task in self.builder.bundled_events for task in sample.generation_tasks
                ),
                added_chunk_count=len(chunk_pilots),
                importance_sampled_chunk_count=sum(map(bool, chunk_pilots)),
                uses_file_tags=has_truth_tagging and not needs_detector,
                pilot_cpu_seconds=pilot.cpu_seconds,
                pilot_thinning_precision=pilot.thinning_precision if is_thinned else 1.0,
            )
        return notes

    def plan_missing_pilots(self, scope: RunScope | None = None) -> dict[str, Task]:
        """Return, by sample, the pilot tasks that must precede the simulation of `scope`."""
        if self.until == "generate":
            return {}
        return self.pilots.plan_missing_pilots(scope.planner if scope else self.planner)

    def list_targets(self, scope: RunScope | None = None) -> list[Task]:
        """Return the missing pilots and the targets of `scope`, by default of the scale."""
        pilot_tasks = self.plan_missing_pilots(scope).values()
        return [*pilot_tasks, *self.create_plan(scope).list_targets(self.until)]

    def create_record(self, output_directory: Path | None = None) -> RunRecord:
        """Check the work directories, and record the start of a run into `output_directory`."""
        validate_directories(self.builder.placement)
        return self.builder.create_record(
            study_path=str(self.study.path),
            study_name=self.study.name,
            scale=self.study.scale,
            output_directory=output_directory,
        )

    def require_success(self) -> None:
        """Raise a HepmillError if a task has failed."""
        self.builder.require_success()

    def build_tasks(self, tasks: list[Task]) -> None:
        """Build `tasks` and their missing dependencies, and publish nothing."""
        with self._record_without_output():
            self.builder.build_targets(tasks)

    def build_missing_pilots(self, sample_names: Collection[str]) -> None:
        """Build and save the missing pilots of `sample_names`. A failure raises a HepmillError."""
        missing_tasks = self.plan_missing_pilots()
        if tasks := {name: task for name, task in missing_tasks.items() if name in sample_names}:
            with self._record_without_output():
                self.pilots.build_pilots(tasks)
            self.require_success()

    def rebuild_pilots(self) -> None:
        """Build the pilots of all samples for the current cuts, and replace the saved ones."""
        tasks = plan_pilots(self.planner, self.study.samples)
        check_pilot_file(self.study.path, tasks, self.builder.store, force=self.force)
        with self._record_without_output():
            self.pilots.build_pilots(tasks, replace=True)

    def check_output(
        self, output_directory: Path, *, keep_other_samples: bool = False
    ) -> Publisher:
        """Return the publisher for `output_directory`, if publishing would lose no user's file.

        `keep_other_samples` retains the up-to-date features of samples outside this run.
        """
        inputs = list_input_files(self.study, self.site)
        publisher = Publisher(self.study, output_directory, force=self.force, inputs=inputs)
        if keep_other_samples:
            publisher.retain_features(self._find_feature_digests(publisher.list_other_samples()))
        has_models = self.includes_training and publisher.has_models()
        publisher.check_writable(self.until, self.create_plan() if has_models else None)
        return publisher

    def execute(
        self,
        output_directory: Path,
        *,
        keep_other_samples: bool = False,
        record: RunRecord | None = None,
    ) -> RunSummary:
        """Build all targets, publish them in `output_directory`, and return the summary.

        `keep_other_samples` is as in `check_output`, and `record` is that of a detached run.
        A failed task raises nothing: call `require_success` afterwards.
        """
        publisher = None
        if not record:
            # A rejected command leaves no record, but a detached run must report into its own.
            publisher = self.check_output(output_directory, keep_other_samples=keep_other_samples)
            record = self.create_record(output_directory)
        with self.builder.record_run(record, output_directory):
            publisher = publisher or self.check_output(
                output_directory, keep_other_samples=keep_other_samples
            )
            scope, plan = self._build_plan()
            targets = plan.list_targets(self.until)
            outputs = self._collect_outputs(plan, targets, publisher)
            summary = outputs.summarise_run(
                scope, self.collect_notes(plan, scope), self._count_tasks(targets)
            )
            self.is_published = publisher.publish_results(outputs.stored_files, summary)
            if keep_other_samples:
                publisher.log_deleted_features()
            self._update_gc_root(output_directory, keep_other_samples)
        return summary

    def _record_without_output(self) -> AbstractContextManager[None]:
        return self.builder.record_run(self.create_record())

    def _build_plan(self) -> tuple[RunScope, Plan]:
        """Build all targets, and return their scope and plan.

        A sample on which the fast generator fails starts again with MadGraph's generation.
        """
        while True:
            log_generator_choices(self.planner, self._fallbacks.causes)
            scope = self._determine_scope()
            plan = self.create_plan(scope)
            if not self.builder.failures:
                self.builder.build_targets(plan.list_targets(self.until))
            if not self._fall_back():
                return scope, plan

    def _fall_back(self) -> bool:
        """Switch the samples on which the fast generator has failed. Return whether any has."""
        if not self._fallbacks.record_failures(self.planner, self.builder.failures):
            return False
        self.planner = self._fallbacks.apply(self.planner)
        self.builder.failures.clear()  # an unrelated failure will recur
        return True

    def _determine_scope(self) -> RunScope:
        """Build the missing pilots, and run the rounds of the strategy if there is one."""
        refinement = None
        if self.strategy:
            refinement = Refinement(self.strategy, self.planner, self.pilots, self.builder)
        scope = refinement.scope if refinement else RunScope(self.planner)
        if pilot_tasks := self.plan_missing_pilots(scope):
            # Reject a site that cannot run the later tasks before the pilots use any CPU time.
            provisional_targets = self.list_targets(scope)
            self.builder.register_gc_roots(provisional_targets)
            self.builder.validate_site(self.builder.list_pending(provisional_targets))
            self.pilots.build_pilots(pilot_tasks)
        return refinement.run_rounds() if refinement else scope

    def _collect_outputs(self, plan: Plan, targets: list[Task], publisher: Publisher) -> RunOutputs:
        """Return the finished `targets` of `plan`, after rebuilding those with corrupt files."""
        outputs = RunOutputs(plan, targets, self.builder.store)
        corrupt_keys = outputs.find_corrupt_keys(publisher.list_published_digests())
        if not corrupt_keys:
            return outputs
        self.builder.rebuild_corrupt(corrupt_keys, targets)
        return RunOutputs(plan, targets, self.builder.store)

    def _count_tasks(self, targets: list[Task]) -> TaskCounts:
        executed_keys = self.builder.executed_keys
        reused_count = sum(
            task.key not in executed_keys and self.builder.is_done(task)
            for task in walk_graph(targets)
        )
        return TaskCounts(
            ran=len(executed_keys), reused=reused_count, failed=len(self.builder.failures)
        )

    def _update_gc_root(self, output_directory: Path, keep_other_samples: bool) -> None:
        """Only a complete run releases the artifacts of earlier runs into `output_directory`."""
        is_complete = self.until == PHASES[-1] and not (keep_other_samples or self.builder.failures)
        update_keys = gc_roots.replace_keys if is_complete else gc_roots.add_keys
        update_keys(self.builder.store, output_directory, self.builder.root_keys)

    def _find_feature_digests(self, sample_names: Sequence[str]) -> dict[str, str]:
        """Return the digest of each of `sample_names` whose up-to-date features are stored."""
        if not (self._reload_study and sample_names):
            return {}
        digests = {}
        with suppress(InputError):  # a sample that cannot be planned has no valid features
            other_run = Run(self._reload_study(only=tuple(sample_names)), self.site, "features")
            for name, sample in other_run.create_plan().samples.items():
                if self.builder.is_stored(sample.features.key):
                    artifact = self.builder.store.get_artifact(sample.features.key)
                    digests[name] = artifact.files[FEATURES_FILE]["sha256"]
        return digests


def _limit_phase(study: ResolvedStudy, until: str) -> str:
    """Return `until`, or at most "features" if `study` lacks a signal point or a background."""
    if study.point_names and len(study.background_names) == len(study.settings.backgrounds):
        return until
    return min(until, "features", key=PHASES.index)

"""The tasks of one sample that run Pythia or Delphes: pilots, showers and detector simulation."""

from dataclasses import dataclass

from hepmill.config.pilots import Pilot, ShowerPlan
from hepmill.config.samples import Sample
from hepmill.config.study import ResolvedStudy
from hepmill.contracts.simulation import (
    AIM,
    DETECT,
    EXTERNAL_EVENTS,
    PILOT,
    PYTHIA,
    ROUND_PREFIX,
    SIMULATE,
    DetectParameters,
    ImportancePilotInputs,
    ImportancePilotParameters,
    PilotInputs,
    PilotParameters,
    PythiaParameters,
    SimulateInputs,
    SimulateParameters,
    StoredShowerPlan,
)
from hepmill.generation.base import (
    PILOT_ROUND_COUNT,
    Capabilities,
    EventFile,
    EventGenerator,
    PartonChunk,
)
from hepmill.generation.files import build_file_counts
from hepmill.planning.cards import build_selection_card, build_simulation_cards
from hepmill.simulate.cards import (
    DELPHES_CARD,
    NO_EVENT_FILE,
    PLAN_CARD,
    ShowerCommand,
    format_plan_card,
)
from hepmill.simulate.delphes_pipe import build_delphes_command
from hepmill.simulate.shower import SHOWER_COMMAND_NAME
from hepmill.store.filenames import DETECTOR_FILE, EVENTS_FILE, SELECTION_CARD
from hepmill.store.seeds import derive_seed
from hepmill.store.task import Task, TaskOptions
from hepmill.toolchain.programs import Toolchain
from hepmill.toolchain.python import get_library_version

# Approximate costs, which order the queue and enter the estimate of the remaining time.
SHOWER_SECONDS = 0.009
EARLY_SHOWER_SECONDS = 0.0005


@dataclass(frozen=True)
class _ShowerSetup:
    """The cards and the cost that all chunks with one `pilot` share."""

    pilot: Pilot | None
    cards: dict[str, str]
    seconds_per_event: float


class SimulationPlanner:
    """Plans the simulation of `sample` in `study`, whose generator has `capabilities`."""

    def __init__(
        self, study: ResolvedStudy, sample: Sample, toolchain: Toolchain, capabilities: Capabilities
    ) -> None:
        self._study = study
        self._sample = sample
        self._toolchain = toolchain
        self._versions = toolchain.detector_versions
        self._cards = build_simulation_cards(
            study,
            sample.shower_card,
            sample.overlap_cut,
            needs_shower=capabilities.needs_shower or sample.has_pythia_process,
        )
        self._pipe_commands = (
            build_delphes_command(toolchain.delphes.version) if toolchain.is_piped else {}
        )
        self._latest_setup: _ShowerSetup | None = None

    def plan_shower(
        self,
        chunk: PartonChunk,
        pilot: Pilot | None,
        *,
        shower_seed: int,
        detector_seed: int,
        detail: str,
    ) -> Task:
        """Return the `simulate` task of `chunk`, with the shower plan of `pilot`."""
        setup = self._get_shower_setup(pilot)
        command = ShowerCommand(
            events_path=_get_events_path("events", chunk),
            shower_seed=shower_seed,
            detector_seed=detector_seed,
            output_path=f"output/{DETECTOR_FILE}",
        )
        return SIMULATE.create_task(
            self._sample.name,
            SimulateParameters(part_name=chunk.part_name, max_matched_jets=chunk.max_matched_jets),
            SimulateInputs.link_tasks(events=chunk.task),
            detail=detail,
            cost_seconds=2 + chunk.event_count * setup.seconds_per_event,
            files=self._cards.files,
            cards=setup.cards,
            commands={SHOWER_COMMAND_NAME: command.to_argv(), **self._pipe_commands},
            versions=self._versions,
        )

    def plan_pythia_events(
        self, event_count: int, *, shower_seed: int, detector_seed: int, detail: str
    ) -> Task:
        """Return the `pythia` task, which generates and simulates `event_count` events."""
        command = ShowerCommand(
            events_path=NO_EVENT_FILE,
            shower_seed=shower_seed,
            detector_seed=detector_seed,
            output_path=f"output/{DETECTOR_FILE}",
        )
        return PYTHIA.create_task(
            self._sample.name,
            PythiaParameters(event_count=event_count),
            detail=detail,
            cost_seconds=2 + event_count * SHOWER_SECONDS,
            files=self._cards.files,
            cards=self._get_shower_setup(None).cards,
            commands={SHOWER_COMMAND_NAME: command.to_argv(), **self._pipe_commands},
            versions=self._versions,
        )

    def plan_detection(self, file: EventFile, seed: int) -> Task:
        """Return the `detect` task of the HepMC `file`, with `seed` for Delphes."""
        summary = file.summary
        parameters = DetectParameters(
            file_digest=summary.digest,
            file_counts=build_file_counts(summary),
            file_format=summary.format,
            nominal_weight_index=summary.nominal_weight_index,
            seed=seed,
            stored_leaves=self._cards.detector_requirements.stored_leaves,
        )
        return DETECT.create_task(
            self._sample.name,
            parameters,
            detail=file.path.name,
            cost_seconds=2 + summary.event_count * 2 * SHOWER_SECONDS,
            files={**file.to_task_files(EXTERNAL_EVENTS), **self._cards.files},
            cards={DELPHES_CARD: self._cards.texts[DELPHES_CARD]},
            commands=build_delphes_command(self._toolchain.delphes.version),
            versions=self._toolchain.delphes.versions,
        )

    def plan_pilot(self, generator: EventGenerator) -> Task:
        """Return the `pilot` task, on events from `generator`."""
        chunks = self._plan_pilot_chunks(generator)
        parameters = PilotParameters(
            detector_requirements=self._cards.detector_requirements, part_name=chunks[0].part_name
        )
        inputs = PilotInputs.link_tasks(rounds=[chunk.task for chunk in chunks])
        cost_seconds = 15 + PILOT_ROUND_COUNT * chunks[0].event_count * SHOWER_SECONDS
        options = self._build_pilot_options(chunks, cost_seconds)
        return PILOT.create_task(self._sample.name, parameters, inputs, **options)

    def plan_importance_pilot(
        self,
        generator: EventGenerator,
        pilot: Pilot,
        features: Task,
        inferences: list[Task],
        cost_seconds: float,
    ) -> Task:
        """Return the `aim` task, which starts from `pilot` on events from `generator`.

        It learns the influence of the background's `features` on `inferences`.
        """
        chunks = self._plan_pilot_chunks(generator)
        plan = pilot.select_plan(self._study.settings.fast_path)
        parameters = ImportancePilotParameters(
            detector_requirements=self._cards.detector_requirements,
            part_name=chunks[0].part_name,
            plan=StoredShowerPlan.model_validate(plan.model_dump()),
            # The signal is source 0.
            source_index=1 + self._study.background_names.index(self._sample.name),
        )
        inputs = ImportancePilotInputs.link_tasks(
            rounds=[chunk.task for chunk in chunks], features=features, inferences=inferences
        )
        options = self._build_pilot_options(chunks, cost_seconds)
        return AIM.create_task(self._sample.name, parameters, inputs, **options)

    def _get_shower_setup(self, pilot: Pilot | None) -> _ShowerSetup:
        """Return the setup of `pilot`. Consecutive chunks share it, since its card is large."""
        if self._latest_setup is None or self._latest_setup.pilot is not pilot:
            fast_path = self._study.settings.fast_path
            plan = pilot.select_plan(fast_path) if pilot else ShowerPlan()
            kept_fraction = pilot.kept_fraction if pilot and fast_path.thinning else 1
            shower_seconds = EARLY_SHOWER_SECONDS + kept_fraction * SHOWER_SECONDS
            plan_card = format_plan_card(plan, self._cards.detector_requirements)
            cards = self._cards.texts | {PLAN_CARD: plan_card}
            self._latest_setup = _ShowerSetup(pilot, cards, plan.showers * shower_seconds)
        return self._latest_setup

    def _derive_pilot_seed(self, stage: str, round_index: int) -> int:
        """Return a seed that is independent of the study's, so no result has a pilot's shower."""
        return derive_seed("pilot", self._sample.name, stage, round_index)

    def _plan_pilot_chunks(self, generator: EventGenerator) -> list[PartonChunk]:
        # Background generation is expensive, so all pilot rounds reuse the round-0 events.
        indices = range(PILOT_ROUND_COUNT) if self._sample.is_signal else [0] * PILOT_ROUND_COUNT
        return [
            generator.plan_pilot_chunk(self._derive_pilot_seed("generate", index))
            for index in indices
        ]

    def _build_pilot_options(self, chunks: list[PartonChunk], cost_seconds: float) -> TaskOptions:
        """Return the cards and commands of a pilot with one round for each of `chunks`."""
        commands = {}
        for index, chunk in enumerate(chunks):
            name = f"{ROUND_PREFIX}{index}"
            commands[name] = ShowerCommand(
                events_path=_get_events_path(name, chunk),
                shower_seed=self._derive_pilot_seed("shower", index),
                detector_seed=self._derive_pilot_seed("detector", index),
                output_path=f"{name}.root",
                features_path=f"{name}.hints",
            ).to_argv()
        selection_card = build_selection_card(self._study, self._sample.overlap_cut)
        return TaskOptions(
            cost_seconds=cost_seconds,
            files=self._cards.files,
            cards=self._cards.texts | {SELECTION_CARD: selection_card},
            commands=commands | self._pipe_commands,
            versions=self._versions | {"xgboost": get_library_version("xgboost")},
        )


def _get_events_path(input_name: str, chunk: PartonChunk) -> str:
    """Return the path of `chunk` in the scratch directory of a task that has it as `input_name`."""
    return f"inputs/{input_name}/{chunk.part_name or EVENTS_FILE}"

"""The tasks that take one sample from its generator's chunks to its feature file."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from hepmill.config.pilots import Pilot
from hepmill.config.samples import Sample
from hepmill.config.study import ResolvedStudy
from hepmill.contracts.events import (
    COLLECT,
    EXTERNAL_DETECTOR_FILE,
    SELECT,
    CollectInputs,
    CollectParameters,
    SelectInputs,
    SelectParameters,
)
from hepmill.generation.base import (
    Capabilities,
    Chunk,
    DelphesChunk,
    EventFile,
    HepMCChunk,
    PartonChunk,
    PythiaChunk,
    format_chunk_label,
)
from hepmill.generation.files import build_file_counts
from hepmill.generation.registry import select_generator
from hepmill.planning.cards import build_selection_card
from hepmill.planning.simulation import SimulationPlanner
from hepmill.store.filenames import SELECTION_CARD
from hepmill.store.seeds import SeedTable
from hepmill.store.task import Task, walk_graph
from hepmill.toolchain.programs import Toolchain

SEEDED_STAGES = ("generate", "shower", "detector", "tags")


def build_seed_tables(
    study: ResolvedStudy, chunk_counts: Mapping[str, int]
) -> dict[str, SeedTable]:
    """Return the table of each of `SEEDED_STAGES`, for samples of `study` with `chunk_counts`.

    All samples of the scale take part, so that `--only` gives a sample the same seeds.
    """
    counts = {**dict.fromkeys(study.scale_sample_names, 0), **chunk_counts}
    return {stage: SeedTable(study.settings.seed, stage, counts) for stage in SEEDED_STAGES}


@dataclass
class SamplePlan:
    """One sample's tasks. External files may need no generation or simulation tasks."""

    generation_tasks: list[Task]
    simulation_tasks: list[Task]
    selection_tasks: list[Task]
    features: Task
    training_features: Task  # without the chunks that were added for precision


class SamplePlanner:
    """Plans `sample` of `study` for `toolchain`, whichever generator provides its events.

    `seed_tables` is read only when tasks are planned, so it may be filled in later.
    """

    def __init__(
        self,
        study: ResolvedStudy,
        sample: Sample,
        toolchain: Toolchain,
        seed_tables: Mapping[str, SeedTable],
    ) -> None:
        self._study = study
        self._sample = sample
        self._toolchain = toolchain
        self._seed_tables = seed_tables
        self._generator = select_generator(sample)(study, sample, toolchain)
        self._source = self._generator
        if sample.lhe_editor or (sample.madgraph_input and sample.madgraph_input.madspin_card):
            from hepmill.generation.processing import ProcessedGenerator  # slow to import

            self._generator = ProcessedGenerator(study, sample, self._source)
        self._scale_chunks: list[Chunk] = []
        if self.capabilities.needs_detector:  # validates the cards before any task is planned
            self._simulation = SimulationPlanner(study, sample, toolchain, self.capabilities)

    @property
    def capabilities(self) -> Capabilities:
        """The capabilities of the sample's generator."""
        return self._generator.capabilities

    @property
    def generator_name(self) -> str:
        """The name of the sample's generator."""
        return self._generator.name

    @property
    def chunk_count(self) -> int:
        """The number of chunks at the study's scale."""
        return self._generator.chunk_count

    @property
    def event_files(self) -> Sequence[EventFile]:
        """The sample's external files."""
        return self._generator.event_files

    def get_seed(self, stage: str, chunk_index: int) -> int:
        """Return the seed of chunk `chunk_index` for `stage`, which is one of `SEEDED_STAGES`."""
        return self._seed_tables[stage].get_seed(self._sample.name, chunk_index)

    def list_setup_tasks(self) -> list[Task]:
        """Return the tasks that all of the generator's LHE chunks depend on."""
        return list(walk_graph(self._source.plan_pilot_chunk(seed=1).task.inputs.values()))

    def plan_pilot(self) -> Task:
        """Return the sample's `pilot` task. It requires `capabilities.needs_shower`."""
        return self._simulation.plan_pilot(self._generator)

    def plan_importance_pilot(self, pilot: Pilot, plan: SamplePlan, inferences: list[Task]) -> Task:
        """Return the `aim` task, which adapts `pilot` to the features of `plan` in `inferences`."""
        return self._simulation.plan_importance_pilot(
            self._generator, pilot, plan.features, inferences, plan.simulation_tasks[0].cost_seconds
        )

    def plan_tasks(
        self,
        pilot: Pilot | None,
        max_chunk_count: int | None = None,
        added_pilots: Sequence[Pilot | None] = (),
    ) -> SamplePlan:
        """Return the sample's tasks, which shower as `pilot` prescribes.

        Each item of `added_pilots` adds one chunk, with that pilot, or with `pilot` for None. Only
        the first `max_chunk_count` chunks are planned.
        """
        indices = range(self.chunk_count + len(added_pilots))[:max_chunk_count]
        chunks = self._plan_chunks(indices)
        simulations = []
        selections = []
        for index, chunk in enumerate(chunks):
            is_added = index >= self.chunk_count
            added_pilot = added_pilots[index - self.chunk_count] if is_added else None
            simulation = self._plan_simulation(index, chunk, added_pilot or pilot)
            if simulation:
                simulations.append(simulation)
            selections.append(self._plan_selection(index, chunk, simulation))
        features = self._plan_collection(selections)
        training_features = features
        if added_pilots:
            training_features = self._plan_collection(selections[: self.chunk_count])
        # The chunks of one LHE file share a task.
        sources = dict.fromkeys(chunk.task for chunk in chunks if isinstance(chunk, PartonChunk))
        return SamplePlan(
            generation_tasks=list(sources),
            simulation_tasks=simulations,
            selection_tasks=selections,
            features=features,
            training_features=training_features,
        )

    def _plan_chunks(self, indices: range) -> list[Chunk]:
        """Return the leading chunks with `indices`. Those of the scale are planned only once."""
        get_seed = functools.partial(self.get_seed, "generate")
        new_indices = indices[len(self._scale_chunks) : self.chunk_count]
        self._scale_chunks += self._generator.plan_chunks(new_indices, get_seed)
        added_chunks = self._generator.plan_chunks(indices[self.chunk_count :], get_seed)
        return [*self._scale_chunks[: len(indices)], *added_chunks]

    def _plan_simulation(self, index: int, chunk: Chunk, pilot: Pilot | None) -> Task | None:
        """Return the task that brings `chunk` to detector level, unless it is there already."""
        match chunk:
            case PartonChunk():
                return self._simulation.plan_shower(
                    chunk,
                    pilot,
                    shower_seed=self.get_seed("shower", index),
                    detector_seed=self.get_seed("detector", index),
                    detail=format_chunk_label(index, self.chunk_count),
                )
            case PythiaChunk(event_count):
                return self._simulation.plan_pythia_events(
                    event_count,
                    shower_seed=self.get_seed("shower", index),
                    detector_seed=self.get_seed("detector", index),
                    detail=format_chunk_label(index, self.chunk_count),
                )
            case HepMCChunk(file):
                return self._simulation.plan_detection(file, self.get_seed("detector", index))
            case DelphesChunk():
                return None

    def _plan_selection(self, index: int, chunk: Chunk, simulation: Task | None) -> Task:
        seed = self.get_seed("tags", index)
        detail = format_chunk_label(index, self.chunk_count)
        if isinstance(chunk, DelphesChunk):
            return self._plan_file_selection(index, chunk, seed, detail)
        return SELECT.create_task(
            self._sample.name,
            SelectParameters(chunk_index=index, seed=seed, weight_scale=chunk.weight_scale),
            SelectInputs.link_tasks(detector=simulation),
            detail=detail,
            cards={SELECTION_CARD: build_selection_card(self._study, self._sample.overlap_cut)},
        )

    def _plan_file_selection(self, index: int, chunk: DelphesChunk, seed: int, detail: str) -> Task:
        """Use direct tagging: the study's detector card need not have produced `chunk`."""
        file = chunk.file
        selection = self._study.selection.with_overlap_cut(self._sample.overlap_cut)
        parameters = SelectParameters(
            chunk_index=index,
            seed=seed,
            weight_scale=chunk.weight_scale,
            file_digest=file.summary.digest,
            file_counts=build_file_counts(file.summary),
        )
        return SELECT.create_task(
            self._sample.name,
            parameters,
            detail=detail,
            files=file.to_task_files(EXTERNAL_DETECTOR_FILE),
            cards={SELECTION_CARD: selection.with_direct_tagging().card},
        )

    def _plan_collection(self, selections: list[Task]) -> Task:
        sample = self._sample
        settings = self._study.settings
        selection = self._study.selection.with_overlap_cut(sample.overlap_cut)
        provenance: dict[str, JsonValue] = {
            "sample": sample.name,
            "seed": settings.seed,
            "versions": dict(self._toolchain.versions),
            "selection": selection.model_dump(mode="json"),
            **self._generator.get_provenance(),
        }
        parameters = CollectParameters(
            cross_section_fb=sample.cross_section_fb,
            file_cross_section_fb=self._generator.cross_section_fb,
            cross_section_factor=sample.cross_section_factor,
            cutflow_titles=selection.cutflow_titles,
            region_cut_titles={name: list(cuts) for name, cuts in selection.regions.items()},
            units=settings.units,
            provenance=provenance,
            # The columns of objects, which the study did not define as features.
            may_be_constant=[name for name in selection.features if name not in settings.features],
        )
        return COLLECT.create_task(
            sample.name, parameters, CollectInputs.link_tasks(chunks=selections)
        )

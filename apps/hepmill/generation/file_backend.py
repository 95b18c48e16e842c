"""The event generator of a sample that starts from external LHE, HepMC or Delphes files."""

import functools
import math
from collections.abc import Callable, Iterable

from pydantic import JsonValue

from hepmill.config.samples import Sample
from hepmill.config.study import ResolvedStudy
from hepmill.contracts.generation import SPLIT, SplitParameters
from hepmill.contracts.simulation import EXTERNAL_EVENTS
from hepmill.formats.sample import average_cross_sections_fb, compute_weight_scale
from hepmill.formats.summary import DELPHES, LHE
from hepmill.generation.base import (
    Capabilities,
    Chunk,
    DelphesChunk,
    EventFile,
    EventGenerator,
    HepMCChunk,
    PartonChunk,
    get_pilot_event_count,
)
from hepmill.generation.files import read_event_files
from hepmill.generation.split import PILOT_PART_NAME, format_part_name
from hepmill.store.task import Task
from hepmill.toolchain.programs import Toolchain

SPLIT_EVENTS_PER_SECOND = 20_000


class FileGenerator(EventGenerator):
    """Splits each LHE file into chunks. A HepMC or Delphes file is one chunk."""

    name = "files"

    def __init__(self, study: ResolvedStudy, sample: Sample, toolchain: Toolchain) -> None:
        self._sample = sample
        self._pilot_event_count = get_pilot_event_count(study, sample)
        self.event_files = read_event_files(study, sample)
        summaries = [file.summary for file in self.event_files]
        self.cross_section_fb = average_cross_sections_fb(summaries)
        self.capabilities = Capabilities(
            needs_shower=summaries[0].format == LHE,
            needs_detector=summaries[0].format != DELPHES,
            can_add_chunks=False,
        )
        self._chunks = [chunk for file in self.event_files for chunk in self._plan_file(file)]
        self.chunk_count = len(self._chunks)

    @staticmethod
    def accepts_sample(sample: Sample) -> bool:
        """Return whether `sample` has no process to generate."""
        return sample.madgraph_input is None

    @staticmethod
    def validate_cards(sample: Sample) -> None:
        """Accept any `sample`: it has no cards, and the constructor validates its files."""

    def plan_chunks(self, indices: Iterable[int], get_seed: Callable[[int], int]) -> list[Chunk]:
        """Return the chunks with `indices`, in file order. `get_seed` is not needed."""
        return [self._chunks[index] for index in indices]

    def plan_pilot_chunk(self, seed: int) -> PartonChunk:
        """Return the leading events of the first file, for any `seed`."""
        task = self._plan_split(self.event_files[0])
        return PartonChunk(task, self._pilot_event_count, PILOT_PART_NAME)

    def get_provenance(self) -> dict[str, JsonValue]:
        """Return the files' names, by digest."""
        return {"files": {file.summary.digest: file.path.name for file in self.event_files}}

    @functools.cached_property
    def _max_matched_jets(self) -> int | None:
        """The maximum over the files, which all of them share; None if none is MLM-matched."""
        jet_counts = (file.summary.max_matched_jets for file in self.event_files)
        return max((count for count in jet_counts if count is not None), default=None)

    def _plan_file(self, file: EventFile) -> list[Chunk]:
        weight_scale = compute_weight_scale(file.summary)
        if not self.capabilities.needs_detector:
            return [DelphesChunk(file, weight_scale)]
        if not self.capabilities.needs_shower:
            return [HepMCChunk(file, weight_scale)]
        task = self._plan_split(file)
        part_count = self._count_parts(file)
        return [
            PartonChunk(
                task,
                event_count=file.summary.event_count // part_count,
                part_name=format_part_name(index),
                weight_scale=weight_scale,
                max_matched_jets=self._max_matched_jets,
            )
            for index in range(part_count)
        ]

    def _count_parts(self, file: EventFile) -> int:
        return math.ceil(file.summary.event_count / self._sample.chunk_events)

    def _plan_split(self, file: EventFile) -> Task:
        parameters = SplitParameters(
            file_digest=file.summary.digest,
            event_count=file.summary.event_count,
            part_count=self._count_parts(file),
            pilot_event_count=self._pilot_event_count,
        )
        return SPLIT.create_task(
            self._sample.name,
            parameters,
            detail=file.path.name,
            cost_seconds=1 + file.summary.event_count / SPLIT_EVENTS_PER_SECOND,
            files=file.to_task_files(EXTERNAL_EVENTS),
        )

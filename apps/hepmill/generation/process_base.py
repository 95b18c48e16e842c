"""What the generators of a MadGraph process have in common: seeded chunks of any size."""

from abc import abstractmethod
from collections.abc import Callable, Iterable

from pydantic import JsonValue

from hepmill.config.samples import Sample
from hepmill.config.study import ResolvedStudy
from hepmill.generation.base import (
    Capabilities,
    EventGenerator,
    PartonChunk,
    format_chunk_label,
    get_pilot_event_count,
)
from hepmill.toolchain.programs import Toolchain


class ProcessGenerator(EventGenerator):
    """Generates the MadGraph process of `sample` in `study`, with one task for each chunk."""

    capabilities = Capabilities()

    def __init__(self, study: ResolvedStudy, sample: Sample, toolchain: Toolchain) -> None:
        assert sample.madgraph_input
        self._study = study
        self._sample = sample
        self._toolchain = toolchain
        self._madgraph_input = sample.madgraph_input
        self.chunk_count = sample.chunk_count

    def plan_chunks(
        self, indices: Iterable[int], get_seed: Callable[[int], int]
    ) -> list[PartonChunk]:
        """Return the events of each of `indices`, with seeds from `get_seed`."""
        event_count = self._sample.chunk_events
        return [
            self._plan_chunk(
                event_count, get_seed(index), format_chunk_label(index, self.chunk_count)
            )
            for index in indices
        ]

    def plan_pilot_chunk(self, seed: int) -> PartonChunk:
        """Return the events of one pilot round, generated with `seed`."""
        event_count = get_pilot_event_count(self._study, self._sample)
        return self._plan_chunk(event_count, seed, "for a pilot")

    def get_provenance(self) -> dict[str, JsonValue]:
        """Return the generator's name, and the process, parameters and run-card settings."""
        return {
            # The keys of the fast generator's feature files predate this field.
            **({} if self.name == "fast" else {"generator": self.name}),
            "process": list(self._madgraph_input.process_card.lines),
            "parameters": dict(self._madgraph_input.parameters),
            "run_card": dict(self._madgraph_input.run_settings),
        }

    @abstractmethod
    def _plan_chunk(self, event_count: int, seed: int, detail: str) -> PartonChunk:
        """Return `event_count` events, generated with `seed` by a task with `detail`."""

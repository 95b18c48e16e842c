"""The generator of a sample with `pythia_process`, whose events start inside Pythia."""

from collections.abc import Callable, Iterable

from pydantic import JsonValue

from hepmill.config.samples import Sample
from hepmill.config.study import ResolvedStudy
from hepmill.generation.base import Capabilities, EventGenerator, PartonChunk, PythiaChunk
from hepmill.toolchain.programs import Toolchain


class PythiaGenerator(EventGenerator):
    """Plans no task of its own: one task generates, showers and simulates each chunk.

    No LHE file lies between, since it cannot describe soft QCD or Pythia's spin information.
    """

    name = "pythia"
    capabilities = Capabilities(needs_shower=False)

    def __init__(self, study: ResolvedStudy, sample: Sample, toolchain: Toolchain) -> None:
        self._sample = sample
        self.chunk_count = sample.chunk_count

    @staticmethod
    def accepts_sample(sample: Sample) -> bool:
        """Return whether `sample` has a process of Pythia's."""
        return sample.has_pythia_process

    @staticmethod
    def validate_cards(sample: Sample) -> None:
        """Accept `sample`, whose settings were validated when they were read."""

    def plan_chunks(
        self, indices: Iterable[int], get_seed: Callable[[int], int]
    ) -> list[PythiaChunk]:
        """Return a chunk for each of `indices`. They differ by the seeds of their showers."""
        return [PythiaChunk(self._sample.chunk_events) for _ in indices]

    def plan_pilot_chunk(self, seed: int) -> PartonChunk:
        """Fail for any `seed`: without parton-level events, a sample has no pilot."""
        raise AssertionError(f"the sample {self._sample.name} has no pilot")

    def get_provenance(self) -> dict[str, JsonValue]:
        """Return the sample's Pythia settings."""
        return {"pythia_process": list(self._sample.shower_card.lines)}

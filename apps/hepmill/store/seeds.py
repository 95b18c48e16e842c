"""Derive the programs' random seeds from the study's seed."""

import bisect
import itertools
from collections.abc import Mapping

from hepmill.store.hashing import hash_json

# Pythia takes up to 900,000,000 and MadGraph up to 904,866,560. To all three, 0 means "unseeded".
SEED_RANGE = 900_000_000


def derive_seed(study_seed: int | str, sample: str, stage: str, chunk: int = 0) -> int:
    """Return the seed of `chunk` of `sample` in `stage`, for `study_seed`.

    A sample's chunks count up from a hashed start, so they never share a seed.
    """
    return 1 + (int(hash_json([study_seed, sample, stage]), 16) + chunk) % SEED_RANGE


class SeedTable:
    """One stage's seeds, all distinct, for samples with `chunk_counts` chunks.

    A chunk has the seed of `derive_seed`, unless its sample's sequence has by then reached the
    start of the next sample's. It then gets a hashed seed that no sequence uses.
    """

    def __init__(self, study_seed: int, stage: str, chunk_counts: Mapping[str, int]) -> None:
        self._starts = {name: derive_seed(study_seed, name, stage) for name in chunk_counts}
        self._replacements: dict[tuple[str, int], int] = {}
        ordered = sorted((start, name) for name, start in self._starts.items())
        starts = [start for start, _ in ordered]
        assigned = set()

        def is_used(seed: int) -> bool:
            start, name = ordered[bisect.bisect(starts, seed) - 1]
            return seed in assigned or (seed - start) % SEED_RANGE < chunk_counts[name]

        for index, (start, name) in enumerate(ordered):
            next_start = starts[index + 1] if index + 1 < len(starts) else starts[0] + SEED_RANGE
            for chunk in range(next_start - start, chunk_counts[name]):
                labels = (f"{stage} {chunk} {attempt}" for attempt in itertools.count())
                candidates = (derive_seed(study_seed, name, label) for label in labels)
                seed = next(itertools.filterfalse(is_used, candidates))
                assigned.add(seed)
                self._replacements[name, chunk] = seed

    def get_seed(self, sample: str, chunk: int) -> int:
        """Return the seed of the chunk with index `chunk` of `sample`."""
        default_seed = 1 + (self._starts[sample] - 1 + chunk) % SEED_RANGE
        return self._replacements.get((sample, chunk), default_seed)

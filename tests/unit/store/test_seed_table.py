"""Tests of `SeedTable` at the size of the largest scan."""

import pytest

from hepmill.config.schema import MAX_POINTS
from hepmill.store.seeds import SeedTable, derive_seed

SCAN_CHUNK_COUNTS = {f"point-{index}": 25 for index in range(MAX_POINTS)}


@pytest.mark.parametrize("study_seed", [0, 1])
def test_seed_table_is_distinct_for_largest_scan(study_seed):
    chunk_counts = SCAN_CHUNK_COUNTS | {"background": 200_000}
    table = SeedTable(study_seed, "shower", chunk_counts)
    seeds = {
        table.get_seed(name, index)
        for name, chunk_count in chunk_counts.items()
        for index in range(chunk_count)
    }
    assert len(seeds) == sum(chunk_counts.values())


def test_seed_table_keeps_derived_seeds_without_overlap():
    table = SeedTable(1, "generate", {"a": 1000, "b": 1000})
    for index in range(1000):
        assert table.get_seed("b", index) == derive_seed(1, "b", "generate", index)


def test_seed_table_is_independent_of_selected_samples():
    scan_table = SeedTable(1, "shower", SCAN_CHUNK_COUNTS)
    overlapping_name = next(
        name
        for name in SCAN_CHUNK_COUNTS
        if scan_table.get_seed(name, 24) != derive_seed(1, name, "shower", 24)
    )
    chunk_counts = dict.fromkeys(SCAN_CHUNK_COUNTS, 0) | {overlapping_name: 50}
    single_table = SeedTable(1, "shower", chunk_counts)
    for index in range(25):
        expected = scan_table.get_seed(overlapping_name, index)
        assert single_table.get_seed(overlapping_name, index) == expected

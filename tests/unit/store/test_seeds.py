import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepmill.store.seeds import derive_seed


@pytest.mark.fault(9)
@given(st.integers(0, 10**30), st.text(max_size=5))
def test_derive_seed_in_range_and_distinct_per_chunk(study_seed, sample):
    seeds = {derive_seed(study_seed, sample, "shower", chunk) for chunk in range(50)}
    assert len(seeds) == 50
    assert min(seeds) >= 1
    assert max(seeds) <= 900_000_000

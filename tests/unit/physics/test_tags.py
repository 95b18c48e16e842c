"""Sets of tags, compared with an enumeration of all sets."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepmill.physics.tags import compute_pass_probabilities, draw_tag_sets

DRAW_COUNT = 2000
JETS = st.tuples(st.sampled_from([0, 0.002, 0.2, 0.7, 1]), st.booleans())  # rate, and is counted


@given(st.lists(JETS, min_size=1, max_size=7), st.sets(st.integers(0, 7)))
def test_draw_tag_sets_matches_exact_probabilities(jets, allowed_counts):
    rates = np.array([[rate for rate, _ in jets]], dtype=float)
    is_counted = np.array([[counts for _, counts in jets]])
    expected = {
        tags: np.prod(np.where(tags, rates, 1 - rates))
        for tags in itertools.product([False, True], repeat=len(jets))
        if (is_counted & tags).sum() in allowed_counts
    }
    is_allowed = np.isin(np.arange(8), list(allowed_counts))

    probabilities = compute_pass_probabilities(rates, is_counted, is_allowed)
    pass_probability = probabilities[0, 0, 0]
    assert pass_probability == pytest.approx(sum(expected.values()))

    draw_counts = np.array([DRAW_COUNT if pass_probability > 0 else 0])
    rng = np.random.default_rng(0)
    tag_sets = draw_tag_sets(rates, is_counted, probabilities, draw_counts, rng)
    drawn = dict(zip(map(tuple, tag_sets.is_tagged.tolist()), tag_sets.probability, strict=True))
    assert len(drawn) == len(tag_sets.is_tagged)
    assert drawn.keys() <= {tags for tags, probability in expected.items() if probability > 0}
    tolerance = pass_probability / (DRAW_COUNT - 1)
    for tags, probability in expected.items():
        assert drawn.get(tags, 0) == pytest.approx(probability, abs=tolerance)


def test_draw_tag_sets_conserves_each_events_probability():
    rates = np.array([[0.7, 0.7], [1.0, 1.0], [1.0, 1.0], [0.0, 0.0], [0.2, 0.5]])
    is_counted = np.ones_like(rates, dtype=bool)
    probabilities = compute_pass_probabilities(rates, is_counted, np.array([False, True, True]))
    draw_counts = np.array([8, 3, 2, 0, 1])
    rng = np.random.default_rng(0)
    tag_sets = draw_tag_sets(rates, is_counted, probabilities, draw_counts, rng)
    totals = np.bincount(tag_sets.event_index, tag_sets.probability)
    np.testing.assert_allclose(totals, [1 - 0.3**2, 1, 1, 0, 1 - 0.8 * 0.5])
    assert np.bincount(tag_sets.event_index).tolist() == [3, 1, 1, 0, 1]

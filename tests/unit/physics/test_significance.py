"""The Asimov significance."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepmill.physics.significance import compute_significance


@pytest.mark.parametrize(("signal", "background", "z"), [(22.5, 16.9, 3.782), (11.6, 6, 3.492)])
def test_significance_published_yields(signal, background, z):
    assert compute_significance(signal, background, 0.15) == pytest.approx(z, abs=5e-4)


@given(st.floats(0.1, 1e3), st.floats(0.1, 1e3), st.floats(0.01, 1))
def test_significance_matches_closed_form(s, b, delta):
    variance = (delta * b) ** 2
    excess_term = (s + b) * math.log((s + b) * (b + variance) / (b * b + (s + b) * variance))
    constraint_term = b * b / variance * math.log(1 + variance * s / (b * (b + variance)))
    expected = math.sqrt(2 * (excess_term - constraint_term))
    assert compute_significance(s, b, delta) == pytest.approx(expected, rel=1e-3)


@given(st.floats(0.1, 1e3), st.floats(0.1, 1e3), st.sampled_from([0, 1e-12]))
def test_significance_vanishing_systematic(s, b, delta):
    expected = math.sqrt(2 * ((s + b) * math.log(1 + s / b) - s))
    assert compute_significance(s, b, delta) == pytest.approx(expected, rel=1e-6)


def test_significance_zero_yield():
    assert np.isnan(compute_significance(5, 0))
    assert compute_significance(0, 5) == 0

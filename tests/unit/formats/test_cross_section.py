"""The coverage of an LHE file's cross-section error."""

import numpy as np
import pytest

from hepmill.formats.cross_section import DeclaredCrossSection, determine_cross_section
from hepmill.formats.summary import LHE, FileSummary

TRUE_PB = 3
INIT_ERROR_PB = 0.01


@pytest.mark.parametrize("event_count", [10, 50, 1000])
@pytest.mark.parametrize(
    ("negative_fraction", "log_width", "has_init"),
    [(0.01, 0, True), (0.3, 0, True), (0.1, 1.5, True), (0.01, 0, False), (0.2, 0, False)],
)
def test_cross_section_error_covers_toys(event_count, negative_fraction, log_width, has_init):
    rng = np.random.default_rng(1)
    pulls = []
    for _ in range(400):
        weights = rng.lognormal(-(log_width**2) / 2, log_width, event_count)
        weights *= TRUE_PB * np.where(rng.random(event_count) < negative_fraction, -1, 1)
        weights /= 1 - 2 * negative_fraction
        summary = FileSummary(
            LHE,
            event_count=event_count,
            negative_weight_count=(weights < 0).sum(),
            weight_sum=weights.sum(),
            weight_square_sum=weights @ weights,
            absolute_weight_sum=abs(weights).sum(),
        )
        declared = DeclaredCrossSection(
            value_pb=rng.normal(TRUE_PB, INIT_ERROR_PB) if has_init else None,
            error_pb=INIT_ERROR_PB if has_init else 0,
            are_weights_in_pb=True,
            event_norm="average",
            event_count=None,
            allows_negative_weights=True,
        )
        cross_section = determine_cross_section(declared, summary)
        if cross_section.value_pb:
            pulls.append((cross_section.value_pb - TRUE_PB) / cross_section.error_pb)
    assert len(pulls) > 360
    assert np.mean(np.abs(pulls) < 2) > 0.9  # 95%, less the discreteness of a count and toy noise

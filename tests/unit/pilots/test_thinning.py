"""Shower plans from synthetic pilot rounds."""

import numpy as np

from hepmill.config.pilots import NO_PILOT
from hepmill.contracts.generation import PartonStatistics
from hepmill.pilots.thinning import PilotRound, optimize_shower_plan

EVENT_COUNT = 500
STATISTICS = PartonStatistics(event_count=EVENT_COUNT, weight_sum=1, weight_square_sum=1)


def create_rounds(efficiency):
    """Return rounds of two showers per event, whose first feature decides the selection."""
    rng = np.random.default_rng(0)
    shower_count = 2 * EVENT_COUNT
    rounds = []
    for _ in range(3):
        features = rng.random((shower_count, 2), np.float32)
        rounds.append(
            PilotRound(
                shower_features=features,
                event_indices=np.arange(shower_count) // 2,
                weights=np.full(shower_count, 1 / shower_count),
                importances=(features[:, :1] < efficiency).astype(float),
                shower_counts=np.full(shower_count, 2),
            )
        )
    return rounds


def test_optimize_shower_plan_thins_predictable_rejections():
    pilot = optimize_shower_plan(create_rounds(efficiency=0.1), STATISTICS)
    assert pilot.kept_fraction < 0.3
    assert pilot.thinning_precision > 0.8
    assert pilot.plan.showers > pilot.showers_if_unthinned


def test_optimize_shower_plan_with_few_selected_showers_gives_no_pilot():
    assert optimize_shower_plan(create_rounds(efficiency=0.002), STATISTICS) == NO_PILOT

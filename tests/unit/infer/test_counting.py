from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from hepmill.infer.counting import CountingAnalysis
from hepmill.infer.estimate import LUMINOSITY_FACTORS
from hepmill.physics.significance import compute_significance
from tests.helpers.inference import create_context, score_by_column
from tests.helpers.toy_events import create_gaussian_dataset


def compute_estimate(dataset, systematic=0.15, **options):
    context = create_context(dataset, statistics={"systematics": [systematic]}, **options)
    (estimate,) = CountingAnalysis(context).compute_estimates()
    return estimate


def test_threshold_of_fold_ignores_that_fold():
    dataset = create_gaussian_dataset(0, 2)

    def reject_background_in_fold_0(fold, efficiency):
        return np.where((fold == 0) & ~dataset.is_signal & (efficiency < 0.9), 1, efficiency)

    distorted = {"x": score_by_column(dataset, distort=reject_background_in_fold_0)}
    before = compute_estimate(dataset).row.signal_efficiency_thresholds
    after = compute_estimate(dataset, candidates=distorted).row.signal_efficiency_thresholds
    assert after[0] == before[0]
    assert after[1] > before[1]


def test_z_error_matches_standard_deviation_over_seeds():
    rows = [compute_estimate(create_gaussian_dataset(seed, 2), seed=seed).row for seed in range(60)]
    z = np.array([row.z for row in rows])
    assert z.std(ddof=1) / np.mean([row.z_error for row in rows]) == pytest.approx(1, abs=0.25)
    thresholds = np.linspace(0, 3, 100)
    true_z = compute_significance(30 * norm.sf(thresholds - 2), 500 * norm.sf(thresholds), 0.15)
    assert 0.93 * true_z.max() < z.mean() < 1.01 * true_z.max()


def test_counting_uninformative_score_has_no_gain():
    z = [
        compute_estimate(create_gaussian_dataset(seed, 0), systematic=0, seed=seed).row.z
        for seed in range(10)
    ]
    assert np.mean(z) <= compute_significance(30, 500) * 1.001


def test_luminosity_curve_matches_separate_analyses():
    dataset = create_gaussian_dataset(0, 2, totals_fb=(30, 511))
    curve = compute_estimate(dataset).z_by_luminosity
    for factor, z in list(zip(LUMINOSITY_FACTORS, curve, strict=True))[::3]:
        assert z == pytest.approx(compute_estimate(dataset, luminosity_ifb=factor).row.z)


def test_low_mc_statistics_sets_limited_by_simulation():
    dataset = create_gaussian_dataset(0, 3.5, totals_fb=(200, 500), event_count=300)
    row = compute_estimate(dataset).row
    assert row.limited_by_simulation
    assert row.more_events_factor > 1
    assert "times as many simulated background events" in row.note


def test_no_qualifying_threshold_gives_no_z():
    row = compute_estimate(create_gaussian_dataset(0, 1, event_count=10)).row
    assert row.z is None
    assert row.more_events_factor > 1


def test_high_mc_statistics_is_not_flagged():
    row = compute_estimate(create_gaussian_dataset(0, 1, event_count=30_000)).row
    assert not row.limited_by_simulation


def test_inclusive_count_has_error_of_cross_sections():
    """Every generated event passes, so the constraint makes the cross sections exact."""
    dataset = create_gaussian_dataset(0, 0)
    passing = score_by_column(dataset, distort=lambda fold, efficiency: 0 * efficiency)
    context = create_context(dataset, candidates={"cuts": passing}, fixed_cuts=[])

    def compute_z_error(constraint):
        sources = replace(context.sources, constraint=np.full(2, constraint))
        (estimate,) = CountingAnalysis(replace(context, sources=sources)).compute_estimates()
        return estimate.row.z_error

    poisson_error = compute_z_error(0)
    expected_error = compute_significance(30, 500) * (1.25 / 3000) ** 0.5
    assert poisson_error == pytest.approx(expected_error, rel=0.15)
    assert compute_z_error(1 / 3000) < 0.03 * poisson_error  # the rest is from unseen events

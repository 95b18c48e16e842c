from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from hepmill.infer import binned, likelihood
from hepmill.infer.binned import BinnedAnalysis
from hepmill.infer.evaluation import NO_BIN
from hepmill.physics.significance import compute_significance
from tests.helpers.inference import create_context, score_by_column
from tests.helpers.toy_events import create_gaussian_dataset


def create_analysis(dataset, systematic=0, regions=("all",), **options):
    statistics = {"systematics": [systematic]}
    context = create_context(
        dataset, is_fit=True, regions=regions, statistics=statistics, **options
    )
    return BinnedAnalysis(context)


def compute_row(dataset, systematic=0, **options):
    (estimate,) = create_analysis(dataset, systematic, **options).compute_estimates()
    return estimate.row


def test_fit_exceeds_counting_with_calibrated_error(monkeypatch):
    monkeypatch.setattr(binned, "LUMINOSITY_FACTORS", ())  # for speed
    rows = []
    for seed in range(30):
        dataset = create_gaussian_dataset(seed, 2, event_count=20_000, rows_per_event=1)
        rows.append(compute_row(dataset, 0.15, seed=seed))
    z = np.array([row.z for row in rows])
    assert z.std(ddof=1) / np.mean([row.z_error for row in rows]) == pytest.approx(1, abs=0.3)
    thresholds = np.linspace(0, 4, 100)
    counting_z = compute_significance(30 * norm.sf(thresholds - 2), 500 * norm.sf(thresholds), 0.15)
    assert z.mean() > counting_z.max()
    for row in rows:
        assert row.bins.to_yields().expected.sum(1) == pytest.approx([30, 500])
        assert row.z == min(row.fit.z_correlated, row.fit.z_independent)


@pytest.mark.parametrize("systematic", [0, 0.15])
def test_fit_uninformative_score_has_no_gain(systematic):
    z = [
        compute_row(create_gaussian_dataset(seed, 0), systematic, seed=seed).z for seed in range(5)
    ]
    assert np.mean(z) <= 1.02 * compute_significance(30, 500, systematic)


def test_layout_of_fold_ignores_that_fold():
    dataset = create_gaussian_dataset(0, 1)

    def separate_fold_0(fold, efficiency):
        return np.where(fold == 0, np.where(dataset.is_signal, efficiency / 100, 1), efficiency)

    candidates = {"x": score_by_column(dataset), "y": score_by_column(dataset, "y")}
    before = create_analysis(dataset, candidates=candidates).choose_layout(0)
    candidates["y"] = score_by_column(dataset, "y", distort=separate_fold_0)
    after = create_analysis(dataset, candidates=candidates).choose_layout(0)
    assert before.classifiers["all"] == ["x"] * 5
    assert after.classifiers["all"][0] == "x"
    assert "y" in after.classifiers["all"]
    assert after.edges["all"][0] == before.edges["all"][0]


def test_fit_omits_region_below_minimum_yields():
    dataset = create_gaussian_dataset(0, 1)
    is_rare = dataset.event_index % 300 == 0
    dataset = replace(dataset, region_index=is_rare.astype(int))
    analysis = create_analysis(dataset, regions=("full", "rare"))
    layout = analysis.choose_layout(0)
    assert (layout.assignment.bin_index[is_rare] == NO_BIN).all()
    assert analysis.fit_layout(layout, 0).row.note == "too little background to fit rare"


def test_fit_without_qualifying_region_has_no_z():
    row = compute_row(create_gaussian_dataset(0, 1, event_count=10))
    assert (row.z, row.limit) == (None, None)
    assert "no region has enough background" in row.note


def test_fit_with_negative_bin_has_no_z():
    """Negative weights can cancel a bin's background only once the folds' bins are summed."""
    dataset = create_gaussian_dataset(0, 2)
    analysis = create_analysis(dataset)
    layout = analysis.choose_layout(0)
    dataset.weight_fb[~dataset.is_signal & (layout.assignment.bin_index == 0)] *= -1
    row = analysis.fit_layout(layout, 0).row
    assert (row.z, row.note) == (None, "a bin of all has no background")


def test_fit_without_convergence_has_no_z(monkeypatch):
    monkeypatch.setattr(likelihood, "MAX_ITERATIONS", 1)
    row = compute_row(create_gaussian_dataset(0, 2), 0.15)
    assert (row.z, row.z_error, row.limit) == (None, None, None)
    assert row.note.startswith("the fit failed")

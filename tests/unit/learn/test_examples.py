"""Drawing weighted examples."""

import numpy as np
import pytest

from hepmill.learn.examples import WeightedExamples, draw_point_examples
from tests.helpers.toy_events import create_gaussian_dataset
from tests.helpers.training import compute_test_auc, create_parameters, fit_model

FEATURES = ["x", "abs(y)"]
TREES = create_parameters("xgboost", FEATURES, candidates=4)


def draw_all_examples(dataset):
    row_mask = np.ones(len(dataset.weight_fb), bool)
    return draw_point_examples(dataset, FEATURES, [{}], row_mask, np.random.default_rng(0))


def measure_trees_auc(dataset):
    return compute_test_auc(fit_model(TREES, dataset), dataset)


@pytest.mark.fault(31)
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_examples_invariant_under_weight_scale(scale):
    expected_auc = measure_trees_auc(create_gaussian_dataset(0, 1.5, (30, 500)))
    auc = measure_trees_auc(create_gaussian_dataset(0, 1.5, (30 * scale, 500 * scale)))
    assert auc == pytest.approx(expected_auc, abs=1e-6)
    assert auc > 0.8


@pytest.mark.fault(30)
def test_examples_use_magnitude_of_negative_weights():
    dataset = create_gaussian_dataset(0, 1.5)
    dataset.weight_fb[dataset.event_index % 5 == 0] *= -1
    assert draw_all_examples(dataset).weight.min() > 0
    assert measure_trees_auc(dataset) > 0.8


def test_examples_keep_rows_despite_heavy_sample():
    dataset = create_gaussian_dataset(0, 1.5, (30, 500, 500), rows_per_event=1)
    dataset.weight_fb[dataset.sample_index == 2] = 0
    dataset.weight_fb[-3:] = 50
    assert np.count_nonzero(~draw_all_examples(dataset).is_signal) == 3003


@pytest.mark.parametrize("slope", [0, 1])
def test_draw_rows_unbiased_with_sampling_factors(slope):
    rng = np.random.default_rng(0)
    x = rng.normal(size=61_000)
    is_signal = np.arange(61_000) < 1000
    weight = np.where(is_signal, 1 / 1000, np.exp(x) / np.exp(x[1000:]).sum())
    examples = WeightedExamples(x[:, None], is_signal, weight)

    rows, new_weights = examples.draw_rows(10_000, rng, np.exp(slope * x))

    assert np.bincount(is_signal[rows]).tolist() == [10_000, 1000]
    assert np.bincount(is_signal[rows], new_weights) == pytest.approx([5500, 5500], rel=0.03)
    background_mean = np.average(x[rows], weights=new_weights * ~is_signal[rows])
    assert background_mean == pytest.approx(1, abs=0.06)

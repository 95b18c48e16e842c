from dataclasses import replace

import numpy as np
import pytest

from hepmill.infer.scores import SplitScores
from hepmill.infer.single_split import SingleSplitAnalysis
from hepmill.physics.significance import compute_significance
from tests.helpers.inference import create_context
from tests.helpers.toy_events import create_gaussian_dataset


def test_single_split_uninformative_score_is_biased_upwards():
    z_by_seed = []
    for seed in range(20):
        dataset = create_gaussian_dataset(seed, 0, event_count=1000)
        context = create_context(dataset, seed=seed, statistics={"systematics": [0.15]})
        split = SplitScores(context.scores.fold == 0, context.scores.efficiency)
        (estimate,) = SingleSplitAnalysis(replace(context, test_split=split)).compute_estimates()
        row = estimate.row
        assert row.z == pytest.approx(compute_significance(row.signal, row.background, 0.15))
        assert row.signal == pytest.approx(30 * row.acceptances[0])
        steps = estimate.protocol_steps
        z_by_seed.append([steps["no_floors"], steps["own_events"], steps["one_fold"], row.z])
    gains = np.mean(z_by_seed, axis=0) / compute_significance(30, 500, 0.15)
    cross_validated, all_events, single_fold, test_split = gains
    assert cross_validated < 1 < all_events < 1.07 < min(single_fold, test_split)

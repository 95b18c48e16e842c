"""ROC curves."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from hepmill.physics.roc import compute_roc_auc


def test_roc_auc_with_ties_matches_scikit_learn():
    rng = np.random.default_rng(0)
    is_signal = rng.random(500) < 0.4
    weights = rng.random(500)
    scores = np.round(rng.normal(is_signal), 1)
    expected = roc_auc_score(is_signal, scores, sample_weight=weights)
    assert compute_roc_auc(scores, is_signal, weights) == pytest.approx(expected)

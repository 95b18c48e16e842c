"""The dense network."""

import numpy as np
import pytest

from hepmill.formats.dataset import join_samples
from hepmill.physics.roc import compute_roc_auc
from tests.helpers.training import create_parameters, fit_model

ROW_COUNT = 3000


def build_table(x):
    return {"x": x, "weight": np.ones(ROW_COUNT), "event_id": np.arange(ROW_COUNT)}


def test_parameterised_network_interpolates_between_points():
    """The signal is a narrow peak at m, so a model that ignored m would reach an AUC of 0.6."""
    rng = np.random.default_rng(0)
    masses = (-1.5, -1, -0.5, 0.5, 1, 1.5)
    background = build_table(rng.uniform(-2.5, 2.5, ROW_COUNT))
    signals = [build_table(rng.normal(mass, 0.3, ROW_COUNT)) for mass in masses]
    dataset = join_samples([*signals, background], ["x"], signal_count=len(masses))
    parameters = create_parameters(
        "dnn", layers=[32, 32], learning_rate=0.01, max_epochs=12, parameterised=True
    )

    model = fit_model(parameters, dataset, [{"m": mass} for mass in masses])

    unseen = join_samples([build_table(rng.normal(0, 0.3, ROW_COUNT)), background], ["x"])
    optimal_auc, auc = (
        compute_roc_auc(scores, unseen.is_signal, unseen.weight_fb)
        for scores in (-np.abs(unseen.columns["x"]), model.score(unseen.columns | {"m": 0}))
    )
    assert auc == pytest.approx(optimal_auc, abs=0.01)

"""The network over objects and their pairs."""

import numpy as np
import pytest

from hepmill.formats.dataset import join_samples
from hepmill.learn.backends.registry import get_backend
from tests.helpers.training import (
    assert_model_reloads,
    compute_test_auc,
    create_parameters,
    fit_model,
)

EVENT_COUNT = 6000


def draw_jets():
    """Return [class, event, jet, field]. The signal's first two jets have a mass of 125 GeV."""
    rng = np.random.default_rng(0)
    shape = 2, EVENT_COUNT, 4
    pt = rng.exponential(60, shape) + 30
    eta = rng.normal(0, 1, shape)
    phi = rng.uniform(-np.pi, np.pi, shape)
    separation = np.cosh(eta[0, :, 0] - eta[0, :, 1]) - np.cos(phi[0, :, 0] - phi[0, :, 1])
    pt[0, :, :2] *= 125 / np.sqrt(2 * pt[0, :, :2].prod(1) * separation)[:, None]
    jets = np.stack([pt, eta, phi, np.zeros(shape)], -1)
    jets[:, ::2, 3] = np.nan  # half of the events have three jets
    return jets


def test_set_network_finds_resonance_under_permutation_and_rotation(tmp_path):
    parameters = create_parameters("set", objects={"jets": 4}, learning_rate=0.005, max_epochs=25)
    spec = get_backend("set").input_spec(parameters)

    def build_table(jets):
        columns = dict(zip(spec.object_columns, jets.reshape(EVENT_COUNT, -1).T, strict=True))
        columns["x"] = np.zeros(EVENT_COUNT)
        return columns | {"weight": np.ones(EVENT_COUNT), "event_id": np.arange(EVENT_COUNT)}

    signal, background = draw_jets()
    dataset = join_samples([build_table(signal), build_table(background)], spec.expressions)
    model = fit_model(parameters, dataset)

    assert compute_test_auc(model, dataset) > 0.85
    transformed = signal[:, [2, 3, 1, 0]] + [0, 0, 1, 0]
    differences = model.score(build_table(transformed)) - model.score(build_table(signal))
    assert np.quantile(np.abs(differences), 0.99) < 0.001
    assert_model_reloads(model, dataset, tmp_path)


def test_pair_features_match_float64_for_collinear_objects():
    from hepmill.learn.set_network import ENERGY_OFFSET_GEV, ENERGY_SCALE_GEV, ObjectSet

    rng = np.random.default_rng(0)
    objects = rng.uniform([20, -2.5, -3, 0], [2000, 2.5, 3, 30], (200, 2, 4)).astype(np.float32)
    objects[:100, 1, 1:3] = objects[:100, 0, 1:3] + 0.002  # collinear
    objects[:50, :, 3] = 0  # massless
    objects[-5:, 1] = 0  # padding
    pt, eta, phi, mass = np.moveaxis(objects.astype(float), 2, 0)
    momenta = pt * np.array([np.cos(phi), np.sin(phi), np.sinh(eta)])
    energy = np.sqrt((momenta**2).sum(0) + mass**2).sum(1)
    px, py, pz = momenta.sum(2)
    pt_squared = px**2 + py**2
    squares = [energy**2 - pt_squared - pz**2, pt_squared, pt.sum(1) ** 2 - pt_squared]
    expected = np.log((np.sqrt(np.abs(squares)) + ENERGY_OFFSET_GEV) / ENERGY_SCALE_GEV).T

    features = np.asarray(ObjectSet([2], 4).compute_pair_features(objects))

    assert features[:, 0, [0, 3, 4]] == pytest.approx(expected, abs=1e-4)

"""Training, saving and loading models."""

import json

import pytest
from scipy.stats import norm

from hepmill.errors import InputError
from hepmill.learn.models import load_model
from tests.helpers.toy_events import create_gaussian_dataset
from tests.helpers.training import (
    assert_model_reloads,
    compute_test_auc,
    create_parameters,
    fit_model,
)

METHOD_KEYS = {
    "cuts": {},
    "xgboost": {"candidates": 4},
    "dnn": {"layers": [16], "batch_size": 128, "learning_rate": 0.01},
}


@pytest.mark.fault(33)
@pytest.mark.parametrize("kind", METHOD_KEYS)
def test_model_near_optimal_and_reloadable(kind, tmp_path):
    dataset = create_gaussian_dataset(0, 1.5)
    model = fit_model(create_parameters(kind, ["x", "abs(y)"], **METHOD_KEYS[kind]), dataset)
    assert compute_test_auc(model, dataset) == pytest.approx(norm.cdf(1.5 / 2**0.5), abs=0.025)
    assert_model_reloads(model, dataset, tmp_path)


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ({"format": 2}, "has format version 2.* Upgrade hepmill"),
        ({"format": 1, "kind": "forest"}, r"model\.json: kind: .* back end 'forest'"),
    ],
)
def test_load_model_rejects_unknown_format_or_kind(tmp_path, description, message):
    (tmp_path / "model.json").write_text(json.dumps(description))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path)

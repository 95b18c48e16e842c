"""Users' scikit-learn classifiers. The tests of the Python API train them."""

import numpy as np
import pytest
import skops.io
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler

import hepmill as api
from hepmill.config.plugin import Plugin
from hepmill.learn.backends.estimator import (
    ESTIMATOR_FILE,
    EstimatorBackend,
    build_estimator,
    serialize_estimator,
)
from tests.helpers.files import replace_in_file
from tests.helpers.training import create_parameters

PLUGIN_SOURCE = """
def build_pipeline():
    from sklearn import linear_model, pipeline, preprocessing

    shift = preprocessing.FunctionTransformer(lambda x: x + 1)
    return pipeline.make_pipeline(shift, linear_model.LogisticRegression())
"""


def test_build_estimator_restores_tuple_options():
    table = serialize_estimator(make_pipeline(MinMaxScaler((-1, 1)), MLPClassifier((8, 4))))
    parameters = create_parameters("sklearn", model=table["class"], options=table["options"])
    scaler, classifier = build_estimator(parameters, Plugin.from_card(""))
    assert scaler.fit_transform([[0], [5]]).tolist() == [[-1], [1]]
    assert classifier.hidden_layer_sizes == (8, 4)


def test_estimator_with_lambda_rejected_before_run(study):
    plugin_path = next(study.glob("*.py"))
    plugin_path.write_text(plugin_path.read_text() + PLUGIN_SOURCE)
    table = '[methods.custom]\nkind = "sklearn"\nmodel = "build_pipeline"\nfeatures = ["met"]\n\n'
    replace_in_file(study / "study.toml", "[statistics]", table + "[statistics]")
    with pytest.raises(api.InputError, match=r"methods\.custom\.model.*lambda.*cannot be stored"):
        api.Study(study)


def test_load_rejects_untrusted_function(tmp_path):
    skops.io.dump([None, FunctionTransformer(np.save)], tmp_path / ESTIMATOR_FILE)
    with pytest.raises(api.InputError, match=r"holds numpy\.save"):
        EstimatorBackend().load(tmp_path)


def test_with_method_rejects_existing_name():
    with pytest.raises(api.InputError, match=r"method.* 'forest'"):
        api.Study("dilepton").with_method("forest", LogisticRegression(), ["m_ll"])

"""Users' Keras models. The tests of the Python API train them."""

import pytest

from hepmill.config.plugin import Plugin
from hepmill.errors import InputError
from hepmill.learn.backends.custom_network import build_custom_model
from tests.helpers.training import create_parameters

PLUGIN_SOURCE = """
import keras

def build_with_lambda(input_count):
    inputs = keras.Input((input_count,))
    return keras.Model(inputs, keras.layers.Dense(1)(keras.layers.Lambda(lambda x: 2 * x)(inputs)))

def build_with_two_outputs(input_count):
    return keras.Sequential([keras.layers.Dense(2)])
"""


@pytest.mark.parametrize(
    ("function_name", "message"),
    [("build_with_lambda", "with no Lambda"), ("build_with_two_outputs", r"shape \(2, 2\)")],
)
def test_build_custom_model_rejects_unusable_model(function_name, message):
    import hepmill.learn.keras_runtime  # noqa: F401  (before the plug-in imports Keras)

    parameters = create_parameters("keras", model=function_name)
    with pytest.raises(InputError, match=message):
        build_custom_model(parameters, 1, Plugin(PLUGIN_SOURCE, "plugin.py"))

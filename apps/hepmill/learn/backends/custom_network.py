"""A user's Keras model: `kind = "keras"`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from hepmill.config.plugin import Plugin
from hepmill.errors import InputError
from hepmill.learn.backends.base import TrainingContext
from hepmill.learn.backends.network import NetworkBackend
from hepmill.learn.network_parameters import NetworkParameters

if TYPE_CHECKING:
    import keras


class CustomNetworkParameters(NetworkParameters):
    """`model` is the name of a plug-in function, or a serialised Keras model."""

    model: str | dict[str, Any]


def build_custom_model(
    parameters: CustomNetworkParameters, input_count: int, plugin: Plugin
) -> keras.Model:
    """Return the model of `parameters` or `plugin` for `input_count` inputs, ending in a logit.

    A final sigmoid is removed. Raise InputError if the model has another shape or cannot be saved.
    """
    from hepmill.learn.keras_runtime import keras

    if isinstance(parameters.model, str):
        model = plugin.call_function(parameters.model, input_count)
    else:
        model = keras.saving.deserialize_keras_object(parameters.model)
    try:
        output = model(np.zeros((2, input_count), np.float32))
        if not isinstance(model, keras.Model) or tuple(output.shape) != (2, 1):
            raise ValueError(f"its output for two rows has the shape {tuple(output.shape)}")
    except (TypeError, ValueError, AttributeError) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"`model` must be a Keras model from {input_count} inputs to one output: {cause}"
        ) from None
    try:
        keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(model))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"`model` cannot be stored safely ({str(error).partition('.')[0]:.150}). Use only "
            "Keras's built-in layers and `keras.ops`, with no Lambda."
        ) from None
    if getattr(model.layers[-1], "activation", None) is keras.activations.sigmoid:
        model.layers[-1].activation = keras.activations.linear
    return model


class CustomNetworkBackend(NetworkBackend[CustomNetworkParameters]):
    """Any Keras model with one output that loads in safe mode."""

    parameters_type = CustomNetworkParameters
    uses_plugin = True

    def validate_model(self, parameters: CustomNetworkParameters, plugin: Plugin) -> None:
        """Check that `plugin` has the function of `parameters`; calling it would take seconds."""
        if isinstance(parameters.model, str):
            plugin.require_function(parameters.model)

    def build_model(
        self, parameters: CustomNetworkParameters, input_count: int, context: TrainingContext
    ) -> keras.Model:
        """Return the model of `parameters` or of `context`'s plug-in, for `input_count` inputs."""
        return build_custom_model(parameters, input_count, context.load_plugin())

"""A fully connected network: `kind = "dnn"`."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

from pydantic import Field

from hepmill.learn.backends.base import TrainingContext
from hepmill.learn.backends.network import NetworkBackend
from hepmill.learn.network_parameters import NetworkParameters

if TYPE_CHECKING:
    import keras


class DenseNetworkParameters(NetworkParameters):
    """The hidden layers, each of which is followed by dropout."""

    layer_widths: list[int] = Field(alias="layers")
    dropout_rate: float = Field(alias="dropout")


def _build_dense_model(
    parameters: DenseNetworkParameters, input_count: int, dropout_class: type[keras.layers.Dropout]
) -> keras.Model:
    from hepmill.learn.keras_runtime import keras, layers, ops

    inputs = keras.Input((input_count,))
    hidden = ops.arcsinh(inputs)  # or an extreme outlier would get an extreme score
    for width in parameters.layer_widths:
        hidden = layers.Dense(width, activation="relu")(hidden)
        hidden = dropout_class(parameters.dropout_rate)(hidden)
    return keras.Model(inputs, layers.Dense(1)(hidden))


class DenseNetworkBackend(NetworkBackend[DenseNetworkParameters]):
    """Dense ReLU layers over the standardised features."""

    parameters_type = DenseNetworkParameters
    has_fixed_architecture = True
    compresses_outliers = True

    def build_model(
        self, parameters: DenseNetworkParameters, input_count: int, context: TrainingContext
    ) -> keras.Model:
        """Return the model of `parameters` for `input_count` inputs, in Keras's built-in layers."""
        from hepmill.learn.keras_runtime import layers

        return _build_dense_model(parameters, input_count, layers.Dropout)

    def build_training_model(
        self, parameters: DenseNetworkParameters, input_count: int
    ) -> keras.Model:
        """Return the model of `parameters` for `input_count` inputs, with hashed dropout."""
        from hepmill.learn.dropout import HashedDropout

        return _build_dense_model(parameters, input_count, HashedDropout)

    def count_multiplications(self, parameters: DenseNetworkParameters, input_count: int) -> int:
        """Return the number of weights for `parameters` and `input_count` inputs."""
        widths = [input_count, *parameters.layer_widths, 1]
        return sum(fan_in * fan_out for fan_in, fan_out in itertools.pairwise(widths))

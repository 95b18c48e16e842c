"""A network over an event's objects and all their pairs: `kind = "set"`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import Field

from hepmill.config.schema import OBJECT_FIELDS, build_object_columns
from hepmill.learn.backends.base import InputSpec, TrainingContext
from hepmill.learn.backends.network import NetworkBackend
from hepmill.learn.network_parameters import NetworkParameters

if TYPE_CHECKING:
    import keras


class SetNetworkParameters(NetworkParameters):
    """The number of objects read from each collection, and the width of the pair layers."""

    object_counts: dict[str, int] = Field(alias="objects")
    width: int


class SetNetworkBackend(NetworkBackend[SetNetworkParameters]):
    """An `ObjectSet` layer, whose output joins the features in two dense layers."""

    parameters_type = SetNetworkParameters
    typical_training_seconds = 30
    has_fixed_architecture = True
    compresses_outliers = True

    def input_spec(
        self, parameters: SetNetworkParameters, scan_names: Sequence[str] = ()
    ) -> InputSpec:
        """Return the features and `scan_names`, followed by the objects of `parameters`."""
        object_columns = [
            column
            for name, count in parameters.object_counts.items()
            for column in build_object_columns(name, count)
        ]
        return replace(super().input_spec(parameters, scan_names), object_columns=object_columns)

    def build_model(
        self, parameters: SetNetworkParameters, input_count: int, context: TrainingContext
    ) -> keras.Model:
        """Return the model of `parameters`, whose `input_count` inputs end with the objects."""
        from hepmill.learn.keras_runtime import keras, layers, ops
        from hepmill.learn.set_network import ObjectSet

        inputs = keras.Input((input_count,))
        feature_count = input_count - len(self.input_spec(parameters).object_columns)
        objects = layers.Reshape((-1, len(OBJECT_FIELDS)))(inputs[:, feature_count:])
        pooled = ObjectSet(list(parameters.object_counts.values()), parameters.width)(objects)
        hidden = layers.Concatenate()([ops.arcsinh(inputs[:, :feature_count]), pooled])
        for _ in range(2):
            hidden = layers.Dense(4 * parameters.width, activation="relu")(hidden)
        return keras.Model(inputs, layers.Dense(1)(hidden))

    def count_multiplications(self, parameters: SetNetworkParameters, input_count: int) -> int:
        """Return the approximate count for `parameters`, to which `input_count` adds little."""
        width = parameters.width
        object_count = sum(parameters.object_counts.values())
        pair_count = object_count * (object_count - 1) // 2
        pair_layers = pair_count * width * (width + 14 + 2 * object_count)
        object_and_event_layers = width**2 * (7 * object_count + 32)
        return pair_layers + object_and_event_layers

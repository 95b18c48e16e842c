"""Compiled epochs."""

import numpy as np
import pytest

from tests.helpers.training import draw_gaussian_examples


def test_epoch_matches_keras_with_penalties_constraints_and_batch_statistics():
    from hepmill.learn.keras_runtime import keras, layers, tree
    from hepmill.learn.stack import Architecture, NetworkStack, get_variables

    keras.utils.set_random_seed(1)
    constraint = keras.constraints.MaxNorm(0.5)
    hidden = layers.Dense(4, "tanh", kernel_regularizer="l2", kernel_constraint=constraint)
    model = keras.Sequential(
        [keras.Input((3,)), hidden, layers.BatchNormalization(), layers.Dense(1)]
    )
    examples = draw_gaussian_examples(0, 160)
    labels = examples.is_signal.astype(float)
    indices = np.arange(160, dtype=np.int32).reshape(5, 1, 32)
    architecture = Architecture(model, use_xla=False)
    stack = NetworkStack(architecture, [get_variables(model)], examples.inputs, labels, "cpu")
    model.compile(keras.optimizers.Adam(0.02), keras.losses.BinaryCrossentropy(from_logits=True))

    for _ in range(2):
        stack.train_epoch(indices, examples.weight[indices], np.array([4]), 0.02)
        for rows in indices[:4, 0]:
            model.train_on_batch(examples.inputs[rows], labels[rows], examples.weight[rows])

    expected_values = tree.flatten(get_variables(model))
    for actual, expected in zip(tree.flatten(stack.state.latest), expected_values, strict=True):
        assert np.asarray(actual)[0] == pytest.approx(expected, abs=1e-4)

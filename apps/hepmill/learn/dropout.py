"""Dropout whose mask is a hash of a counter.

The back ends' generators take a fifth of a training step on the CPU, and TensorFlow's cannot be
vectorised over a stack of networks. This mask is also the same on every back end and device.
"""

from typing import Any

import numpy as np

from hepmill.learn.keras_runtime import layers, ops

# Odd constants from the finaliser of MurmurHash3, which is in the public domain.
MULTIPLIERS = np.uint32(0x85EBCA6B), np.uint32(0xC2B2AE35)


def _hash_integers(values: Any) -> Any:
    for multiplier in MULTIPLIERS:
        values = ops.bitwise_xor(values, ops.right_shift(values, 15)) * multiplier
    return values


class HashedDropout(layers.Dropout):
    """A layer with the variables of `Dropout`, which replaces it in a saved model."""

    def call(self, inputs: Any, training: bool = False) -> Any:
        """Return `inputs`; if `training`, with the fraction `rate` zeroed and the rest rescaled."""
        if not (training and self.rate):
            return inputs
        seed, step = ops.unstack(ops.cast(self.seed_generator.next(), "uint32"))
        indices = ops.reshape(ops.arange(np.prod(inputs.shape), dtype="int32"), inputs.shape)
        hashes = _hash_integers(ops.cast(indices, "uint32") + _hash_integers(seed + step))
        is_kept = hashes >= np.uint32(self.rate * (2**32 - 1))
        return ops.where(is_kept, inputs / (1 - self.rate), 0)

"""Keras, and the few operations that differ between its TensorFlow and JAX back ends.

Import Keras from this module, which first sets the thread counts that the back ends read at import.
"""

import logging
import os
from collections.abc import Callable
from typing import Any

from hepmill.learn.devices import resolve_device

THREAD_COUNT = os.environ.get("OMP_NUM_THREADS", "0")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", THREAD_COUNT)
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")
if THREAD_COUNT == "1" and not os.environ.get("CUDA_VISIBLE_DEVICES"):
    os.environ.setdefault("PJRT_NPROC", "1")  # JAX's thread pool

import keras  # noqa: E402
from keras import layers, ops, tree  # noqa: E402

__all__ = ["keras", "layers", "ops", "tree"]

BACKEND_NAME: str = keras.backend.backend()
LIBRARY_NAME = {"tensorflow": "TensorFlow", "jax": "JAX"}.get(BACKEND_NAME, BACKEND_NAME)

# TensorFlow would report each new model's first trace as a repeated one.
logging.getLogger("tensorflow").addFilter(lambda record: "retracing" not in record.getMessage())


def compile_function(function: Callable[..., Any], *, use_xla: bool = True) -> Callable[..., Any]:
    """Compile `function`, a pure function of tensors.

    TensorFlow honours `use_xla`, JAX always uses XLA, and other back ends run it eagerly.
    """
    if BACKEND_NAME == "jax":
        import jax

        return jax.jit(function)
    if BACKEND_NAME == "tensorflow":
        import tensorflow as tf

        return tf.function(function, jit_compile=use_xla, autograph=False)
    return function


def is_gpu_available() -> bool:
    """Return whether the Keras back end lists a GPU."""
    try:
        return bool(keras.distribution.list_devices("gpu"))
    except RuntimeError:  # raised by JAX if there is none
        return False


def choose_device(requested_device: str) -> str:
    """Return the device, "cpu" or "gpu", that networks use for `requested_device`."""
    return resolve_device(requested_device, LIBRARY_NAME, is_gpu_available)


def select_device(device: str) -> Any:
    """Return a context in which operations run on `device`, "cpu" or "gpu"."""
    return keras.device(f"{device}:0")


def get_device(tensor: Any) -> str:
    """Return the device that holds `tensor`, "cpu" or "gpu"."""
    return "cpu" if "cpu" in str(tensor.device).lower() else "gpu"

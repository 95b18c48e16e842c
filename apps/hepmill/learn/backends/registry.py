"""The classifier back ends, by the `kind` of a study's method."""

from typing import Any

from hepmill.errors import require_known
from hepmill.learn.backends.base import ClassifierBackend
from hepmill.learn.backends.custom_network import CustomNetworkBackend
from hepmill.learn.backends.cuts import CutsBackend
from hepmill.learn.backends.dense_network import DenseNetworkBackend
from hepmill.learn.backends.estimator import EstimatorBackend
from hepmill.learn.backends.set_network import SetNetworkBackend
from hepmill.learn.backends.trees import TreesBackend

BACKENDS: dict[str, ClassifierBackend[Any]] = {
    "cuts": CutsBackend(),
    "xgboost": TreesBackend(),
    "sklearn": EstimatorBackend(),
    "dnn": DenseNetworkBackend(),
    "set": SetNetworkBackend(),
    "keras": CustomNetworkBackend(),
}


def get_backend(kind: str) -> ClassifierBackend[Any]:
    """Return the back end for `kind`, or raise InputError if none is registered."""
    return BACKENDS[require_known(kind, BACKENDS, "kind", "classifier back end")]


def list_libraries_without_gpu() -> list[str]:
    """Import the libraries that could use a GPU, and return the names of those that find none."""
    has_gpu: dict[str, bool] = {}
    for backend in BACKENDS.values():
        has_gpu |= backend.probe_gpu()
    return [library for library, is_available in has_gpu.items() if not is_available]

"""The functions that a study's expressions can call: the built-in ones, and its plug-in's."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import awkward as ak
import numpy as np

from hepmill.config.expressions import MATH_FUNCTIONS
from hepmill.config.plugin import Plugin
from hepmill.config.plugin_files import PluginFiles
from hepmill.events.objects import ObjectCollection, wrap_angle

type Functions = Mapping[str, Callable[..., Any]]


def count_objects(objects: ObjectCollection) -> np.ndarray:
    """Return the number of `objects` in each row."""
    if not isinstance(objects, ObjectCollection):
        raise TypeError("count takes a name from [objects]")
    return objects.counts


def sum_over_objects(values: ak.Array) -> np.ndarray:
    """Return each row's sum of `values`, which has one value per object."""
    if not isinstance(values, ak.Array):
        raise TypeError("sum takes one value per object, such as jets.pt")
    return ak.to_numpy(ak.sum(values, axis=1))


def compute_ht(objects: ObjectCollection) -> np.ndarray:
    """Return each row's scalar sum of the pT of `objects`, in GeV."""
    return sum_over_objects(_get_field(objects, "pt"))


def compute_delta_phi(first: Any, second: Any) -> Any:
    """Return φ(`first`) − φ(`second`) in [−π, π), for angles, objects or at most one collection."""
    if isinstance(first, ObjectCollection) and isinstance(second, ObjectCollection):
        raise TypeError("only one argument can be a list of objects")
    return wrap_angle(_get_field(first, "phi") - _get_field(second, "phi"))


def compute_delta_r(first: Any, second: Any) -> Any:
    """Return √(Δη² + Δφ²) between `first` and `second`, of which one may be a collection."""
    delta_phi = compute_delta_phi(first, second)
    return np.hypot(_get_field(first, "eta") - _get_field(second, "eta"), delta_phi)


def compute_transverse_mass(first: Any, second: Any) -> Any:
    """Return the transverse mass of `first` and `second` in GeV, neglecting their masses."""
    angular_factor = 1 - np.cos(compute_delta_phi(first, second))
    return np.sqrt(2 * _get_field(first, "pt") * _get_field(second, "pt") * angular_factor)


def compute_invariant_mass(first: Any, *others: Any) -> np.ndarray:
    """Return the mass of the sum of the four-vectors `first` and `others`, in GeV."""
    return functools.reduce(operator.add, others, first).mass


def _compute_extremum(name: str, *values: Any) -> Any:
    """Return the `min` or `max` of several `values`, or over each row's objects; NaN for none."""
    if len(values) == 1 and isinstance(values[0], ak.Array):
        return ak.to_numpy(ak.fill_none(getattr(ak, name)(values[0], axis=1), np.nan))
    return MATH_FUNCTIONS[name](*values)


def _get_field(operand: Any, name: str) -> Any:
    """Return the field `name` of an object or a collection. A number stands for its own φ."""
    if isinstance(operand, ObjectCollection):
        return operand.get_jagged_field(name)
    return getattr(operand, name, operand) if name == "phi" else getattr(operand, name)


BUILT_IN_FUNCTIONS: dict[str, Callable[..., Any]] = MATH_FUNCTIONS | {
    "count": count_objects,
    "sum": sum_over_objects,
    "ht": compute_ht,
    "min": functools.partial(_compute_extremum, "min"),
    "max": functools.partial(_compute_extremum, "max"),
    "delta_phi": compute_delta_phi,
    "delta_r": compute_delta_r,
    "transverse_mass": compute_transverse_mass,
    "invariant_mass": compute_invariant_mass,
}


def bind_functions(plugin: Plugin) -> Functions:
    """Return the built-in functions and the public ones of `plugin`."""
    return BUILT_IN_FUNCTIONS | {
        name: functools.partial(_call_plugin, plugin, name) for name in plugin.functions
    }


@functools.lru_cache(maxsize=4)
def load_functions(source: str, name: str, files: PluginFiles | None) -> Functions:
    """Execute the plug-in `name`, with its `source` and data `files`, and bind its functions."""
    return bind_functions(Plugin(source, name, files))


def _call_plugin(plugin: Plugin, name: str, *arguments: Any) -> Any:
    arrays = (
        argument.to_awkward() if isinstance(argument, ObjectCollection) else argument
        for argument in arguments
    )
    return plugin.call_function(name, *arrays)

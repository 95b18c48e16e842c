"""Reconstructed objects, such as jets, for many rows at once."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np
import vector

from hepmill.errors import InputError, suggest_name

KINEMATIC_FIELDS = ("pt", "eta", "phi", "mass", "energy", "px", "py", "pz", "p", "rapidity")
TAG_BITS_FIELD = "b_tag_bits"  # expressions read it only through an object's `b_tagged`
# The names under which the `vector` library stores the coordinates of a structured array.
_VECTOR_COORDINATES = ("rho", "eta", "phi", "tau", "x", "y", "z", "t", "theta")


@dataclass(frozen=True)
class ObjectCollection:
    """A jagged array: the number of objects in each row, and each field of all objects, flat.

    The fields are NumPy arrays because Awkward's slicing makes a selection 25-50% slower.
    """

    counts: np.ndarray
    fields: dict[str, np.ndarray]

    @property
    def object_count(self) -> int:
        """The number of objects in all rows."""
        return len(self.fields["pt"])

    @functools.cached_property
    def start_indices(self) -> np.ndarray:
        """The index of each row's first object."""
        return np.cumsum(self.counts) - self.counts

    @functools.cached_property
    def row_indices(self) -> np.ndarray:
        """The row of each object."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @property
    def field_names(self) -> list[str]:
        """The fields that an expression can read, stored or computed."""
        names = dict.fromkeys((*KINEMATIC_FIELDS, *self.fields))
        return [name for name in names if name != TAG_BITS_FIELD]

    def take_rows(self, row_indices: np.ndarray) -> ObjectCollection:
        """Return the rows `row_indices`, which may repeat."""
        counts = self.counts[row_indices]
        offsets = self.start_indices[row_indices] - (np.cumsum(counts) - counts)
        return self._take_objects(counts, np.repeat(offsets, counts) + np.arange(counts.sum()))

    def filter_objects(self, mask: np.ndarray) -> ObjectCollection:
        """Return all rows, with only the objects for which the flat `mask` is true."""
        if mask.all():
            return self
        counts = np.bincount(self.row_indices[mask], minlength=len(self.counts))
        return self._take_objects(counts, mask)

    def sort_by_pt(self) -> ObjectCollection:
        """Return the collection with each row in descending order of pT."""
        pt = self.fields["pt"]
        is_same_row = self.row_indices[1:] == self.row_indices[:-1]
        if not ((pt[1:] > pt[:-1]) & is_same_row).any():
            return self
        return self._take_objects(self.counts, np.lexsort((-pt, self.row_indices)))

    def merge_with(self, other: ObjectCollection) -> ObjectCollection:
        """Return each row's objects and those of `other`, in descending order of pT."""
        fields = {name: np.r_[values, other.fields[name]] for name, values in self.fields.items()}
        order = np.lexsort((-fields["pt"], np.r_[self.row_indices, other.row_indices]))
        sorted_fields = {name: values[order] for name, values in fields.items()}
        return ObjectCollection(self.counts + other.counts, sorted_fields)

    def compute_min_delta_r(self, others: ObjectCollection) -> np.ndarray:
        """Return each object's ΔR to the nearest of `others` in its row; infinite for none."""
        partners = others.take_rows(self.row_indices)  # one row for each of our objects
        object_indices = partners.row_indices
        delta_eta = self.fields["eta"][object_indices] - partners.fields["eta"]
        delta_phi = wrap_angle(self.fields["phi"][object_indices] - partners.fields["phi"])
        min_delta_r = np.full(self.object_count, np.inf)
        np.minimum.at(min_delta_r, object_indices, np.hypot(delta_eta, delta_phi))
        return min_delta_r

    def get_field(self, name: str) -> np.ndarray:
        """Return the field `name` of all objects, as a flat array of floats."""
        if name not in self.field_names:
            hint = suggest_name(name, self.field_names)
            raise InputError(f"these objects have no field {name!r}. {hint}")
        if name in self.fields:
            return self.fields[name].astype(float)
        return np.asarray(getattr(_build_vectors(self.fields), name))

    def get_jagged_field(self, name: str) -> ak.Array:
        """Return the field `name`, with one list per row."""
        return ak.unflatten(self.get_field(name), self.counts)

    def get_object(self, index: int) -> np.ndarray:
        """Return each row's object at `index` as a four-vector, which is NaN if it has none."""
        has_object = self.counts > index
        object_indices = self.start_indices[has_object] + index
        fields = {name: np.full(len(self.counts), np.nan) for name in self.fields}
        for name, values in self.fields.items():
            fields[name][has_object] = values[object_indices]
        return _build_vectors(fields)

    def to_awkward(self) -> ak.Array:
        """Return an Awkward array of four-vectors, as a plug-in receives it."""
        fields = {name: self.get_field(name) for name in self.fields if name != TAG_BITS_FIELD}
        return ak.unflatten(vector.zip(fields), self.counts)

    def _take_objects(self, counts: np.ndarray, selector: np.ndarray) -> ObjectCollection:
        fields = {name: values[selector] for name, values in self.fields.items()}
        return ObjectCollection(counts, fields)


def wrap_angle(angle: Any) -> Any:
    """Map `angle`, in radians, to [−π, π)."""
    return (angle + np.pi) % (2 * np.pi) - np.pi


def get_vector_field(vectors: np.ndarray, name: str) -> np.ndarray:
    """Return the kinematic or stored field `name` of `vectors`, which has one object per row."""
    if name in KINEMATIC_FIELDS:
        return np.asarray(getattr(vectors, name))
    stored_names = [
        field for field in vectors.dtype.names or () if field not in _VECTOR_COORDINATES
    ]
    if name in stored_names:
        return np.asarray(vectors)[name]
    hint = suggest_name(name, (*KINEMATIC_FIELDS, *stored_names))
    raise InputError(f"this object has no field {name!r}. {hint}")


def _build_vectors(fields: Mapping[str, np.ndarray]) -> np.ndarray:
    return vector.array(
        {
            name: np.asarray(values, float)
            for name, values in fields.items()
            if name != TAG_BITS_FIELD
        }
    )

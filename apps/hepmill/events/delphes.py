"""Reads a Delphes ROOT file in batches, loading only the leaves that a selection needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import awkward as ak
import numpy as np

from hepmill.config.selection import (
    LEAVES_BY_CLASS,
    LEPTON_FLAVOURS,
    SUBSTRUCTURE_INDICES,
    SUBSTRUCTURE_LEAF,
    Selection,
)
from hepmill.errors import InputError
from hepmill.events.objects import TAG_BITS_FIELD, ObjectCollection
from hepmill.formats.root import (
    WEIGHT_LEAF,
    list_collections,
    open_delphes_tree,
    translate_root_errors,
)

if TYPE_CHECKING:
    from uproot import TTree

ENTRIES_PER_BATCH = 25_000
MASSES_GEV = {"Electron": 0.000511, "Muon": 0.105658}
SUBSTRUCTURE_LENGTH = 5  # values per jet in SUBSTRUCTURE_LEAF


@dataclass(frozen=True)
class EventBatch:
    """Consecutive entries of a Delphes file. Each entry is one shower."""

    collections: dict[str, ObjectCollection]  # by branch
    event_index: np.ndarray  # shared by the showers of one parton-level event
    weight: np.ndarray
    parton_weight: np.ndarray  # before division by the number of showers and `keep_probability`
    keep_probability: np.ndarray  # of thinning


@dataclass(frozen=True)
class _Branch:
    """A branch that a selection reads, with the leaf of each field that it needs."""

    name: str
    delphes_class: str
    leaves_by_field: dict[str, str]

    def build_collection(
        self, counts: np.ndarray, fields: dict[str, np.ndarray]
    ) -> ObjectCollection:
        """Sort the objects of `counts` and `fields`, after adding the fields that have no leaf."""
        object_count = len(fields["pt"])
        defaults = {
            "eta": np.zeros(object_count),
            "mass": np.full(object_count, MASSES_GEV.get(self.delphes_class, 0.0)),
        }
        if self.delphes_class in LEPTON_FLAVOURS:
            defaults["flavour"] = np.full(object_count, LEPTON_FLAVOURS[self.delphes_class])
        return ObjectCollection(counts, defaults | fields).sort_by_pt()


def read_batches(path: Path, selection: Selection) -> Iterator[EventBatch]:
    """Yield the entries of `path` in order, with the fields that `selection` reads."""
    branches = _list_required_branches(selection)
    with open_delphes_tree(path) as tree:
        _require_leaves(path, tree, branches)
        reader = _BatchReader(tree, branches)
        for start in range(0, tree.num_entries, ENTRIES_PER_BATCH):
            entries = range(start, min(start + ENTRIES_PER_BATCH, tree.num_entries))
            with translate_root_errors(path):
                batch = reader.read_batch(entries)
            yield batch


def create_empty_batch(selection: Selection) -> EventBatch:
    """Return a batch without entries, on which all expressions of `selection` can be evaluated."""
    empty = np.zeros(0, dtype=int)
    collections = {
        branch.name: branch.build_collection(empty, dict.fromkeys(branch.leaves_by_field, empty))
        for branch in _list_required_branches(selection)
    }
    return EventBatch(
        collections,
        event_index=empty,
        weight=np.zeros(0),
        parton_weight=np.zeros(0),
        keep_probability=np.zeros(0),
    )


def require_readable(path: Path, selection: Selection) -> None:
    """Raise an InputError unless `path` has every leaf that `selection` reads."""
    with open_delphes_tree(path) as tree:
        _require_leaves(path, tree, _list_required_branches(selection))


def _list_required_branches(selection: Selection) -> list[_Branch]:
    tagged_branches = {
        objects.branch for objects in selection.objects.values() if objects.b_tagged is not None
    }
    tag_fields = {TAG_BITS_FIELD, "flavour"} if selection.tag_weights else {TAG_BITS_FIELD}
    substructure_leaves = dict.fromkeys(SUBSTRUCTURE_INDICES, _strip_length(SUBSTRUCTURE_LEAF))
    branches = []
    for name, delphes_class in selection.classes.items():
        available_leaves = dict(LEAVES_BY_CLASS[delphes_class])
        if delphes_class == "Jet":
            available_leaves |= substructure_leaves
        required_fields = {"pt", "eta", "phi", "mass"}
        if name in tagged_branches:
            required_fields |= tag_fields
        leaves_by_field = {
            field: leaf
            for field, leaf in available_leaves.items()
            if field in required_fields or selection.reads_field(field)
        }
        branches.append(_Branch(name, delphes_class, leaves_by_field))
    return branches


def _require_leaves(path: Path, tree: TTree, branches: Sequence[_Branch]) -> None:
    stored_branches = list_collections(tree)
    missing = [branch.name for branch in branches if branch.name not in stored_branches]
    if not missing:
        stored_leaves = set(map(_strip_length, tree.keys(full_paths=False)))
        missing = [
            f"{branch.name}.{leaf}"
            for branch in branches
            for leaf in branch.leaves_by_field.values()
            if f"{branch.name}.{leaf}" not in stored_leaves
        ]
    if missing:
        raise InputError(
            f"{path}: has no {', '.join(missing)}, which the study reads. Its collections are "
            f"{', '.join(stored_branches) or 'none'}. Change the study's [objects], or the Delphes "
            "card."
        )


def _strip_length(leaf: str) -> str:
    """Return the name of `leaf` without an array length, such as the `[5]` of `Tau[5]`."""
    return leaf.partition("[")[0]


class _BatchReader:
    """Reads `branches` and the event weights from `tree`."""

    def __init__(self, tree: TTree, branches: Sequence[_Branch]) -> None:
        self._leaves = {_strip_length(leaf.name): leaf for leaf in tree.itervalues()}
        self._branches = branches

    def read_batch(self, entries: range) -> EventBatch:
        """Read `entries`. Without hepmill's leaves, each is an event that was showered once."""
        collections = {
            branch.name: self._read_collection(branch, entries) for branch in self._branches
        }
        ones = np.ones(len(entries))
        weight = self._read_floats(WEIGHT_LEAF, entries) if WEIGHT_LEAF in self._leaves else ones
        if len(weight) != len(entries) or not np.isfinite(weight).all():
            raise ValueError(f"{WEIGHT_LEAF} is not one finite number for each event")
        if "KeepProbability" not in self._leaves:
            event_index = np.arange(entries.start, entries.stop)
            return EventBatch(
                collections, event_index, weight, parton_weight=weight, keep_probability=ones
            )
        return EventBatch(
            collections,
            event_index=_flatten_array(self._read_leaf("Event.Number", entries)),
            weight=weight,
            parton_weight=self._read_floats("PartonWeight", entries),
            keep_probability=self._read_floats("KeepProbability", entries),
        )

    def _read_collection(self, branch: _Branch, entries: range) -> ObjectCollection:
        arrays = {
            field: self._read_leaf(f"{branch.name}.{leaf}", entries)
            for field, leaf in branch.leaves_by_field.items()
        }
        fields = {field: _flatten_array(array) for field, array in arrays.items()}
        for field in fields.keys() & SUBSTRUCTURE_INDICES.keys():
            values_by_jet = fields[field].reshape(-1, SUBSTRUCTURE_LENGTH)
            fields[field] = values_by_jet[:, SUBSTRUCTURE_INDICES[field]]
        return branch.build_collection(_flatten_array(ak.num(arrays["pt"])), fields)

    def _read_floats(self, name: str, entries: range) -> np.ndarray:
        return _flatten_array(self._read_leaf(name, entries)).astype(float)

    def _read_leaf(self, name: str, entries: range) -> ak.Array:
        return self._leaves[name].array(entry_start=entries.start, entry_stop=entries.stop)


def _flatten_array(array: ak.Array) -> np.ndarray:
    return ak.to_numpy(ak.ravel(array))

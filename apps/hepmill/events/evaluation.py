"""The scope in which a study's objects, definitions, cuts and features are evaluated."""

import functools
from typing import Any

import awkward as ak
import numpy as np

from hepmill.config.expressions import CONSTANTS, StrictScope, parse_expression
from hepmill.config.loading import add_error_context
from hepmill.config.selection import ALWAYS_TRUE, Selection
from hepmill.errors import InputError, suggest_name
from hepmill.events.delphes import EventBatch
from hepmill.events.functions import Functions, load_functions
from hepmill.events.objects import TAG_BITS_FIELD, ObjectCollection, get_vector_field


class RowScope(StrictScope):
    """Evaluates and caches the names of `selection`, for rows of `collections`.

    A row is the batch entry `entry_index` with one set of tags, and has a `weight`. `functions`
    are those that an expression can call.
    """

    def __init__(
        self,
        selection: Selection,
        collections: dict[str, ObjectCollection],
        entry_index: np.ndarray,
        weight: np.ndarray,
        functions: Functions,
    ) -> None:
        super().__init__({}, functions)
        self.selection = selection
        self.collections = collections
        self.entry_index = entry_index
        self.weight = weight
        self._cache: dict[str, Any] = {}

    @classmethod
    def from_batch(
        cls, batch: EventBatch, selection: Selection, functions: Functions | None = None
    ) -> RowScope:
        """Return one row per entry of `batch`. `functions` defaults to those of `selection`."""
        functions = functions or load_functions(
            selection.plugin, selection.plugin_name, selection.plugin_files
        )
        entry_index = np.arange(len(batch.event_index))
        return cls(selection, batch.collections, entry_index, batch.weight, functions)

    def get_value(self, name: str) -> Any:
        """Return the objects, definition, feature or constant `name`."""
        if name not in self._cache:
            self._cache[name] = self._compute_value(name)
        return self._cache[name]

    def get_attribute(self, owner: Any, name: str) -> Any:
        """Return the field `name` of `owner`, which is a collection or one object per row."""
        if isinstance(owner, ObjectCollection):
            return owner.get_jagged_field(name)
        if isinstance(owner, np.ndarray) and owner.dtype.names:
            return get_vector_field(owner, name)
        return super().get_attribute(owner, name)

    def get_item(self, owner: Any, index: int) -> Any:
        """Return item `index` of `owner`, which is a collection or a plug-in's tuple."""
        if isinstance(owner, ObjectCollection):
            return owner.get_object(index)
        return owner[index] if isinstance(owner, tuple | list) else super().get_item(owner, index)

    def take_rows(self, row_indices: np.ndarray, weight: np.ndarray) -> RowScope:
        """Return a copy of the rows `row_indices`, which may repeat, with the new `weight`."""
        collections = {
            name: objects.take_rows(row_indices) for name, objects in self.collections.items()
        }
        entry_index = self.entry_index[row_indices]
        return RowScope(self.selection, collections, entry_index, weight, self.functions)

    def filter_rows(self, mask: np.ndarray) -> RowScope:
        """Return the rows for which `mask` is true."""
        return self if mask.all() else self.take_rows(np.flatnonzero(mask), self.weight[mask])

    def apply_cut(self, title: str) -> RowScope:
        """Return the rows that pass the selection's cut `title`."""
        return self.filter_rows(
            self.evaluate_condition(f"cuts.{title}", self.selection.cuts[title])
        )

    def evaluate_condition(self, study_key: str, expression: str) -> np.ndarray:
        """Return the boolean `expression` for each row. An error names `study_key`."""
        with add_error_context(study_key):
            return _broadcast_condition(self._evaluate_text(expression), len(self.entry_index))

    def compute_feature(self, name: str) -> np.ndarray:
        """Return the feature `name` for each row, as the 32-bit values that are stored."""
        value = self.get_value(name)
        with add_error_context(f"features.{name}"):
            values = _broadcast_per_event(value, len(self.entry_index))
        return values.astype(np.float32 if values.dtype.kind == "f" else np.int32)

    def compute_preselection_mask(self, name: str) -> np.ndarray:
        """Return which candidates meet all requirements of the objects `name` but the b tag."""
        config = self.selection.objects[name]
        candidates = self._get_candidates(name)
        condition = parse_expression(config.where or ALWAYS_TRUE)
        mask = _broadcast_condition(
            condition.evaluate(_ObjectScope(candidates)), candidates.object_count
        )
        if config.tau_tagged is not None:
            mask = mask & ((candidates.fields["tau_tag"] & 1) == config.tau_tagged)
        for other_name, min_delta_r in config.away_from.items():
            others = self.get_value(other_name)
            if not isinstance(others, ObjectCollection):
                raise InputError(
                    f"`away_from` names {other_name}, which has no η and so no ΔR. Cut on "
                    "delta_phi instead."
                )
            mask = mask & (candidates.compute_min_delta_r(others) >= min_delta_r)
        return mask

    def _compute_value(self, name: str) -> Any:
        selection = self.selection
        if name in selection.objects:
            return self._select_objects(name)
        sections = {"definitions": selection.definitions, "features": selection.features}
        for section, expressions in sections.items():
            if name in expressions:
                with add_error_context(f"{section}.{name}"):
                    return self._evaluate_text(expressions[name])
        if name in CONSTANTS:
            return CONSTANTS[name]
        known_names = (*selection.objects, *selection.definitions, *selection.features)
        raise InputError(f"unknown name {name!r}. {suggest_name(name, known_names)}")

    def _evaluate_text(self, text: str) -> Any:
        expression = parse_expression(text)
        # Dependencies are cached first, or the recursion depths of chained definitions would add.
        for name in sorted(expression.names):
            self.get_value(name)
        return expression.evaluate(self)

    def _select_objects(self, name: str) -> ObjectCollection | np.ndarray:
        """Return the objects `name`: a collection, or for missing ET one vector per row."""
        config = self.selection.objects[name]
        with add_error_context(f"objects.{name}.where"):
            candidates = self._get_candidates(name)
            mask = self.compute_preselection_mask(name)
        if config.b_tagged is not None:
            tag_bits = self.collections[config.branch].fields[TAG_BITS_FIELD]
            mask = mask & (((tag_bits >> config.b_tag_bit) & 1) == config.b_tagged)
        objects = candidates.filter_objects(mask)
        is_missing_et = self.selection.classes[config.branch] == "MissingET"
        return objects.get_object(0) if is_missing_et else objects

    def _get_candidates(self, name: str) -> ObjectCollection:
        branches = dict.fromkeys(self.selection.objects[name].collection)
        collections = (self.collections[branch] for branch in branches)
        return functools.reduce(ObjectCollection.merge_with, collections)


class _ObjectScope(StrictScope):
    """The scope of `where`, in which a name is a field of each of `objects`."""

    def __init__(self, objects: ObjectCollection) -> None:
        super().__init__({})
        self._objects = objects

    def get_value(self, name: str) -> Any:
        """Return the constant or the flat field `name`."""
        return CONSTANTS[name] if name in CONSTANTS else self._objects.get_field(name)


def _broadcast_per_event(value: Any, length: int) -> np.ndarray:
    """Return `value`, a number or a one-dimensional array, as an array of `length` numbers."""
    if isinstance(value, ak.Array) and value.ndim == 1 and not value.fields:
        value = ak.to_numpy(ak.fill_none(value, np.nan))
    if (
        not isinstance(value, np.ndarray | np.generic | float | int)
        or np.asarray(value).dtype.kind not in "biuf"
        or np.shape(value) not in ((), (length,))
    ):
        raise InputError(
            "is not one number for each event. Take one object's value, as in `jets[0].pt`, or "
            "reduce over the objects, as in `sum(jets.pt)` and `count(jets)`."
        )
    return np.broadcast_to(value, length)


def _broadcast_condition(value: Any, length: int) -> np.ndarray:
    mask = _broadcast_per_event(value, length)
    if mask.dtype != bool:
        raise InputError("is a number, not a condition. Compare it, as in `... > 20`.")
    return mask

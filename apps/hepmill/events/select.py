"""Applies a selection to a batch: its cuts in order, then its regions, then its features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hepmill.config.expressions import parse_expression
from hepmill.config.selection import REGION_COLUMN, Selection, TagWeights
from hepmill.events.delphes import EventBatch, create_empty_batch
from hepmill.events.evaluation import RowScope
from hepmill.events.functions import Functions
from hepmill.events.tagging import apply_truth_tagging


@dataclass(frozen=True)
class SelectedRows:
    """The rows of a batch that pass a selection. With truth tagging, an entry may give several."""

    features: dict[str, np.ndarray]  # including each region's column
    entry_index: np.ndarray  # of each row, in the batch
    weight: np.ndarray
    cutflow: np.ndarray  # the total weight at each of `Selection.cutflow_titles`
    region_cutflows: dict[str, np.ndarray]  # the total weight after each of a region's cuts


def apply_selection(
    batch: EventBatch,
    selection: Selection,
    rng: np.random.Generator,
    functions: Functions | None = None,
) -> SelectedRows:
    """Apply `selection` to `batch`, with `rng` for truth tagging and optional bound `functions`."""
    all_rows = RowScope.from_batch(batch, selection, functions)
    rows = all_rows
    cutflow = [batch.weight.sum()]
    titles = list(selection.cuts)
    for index, title in enumerate(titles):
        if selection.tag_weights and title == selection.tag_weights.cut:
            rows = _switch_to_truth_tags(rows, all_rows, titles[:index], selection.tag_weights, rng)
        rows = rows.apply_cut(title)
        cutflow.append(rows.weight.sum())

    region_columns = {}
    region_cutflows = {}
    if selection.regions:
        region_masks = {name: _evaluate_region_cuts(rows, name) for name in selection.regions}
        in_any_region = np.any([masks[-1] for masks in region_masks.values()], axis=0)
        for name, masks in region_masks.items():
            region_columns[REGION_COLUMN.format(name)] = masks[-1][in_any_region].astype(np.int32)
            region_cutflows[name] = masks @ rows.weight
        rows = rows.filter_rows(in_any_region)
        cutflow.append(rows.weight.sum())

    features = {name: rows.compute_feature(name) for name in selection.features}
    return SelectedRows(
        features=features | region_columns,
        entry_index=rows.entry_index,
        weight=rows.weight,
        cutflow=np.array(cutflow),
        region_cutflows=region_cutflows,
    )


def create_empty_rows(selection: Selection, functions: Functions | None = None) -> RowScope:
    """Return a scope without rows, for `selection` and optional bound `functions`."""
    return RowScope.from_batch(create_empty_batch(selection), selection, functions)


def validate_selection(selection: Selection, functions: Functions | None = None) -> SelectedRows:
    """Evaluate all expressions of `selection` on no events, with optional bound `functions`.

    An invalid expression raises an InputError. The empty result has the columns' data types.
    """
    rows = create_empty_rows(selection, functions)
    for name in (*selection.objects, *selection.definitions):
        rows.get_value(name)
    batch = create_empty_batch(selection)
    return apply_selection(batch, selection, np.random.default_rng(0), functions)


def _switch_to_truth_tags(
    rows: RowScope,
    all_rows: RowScope,
    applied_titles: Sequence[str],
    config: TagWeights,
    rng: np.random.Generator,
) -> RowScope:
    """Truth-tag `rows`, which are those of `all_rows` that pass the cuts `applied_titles`."""
    selection = rows.selection
    if not any(_depends_on_b_tags(selection.cuts[title], selection) for title in applied_titles):
        return apply_truth_tagging(rows, config, rng)
    # A cut has read the direct tags, so all cuts so far are repeated on the truth tags.
    rows = apply_truth_tagging(all_rows, config, rng)
    for title in applied_titles:
        rows = rows.apply_cut(title)
    return rows


def _depends_on_b_tags(expression: str, selection: Selection) -> bool:
    """Test whether `expression` reads objects with a `b_tagged` key, directly or indirectly."""
    formulas = selection.definitions | selection.features
    pending_names = set(parse_expression(expression).names)
    visited_names = set()
    while pending_names:
        name = pending_names.pop()
        visited_names.add(name)
        if name in formulas:
            pending_names |= parse_expression(formulas[name]).names - visited_names
    return any(
        objects.b_tagged is not None and name in visited_names
        for name, objects in selection.objects.items()
    )


def _evaluate_region_cuts(rows: RowScope, region: str) -> np.ndarray:
    """Return which `rows` pass all cuts of `region` up to each one, with shape (cuts, rows)."""
    masks = [
        rows.evaluate_condition(f"regions.{region}.{title}", expression)
        for title, expression in rows.selection.regions[region].items()
    ]
    return np.logical_and.accumulate(masks)

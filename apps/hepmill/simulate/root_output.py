"""Convert a stock Delphes's output to the file that the shower executable writes."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from hepmill.errors import ProgramError

EVENTS_PER_BATCH = 25_000
TREE_NAME = "Delphes"
ROOT_INTERNAL_LEAVES = ("fBits", "fUniqueID")


def write_slim_file(
    source_path: Path,
    output_path: Path,
    stored_leaves: Collection[str],
    keep_probabilities: np.ndarray,
    parton_weights: np.ndarray,
) -> None:
    """Copy the `stored_leaves` of each branch from `source_path` to `output_path`.

    With no `stored_leaves`, all scalar numeric leaves are copied. `keep_probabilities` and
    `parton_weights`, with one value for each event, become two more branches.
    """
    # The planner imports this module, and these libraries are slow to import.
    import awkward as ak
    import uproot

    extra_branches = {"KeepProbability": keep_probabilities, "PartonWeight": parton_weights}
    event_count = len(parton_weights)
    with (
        uproot.open(source_path.open("rb")) as source,
        uproot.recreate(output_path.open("w+b")) as output,
    ):
        tree = source[TREE_NAME]
        if tree.num_entries != event_count:
            raise ProgramError(f"Delphes wrote {tree.num_entries} of {event_count} events.")
        leaves_by_branch = {
            branch.name: [leaf for leaf in branch.branches if _is_stored(leaf, stored_leaves)]
            for branch in tree.branches
        }
        for start in range(0, max(event_count, 1), EVENTS_PER_BATCH):
            stop = start + EVENTS_PER_BATCH
            batch = {name: values[start:stop] for name, values in extra_branches.items()}
            for branch_name, leaves in leaves_by_branch.items():
                arrays = {
                    _get_leaf_name(leaf): leaf.array(entry_start=start, entry_stop=stop)
                    for leaf in leaves
                }
                batch |= _build_writable_arrays(branch_name, arrays)
            if start == 0:
                types = {name: ak.type(values).content for name, values in batch.items()}
                output.mktree(TREE_NAME, types, field_name=lambda branch, leaf: f"{branch}.{leaf}")
            if event_count:
                output[TREE_NAME].extend(batch)


def _get_leaf_name(leaf: Any) -> str:
    return leaf.name.partition(".")[2]


def _is_stored(leaf: Any, stored_leaves: Collection[str]) -> bool:
    import uproot

    name = _get_leaf_name(leaf)
    if name in ROOT_INTERNAL_LEAVES or not isinstance(leaf.interpretation, uproot.AsJagged):
        return False
    content = leaf.interpretation.content
    if not isinstance(content, uproot.AsDtype):
        return False
    return name in stored_leaves if stored_leaves else not content.inner_shape


def _build_writable_arrays(branch_name: str, arrays: dict[str, Any]) -> dict[str, Any]:
    """Zip `arrays`. Uproot writes no nested array, so a leaf like `Tau[5]` is flattened."""
    import awkward as ak

    scalar_leaves = {name: array for name, array in arrays.items() if array.ndim == 2}
    writable = {
        f"{branch_name}.{name.partition('[')[0]}": ak.flatten(array, axis=2)
        for name, array in arrays.items()
        if name not in scalar_leaves
    }
    if scalar_leaves:
        writable[branch_name] = ak.zip(scalar_leaves)
    return writable

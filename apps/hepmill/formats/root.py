"""Delphes ROOT files."""

import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from hepmill.errors import InputError
from hepmill.formats.leading_events import (
    LEADING_EVENT_COUNT,
    compute_collision_energy,
    compute_fingerprint,
    is_beam_particle,
)
from hepmill.formats.summary import DELPHES, FileSummary

if TYPE_CHECKING:
    from uproot import TBranch, TTree

TREE_NAME = "Delphes"
WEIGHT_LEAF = "Event.Weight"
WEIGHTS_PER_BATCH = 200_000
FINGERPRINT_LEAVES = ("Jet.PT", "Jet.Eta", "MissingET.MET", "Electron.PT", "Muon.PT", "Photon.PT")
FINGERPRINT_LEAF_COUNT = 3
FINGERPRINT_ENTRY_COUNT = 20

_open_trees: ContextVar[dict[Path, TTree] | None] = ContextVar("open_trees", default=None)


@contextmanager
def translate_root_errors(path: Path) -> Iterator[None]:
    """Re-raise any exception of the block as an InputError that names `path`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # uproot and its decompressors raise many types
        cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise InputError(
            f"{path}: cannot be read as a Delphes ROOT file ({cause:.150}). If it is one, it is "
            "truncated or was never closed: copy it again, or regenerate it."
        ) from error


@contextmanager
def open_delphes_tree(path: Path) -> Iterator[TTree]:
    """Open the Delphes tree of `path`, after checking that the file is not truncated.

    Parsing a tree's metadata is slow, so a nested block for the same `path` shares the tree.
    """
    import uproot  # slow to import, and validating a study does not need it

    open_trees = _open_trees.get() or {}
    if path in open_trees:
        yield open_trees[path]
        return
    with translate_root_errors(path):
        # A stream, since uproot would read a colon in a path as the name of an object.
        file = uproot.open(path.open("rb"), array_cache=None)
    with file:
        with translate_root_errors(path):
            if file.file.fEND > path.stat().st_size:
                raise EOFError(f"its header declares {file.file.fEND} bytes, but it has fewer")
            if TREE_NAME not in file:
                raise KeyError(f"it has no tree named {TREE_NAME}")
            tree = file[TREE_NAME]
        _open_trees.set(open_trees | {path: tree})
        try:
            yield tree
        finally:
            # Not `reset`: a generator may close its tree out of order, or in another context.
            remaining_trees = dict(_open_trees.get() or {})
            remaining_trees.pop(path, None)
            _open_trees.set(remaining_trees)


def list_collections(tree: TTree) -> list[str]:
    """Return the sorted names of the branches of `tree` that have leaves."""
    return sorted({name.partition(".")[0] for name in tree.keys(full_paths=False) if "." in name})


def summarise_delphes(path: Path) -> FileSummary:
    """Summarise the Delphes file `path`, from its weights and its first entries."""
    with open_delphes_tree(path) as tree, translate_root_errors(path):
        event_count = tree.num_entries
        # Of two branches with one name, the first is used.
        leaves = {leaf.name: leaf for leaf in reversed(list(tree.itervalues()))}
        summary = FileSummary(
            DELPHES,
            # ROOT gives each file that it creates a UUID, which avoids hashing gigabytes.
            digest=f"{tree.file.uuid}-{tree.file.fEND}-{event_count}",
            event_count=event_count,
            cross_section_source="Delphes's Event.CrossSection is unreliable",
            collections=list_collections(tree),
            energy_gev=_read_collision_energy(leaves),
            fingerprint=_read_fingerprint(leaves, event_count),
        )
        if WEIGHT_LEAF in leaves:
            _sum_weights(leaves[WEIGHT_LEAF], summary)
        else:
            summary.weight_sum = float(event_count)
            summary.weight_square_sum = float(event_count)
            summary.absolute_weight_sum = float(event_count)
    if not math.isfinite(summary.weight_square_sum):
        raise InputError(f"{path}: has an {WEIGHT_LEAF} that is not finite. Regenerate the file.")
    return summary


def _sum_weights(leaf: TBranch, summary: FileSummary) -> None:
    """Add the weights in `leaf` to the sums of `summary`."""
    import awkward as ak

    for start in range(0, summary.event_count, WEIGHTS_PER_BATCH):
        entries = leaf.array(entry_start=start, entry_stop=start + WEIGHTS_PER_BATCH)
        weights = ak.to_numpy(ak.ravel(entries)).astype(float)
        summary.negative_weight_count += int((weights < 0).sum())
        summary.weight_sum += float(weights.sum())
        summary.absolute_weight_sum += float(abs(weights).sum())
        summary.weight_square_sum += float((weights * weights).sum())


def _read_leading_entries(leaf: TBranch, entry_count: int) -> list[list[float]]:
    entries = leaf.array(entry_stop=entry_count).tolist()
    return [entry if isinstance(entry, list) else [entry] for entry in entries]


def _read_collision_energy(leaves: Mapping[str, TBranch]) -> float | None:
    """Return √s in GeV, which only a file that stores the generator's particles determines."""
    names = ("Particle.Status", "Particle.PID", "Particle.E")
    if not all(name in leaves for name in names):
        return None
    columns = (_read_leading_entries(leaves[name], LEADING_EVENT_COUNT) for name in names)
    beam_energies_gev = [
        [
            energy_gev
            for status, pdg_id, energy_gev in zip(*event, strict=True)
            if is_beam_particle(status, int(pdg_id))
        ]
        for event in zip(*columns, strict=True)
    ]
    return compute_collision_energy(beam_energies_gev)


def _read_fingerprint(leaves: Mapping[str, TBranch], event_count: int) -> str:
    """Hash the first entries, which `hadd` and recompression preserve, unlike the UUID."""
    entry_count = min(event_count, FINGERPRINT_ENTRY_COUNT)
    names = [name for name in FINGERPRINT_LEAVES if name in leaves][:FINGERPRINT_LEAF_COUNT]
    if WEIGHT_LEAF in leaves:
        weights = _read_leading_entries(leaves[WEIGHT_LEAF], entry_count)
    else:
        weights = [[1.0]] * entry_count
    columns = [weights, *(_read_leading_entries(leaves[name], entry_count) for name in names)]
    return compute_fingerprint(
        [list(itertools.chain(*entry)) for entry in zip(*columns, strict=True)]
    )

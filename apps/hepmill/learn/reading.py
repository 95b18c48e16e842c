"""Read feature files in blocks, so that memory does not grow with their size."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hepmill.formats.dataset import REGION_INDEX_COLUMN, Dataset, join_samples, read_sample_rows
from hepmill.formats.features import Columns, read_metadata
from hepmill.learn.examples import MAX_EXAMPLES_PER_CLASS, MIN_EXAMPLES_PER_CLASS
from hepmill.physics.sampling import thin_weights

BLOCK_ROWS = 200_000
# For all folds together: enough for the most examples that a classifier takes.
MAX_ROWS_PER_CLASS = 2 * MAX_EXAMPLES_PER_CLASS


@dataclass(frozen=True)
class FeatureFiles:
    """The feature files at `paths`, restricted to the rows in any of `region_columns`, if given."""

    paths: Sequence[Path]
    region_columns: Sequence[str] = ()

    def read_blocks(self, column_names: Sequence[str]) -> Iterator[tuple[int, Columns]]:
        """Yield a file's index and a block of its `column_names`, in `load_dataset`'s row order."""
        for file_index, path in enumerate(self.paths):
            # A file with no rows yields one empty block.
            for start in range(0, read_metadata(path).row_count or 1, BLOCK_ROWS):
                rows = slice(start, start + BLOCK_ROWS)
                yield file_index, read_sample_rows(path, column_names, self.region_columns, rows)


@dataclass(frozen=True)
class _BlockTotals:
    """The rows with non-zero weight that one block has in one region."""

    block_index: int
    row_count: int
    absolute_weight: float


def allocate_rows(row_counts: np.ndarray, weights: np.ndarray, limit: int) -> np.ndarray:
    """Share `limit` rows in proportion to `weights`, giving none more than its `row_counts`."""
    is_complete = np.zeros(len(row_counts), bool)
    while not is_complete.all():
        shares = weights * (limit - row_counts[is_complete].sum()) / weights[~is_complete].sum()
        exceeds_count = ~is_complete & (shares >= row_counts)
        if not exceeds_count.any():
            return np.where(is_complete, row_counts, np.ceil(shares)).astype(int)
        is_complete |= exceeds_count
    return row_counts


def _plan_quotas(files: FeatureFiles, signal_count: int) -> dict[int, dict[int, int]]:
    """Return the number of rows to keep, by block index and region index.

    In each region, each of the `signal_count` signals is one stratum, and all backgrounds another.
    """
    strata: dict[tuple[int, int], list[_BlockTotals]] = defaultdict(list)
    for block_index, (file_index, block) in enumerate(files.read_blocks([])):
        regions = block[REGION_INDEX_COLUMN]
        for region in np.unique(regions[block["weight"] != 0]):
            weights = np.abs(block["weight"][regions == region])
            totals = _BlockTotals(block_index, int(np.count_nonzero(weights)), weights.sum())
            strata[min(file_index, signal_count), region].append(totals)

    quotas: dict[int, dict[int, int]] = defaultdict(dict)
    for (file_index, region), blocks in strata.items():
        class_stratum_count = max(len(files.region_columns), 1)
        if file_index < signal_count:
            class_stratum_count *= signal_count
        block_quotas = allocate_rows(
            np.array([totals.row_count for totals in blocks]),
            np.array([totals.absolute_weight for totals in blocks]),
            max(MAX_ROWS_PER_CLASS // class_stratum_count, MIN_EXAMPLES_PER_CLASS),
        )
        for totals, quota in zip(blocks, block_quotas, strict=True):
            quotas[totals.block_index][region] = quota
    return quotas


def concatenate_blocks(blocks: Sequence[Columns]) -> Columns:
    """Join `blocks`, emptying them column by column so that memory does not double."""
    return {name: np.concatenate([block.pop(name) for block in blocks]) for name in list(blocks[0])}


def read_training_data(
    files: FeatureFiles, column_names: Sequence[str], signal_count: int, seed: int
) -> Dataset:
    """Read `column_names` of `files`, of which the first `signal_count` are signals.

    Each class is thinned with `seed` to about `MAX_ROWS_PER_CLASS` rows, which keeps the
    expectation of every weighted sum.
    """
    quotas = _plan_quotas(files, signal_count)
    rng = np.random.default_rng(seed)
    blocks_by_file: dict[int, list[Columns]] = defaultdict(list)
    for block_index, (file_index, block) in enumerate(files.read_blocks(column_names)):
        weights = np.zeros_like(block["weight"])
        for region, quota in quotas[block_index].items():
            region_weights = block["weight"] * (block[REGION_INDEX_COLUMN] == region)
            kept, kept_weights = thin_weights(region_weights, quota, rng)
            weights[kept] = kept_weights
        is_kept = weights != 0
        reweighted = block | {"weight": weights}
        blocks_by_file[file_index].append({n: values[is_kept] for n, values in reweighted.items()})
    tables = [concatenate_blocks(blocks) for blocks in blocks_by_file.values()]
    return join_samples(tables, column_names, signal_count)

"""The feature files of the signal and the backgrounds, joined into one table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from hepmill.formats.features import Columns, read_features

# The columns that `read_sample_rows` adds. They contain a space, so no feature has such a name.
REGION_INDEX_COLUMN = "in region"
ROW_INDEX_COLUMN = "in file"


@dataclass(frozen=True)
class Dataset:
    """The rows of several samples. Each array has one element per row."""

    columns: Columns
    source_index: np.ndarray  # of the feature file
    row_index: np.ndarray  # within that file
    sample_index: np.ndarray  # equal to `source_index` until backgrounds are grouped
    region_index: np.ndarray
    event_id: np.ndarray
    event_index: np.ndarray  # numbers the parton-level events of all samples from 0
    weight_fb: np.ndarray
    signal_count: int = 1  # the first samples are the signal's points

    @property
    def is_signal(self) -> np.ndarray:
        """Whether each row belongs to a signal point."""
        return self.sample_index < self.signal_count

    def group_sources(self, sample_of_source: Sequence[int]) -> Self:
        """Return a copy in which feature file `i` belongs to the sample `sample_of_source[i]`."""
        return replace(self, sample_index=np.array(sample_of_source)[self.source_index])


def read_sample_rows(
    path: Path, names: Sequence[str], region_columns: Sequence[str], rows: slice | None = None
) -> Columns:
    """Read the features `names` from those `rows` of `path` that pass any of `region_columns`.

    A row is assigned to the first region that it passes. With no regions, all rows are in region 0.
    """
    columns = read_features(path, [*names, "weight", "event_id", *region_columns], rows)
    row_count = len(columns["weight"])
    first_row = rows.start if rows and rows.start else 0
    columns[ROW_INDEX_COLUMN] = np.arange(first_row, first_row + row_count)
    if not region_columns:
        return columns | {REGION_INDEX_COLUMN: np.zeros(row_count, dtype=int)}
    in_region = np.array([columns[name] for name in region_columns])
    columns[REGION_INDEX_COLUMN] = in_region.argmax(0)
    in_any_region = in_region.any(0)
    if in_any_region.all():
        return columns
    return {name: values[in_any_region] for name, values in columns.items()}


def load_dataset(
    paths: Iterable[Path], names: Sequence[str], region_columns: Sequence[str]
) -> Dataset:
    """Join the features `names` of `paths`, signal first, in the regions `region_columns`."""
    return join_samples([read_sample_rows(path, names, region_columns) for path in paths], names)


def join_samples(
    tables: Sequence[Mapping[str, np.ndarray]], names: Sequence[str], signal_count: int = 1
) -> Dataset:
    """Join the columns `names` of `tables`, one per sample, with `signal_count` signals first."""

    def concatenate_column(name: str) -> np.ndarray:
        return np.concatenate([table[name] for table in tables])

    source_index = np.repeat(np.arange(len(tables)), [len(table["weight"]) for table in tables])
    if REGION_INDEX_COLUMN in tables[0]:
        row_index = concatenate_column(ROW_INDEX_COLUMN)
        region_index = concatenate_column(REGION_INDEX_COLUMN)
    else:
        row_index = np.arange(len(source_index)) - source_index.searchsorted(source_index)
        region_index = np.zeros_like(source_index)
    return Dataset(
        columns={name: concatenate_column(name) for name in names},
        source_index=source_index,
        row_index=row_index,
        sample_index=source_index,
        region_index=region_index,
        event_id=concatenate_column("event_id"),
        event_index=_number_events(table["event_id"] for table in tables),
        weight_fb=concatenate_column("weight"),
        signal_count=signal_count,
    )


def _number_events(event_ids_by_sample: Iterable[np.ndarray]) -> np.ndarray:
    """Map each sample's event ids to indices that are consecutive across all samples."""
    indices_by_sample = []
    event_count = 0
    for event_ids in event_ids_by_sample:
        distinct_ids, indices = np.unique(event_ids, return_inverse=True)
        indices_by_sample.append(event_count + indices)
        event_count += len(distinct_ids)
    return np.concatenate(indices_by_sample)

"""Feature files: HDF5, with one flat dataset per column and JSON metadata in the attributes."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hepmill.errors import InputError, suggest_name
from hepmill.store.atomic import write_atomically
from hepmill.versions import check_format_version

if TYPE_CHECKING:
    import h5py

FORMAT_VERSION = 1
ROWS_PER_HDF5_CHUNK = 4096

type Columns = dict[str, np.ndarray]
# A `cut`, and the `cross_section_fb` or the `fraction` that remains after it.
type CutflowRecord = Mapping[str, str | float]


@dataclass(frozen=True)
class FeatureMetadata:
    """The attributes and the dimensions of a feature file."""

    units: dict[str, str]  # by column
    cutflow: list[CutflowRecord]
    provenance: dict[str, Any]  # free-form JSON
    column_names: list[str]
    row_count: int

    @property
    def attributes(self) -> dict[str, object]:
        """The values that the file stores as JSON, by the names of their attributes."""
        return {"units": self.units, "cutflow": self.cutflow, "provenance": self.provenance}


class FeatureWriter:
    """Appends to the open feature `file`."""

    def __init__(self, file: "h5py.File") -> None:
        self._file = file

    def append_rows(self, columns: Columns) -> None:
        """Append `columns`. A column's first values determine its data type."""
        for name, values in columns.items():
            if name not in self._file:
                self._file.create_dataset(
                    name, (0,), values.dtype, maxshape=(None,), chunks=(ROWS_PER_HDF5_CHUNK,)
                )
            dataset = self._file[name]
            start = len(dataset)
            dataset.resize((start + len(values),))
            dataset[start:] = values

    def write_metadata(
        self,
        units: Mapping[str, str],
        cutflow: Sequence[CutflowRecord],
        provenance: Mapping[str, object],
    ) -> None:
        """Store `units`, `cutflow` and `provenance`, once the columns of `units` exist."""
        self._file.attrs["units"] = json.dumps(units)
        self._file.attrs["cutflow"] = json.dumps(cutflow)
        self._file.attrs["provenance"] = json.dumps(provenance)
        for name, unit in units.items():
            self._file[name].attrs["units"] = unit


@contextmanager
def write_features(path: Path) -> Iterator[FeatureWriter]:
    """Create the feature file `path` atomically. It has one writer, so it needs no locking."""
    import h5py  # slow to import, and planning needs only this module's types

    with (
        write_atomically(path) as temporary_path,
        h5py.File(temporary_path, "w", locking=False, track_order=True, rdcc_nbytes=0) as file,
    ):
        file.attrs["format_version"] = FORMAT_VERSION
        yield FeatureWriter(file)


def read_features(
    path: Path, names: Iterable[str] | None = None, rows: slice | None = None
) -> Columns:
    """Read the columns `names` in `rows` of the feature file `path`; by default, all of either."""
    with _open_feature_file(path) as file:
        column_names = list(file)
        requested_names = column_names if names is None else list(names)
        for name in requested_names:
            if name not in column_names:
                hint = suggest_name(name, column_names)
                raise InputError(f"{path}: has no column {name!r}. {hint}")
        return {name: file[name][rows or slice(None)] for name in requested_names}


def read_metadata(path: Path) -> FeatureMetadata:
    """Read the metadata of the feature file `path`."""
    with _open_feature_file(path) as file:
        return FeatureMetadata(
            units=json.loads(file.attrs["units"]),
            cutflow=json.loads(file.attrs["cutflow"]),
            provenance=json.loads(file.attrs["provenance"]),
            column_names=list(file),
            row_count=len(file["weight"]),
        )


@contextmanager
def _open_feature_file(path: Path) -> Iterator["h5py.File"]:
    import h5py

    try:
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        raise InputError(
            f"{path}: is missing, truncated or not an HDF5 file ({error}). Check the path."
        ) from None
    with file:
        if "format_version" not in file.attrs:
            raise InputError(
                f"{path}: has no `format_version` attribute, so it is not a hepmill feature file. "
                "Pass a file that `run` or `convert` wrote."
            )
        check_format_version(path, file.attrs["format_version"], FORMAT_VERSION)
        yield file

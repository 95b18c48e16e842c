"""CSV files: reading their rows, and interpolating their columns for cross sections."""

import csv
import io
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hepmill.config.loading import read_text
from hepmill.config.schema import TableConfig
from hepmill.errors import InputError, suggest_name


@dataclass(frozen=True)
class CsvRow:
    """The `cells`, by column name, on one line of the file at `path`."""

    path: Path
    line_number: int
    cells: dict[str, str]

    @property
    def location(self) -> str:
        """The file and line, for error messages."""
        return f"{self.path}, line {self.line_number}"


class TableInterpolator:
    """The function that `config` defines by the CSV file at `path`. It does not extrapolate."""

    def __init__(self, path: Path, config: TableConfig) -> None:
        self._path = path
        self._argument_names = " and ".join(config.x)
        self._is_logarithmic = config.interpolate == "log"
        table = _read_numeric_columns(path, [*config.x, config.y])
        self._arguments = table[:, :-1]  # shape (row count, argument count)
        self._values = table[:, -1]
        if len(table) < 2 or len(np.unique(self._arguments, axis=0)) < len(table):
            raise InputError(
                f"{path}: needs at least two rows, and no two with the same "
                f"{self._argument_names}. Add or remove rows."
            )
        if self._is_logarithmic and (self._values <= 0).any():
            raise InputError(
                f"{path}: {config.y} has the value {self._values.min():g}, and logarithmic "
                'interpolation needs positive ones. Set interpolate = "linear".'
            )
        self._ordinates = np.log(self._values) if self._is_logarithmic else self._values

    def __call__(self, *point: float) -> float:
        """Return the value at `point`, which has one coordinate for each argument column."""
        if len(point) != self._arguments.shape[1]:
            raise InputError(
                f"the table {self._path.name} takes {self._argument_names}, but got {len(point)} "
                "arguments. Give one value for each."
            )
        is_exact_match = (self._arguments == point).all(axis=1)
        if is_exact_match.any():
            return float(self._values[is_exact_match][0])
        ordinate = self._interpolate_ordinate(point)
        if np.isnan(ordinate):
            ranges = " and ".join(
                f"from {column.min():g} to {column.max():g}" for column in self._arguments.T
            )
            coordinates = ", ".join(f"{coordinate:g}" for coordinate in point)
            raise InputError(
                f"{self._path} covers {self._argument_names} {ranges}, not {coordinates}. Add rows "
                "to it."
            )
        return float(np.exp(ordinate) if self._is_logarithmic else ordinate)

    def _interpolate_ordinate(self, point: tuple[float, ...]) -> float:
        """Interpolate linearly at `point`. Return NaN outside the convex hull of the rows."""
        if len(point) == 1:
            abscissae = self._arguments[:, 0]
            return np.interp(point[0], abscissae, self._ordinates, left=np.nan, right=np.nan)
        from scipy.interpolate import griddata  # slow to import
        from scipy.spatial import QhullError

        try:
            return griddata(self._arguments, self._ordinates, [point], rescale=True)[0]
        except QhullError:  # the rows are collinear
            return np.nan


def read_csv_rows(
    path: Path, required_columns: Sequence[str], optional_columns: Sequence[str] = ()
) -> list[CsvRow]:
    """Return the data rows of the CSV file at `path`, without blank lines and `#` comments.

    The header may spell `required_columns` and `optional_columns` in any letter case.
    """
    cells_by_line = _read_cells(path)
    header_cells = cells_by_line.pop(min(cells_by_line)) if cells_by_line else []
    canonical_names = {name.lower(): name for name in (*optional_columns, *required_columns)}
    header = [canonical_names.get(cell.lower(), cell) for cell in header_cells]
    for name in required_columns:
        if header.count(name) != 1:
            raise InputError(
                f"{path}: the first row must name the column {name!r} once, with commas between "
                f"columns. {suggest_name(name, header)}"
            )
    rows = []
    for line_number, cells in cells_by_line.items():
        if any(cells[len(header) :]):  # a decimal comma has shifted the columns
            raise InputError(
                f"{path}, line {line_number}: has more cells than the first row. "
                "Write numbers with a decimal point, one per column."
            )
        named_cells = itertools.zip_longest(header, cells[: len(header)], fillvalue="")
        rows.append(CsvRow(path, line_number, {name: cell for name, cell in named_cells if name}))
    return rows


def _read_cells(path: Path) -> dict[int, list[str]]:
    """Return the stripped cells at `path` by line number, without blank lines and comments."""
    reader = csv.reader(io.StringIO(read_text(path)), skipinitialspace=True)
    cells_by_line = {}
    try:
        for raw_cells in reader:
            cells = [cell.strip() for cell in raw_cells]
            if any(cells) and not cells[0].startswith("#"):
                cells_by_line[reader.line_num] = cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Save it as CSV.") from None
    return cells_by_line


def _read_numeric_columns(path: Path, columns: Sequence[str]) -> np.ndarray:
    """Return the finite numbers in `columns` at `path`, as sorted rows of a 2-D array."""
    table = []
    for row in read_csv_rows(path, columns):
        try:
            values = [float(row.cells[column]) for column in columns]
        except ValueError:
            values = [math.nan]
        if not all(map(math.isfinite, values)):
            raise InputError(
                f"{row.location}: cannot read {', '.join(columns[:-1])} and {columns[-1]} from "
                f"{','.join(row.cells.values())!r:.80}. Write finite numbers with a decimal point."
            )
        table.append(values)
    return np.array(sorted(table)).reshape(-1, len(columns))

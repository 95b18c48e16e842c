"""A table of the report, and its CSV and LaTeX files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hepmill.report.latex import format_tabular

if TYPE_CHECKING:
    import pandas as pd

# One line of a CSV file, by column name.
CsvRecord = Mapping[str, str | float | bool | None]
FORMULA_PREFIXES = ("=", "+", "-", "@")


@dataclass(frozen=True)
class ReportTable:
    """`rows` are formatted for display. `records` have full precision, for the CSV file."""

    name: str
    header: list[str]
    rows: list[list[str]]
    records: Sequence[CsvRecord]
    text_column_count: int = 1  # the leading columns, which are aligned left
    ends_in_text: bool = False  # whether the last column is wrapped as a paragraph

    def write_files(self, directory: Path) -> None:
        """Write `NAME.csv` and `NAME.tex` into `directory`."""
        import pandas as pd  # slow to import

        write_csv(pd.DataFrame(self.records), directory / f"{self.name}.csv")
        alignments = ["r"] * len(self.header)
        alignments[: self.text_column_count] = ["l"] * self.text_column_count
        if self.ends_in_text:
            alignments[-1] = "p{6cm}"
        tabular = format_tabular("".join(alignments), self.header, self.rows)
        (directory / f"{self.name}.tex").write_text(tabular, "ascii")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` to `path`, with no cell that a spreadsheet would evaluate as a formula."""
    frame.map(_escape_formula).rename(columns=_escape_formula).to_csv(path, index=False)


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_PREFIXES) else cell

"""Published values, such as a paper's tables, that the report compares with a study's results."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import Field

from hepmill.config import schema
from hepmill.config.loading import Section
from hepmill.config.methods import group_backgrounds
from hepmill.config.tables import CsvRow, read_csv_rows
from hepmill.errors import InputError

CROSS_SECTION_COLUMNS = ("cross_section_fb", "selected_fb")
RESULT_KEY_COLUMNS = ("point", "method", "systematic")
UPPER_BOUND_PREFIX = "<"


class PublishedCrossSection(Section):
    """A sample's cross section before and after the selection. Either may be unknown."""

    cross_section_fb: float | None = Field(default=None, exclude_if=lambda value: value is None)
    selected_fb: float | None = Field(default=None, exclude_if=lambda value: value is None)


class PublishedResult(Section):
    """The point, method and relative systematic uncertainty that a published value belongs to."""

    point: str
    method: str
    systematic: float


class PublishedSignificance(PublishedResult):
    """A published significance `z`."""

    z: float


class PublishedAcceptances(PublishedResult):
    """The published fractions of the selected events that pass a method, by sample or group."""

    acceptances: dict[str, float]
    bounds: list[str]  # the keys of `acceptances` whose values are upper bounds
    unread: list[str]  # the columns that name no background of the study


class PublishedValues(Section):
    """The contents of the files in a study's `[reference]` section."""

    name: str
    cross_sections: dict[str, PublishedCrossSection]
    significances: list[PublishedSignificance]
    acceptances: list[PublishedAcceptances]


def read_reference(
    settings: schema.StudyConfig, locate_file: Callable[[str, str], Path]
) -> PublishedValues:
    """Read the reference files of `settings`. `locate_file` maps a key and its value to a path."""
    config = settings.reference
    cross_sections = {}
    significances = []
    acceptances = []
    if config.cross_sections:
        path = locate_file("reference.cross_sections", config.cross_sections)
        cross_sections = _read_cross_sections(path)
    if config.significances:
        path = locate_file("reference.significances", config.significances)
        significances = _read_significances(path)
    if config.acceptances:
        path = locate_file("reference.acceptances", config.acceptances)
        acceptances = _read_acceptances(path, list(group_backgrounds(settings)))
    return PublishedValues(
        name=config.name,
        cross_sections=cross_sections,
        significances=significances,
        acceptances=acceptances,
    )


def _read_cross_sections(path: Path) -> dict[str, PublishedCrossSection]:
    cross_sections = {}
    for row in _read_unique_rows(path, ["sample"], CROSS_SECTION_COLUMNS):
        columns = [column for column in CROSS_SECTION_COLUMNS if row.cells[column]]
        values = {column: _parse_cell(row, column) for column in columns}
        cross_sections[row.cells["sample"]] = PublishedCrossSection(**values)
    return cross_sections


def _read_significances(path: Path) -> list[PublishedSignificance]:
    return [
        PublishedSignificance(
            point=row.cells["point"],
            method=row.cells["method"],
            systematic=_parse_cell(row, "systematic", is_fraction=True),
            z=_parse_cell(row, "z"),
        )
        for row in _read_unique_rows(path, RESULT_KEY_COLUMNS, ["z"])
    ]


def _read_acceptances(path: Path, background_names: Sequence[str]) -> list[PublishedAcceptances]:
    """Read the acceptances at `path`. A cell such as `<0.0001` is an upper bound."""
    results = []
    for row in _read_unique_rows(path, RESULT_KEY_COLUMNS, ["signal"], background_names):
        columns = [name for name in ("signal", *background_names) if name in row.cells]
        acceptances = {
            column: _parse_cell(row, column, is_fraction=True, allow_bound=True)
            for column in columns
        }
        results.append(
            PublishedAcceptances(
                point=row.cells["point"],
                method=row.cells["method"],
                systematic=_parse_cell(row, "systematic", is_fraction=True),
                acceptances=acceptances,
                bounds=[name for name in columns if row.cells[name].startswith(UPPER_BOUND_PREFIX)],
                unread=[name for name in row.cells if name not in (*RESULT_KEY_COLUMNS, *columns)],
            )
        )
    return results


def _read_unique_rows(
    path: Path,
    key_columns: Sequence[str],
    value_columns: Sequence[str],
    optional_columns: Sequence[str] = (),
) -> list[CsvRow]:
    """Return the rows at `path`, of which no two may agree in all `key_columns`."""
    rows = read_csv_rows(path, [*key_columns, *value_columns], optional_columns)
    first_line_numbers: dict[tuple[str | float, ...], int] = {}
    for row in rows:
        key = tuple(
            _parse_cell(row, name, is_fraction=True) if name == "systematic" else row.cells[name]
            for name in key_columns
        )
        if key in first_line_numbers:
            raise InputError(
                f"{row.location}: repeats line {first_line_numbers[key]}. Remove one of them."
            )
        first_line_numbers[key] = row.line_number
    return rows


def _parse_cell(
    row: CsvRow, column: str, *, is_fraction: bool = False, allow_bound: bool = False
) -> float:
    """Return the finite, non-negative number in `column` of `row`; at most 1 if `is_fraction`."""
    text = row.cells[column]
    try:
        value = float(text.removeprefix(UPPER_BOUND_PREFIX) if allow_bound else text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or value < 0 or (is_fraction and value > 1):
        expected = "a fraction from 0 to 1" if is_fraction else "a non-negative number"
        raise InputError(f"{row.location}: {column} is {text!r:.40}. Write {expected}.")
    return value

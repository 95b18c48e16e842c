"""A run's cross sections, significances and limits as a HEPData submission."""

import contextlib
import itertools
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from hepdata_lib import Submission, Table, Uncertainty, Variable

from hepmill.api.likelihoods import export_workspaces, has_likelihoods
from hepmill.contracts.inference import MEDIAN_BAND
from hepmill.report.data import ReportData, group_by
from hepmill.report.limits import compute_limits_fb
from hepmill.report.metadata import EARLIER_DEFINITION_REMARK
from hepmill.report.summary import SignificanceSummary
from hepmill.store.atomic import write_atomically

ARCHIVE_NAME = "submission.tar.gz"
MISSING_VALUE = "-"
MC_UNCERTAINTY_LABEL = "simulation"
WITH_MC_UNCERTAINTY = ", with the MC statistical uncertainty in the likelihood"
MAX_RESULTS_PER_TABLE = 10_000  # HEPData rejects a table of over 10 MB


class _TableContents(NamedTuple):
    description: str
    columns: list[Variable]  # the dependent variables


def export_hepdata(data: ReportData, directory: Path) -> list[Path]:
    """Write the validated archive of `data` and its workspaces to `directory`; return its path."""
    submission = build_submission(data)
    target = directory.resolve() / ARCHIVE_NAME
    # hepdata_lib writes its archive into the working directory.
    with tempfile.TemporaryDirectory() as scratch_directory, contextlib.chdir(scratch_directory):
        if has_likelihoods(data):
            export_workspaces(data, Path("workspaces"))
            workspaces_archive = shutil.make_archive("workspaces", "gztar", "workspaces")
            submission.add_additional_resource(
                "pyhf workspaces", workspaces_archive, copy_file=True, file_type="HistFactory"
            )
        submission.create_files("files", validate=True)
        with write_atomically(target) as temporary_path:
            shutil.copyfile(ARCHIVE_NAME, temporary_path)
    return [target]


def build_submission(data: ReportData) -> Submission:
    """Return the tables of `data`. A large scan is split by points into several sets of tables."""
    submission = Submission()
    submission.comment = data.metadata.title
    if data.has_earlier_definition:
        submission.comment += f". {EARLIER_DEFINITION_REMARK}"
    systematic_count = len({row.systematic for row in data.rows})
    points_per_table = max(MAX_RESULTS_PER_TABLE // max(systematic_count, 1), 1)
    for points in itertools.batched(data.points, points_per_table, strict=False):
        for contents in (_list_cross_sections(data, points), *_list_methods(data, points)):
            name = f"Table {len(submission.tables) + 1}"
            submission.add_table(_build_table(name, contents, data, points))
    return submission


def _build_table(
    name: str, contents: _TableContents, data: ReportData, points: Sequence[str]
) -> Table:
    """Return a table with a row for each of `points`, labelled by the scanned parameters."""
    collider = data.metadata.collider
    table = Table(name)
    table.description = contents.description
    table.keywords["cmenergies"] = [collider.energy_gev]
    coordinates: dict[str, list[Any]] = {
        label: [data.points[point][parameter] for point in points]
        for parameter, label in data.metadata.axis_labels.items()
    }
    for label, values in (coordinates or {"Point": list(points)}).items():
        table.add_variable(Variable(label, is_independent=True, is_binned=False, values=values))
    for column in contents.columns:
        column.add_qualifier("SQRT(S)", collider.energy_gev, "GeV")
        column.add_qualifier("Luminosity", collider.luminosity_ifb, "fb^-1")
        table.add_variable(column)
    return table


def _list_cross_sections(data: ReportData, points: Sequence[str]) -> _TableContents:
    samples = [data.metadata.samples[point] for point in points]

    def build_column(name: str, values_fb: list[float], errors_fb: list[float]) -> Variable:
        errors = {MC_UNCERTAINTY_LABEL: errors_fb} if any(errors_fb) else {}
        return _build_column(name, values_fb, "fb", errors)

    columns = [
        build_column(
            "Cross section",
            [sample.cross_section_fb for sample in samples],
            [sample.cross_section_error_fb for sample in samples],
        ),
        build_column(
            "Selected cross section",
            [sample.selected_fb for sample in samples],
            [sample.selected_error_fb for sample in samples],
        ),
    ]
    return _TableContents("The signal's cross sections, before and after the cuts.", columns)


def _list_methods(data: ReportData, points: Sequence[str]) -> Iterator[_TableContents]:
    """Yield each method's results at `points`, with columns for each systematic uncertainty."""
    rows = [row for point in points for row in data.rows_by_point.get(point, ())]
    for method, method_rows in group_by(rows, attrgetter("method")).items():
        columns = []
        for systematic, column_rows in group_by(method_rows, attrgetter("systematic")).items():
            for column in _build_result_columns(data, column_rows):
                column.add_qualifier("Systematic uncertainty", f"{100 * systematic:g}", "%")
                columns.append(column)
        yield _TableContents(f"Expected significances and limits of the method {method}.", columns)


def _build_result_columns(data: ReportData, rows: Sequence[SignificanceSummary]) -> list[Variable]:
    """Return the significances and limits of `rows`, without and with the MC uncertainty."""
    limits_fb = np.array([compute_limits_fb(data, row.point, row.limit) for row in rows])
    mc_limits_fb = np.array(
        [compute_limits_fb(data, row.point, row.limit_with_simulation_error) for row in rows]
    )
    shifts_fb = np.nan_to_num(limits_fb - limits_fb[:, [MEDIAN_BAND]]).tolist()
    bands = {
        label: [
            (shifts[MEDIAN_BAND - sigmas], shifts[MEDIAN_BAND + sigmas]) for shifts in shifts_fb
        ]
        for sigmas, label in ((1, "one sigma"), (2, "two sigma"))
    }
    z_errors = {MC_UNCERTAINTY_LABEL: [row.z_error or 0 for row in rows]}
    return [
        _build_column("Expected significance", [row.z for row in rows], errors=z_errors),
        _build_column("Expected 95% CLs limit", limits_fb[:, MEDIAN_BAND].tolist(), "fb", bands),
        _build_column(
            f"Expected significance{WITH_MC_UNCERTAINTY}",
            [row.z_with_simulation_error for row in rows],
        ),
        _build_column(
            f"Expected 95% CLs limit{WITH_MC_UNCERTAINTY}",
            mc_limits_fb[:, MEDIAN_BAND].tolist(),
            "fb",
        ),
    ]


def _build_column(
    name: str,
    values: Sequence[float | None],
    units: str = "",
    errors: Mapping[str, Sequence[float | tuple[float, float]]] | None = None,
) -> Variable:
    """Return a dependent variable. Each of its `errors` is symmetric, or a pair of shifts."""
    column = Variable(name, is_independent=False, is_binned=False, units=units)
    column.values = [
        value if value is not None and np.isfinite(value) else MISSING_VALUE for value in values
    ]
    for label, sizes in (errors or {}).items():
        uncertainty = Uncertainty(label, is_symmetric=not isinstance(sizes[0], tuple))
        uncertainty.values = sizes
        column.add_uncertainty(uncertainty)
    return column

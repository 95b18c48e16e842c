"""The `report` stage: figures, tables, and one HTML file that embeds them all."""

import base64
import functools
from collections.abc import Sequence
from pathlib import Path

import jinja2

from hepmill.contracts.report import ReportInputs, ReportParameters, ReportResult
from hepmill.report import comparison, method_tables, sample_tables, significance_tables
from hepmill.report.data import ReportData
from hepmill.report.file_names import FIGURES_DIRECTORY, REPORT_HTML, TABLES_DIRECTORY
from hepmill.report.fits import build_fit_table
from hepmill.report.limits import build_limit_table
from hepmill.report.pages import Page
from hepmill.report.protocol_steps import build_steps_table
from hepmill.report.reach import build_reach_table
from hepmill.report.remarks import list_remarks
from hepmill.report.rendering import get_figure_path, write_figures
from hepmill.report.tables import ReportTable
from hepmill.store.atomic import write_json, write_text
from hepmill.store.context import TaskContext
from hepmill.store.filenames import REPORT_DATA_FILE
from hepmill.versions import HEPMILL_VERSION

TEMPLATE_NAME = "report.html"


def run_report(context: TaskContext[ReportParameters, ReportInputs]) -> ReportResult:
    """Write `report.json` and the report into the output directory of `context`."""
    data = ReportData.from_context(context)
    write_json(context.output_directory / REPORT_DATA_FILE, data.metadata.model_dump(), indent=None)
    write_report(data, context.output_directory)
    return ReportResult()


def write_report(data: ReportData, directory: Path, core_count: int = 1) -> None:
    """Write the tables, figures and HTML page of `data` into `directory`.

    If `core_count` exceeds 1, `directory` must already hold `data`: `report.json` and `features/`.
    """
    (directory / TABLES_DIRECTORY).mkdir(exist_ok=True)
    (directory / FIGURES_DIRECTORY).mkdir(exist_ok=True)
    tables = build_tables(data)
    for table in tables:
        table.write_files(directory / TABLES_DIRECTORY)
    pages = write_figures(data, directory, core_count)
    write_text(directory / REPORT_HTML, _render_html(data, tables, pages, directory))


def build_tables(data: ReportData) -> list[ReportTable]:
    """Return the tables of `data` that have any row."""
    metadata = data.metadata
    tables = [
        sample_tables.build_samples_table(metadata.samples),
        sample_tables.build_simulation_table(metadata.samples),
        sample_tables.build_cutflow_table(metadata.samples),
        sample_tables.build_regions_table(metadata.samples),
        significance_tables.build_significance_table(data.rows),
        significance_tables.build_yields_table(data.rows),
        significance_tables.build_significance_table(data.test_split_rows, "paper-protocol"),
        build_reach_table(data),
        significance_tables.build_acceptance_table(data),
        method_tables.build_cuts_table(data),
        method_tables.build_training_table(data),
        comparison.build_compared_cross_sections_table(data),
        comparison.build_compared_significances_table(data),
        build_steps_table(data),
        build_limit_table(data),
        build_fit_table(data),
        method_tables.build_gain_table(data),
        sample_tables.build_seed_table(metadata.seeds),
        sample_tables.build_cpu_table(metadata.cpu_seconds),
    ]
    return [table for table in tables if table.rows]


def _encode_png(directory: Path, page: Page) -> str:
    return base64.b64encode(get_figure_path(directory, page, "png").read_bytes()).decode()


def _render_html(
    data: ReportData, tables: Sequence[ReportTable], pages: Sequence[Page], directory: Path
) -> str:
    """Return the HTML page, which embeds `tables` and the images of `pages` from `directory`."""
    metadata = data.metadata
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hepmill.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template(TEMPLATE_NAME).render(
        study=metadata,
        hepmill_version=HEPMILL_VERSION,
        remarks=metadata.remarks + list_remarks(metadata.samples, metadata.direct_tagging_reason),
        mc_limited_count=sum(row.limited_by_simulation for row in data.rows),
        has_earlier_definition=data.has_earlier_definition,
        unmatched_references=comparison.list_unmatched_references(data),
        tables={table.name: table for table in tables},
        pages=pages,
        encode_png=functools.partial(_encode_png, directory),
    )

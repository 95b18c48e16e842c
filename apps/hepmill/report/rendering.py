"""The layout of pages, and their PNG and PDF files."""

import functools
import math
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import NullLocator

from hepmill.report.data import ReportData
from hepmill.report.figures import use_report_style
from hepmill.report.file_names import FIGURES_DIRECTORY
from hepmill.report.pages import DEFAULT_COLUMN_COUNT, Page, list_pages

PANEL_WIDTH_INCHES = 4.2
PANEL_HEIGHT_INCHES = 3.3
LEGEND_HEIGHT_INCHES = 0.4
LEGEND_ENTRY_WIDTH_INCHES = 1.8
PNG_DPI = 110


def write_figures(data: ReportData, directory: Path, core_count: int) -> Sequence[Page]:
    """Write the shown pages of `data` under the results `directory`, and return them.

    If `core_count` exceeds 1, worker processes read `data` again from `directory`.
    """
    pages = _list_shown_pages(data)
    process_count = min(core_count, len(pages))
    if process_count > 1:
        with ProcessPoolExecutor(process_count) as executor:
            list(executor.map(functools.partial(_save_stored_page, directory), range(len(pages))))
    else:
        for page in pages:
            _save_page(page, directory)
    return pages


def get_figure_path(directory: Path, page: Page, suffix: str) -> Path:
    """Return the path of `page` as a `suffix` file, under the results `directory`."""
    return directory / FIGURES_DIRECTORY / f"{page.name}.{suffix}"


def _list_shown_pages(data: ReportData) -> list[Page]:
    return [page for page in list_pages(data) if page.is_shown]


@functools.cache
def _load_shown_pages(directory: Path) -> list[Page]:
    return _list_shown_pages(ReportData.from_directory(directory))


def _save_stored_page(directory: Path, page_index: int) -> None:
    _save_page(_load_shown_pages(directory)[page_index], directory)


def _save_page(page: Page, directory: Path) -> None:
    with use_report_style():
        figure = _draw_page(page)
        _freeze_layout(figure)
        figure.savefig(get_figure_path(directory, page, "png"), dpi=PNG_DPI)
        # Without a date, the same data give the same bytes.
        figure.savefig(get_figure_path(directory, page, "pdf"), metadata={"CreationDate": None})


def _draw_page(page: Page) -> Figure:
    column_count = min(len(page.panels), page.column_count)
    row_count = math.ceil(len(page.panels) / page.column_count)
    # With fewer columns than the default, the panels widen to fill the page.
    stretch = max(DEFAULT_COLUMN_COUNT / page.column_count, 1)
    width_inches = PANEL_WIDTH_INCHES * column_count * stretch
    height_inches = PANEL_HEIGHT_INCHES * row_count + LEGEND_HEIGHT_INCHES
    figure = Figure(figsize=(width_inches, height_inches), layout="constrained")
    for panel_number, draw_panel in enumerate(page.panels.values(), 1):
        draw_panel(figure.add_subplot(row_count, column_count, panel_number))
    if page.shares_legend:
        handles, labels = figure.axes[0].get_legend_handles_labels()
        max_entries = round(width_inches / LEGEND_ENTRY_WIDTH_INCHES)
        entry_count = max(min(len(labels), max_entries), 1)
        figure.legend(handles, labels, loc="outside upper center", ncols=entry_count)
    return figure


def _freeze_layout(figure: Figure) -> None:
    """Lay out `figure` once, without the unlabelled minor ticks, which take most of the time."""
    minor_locators = {
        axis: axis.get_minor_locator()
        for axes in figure.axes
        for axis in (axes.xaxis, axes.yaxis)
        if not any(axis.get_minor_formatter().format_ticks(list(axis.get_minorticklocs())))
    }
    for axis in minor_locators:
        axis.set_minor_locator(NullLocator())
    ConstrainedLayoutEngine().execute(figure)
    figure.set_layout_engine(None)
    for axis, locator in minor_locators.items():
        axis.set_minor_locator(locator)

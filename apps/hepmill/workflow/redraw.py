"""`hepmill report`: redraw the report in a run's output directory."""

from pathlib import Path

from hepmill.report.data import ReportData
from hepmill.report.file_names import REPORT_HTML, is_drawn_file
from hepmill.report.stage import write_report
from hepmill.store.filenames import REPORT_DATA_FILE
from hepmill.store.output_directory import OutputDirectory, finish_pending
from hepmill.workflow.migration import migrate_file_list
from hepmill.workflow.output_names import FEATURES_DIRECTORY, RUN_GROUP

SOURCE_NAMES = (REPORT_DATA_FILE, FEATURES_DIRECTORY)


def redraw_report(directory: Path, core_count: int, *, force: bool = False) -> Path:
    """Redraw the report in `directory` on `core_count` cores, and return its HTML file.

    `force` permits replacing edited figures and tables.
    """
    finish_pending(directory)
    migrate_file_list(directory)
    output = OutputDirectory(
        directory, RUN_GROUP, force=force, supersedes=lambda name, _: is_drawn_file(name)
    )
    with output.stage_files(sources=[directory / REPORT_DATA_FILE]) as staging_directory:
        report_data = ReportData.from_directory(directory)
        output.check_writable(report_data.list_files() - {REPORT_DATA_FILE})
        # The drawing processes read their sources from the directory that they write to.
        for name in SOURCE_NAMES:
            (staging_directory / name).symlink_to(directory.resolve() / name)
        write_report(report_data, staging_directory, core_count)
        for name in SOURCE_NAMES:
            (staging_directory / name).unlink()
    return directory / REPORT_HTML

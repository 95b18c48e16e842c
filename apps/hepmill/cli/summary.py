"""The summary that `hepmill run` prints on standard output."""

from collections import defaultdict
from collections.abc import Sequence

import click

from hepmill.cli.table import print_table
from hepmill.contracts.inference import CROSS_VALIDATED
from hepmill.report.sample_tables import build_samples_table
from hepmill.report.significance_tables import build_significance_table
from hepmill.report.summary import RunSummary, SignificanceSummary


def print_summary(summary: RunSummary) -> None:
    """Print the samples, the significances, the remarks and the task counts in `summary`."""
    if summary.samples:
        table = build_samples_table(summary.samples)
        print_table(table.header, table.rows)
    significances = [row for row in summary.significances if row.protocol == CROSS_VALIDATED]
    if significances:
        _print_significances(significances)
    for remark in summary.remarks:
        click.echo(remark)
    tasks = summary.tasks
    click.echo(f"Tasks: {tasks.ran} ran, {tasks.reused} reused, {tasks.failed} failed.")


def _print_significances(significances: Sequence[SignificanceSummary]) -> None:
    table = build_significance_table(significances)
    print_table(table.header, table.rows, table.text_column_count)
    if any(row.limited_by_simulation for row in significances):
        click.echo("† Limited by MC statistics; the `note` in results.json says by how much.")
    # The table does not show why a significance is missing or zero.
    rows_by_note: dict[str, list[SignificanceSummary]] = defaultdict(list)
    for row in significances:
        if not row.z:
            rows_by_note[row.note].append(row)
    for note, (first_row, *other_rows) in rows_by_note.items():
        subject = f"{first_row.method} at {first_row.point}"
        if other_rows:
            subject += f" and {len(other_rows)} more"
        click.echo(f"{subject}: {note}.")

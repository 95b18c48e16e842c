"""Tables on standard output."""

import sys
from collections.abc import Iterable, Sequence

import click

MAX_RICH_ROWS = 100  # rich takes 0.25 ms a row, and the dry run of a scan has 20,000


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], text_column_count: int = 1
) -> None:
    """Print `rows` under `header`, with the first `text_column_count` columns aligned left.

    On a terminal the table is fitted to the width. Elsewhere each row is one unbroken line, and
    rich is not imported, which would slow `status` by a third.
    """
    cells = [[str(cell) for cell in row] for row in rows]
    if sys.stdout.isatty() and len(cells) <= MAX_RICH_ROWS:
        _print_rich_table(header, cells, text_column_count)
    else:
        _print_plain_table([header, *cells], text_column_count)
    click.echo()


def _print_rich_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], text_column_count: int
) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        is_text = index < text_column_count
        table.add_column(title, justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    # The cells hold the user's names and units in brackets, which are not markup.
    Console(markup=False, emoji=False, highlight=False).print(table)


def _print_plain_table(rows: Sequence[Sequence[str]], text_column_count: int) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    row_format = "  ".join(
        f"{{:{'<' if index < text_column_count else '>'}{width}}}"
        for index, width in enumerate(widths)
    )
    click.echo("\n".join(row_format.format(*row).rstrip() for row in rows))

"""The output and the confirmation prompt of `hepmill gc`."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import click

from hepmill.cli.table import print_table
from hepmill.execution.directories import require_writable
from hepmill.store.store import Store
from hepmill.workflow.gc import GarbageCollector, GarbageItem


def collect_garbage(
    moved_directories: Sequence[Path], *, is_confirmed: bool, include_unlisted: bool
) -> None:
    """List the garbage, and delete it if `is_confirmed` is set or the user confirms.

    `moved_directories` become roots. `include_unlisted` adds the tasks from before 0.4.0.
    """
    store = Store.open_default()
    require_writable(store.root, "Garbage collection needs write access to the store.")
    collector = GarbageCollector(store, moved_directories)
    _print_roots(collector)
    items = collector.unreferenced_items
    if not include_unlisted:
        items = [item for item in items if not item.is_unlisted]
    if unlisted_count := len(collector.unreferenced_items) - len(items):
        click.echo(
            f"Keeping {unlisted_count:,} tasks from before 0.4.0. Rerun each study that you need, "
            "and then free the rest with --unlisted."
        )
    if not items:
        click.echo("There is nothing to free.")
        return
    _print_items(items)
    if is_confirmed or (sys.stdin.isatty() and click.confirm("Delete these tasks?")):
        click.echo(f"Freed {_format_megabytes(collector.delete_items(items))} MB.")
    else:
        click.echo("Nothing was freed. Add --yes to delete these tasks.")


def _print_roots(collector: GarbageCollector) -> None:
    for directory in collector.root_directories:
        click.echo(f"Keeping the tasks of {directory}")
    for record in collector.active_runs:
        click.echo(f"Keeping the tasks of {record.metadata.study_name}, which is running")
    for directory in collector.missing_directories:
        click.echo(f"{directory} is gone. If it has moved, pass its new path as DIR.")


def _print_items(items: Sequence[GarbageItem]) -> None:
    sizes_bytes = {item: item.size_bytes for item in items}

    def format_row(title: str, group: Sequence[GarbageItem]) -> tuple[object, ...]:
        cpu_hours = sum(item.cpu_seconds for item in group) / 3600
        size_bytes = sum(sizes_bytes[item] for item in group)
        return title, len(group), f"{cpu_hours:.2f}", _format_megabytes(size_bytes)

    groups: dict[str, list[GarbageItem]] = defaultdict(list)
    for item in items:
        groups[item.category].append(item)
    rows = [format_row(category, groups[category]) for category in sorted(groups)]
    print_table(("To free", "Tasks", "CPU-hours", "MB"), [*rows, format_row("all", items)])


def _format_megabytes(size_bytes: int) -> str:
    return f"{size_bytes / 1e6:,.1f}"

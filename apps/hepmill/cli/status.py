"""The output of `hepmill status`, `hepmill logs` and `hepmill cancel`."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import click

from hepmill.cli.table import print_table
from hepmill.errors import InputError, suggest_name
from hepmill.execution.records import (
    ACTIVE_STATES,
    RunRecord,
    RunState,
    TaskState,
    TaskStatus,
    list_records,
    load_latest_run,
)
from hepmill.paths import find_study
from hepmill.phases import sort_stage_names

STATE_COLUMNS = (TaskState.DONE, TaskState.RUNNING, TaskState.WAITING, TaskState.FAILED)
MAX_LISTED_TASKS = 20


def print_status(study: str | None) -> None:
    """Print the progress of the latest run of `study`, or of any study if it is None."""
    record, tasks = load_latest_run(_find_study_path(study))
    metadata = record.metadata
    run_state = record.state
    click.echo(f"{_format_title(record)}: {run_state}\n")
    _print_task_counts(tasks)
    _print_tasks([task for task in tasks if task.state == TaskState.RUNNING])
    _print_tasks([task for task in tasks if task.state == TaskState.FAILED])
    if run_state in ACTIVE_STATES and metadata.scheduler_names:
        job_counts = Counter(job.state for job in record.list_jobs())
        counts_text = ", ".join(f"{count} {state}" for state, count in job_counts.items())
        click.echo(f"Batch jobs named {record.job_name}: {counts_text or 'none'}")
    if metadata.error:
        click.echo(f"Error: {metadata.error}")
    if record.log_path.exists():
        click.echo(f"Coordinator log: {record.log_path}")
    if run_state in (RunState.INTERRUPTED, RunState.CANCELLED):
        click.echo("Run the same command again to resume.")
    elif metadata.output_directory and not metadata.error:
        click.echo(f"Results: {metadata.output_directory}")


def print_logs(study: str | None, sample: str | None, stage: str | None, line_count: int) -> None:
    """Print the last `line_count` lines, or all for 0, of logs in the latest run of `study`.

    The tasks are those of `sample` and `stage` or, if both are None, the failed and running ones.
    """
    _, tasks = load_latest_run(_find_study_path(study))
    _check_filter("sample", sample, {task.sample for task in tasks})
    _check_filter("stage", stage, {task.stage for task in tasks})
    is_filtered = bool(sample or stage)
    if is_filtered:
        tasks = [t for t in tasks if sample in (None, t.sample) and stage in (None, t.stage)]
    else:
        tasks = [task for task in tasks if task.state in (TaskState.FAILED, TaskState.RUNNING)]
    log_paths = {task: path for task in tasks if (path := task.log_path)}
    for task, path in log_paths.items():
        lines = path.read_text(encoding="utf-8", errors="replace").splitlines(keepends=True)
        click.secho(f"==> {task.label} ({task.state}): {path}", bold=True)
        click.echo("".join(lines[-line_count:]))
    if log_paths:
        return
    if is_filtered:
        click.echo("No logs to show.")
    else:
        click.echo("No logs to show. No task has failed; select others with --sample or --stage.")


def cancel_latest_run(study: str | None) -> None:
    """Cancel the latest active run of `study`, or of any study if it is None."""
    from hepmill.workflow.detach import cancel_run  # pydantic is slow to import

    for record in list_records(_find_study_path(study)):
        if cancel_run(record):
            click.echo(f"Cancelled {_format_title(record)}. Run the same command again to resume.")
            return
    click.echo("No run is active, and no batch job remains.")


def _find_study_path(study: str | None) -> Path | None:
    return find_study(study) if study else None


def _format_title(record: RunRecord) -> str:
    metadata = record.metadata
    start_time = time.strftime("%Y-%m-%d %H:%M", time.localtime(metadata.start_time))
    return f"{metadata.study_name} at scale {metadata.scale}, started {start_time}"


def _print_task_counts(tasks: Sequence[TaskStatus]) -> None:
    counts: dict[str, Counter[TaskState]] = defaultdict(Counter)
    for task in tasks:
        counts[task.stage][task.state] += 1
    stage_names = sort_stage_names(counts)
    rows = [(name, *(counts[name][state] for state in STATE_COLUMNS)) for name in stage_names]
    print_table(("Stage", *(state.capitalize() for state in STATE_COLUMNS)), rows)


def _print_tasks(tasks: Sequence[TaskStatus]) -> None:
    for task in tasks[:MAX_LISTED_TASKS]:
        if task.state == TaskState.FAILED:
            click.echo(f"{task.label} failed: {task.cause}\n  log: {task.log_path}")
        else:
            click.echo(f"{task.label} is running")
    if len(tasks) > MAX_LISTED_TASKS:
        click.echo(f"... and {len(tasks) - MAX_LISTED_TASKS} more")


def _check_filter(option: str, value: str | None, known_values: set[str]) -> None:
    """Raise an InputError if `value` of `--option` is set, but not among `known_values`."""
    if value and value not in known_values:
        hint = suggest_name(value, known_values - {""})
        raise InputError(f"--{option}: the latest run has no {option} {value!r}. {hint}")

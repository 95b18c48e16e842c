"""The modes of `hepmill run`: in the foreground, detached, a dry run, and an estimate."""

import functools
import logging
from collections.abc import Sequence
from pathlib import Path

import click

from hepmill.cli.options import load_selected_site
from hepmill.cli.table import print_table
from hepmill.config.schema import NO_FAST_PATH
from hepmill.execution.directories import require_writable
from hepmill.execution.progress import format_duration
from hepmill.execution.records import RunRecord
from hepmill.report.file_names import REPORT_HTML, RESULTS_JSON
from hepmill.store.atomic import write_json
from hepmill.store.output_directory import OutputDirectory
from hepmill.workflow.adaptive import create_strategy
from hepmill.workflow.detach import detach_run
from hepmill.workflow.input_files import list_input_files
from hepmill.workflow.loading import load_study
from hepmill.workflow.run import Run

ESTIMATE_FILE = "estimate.json"
ESTIMATE_GROUP = "estimate"

logger = logging.getLogger(__name__)


def create_run(
    study: str,
    site: str | None,
    toolchain: str | None,
    *,
    scale: str | None = None,
    only: tuple[str, ...] = (),
    seed: int | None = None,
    event_count: int | None = None,
    workers: int | None = None,
    plain: bool = False,
    device: str | None = None,
    until: str = "report",
    no_shipped_events: bool = False,
    force: bool = False,
    budget_hours: float | None = None,
    **strategy_options: object,
) -> Run:
    """Return the run that the command-line options of these names describe.

    `strategy_options` are those that enable an adaptive strategy, such as `precision`.
    """
    fast_path = NO_FAST_PATH if plain else None
    load_samples = functools.partial(
        load_study, study, scale=scale, seed=seed, event_count=event_count, fast_path=fast_path
    )
    return Run(
        load_samples(only=only),
        load_selected_site(site, toolchain=toolchain, device=device, workers=workers),
        until,
        use_bundled_events=not no_shipped_events,
        strategy=create_strategy(budget_hours=budget_hours, **strategy_options),
        force=force,
        reload_study=load_samples,
    )


def check_run(run: Run, output_directory: Path) -> None:
    """Reject an unwritable `output_directory`, and log if `run` stops earlier than requested."""
    require_writable(output_directory, "Choose another --out.")
    if run.is_truncated:
        logger.info(
            "A significance needs a signal point and all backgrounds, so this run stops after "
            "the stage `features`."
        )


def execute_run(
    run: Run, output_directory: Path, keep_other_samples: bool, record_directory: Path | None
) -> None:
    """Execute `run` into `output_directory`, and print its summary.

    `keep_other_samples` is as in `Run.execute`. A detached run passes its `record_directory`.
    """
    from hepmill.cli.summary import print_summary  # the other modes need no report tables

    record = RunRecord(record_directory) if record_directory else None
    summary = run.execute(output_directory, keep_other_samples=keep_other_samples, record=record)
    print_summary(summary)
    if not run.is_published:
        click.echo(
            f"The run failed, so the earlier files in {output_directory} were left unchanged."
        )
    elif run.until == "report" and not summary.tasks.failed:
        click.echo(f"Results: {output_directory / REPORT_HTML}")
    else:
        click.echo(f"Results: {output_directory / RESULTS_JSON}")
    run.require_success()


def start_detached(run: Run, output_directory: Path, argv: Sequence[str]) -> None:
    """Start `hepmill *argv`, which is `run` into `output_directory`, without the terminal."""
    from hepmill.execution.pools.manager import validate_pools  # Parsl is slow to import

    # Validate now, while the user still sees the errors.
    run.builder.validate_site(run.builder.list_pending(run.list_targets()))
    if pool_name := run.site.driver:
        validate_pools({pool_name: run.builder.placement.pools[pool_name]}, run.site)
    record = run.create_record(output_directory)
    coordinator = detach_run(argv, record, run.site)
    click.echo(f"Running as {coordinator}. Its log is {record.log_path}")
    click.echo("Follow it with `hepmill status`, and stop it with `hepmill cancel`.")


def print_dry_run(run: Run, output_directory: Path) -> None:
    """Print the tasks of `run`, and write their cards and commands under `output_directory`."""
    from hepmill.workflow import dry_run  # Parsl is slow to import

    groups = dry_run.write_dry_run(run, output_directory)
    rows = [
        (
            group.sample_name,
            group.stage_name,
            ", ".join(group.input_stage_names),
            group.task_count,
            group.done_count,
            group.pending_count,
        )
        for group in groups
    ]
    print_table(("Sample", "Stage", "Inputs", "Tasks", "Done", "To run"), rows, text_column_count=3)
    if pilot_tasks := run.plan_missing_pilots():
        click.echo(
            f"Pilots will set the showers per event of {', '.join(pilot_tasks)}; until then "
            "plan.txt shows one."
        )
    click.echo(f"{sum(group.pending_count for group in groups)} tasks to run. Nothing was run.")
    click.echo(f"Cards, commands and batch scripts: {output_directory / dry_run.DRY_RUN_DIRECTORY}")
    if len(run.study.point_names) > dry_run.MAX_POINTS_WRITTEN:
        click.echo(
            f"They cover the first {dry_run.MAX_POINTS_WRITTEN} signal points. Select others with "
            "--only."
        )


def print_estimate(run: Run, output_directory: Path) -> None:
    """Print the forecast of `run`, and write it to `output_directory`."""
    from hepmill.workflow.estimate import estimate_run

    inputs = list_input_files(run.study, run.site)
    output = OutputDirectory(output_directory, ESTIMATE_GROUP, force=run.force, inputs=inputs)
    output.check_writable([ESTIMATE_FILE])
    forecast = estimate_run(run)
    with output.stage_files() as staging_directory:
        write_json(staging_directory / ESTIMATE_FILE, vars(forecast))

    def format_row(title: str, stage_names: Sequence[str]) -> tuple[object, ...]:
        task_count = sum(forecast.tasks[name] for name in stage_names)
        cpu_hours = sum(forecast.cpu_seconds[name] for name in stage_names) / 3600
        disk_gb = sum(forecast.disk_bytes[name] for name in stage_names) / 1e9
        return title, task_count, f"{cpu_hours:.3f}", f"{disk_gb:.3f}"

    rows = [format_row(name, [name]) for name in forecast.tasks]
    rows.append(format_row("all", list(forecast.tasks)))
    print_table(("Stage", "Tasks", "CPU-hours", "Disk [GB]"), rows)
    click.echo(
        f"Remaining: {forecast.left_cpu_seconds / 3600:.3g} CPU-hours and "
        f"{forecast.left_disk_bytes / 1e9:.3g} GB. The wall time is "
        f"{format_duration(forecast.left_wall_seconds)} on {forecast.workers} cores, excluding "
        "queueing. The run will reuse the trial's simulation."
    )

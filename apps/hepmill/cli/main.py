"""The commands. Each imports its implementation when it runs, so that `--help` is fast."""

import gc
import os
import signal
import sys
from pathlib import Path
from typing import Any

import click

from hepmill.cli import files
from hepmill.cli.options import (
    DEFAULT_SITE,
    FiniteFloat,
    Percentage,
    add_site_options,
    add_study_options,
    force_option,
    load_selected_site,
    only_option,
    scale_option,
)
from hepmill.errors import HepmillError
from hepmill.phases import PHASES
from hepmill.versions import HEPMILL_VERSION

EXIT_INTERRUPTED = 130
GC_THRESHOLD = 100_000  # at the default, collections slow the imports
# For the commands that create a large task graph, but hold no figures or event arrays.
PLANNING_GC_THRESHOLD = 1_000_000
PLANNING_COMMANDS = ("run", "check")
INTERRUPTED_MESSAGE = "Interrupted. Finished tasks are kept; run the same command to resume."
OUT_OF_MEMORY_MESSAGE = (
    "Error: out of memory. Finished tasks are kept. Raise the limit (`ulimit -v`, or the job's "
    "memory), or run parts of the study with --only."
)
# These log nothing, and take little longer than the import of the log handler.
UNLOGGED_COMMANDS = ("status", "logs", "significance", "inspect")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(HEPMILL_VERSION, prog_name="hepmill")
@click.pass_context
def cli(context: click.Context) -> None:
    """Compute expected significances from a study file, with MadGraph, Pythia and Delphes.

    STUDY is a study file, a directory with a study.toml, or a bundled study such as dihiggs-met.
    HEPMILL_HOME sets the directory of the installed programs and of the store of finished tasks.
    """
    if context.invoked_subcommand in PLANNING_COMMANDS:
        gc.set_threshold(PLANNING_GC_THRESHOLD)
    if context.invoked_subcommand not in UNLOGGED_COMMANDS:
        from hepmill.execution.progress import install_log_handler

        install_log_handler()


for command in (files.inspect, files.convert, files.export, files.report):
    cli.add_command(command)


@cli.command()
@add_study_options
@click.option(
    "--out",
    "output_directory",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The output directory. [default: results/STUDY-SCALE]",
)
@only_option
@click.option("--until", type=click.Choice(PHASES), default="report", help="Stop after this stage.")
@click.option(
    "--seed", type=click.IntRange(min=0), metavar="N", help="Override the study's random seed."
)
@click.option(
    "--events",
    "event_count",
    type=click.IntRange(min=1),
    metavar="N",
    help="Generate N parton-level events for every sample. [default: the scale's]",
)
@click.option(
    "--workers",
    type=click.IntRange(min=1),
    metavar="N",
    help="Run at most N tasks at once on this machine. [default: the site's, or one per core]",
)
@click.option(
    "--precision",
    type=Percentage(),
    metavar="X%",
    help="Add events until the relative MC statistical uncertainty of every Z is at most X%.",
)
@click.option(
    "--budget",
    "budget_hours",
    type=FiniteFloat(min=0, min_open=True),
    metavar="HOURS",
    help="The maximum CPU time that --precision may add. [default: 10 times the scale's events]",
)
@click.option("--dry-run", is_flag=True, help="List the tasks and write their cards; run nothing.")
@click.option(
    "--estimate", is_flag=True, help="Forecast CPU time, wall time and disk space from a trial."
)
@click.option(
    "--plain",
    is_flag=True,
    help="Disable the fast path (truth tagging, repeated showers, thinning), as a cross-check.",
)
@click.option(
    "--no-shipped-events", is_flag=True, help="Regenerate the events bundled with the study."
)
@click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "gpu"]),
    help="The device for training. [default: the site's, or auto]",
)
@click.option("--detach", is_flag=True, help="Continue in the background, or as a batch job.")
@force_option
@click.option("--record", "record_directory", type=click.Path(path_type=Path), hidden=True)
def run(
    output_directory: Path | None,
    dry_run: bool,
    estimate: bool,
    detach: bool,
    record_directory: Path | None,
    **options: Any,
) -> None:
    """Run a study. To resume, run the same command again."""
    from hepmill.cli import run_modes

    if record_directory:
        sys.stdin.read()  # the parent process closes it after its last write to the record
    study_run = run_modes.create_run(**options)
    output_directory = output_directory or study_run.default_output_directory
    run_modes.check_run(study_run, output_directory)
    keep_other_samples = bool(options["only"])
    if dry_run:
        run_modes.print_dry_run(study_run, output_directory)
    elif estimate:
        run_modes.print_estimate(study_run, output_directory)
    elif detach and not record_directory:
        study_run.check_output(output_directory, keep_other_samples=keep_other_samples)
        run_modes.start_detached(study_run, output_directory, sys.argv[1:])
    else:
        run_modes.execute_run(study_run, output_directory, keep_other_samples, record_directory)


@cli.command()
@click.argument("study", required=False)
@scale_option
@add_site_options
def check(study: str | None, scale: str | None, site: str | None, toolchain: str | None) -> None:
    """Validate a study, its cards, the site and the toolchain.

    With --site, a short probe job is submitted to each of the site's pools.
    """
    from hepmill.cli.check import add_madgraph_problems, check_site, check_study

    if study:
        from hepmill.cli.run_modes import create_run

        with add_madgraph_problems(lambda: load_selected_site(site, toolchain=toolchain)):
            check_study(create_run(study, site, toolchain, scale=scale))
    selected_site = load_selected_site(site, toolchain=toolchain)
    check_site(selected_site, site or DEFAULT_SITE, probe=bool(site))


@cli.command()
@click.argument("study", required=False)
def cancel(study: str | None) -> None:
    """Stop the latest active run and its batch jobs. Finished tasks are kept."""
    from hepmill.cli.status import cancel_latest_run

    cancel_latest_run(study)


@cli.command()
@click.argument("study", required=False)
def status(study: str | None) -> None:
    """Show the progress of the latest run."""
    from hepmill.cli.status import print_status

    print_status(study)


@cli.command()
@click.argument("study", required=False)
@click.option("--sample", metavar="NAME", help="Show the tasks of this background or signal point.")
@click.option("--stage", metavar="NAME", help="Show the tasks of this stage, as `status` names it.")
@click.option(
    "--lines",
    "line_count",
    type=click.IntRange(min=0),
    default=30,
    metavar="N",
    help="Show the last N lines of each log, or all for 0. [default: 30]",
)
def logs(study: str | None, sample: str | None, stage: str | None, line_count: int) -> None:
    """Show the latest run's logs, by default of the failed and running tasks."""
    from hepmill.cli.status import print_logs

    print_logs(study, sample, stage, line_count)


@cli.command("gc")
@click.argument(
    "directories", nargs=-1, metavar="[DIR]...", type=click.Path(path_type=Path, exists=True)
)
@click.option("--yes", is_flag=True, help="Delete without asking for confirmation.")
@click.option(
    "--unlisted",
    is_flag=True,
    help="Also delete tasks from before 0.4.0, whose output directories did not list them.",
)
def garbage_collection(directories: tuple[Path, ...], yes: bool, unlisted: bool) -> None:
    """List, and then delete, the stored tasks that no result or active run needs.

    A run's tasks are kept while its --out directory exists. Pass as DIR any that has moved.
    """
    from hepmill.cli.gc import collect_garbage

    collect_garbage(directories, is_confirmed=yes, include_unlisted=unlisted)


@cli.command()
@click.argument("directory", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--from",
    "source",
    default="starter",
    metavar="STUDY",
    help="The study to copy. [default: starter]",
)
@force_option
def init(directory: Path, source: str, force: bool) -> None:
    """Create a study in DIR, as a copy of another study and its cards."""
    from hepmill.workflow.initialise import initialise_study
    from hepmill.workflow.loading import load_study

    study_path = initialise_study(load_study(source), directory, force=force)
    click.echo(f"Wrote {study_path}. Edit it, then: hepmill run {directory}")


@cli.command("import")
@click.argument(
    "paths",
    nargs=-1,
    required=True,
    metavar="PATH...",
    type=click.Path(path_type=Path, exists=True),
)
@click.option(
    "--output",
    "directory",
    required=True,
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="The directory of the new study.",
)
@click.option(
    "--model-path",
    "model_paths",
    multiple=True,
    metavar="DIR",
    type=click.Path(path_type=Path, exists=True),
    help="A UFO model, or a directory that contains some. May be repeated.",
)
@force_option
def import_madgraph(
    paths: tuple[Path, ...], directory: Path, model_paths: tuple[Path, ...], force: bool
) -> None:
    """Create a study from MadGraph scripts, banners, cards and process directories."""
    from hepmill.workflow.import_setup import import_setup

    result = import_setup(paths, directory, model_paths, force=force)
    for note in result.notes:
        click.echo(f"Note: {note}")
    for path in result.study_paths:
        click.echo(f"Wrote {path}. Run it with: hepmill run {path}")


@cli.command()
@click.option(
    "--signal",
    "signal_yield",
    required=True,
    type=FiniteFloat(min=0),
    metavar="S",
    help="The expected signal yield, in events.",
)
@click.option(
    "--background",
    "background_yield",
    required=True,
    type=FiniteFloat(min=0, min_open=True),
    metavar="B",
    help="The expected background yield, in events.",
)
@click.option(
    "--systematic",
    type=FiniteFloat(min=0, max=1),
    default=0.0,
    metavar="X",
    help="The relative systematic uncertainty on B: 0.15 is 15%. [default: 0]",
)
def significance(signal_yield: float, background_yield: float, systematic: float) -> None:
    """Print the Asimov discovery significance of a counting experiment."""
    from hepmill.physics.significance import compute_significance

    click.echo(f"{float(compute_significance(signal_yield, background_yield, systematic)):.6g}")


@cli.command()
@add_study_options
@only_option
@force_option
def pilot(**options: Any) -> None:
    """Re-optimise repeated showers and thinning for the study's current cuts.

    The next run showers the samples again.
    """
    from hepmill.cli.run_modes import create_run

    study_run = create_run(**options)
    study_run.rebuild_pilots()
    study_run.require_success()


@cli.command()
@add_study_options
@force_option
def ship(**options: Any) -> None:
    """Bundle the backgrounds' parton-level events with a study.

    A run with the same cards and seed then skips their integration and generation.
    """
    from hepmill.cli.run_modes import create_run
    from hepmill.workflow.bundle import bundle_events

    study_run = create_run(no_shipped_events=True, **options)
    size_bytes = bundle_events(study_run)
    click.echo(f"Wrote {size_bytes / 1e6:.1f} MB to {study_run.builder.bundled_events.directory}")


@cli.group()
def toolchain() -> None:
    """Manage MadGraph, Pythia and Delphes."""


@toolchain.command()
@add_site_options
@click.option("--force", is_flag=True, help="Reinstall, to repair a corrupt installation.")
def install(site: str | None, toolchain: str | None, force: bool) -> None:
    """Install the programs or images that a site needs. A run also does this on demand."""
    from hepmill.cli.toolchain import install_toolchain

    install_toolchain(load_selected_site(site, toolchain=toolchain), force=force)


@toolchain.command()
def lock() -> None:
    """For maintainers: regenerate the package locks and the list of accepted card keys."""
    from hepmill.cli.toolchain import regenerate_locks

    regenerate_locks(load_selected_site(None))


@cli.group()
def image() -> None:
    """Manage container images."""


@image.command()
@click.argument("kinds", nargs=-1, type=click.Choice(["simulation", "training", "training_cuda"]))
@add_site_options
@click.option(
    "--output",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="For one kind: a .sif file or a sandbox directory. [default: in HEPMILL_HOME]",
)
@click.option("--sandbox", is_flag=True, help="Build a directory in HEPMILL_HOME, not a SIF file.")
@click.option("--base", metavar="IMAGE", help="The base image. [default: a minimal Debian 12]")
@click.option("--force", is_flag=True, help="Replace an existing image.")
def build(kinds: tuple[str, ...], site: str | None, toolchain: str | None, **options: Any) -> None:
    """Build images, by default those for simulation and for training on CPUs."""
    from hepmill.cli.toolchain import build_images

    build_images(load_selected_site(site, toolchain=toolchain), kinds, **options)


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    gc.set_threshold(GC_THRESHOLD)
    # Searching the installed packages for pydantic plug-ins takes 30 ms.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # nohup ignores SIGHUP
            signal.signal(signal_number, signal.default_int_handler)
    exit_status = _invoke_command()
    sys.stdout.flush()
    sys.stderr.flush()
    # The installer's threads can abort the interpreter while it shuts down.
    os._exit(exit_status)


def _invoke_command() -> int:
    """Return the command's exit status, and print an expected error without a traceback."""
    try:
        return cli.main(prog_name="hepmill", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort, KeyboardInterrupt:
        click.echo(INTERRUPTED_MESSAGE, err=True)
        return EXIT_INTERRUPTED
    except (HepmillError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        return error.exit_status if isinstance(error, HepmillError) else 1
    except MemoryError as error:
        error.__traceback__ = None  # frees the plan
        click.echo(OUT_OF_MEMORY_MESSAGE, err=True)
        return 1

"""The output of `hepmill check`."""

import shutil
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager

import click

from hepmill.config.site import Site
from hepmill.config.study import ResolvedStudy
from hepmill.errors import HepmillError, InputError
from hepmill.execution.directories import validate_directories
from hepmill.execution.placement import Placement
from hepmill.paths import get_home_directory
from hepmill.toolchain.install import require_installable
from hepmill.toolchain.location import InstallLocation
from hepmill.workflow.loading import CardError
from hepmill.workflow.madgraph_check import ENVIRONMENT_NAME, find_problems
from hepmill.workflow.run import Run

TOOLCHAIN_GB = 5
CHECKED_ENVIRONMENTS = ("madgraph", "shower", "delphes")
VERDICTS = {True: "usable", False: "NOT usable", None: "not probed"}


@contextmanager
def add_madgraph_problems(load_site: Callable[[], Site]) -> Iterator[None]:
    """Extend a `CardError` in the block with what the MadGraph of `load_site` rejects."""
    try:
        yield
    except CardError as error:
        problems = _ask_madgraph(error.study, Placement(load_site()))
        raise InputError("\n".join([*error.problems, *problems])) from None


def _ask_madgraph(study: ResolvedStudy, placement: Placement) -> list[str]:
    """Return the problems that MadGraph finds in `study`, or say what is left unchecked."""
    if not any(sample.madgraph_input for sample in study.section_samples):
        return []
    if not placement.provisioner.is_ready(ENVIRONMENT_NAME):
        click.echo(
            "Not checked, since MadGraph is not installed: the particles and diagrams of the "
            "processes, restricted parameters, the contents of parameter cards, and the "
            "consistency of run cards. `hepmill run` checks them after the installation."
        )
        return []
    placement.provisioner.validate_environments([ENVIRONMENT_NAME])
    return find_problems(study, study.section_samples, placement)


def check_study(run: Run) -> None:
    """Validate MadGraph's input and the methods of `run`, and print the size of its study."""
    study = run.study
    if problems := _ask_madgraph(study, run.builder.placement):
        raise InputError("\n".join(problems))
    if run.includes_training:
        run.planner.check_methods()
    counts = (
        _format_count(study.point_names, "point"),
        _format_count(study.background_names, "background"),
        _format_count(study.selection.features, "feature"),
    )
    click.echo(f"Study {study.path}: valid. Scale {study.scale} has {', '.join(counts)}.")
    if reason := study.selection.why_tags_are_drawn:
        click.echo(f"Direct tagging will be used instead of truth tagging, because {reason}.")


def check_site(site: Site, site_name: str, *, probe: bool) -> None:
    """Validate and describe `site`, named `site_name`. `probe` submits a job to each pool."""
    placement = Placement(site)
    validate_directories(placement)
    capacities = (
        f"{name} runs up to {pool.slot_count * pool.max_jobs} tasks at a time"
        for name, pool in placement.pools.items()
        if name != site.driver
    )
    click.echo(f"Site {site_name}: the pool {', and '.join(capacities)}.")
    home = get_home_directory()
    existing_directory = next(path for path in (home, *home.parents) if path.exists())
    free_gb = shutil.disk_usage(existing_directory).free / 1e9
    click.echo(f"Store {home}: writable, with {free_gb:.0f} GB free.")
    placement.provisioner.validate_environments(CHECKED_ENVIRONMENTS)
    for environment in CHECKED_ENVIRONMENTS:
        title = placement.toolchain.get_source(environment).title
        if placement.provisioner.is_ready(environment):
            click.echo(f"{title}: installed.")
            continue
        require_installable(InstallLocation().root)
        if free_gb < TOOLCHAIN_GB:
            raise InputError(
                f"{home}: has {free_gb:.1f} GB free, but the programs need {TOOLCHAIN_GB} GB. "
                "Set HEPMILL_HOME to a directory on another disk."
            )
        click.echo(f"{title}: not installed yet. The first run installs it.")
    if probe:
        _probe_pools(placement)


def _format_count(items: Sized, noun: str) -> str:
    return f"1 {noun}" if len(items) == 1 else f"{len(items)} {noun}s"


def _probe_pools(placement: Placement) -> None:
    from hepmill.workflow.site_check import probe_site  # Parsl is slow to import

    failed_pools = set()
    for finding in probe_site(placement):
        verdict = VERDICTS[finding.is_usable]
        click.echo(f"Pool {finding.pool_name}, {finding.resource}: {verdict}; {finding.detail}")
        if finding.is_usable is False and finding.is_required:
            failed_pools.add(finding.pool_name)
    if failed_pools:
        names = ", ".join(sorted(failed_pools))
        raise HepmillError(f"A run would fail in the pool {names}; see above.")

"""Measure hepmill against the stock programs, and print the manual's tables."""

import importlib
from pathlib import Path

import click

from hepmill.cli.toolchain import install_toolchain
from hepmill.config.site import load_site
from hepmill.execution.progress import install_log_handler

# Each is a module of this package with `run_benchmark(work_directory, worker_count)`.
PARTS = (
    *("simulation", "closure", "errors", "toys", "coverage", "precision", "whole_scan", "recoil"),
    *("features", "files", "training", "scale", "growth", "cli_latency", "kills", "forecasts"),
    "occupancy",
)


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option(
    "--work",
    "work_directory",
    type=click.Path(path_type=Path),
    default="results/benchmarks",
    show_default=True,
)
@click.option("--workers", "worker_count", type=int, help="hepmill's workers. [all cores]")
def main(parts: tuple[str, ...], work_directory: Path, worker_count: int | None) -> None:
    install_log_handler()
    install_toolchain(load_site("laptop"))
    for part in parts or PARTS:
        module = importlib.import_module(f"benchmarks.{part}")
        for text in module.run_benchmark(work_directory.resolve(), worker_count):
            click.echo(text)


if __name__ == "__main__":
    main()

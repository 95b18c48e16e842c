"""The commands that work on files: `inspect`, `convert`, `export` and `report`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from hepmill.cli.options import FiniteFloat, add_site_options, force_option, load_selected_site

MAX_DRAWING_CORES = 8  # a login node is shared
EXISTING_FILE = click.Path(path_type=Path, exists=True, dir_okay=False)
TABLE_FORMATS = ("parquet", "csv")
LIKELIHOOD_FORMATS = ("pyhf", "hepdata")

weight_option = click.option(
    "--weight",
    "weight_name",
    metavar="NAME",
    help="The nominal event weight of HepMC files, if it has a non-standard name.",
)


@click.command()
@click.argument("file", type=EXISTING_FILE)
@weight_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def inspect(file: Path, weight_name: str | None, as_json: bool) -> None:
    """Summarise an LHE, HepMC, Delphes ROOT or feature file."""
    from hepmill.formats import files

    summary = files.inspect(file, weight=weight_name)
    click.echo(json.dumps(summary, indent=1) if as_json else _format_file_summary(summary))


def _format_file_summary(summary: Mapping[str, Any]) -> str:
    """Return the JSON `summary` of `inspect` as one line for each known value."""
    cross_section = "not determined"
    if cross_section_pb := summary["cross_section_pb"]:
        cross_section = f"{cross_section_pb:.5g} ± {summary['cross_section_error_pb']:.2g} pb"
        if summary["before_matching"]:
            cross_section += f" before {summary['matching']} matching"
    lines = {
        "Format": summary["format"],
        "Events": f"{summary['events']:,} ({summary['effective_events']:,.0f} effective)",
        "Negative weights": f"{summary['negative_weights']:,}",
        "Cross section": f"{cross_section} ({summary['cross_section_from'] or 'it has no events'})",
        "Matching": summary["matching"],
    }
    if energy_gev := summary["energy_gev"]:
        lines["Energy"] = f"{energy_gev:g} GeV"
    if weight_names := summary["weight_names"]:
        lines["Weights"] = f"{len(weight_names)}; {summary['nominal_weight']!r} is used"
    lines["Collections"] = ", ".join(summary["collections"])
    return "\n".join(f"{title + ':':18}{text}" for title, text in lines.items() if text)


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=EXISTING_FILE)
@click.option(
    "--study", required=True, metavar="STUDY", help="The study with the cards, cuts and features."
)
@click.option(
    "--output",
    required=True,
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE.h5",
    help="The feature file to write.",
)
@click.option(
    "--cross-section-fb",
    type=FiniteFloat(min=0, min_open=True),
    metavar="X",
    help="The cross section before the cuts. [default: the files', if they determine one]",
)
@weight_option
@force_option
@add_site_options
def convert(
    files: tuple[Path, ...],
    study: str,
    output: Path,
    cross_section_fb: float | None,
    weight_name: str | None,
    force: bool,
    site: str | None,
    toolchain: str | None,
) -> None:
    """Convert one sample's LHE, HepMC or Delphes ROOT files to a feature file."""
    from hepmill.workflow.convert import convert_files
    from hepmill.workflow.loading import load_study

    result = convert_files(
        files,
        load_study(study, only=None),
        load_selected_site(site, toolchain=toolchain),
        output,
        cross_section_fb,
        weight_name,
        force=force,
    )
    selected = f"{result.weight:.4g} fb"
    if not result.is_in_fb:
        selected = f"a fraction of {result.weight:.4g}"
    click.echo(f"{result.rows:,} of {result.events:,} events pass, {selected}. Wrote {output}")


@click.command()
@click.argument("source", metavar="DIR|FILE.h5", type=click.Path(path_type=Path, exists=True))
@click.option(
    "--format",
    "export_format",
    type=click.Choice([*TABLE_FORMATS, *LIKELIHOOD_FORMATS]),
    help="The format to write. [default: csv for an --output that ends in .csv, or parquet]",
)
@click.option(
    "--output",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="The directory or file to write. [default: DIR/export]",
)
@force_option
def export(source: Path, export_format: str | None, output: Path | None, force: bool) -> None:
    """Export a run's features and tables, or one feature file, as Parquet or CSV.

    A run's likelihoods can also be exported as pyhf workspaces, and its results for HEPData.
    """
    from hepmill.api.export import export_feature_file
    from hepmill.workflow.output_names import EXPORT_DIRECTORY

    if not export_format:
        export_format = "csv" if output and output.suffix.lower() == ".csv" else "parquet"
    if source.is_dir():
        from hepmill.api.results import Results  # pydantic is slow to import

        output = output or source / EXPORT_DIRECTORY
        paths = Results(source).export(output, export_format, force=force)
        click.echo(
            f"Wrote {paths[0]}" if len(paths) == 1 else f"Wrote {len(paths)} files to {output}"
        )
    elif export_format in LIKELIHOOD_FORMATS:
        raise click.UsageError(
            f"--format {export_format} requires a run's output directory, but {source} is a file."
        )
    else:
        click.echo(f"Wrote {export_feature_file(source, output, export_format, force=force)}")


@click.command()
@click.argument("directory", metavar="DIR", type=click.Path(path_type=Path, exists=True))
@force_option
def report(directory: Path, force: bool) -> None:
    """Redraw the report, figures and tables in a run's output directory, without the store."""
    from hepmill.config.site import count_usable_cores
    from hepmill.workflow.redraw import redraw_report

    core_count = min(count_usable_cores(), MAX_DRAWING_CORES)
    click.echo(f"Wrote {redraw_report(directory, core_count, force=force)}")

"""A run's likelihoods as pyhf workspaces."""

from collections.abc import Iterator
from pathlib import Path

from hepmill.errors import InputError
from hepmill.physics.workspace import BinnedYields, JsonObject, build_workspace
from hepmill.report.data import ReportData
from hepmill.store.atomic import write_json


def has_likelihoods(data: ReportData) -> bool:
    """Return whether any significance in `data` has a likelihood to export."""
    return any(row.bins for row in data.rows)


def export_workspaces(data: ReportData, directory: Path) -> list[Path]:
    """Write each likelihood of `data` as `directory/POINT/METHOD/*.json`, and return the paths."""
    if not has_likelihoods(data):
        raise InputError(
            "the run has no significance with a likelihood. Run it again, with more events if no "
            "result meets the minimum yields."
        )
    paths = []
    for row in data.rows:
        if row.bins is None:
            continue
        for file_name, workspace in _build_variants(row.bins.to_yields(), row.systematic):
            path = directory / row.point / row.method / file_name
            write_json(path, workspace)
            paths.append(path)
    return paths


def _build_variants(yields: BinnedYields, systematic: float) -> Iterator[tuple[str, JsonObject]]:
    """Yield a file name and workspace for each correlation model, without and with the MC term."""
    correlation_models = yields.list_correlation_models(systematic)
    yields_by_suffix = {"": yields.drop_mc_uncertainty(), "-with-simulation-error": yields}
    for is_correlated in correlation_models:
        stem = f"{systematic:g}"
        if len(correlation_models) > 1:
            stem += "-correlated" if is_correlated else "-independent"
        for suffix, variant in yields_by_suffix.items():
            workspace = build_workspace(variant, systematic, is_correlated=is_correlated)
            yield f"{stem}{suffix}.json", workspace

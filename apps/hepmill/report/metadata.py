"""The model of `report.json`, and the migration of its earlier formats."""

import contextlib
import gc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from hepmill.contracts.inference import InferResult
from hepmill.contracts.report import Number, ReportInputs, ReportParameters
from hepmill.report.summary import SelectedSample, sum_cpu_time, summarise_sample
from hepmill.store.atomic import read_json
from hepmill.versions import check_format_version

REPORT_FORMAT_VERSION = 3
# The first format in which counting and fits share one definition of Z and of the limit.
SHARED_DEFINITION_FORMAT_VERSION = 3
EARLIER_DEFINITION_REMARK = (
    "These results are from hepmill 0.4.0 or earlier. Their limits and the Z of fits have the "
    "MC statistical uncertainty in the likelihood, and the Z of counting does not. Their errors "
    "omit unseen background. Run the study again for one definition."
)


class ReportMetadata(ReportParameters):
    """The report task's parameters, with the results of its inputs."""

    model_config = ConfigDict(extra="ignore")

    format_version: int = Field(default=REPORT_FORMAT_VERSION, alias="format")
    samples: dict[str, SelectedSample]
    cpu_seconds: dict[str, Number]  # by kind of work
    inferences: dict[str, dict[str, InferResult]] = Field(alias="inferred")  # by point and method


def build_metadata(parameters: ReportParameters, inputs: ReportInputs) -> ReportMetadata:
    """Combine a report task's `parameters` with the results of its `inputs`."""
    sample_names = [*parameters.points, *parameters.background_names]
    return ReportMetadata(
        **vars(parameters),
        samples={
            name: summarise_sample(inputs.samples[name], parameters.notes[name])
            for name in sample_names
        },
        cpu_seconds=_sum_cpu_by_work(parameters, inputs),
        inferences={
            point: {
                method: inputs.inferences[f"{point}/{method}"].result
                for method in parameters.methods
            }
            for point in parameters.points
        },
    )


def _sum_cpu_by_work(parameters: ReportParameters, inputs: ReportInputs) -> dict[str, float]:
    # Methods can share a task, which must count once.
    inferences = {artifact.manifest["key"]: artifact for artifact in inputs.inferences.values()}
    learning_seconds: dict[str, float] = {}
    for artifact in inferences.values():
        learning_seconds |= artifact.result.learning_seconds
    pilot_seconds = sum(notes.pilot_cpu_seconds for notes in parameters.notes.values())
    simulation = sum_cpu_time(inputs.samples.values(), pilot_seconds)
    return {
        "Compilation, integration and pilots": simulation.setup_cpu_seconds,
        "Events and features": simulation.cpu_seconds,
        "Training": sum(learning_seconds.values()),
        "Significances": sum(artifact.manifest["cpu_seconds"] for artifact in inferences.values()),
    }


@contextlib.contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Skip the collector's passes over a large scan's millions of new objects, none in a cycle."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_pause_garbage_collection()
def read_report_json(path: Path) -> ReportMetadata:
    """Read the `report.json` at `path`. An earlier format keeps its numbers and its version."""
    contents = read_json(path)
    version = check_format_version(path, contents.get("format"), REPORT_FORMAT_VERSION)
    if version <= 1:
        _migrate_format_1(contents)
    if version <= 2:
        _migrate_format_2(contents)
    return ReportMetadata.model_validate(contents)


def _migrate_format_1(contents: dict[str, Any]) -> None:
    """Add to `contents` the fields that format 2 introduced."""
    contents["groups"] = {name: [name] for name in contents["backgrounds"]}
    contents["baseline"] = []
    contents["remarks"] = []
    for sample in (*contents["samples"].values(), *contents["notes"].values()):
        sample |= {"added_chunks": 0, "aimed_chunks": 0}
    for point, results in contents["inferred"].items():
        for method, result in results.items():
            result["learning_seconds"] = {f"{point}/{method}": result["training_cpu_seconds"]}


def _migrate_format_2(contents: dict[str, Any]) -> None:
    """Mark the limits of `contents` as having the MC term, and add a remark on the definition."""
    if contents["methods"]:
        contents["remarks"].append(EARLIER_DEFINITION_REMARK)
    for results in contents["inferred"].values():
        for result in results.values():
            for row in result["rows"]:
                row["limit_with_simulation_error"] = row.get("limit")

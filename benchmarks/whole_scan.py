"""One parameterised network for the whole scan, against the paper's network at each point."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

import numpy as np

from benchmarks.common import format_table
from hepmill.contracts.inference import INFER
from hepmill.workflow.loading import load_study
from tests.helpers.measurement import create_local_run, measure_once

LEFT_OUT_POINT = "1250_475"
SYSTEMATIC = 0.15
MAX_EPOCHS = 20  # where the parameterised network's validation AUC has almost stopped rising
PER_POINT_METHOD = "dnn"
PARAMETERISED_METHOD = "one_dnn"


class MethodMeasurement(TypedDict):
    """A method's CPU time for training and scoring, and its results by point."""

    cpu_seconds: float
    auc: dict[str, float]
    z: dict[str, float]


def measure_methods(
    output_directory: Path, worker_count: int | None
) -> dict[str, MethodMeasurement]:
    """Run both methods into `output_directory` with `worker_count` workers; return them by name."""
    methods = load_study("dihiggs-met").settings.methods
    parameterised_table = methods[PER_POINT_METHOD].model_dump() | {
        "parameterised": True,
        "left_out": [LEFT_OUT_POINT],
        "max_epochs": MAX_EPOCHS,
    }
    removed_methods = dict.fromkeys(methods.keys() - {PER_POINT_METHOD})
    changes = {
        "methods": removed_methods | {PARAMETERISED_METHOD: parameterised_table},
        "statistics": {"paper_protocol": False},
    }
    study = load_study("dihiggs-met", scale="laptop", changes=changes)
    run = create_local_run(study, "infer", worker_count)
    significances = run.execute(output_directory).significances
    run.require_success()

    inference_tasks = run.create_plan().inference_tasks
    measurements = {}
    for method_name in (PER_POINT_METHOD, PARAMETERISED_METHOD):
        seconds_by_key = {}  # counts a model that several points share once
        for point_name in study.point_names:
            artifact = run.builder.store.get_artifact(inference_tasks[point_name, method_name].key)
            seconds_by_key |= INFER.read_result(artifact).learning_seconds
        rows = [
            row
            for row in significances
            if row.method == method_name and row.systematic == SYSTEMATIC
        ]
        measurements[method_name] = MethodMeasurement(
            cpu_seconds=sum(seconds_by_key.values()),
            auc={row.point: row.auc for row in rows},
            z={row.point: row.z for row in rows},
        )
    return measurements


def _format_spread(values: list[float], number_format: str) -> str:
    """Return the median of `values` in `number_format`, and their range if there are several."""
    text = f"{np.median(values):{number_format}}"
    if len(values) > 1:
        text += f" ({min(values):{number_format}} to {max(values):{number_format}})"
    return text


def run_benchmark(work_directory: Path, worker_count: int | None) -> Iterator[str]:
    """Run in `work_directory` with `worker_count` workers, and yield the comparison's table."""
    output_directory = work_directory / "whole-scan"
    measurements = measure_once(
        output_directory.with_suffix(".json"),
        functools.partial(measure_methods, output_directory, worker_count),
    )
    per_point = measurements[PER_POINT_METHOD]
    parameterised = measurements[PARAMETERISED_METHOD]
    point_groups = {
        "trained on": [name for name in per_point["z"] if name != LEFT_OUT_POINT],
        f"`{LEFT_OUT_POINT}`, left out": [LEFT_OUT_POINT],
    }
    rows = []
    for title, names in point_groups.items():
        auc_differences = [parameterised["auc"][name] - per_point["auc"][name] for name in names]
        z_ratios = [parameterised["z"][name] / per_point["z"][name] for name in names]
        rows.append(
            [title, _format_spread(auc_differences, "+.4f"), _format_spread(z_ratios, ".2f")]
        )
    header = ["Points", "AUC − per-point AUC", f"Z ÷ per-point Z, at {SYSTEMATIC:.0%}"]
    cpu_ratio = parameterised["cpu_seconds"] / per_point["cpu_seconds"]
    cpu_line = (
        f"\nCPU: {parameterised['cpu_seconds']:,.0f} s against {per_point['cpu_seconds']:,.0f} s, "
        f"or **{cpu_ratio:.2f}**.\n"
    )
    yield format_table("One network for the whole scan", header, rows) + cpu_line

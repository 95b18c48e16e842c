"""The point near threshold, whose missing ET needs a recoil: from the shower, or a matched jet."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import format_table
from hepmill.formats.features import read_features
from hepmill.physics.weights import Estimate, WeightSums
from hepmill.workflow.loading import load_study
from tests.helpers.measurement import measure_once, run_to_features

POINT = "750_350"
EVENT_COUNT = 20_000
THRESHOLDS_GEV = (200, 300, 400)
DECAYS = "(s1 > s2 s2, (s2 > h h, h > b b~), s2 > xd xd)"
MATCHED_SIGNAL = {
    "process_card": None,
    "process": [
        "import model madgraph_cards/models/scalar_portal --modelname",
        f"generate g g > s1, {DECAYS}",
        f"add process p p > s1 j, {DECAYS}",
    ],
    "run": {"ickkw": 1, "xqcut": 60, "ptj": 60},
}


def _compute_yields(
    signal: dict[str, Any], output_directory: Path, worker_count: int | None
) -> list[Estimate]:
    """Return the cross section in fb above each threshold, with the study keys in `signal`."""
    changes = {"signal": signal, "scales": {"quick": {"events": {POINT: EVENT_COUNT}}}}
    study = load_study("dihiggs-met", only=(POINT,), changes=changes)
    run_to_features(study, output_directory, worker_count)
    features = read_features(output_directory / "features" / f"{POINT}.h5")
    yields = []
    for threshold_gev in THRESHOLDS_GEV:
        weights = features["weight"] * (features["met"] > threshold_gev)
        sums = WeightSums.from_rows(features["event_id"], weights)
        yields.append(Estimate(float(sums.weight_sum), float(sums.error)))
    return yields


def run_benchmark(work_directory: Path, worker_count: int | None) -> Iterator[str]:
    """Yield the table, measured in `work_directory` with `worker_count` workers."""
    columns = []
    for name, signal in (("shower", {}), ("matched", MATCHED_SIGNAL)):
        output_directory = work_directory / "recoil" / name
        measure = functools.partial(_compute_yields, signal, output_directory, worker_count)
        yields = measure_once(output_directory.with_suffix(".json"), measure)
        columns.append([Estimate(*pair) for pair in yields])
    rows = []
    for threshold_gev, shower, matched in zip(THRESHOLDS_GEV, *columns, strict=True):
        ratio = matched.value / shower.value
        ratio_error = ratio * np.hypot(shower.error / shower.value, matched.error / matched.value)
        cells = [f"{1000 * value:.1f} ± {1000 * error:.1f}" for value, error in (shower, matched)]
        rows.append([threshold_gev, *cells, f"{ratio:.2f} ± {ratio_error:.2f}"])
    header = ["Missing ET above [GeV]", "Shower alone [ab]", "With a matched jet [ab]", "Ratio"]
    yield format_table(f"The recoil at `{POINT}`", header, rows)

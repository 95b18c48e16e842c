"""The calibration of `z_error` over seeds, and each protocol's bias on a null signal."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import format_table
from hepmill.contracts.inference import CROSS_VALIDATED, TEST_SPLIT
from hepmill.physics.significance import compute_significance
from hepmill.workflow.loading import load_study
from tests.helpers.measurement import create_local_run, measure_once

SEED_COUNT = 20
NULL_SEED_COUNT = 6
FEATURES = ["m_bb", "dr_bb", "met", "ht", "n_jets"]
QUICK_SHOWER = {"shower": ["PartonLevel:MPI = off", "HadronLevel:all = off"]}
# The changes to the study `starter`.
SMALL_STUDY = {
    "collider": {"luminosity_ifb": 100},
    "signal": {"chunk_events": 1500, **QUICK_SHOWER},
    "backgrounds": {"zbb": {"chunk_events": 4000, **QUICK_SHOWER}},
    "scales": {"quick": {"events": {"signal": 1500}}},
    "methods": {
        "window": None,
        "counting": {"kind": "count"},
        "cuts": {"kind": "cuts", "features": FEATURES},
        "fit": {"kind": "xgboost", "features": FEATURES, "candidates": 4, "fit": True},
        "dnn": {"kind": "dnn", "features": FEATURES, "layers": [32, 32], "learning_rate": 0.01},
    },
    "statistics": {"folds": 3},
}


def _build_null_study() -> dict[str, Any]:
    """Return SMALL_STUDY with the background's process as its signal, at 5% of the rate."""
    background = load_study("starter").settings.backgrounds["zbb"]
    null_signal = {"process": background.process, "run": background.run, "k_factor": 0.05}
    return SMALL_STUDY | {
        "signal": SMALL_STUDY["signal"] | null_signal,
        "statistics": SMALL_STUDY["statistics"] | {"paper_protocol": True},
    }


def _run_seed(
    directory: Path, changes: dict[str, Any], seed: int, worker_count: int | None
) -> dict[str, Any]:
    run = create_local_run(load_study("starter", changes=changes, seed=seed), "infer", worker_count)
    summary = run.execute(directory / "out")
    run.require_success()
    return {"rows": [row.model_dump() | {"seed": seed} for row in summary.significances]}


def _collect_significances(
    directory: Path, changes: dict[str, Any], seed_count: int, worker_count: int | None
) -> pd.DataFrame:
    """Return the significances of the study with `changes`, for each of `seed_count` seeds."""
    rows = []
    for seed in range(1, seed_count + 1):
        run_seed = functools.partial(_run_seed, directory, changes, seed, worker_count)
        rows += measure_once(directory / f"{seed}.json", run_seed)["rows"]
    return pd.DataFrame(rows)


def _format_calibration(significances: pd.DataFrame) -> str:
    rows = []
    cross_validated = significances[significances.protocol == CROSS_VALIDATED]
    for (method, systematic), group in cross_validated.groupby(["method", "systematic"]):
        deviation = group.z.std()
        stated_error = np.sqrt((group.z_error**2).mean())
        ratio = deviation / stated_error
        ratio_error = ratio / np.sqrt(2 * (group.z.count() - 1))
        rows.append(
            [
                f"`{method}`",
                f"{systematic:.0%}",
                f"{group.z.mean():.2f}",
                f"{deviation:.3f}",
                f"{stated_error:.3f}",
                f"**{ratio:.2f}** ± {ratio_error:.2f}",
            ]
        )
    header = ["Method", "Systematic", "Mean Z", "Standard deviation", "Stated error", "Ratio"]
    return format_table(f"Significances over {SEED_COUNT} seeds", header, rows)


def _format_null_gains(significances: pd.DataFrame) -> str:
    is_inclusive = significances.method == "counting"
    totals = significances[is_inclusive].groupby("seed")[["signal", "background"]].first()
    totals = totals.loc[significances.seed]
    inclusive_z = compute_significance(totals.signal, totals.background, significances.systematic)
    trained = significances.assign(gain=significances.z / inclusive_z)[~is_inclusive]
    rows = []
    for (method, systematic), group in trained.groupby(["method", "systematic"]):
        cells = [f"`{method}`", f"{systematic:.0%}", f"{group.auc.mean():.3f}"]
        for protocol in (CROSS_VALIDATED, TEST_SPLIT):
            gains = group.gain[group.protocol == protocol]
            cells.append(f"{gains.mean():.2f} ± {gains.sem():.2f}" if len(gains) else "")
        rows.append(cells)
    header = ["Method", "Systematic", "AUC", "Z ÷ inclusive Z, cross-validated", "Test split"]
    return format_table("A signal drawn from the background", header, rows)


def run_benchmark(work_directory: Path, worker_count: int | None) -> Iterator[str]:
    """Yield the tables, from runs on `worker_count` cores that are cached in `work_directory`."""
    directory = work_directory / "errors"
    yield _format_calibration(
        _collect_significances(directory / "signal", SMALL_STUDY, SEED_COUNT, worker_count)
    )
    yield _format_null_gains(
        _collect_significances(
            directory / "null", _build_null_study(), NULL_SEED_COUNT, worker_count
        )
    )

"""Each fast-path technique in isolation against the stock programs, and pulls over many seeds.

The study is the top-pair one without multiparton interactions, which is four times as fast.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import TOP_PAIRS, format_table
from hepmill.config.schema import NO_FAST_PATH, FastPathConfig
from hepmill.config.study import ResolvedStudy
from hepmill.formats.features import read_features
from hepmill.physics.weights import Estimate
from hepmill.workflow.loading import load_study
from tests.helpers import agreement
from tests.helpers.closure import ClassifierTail, compute_seed_pulls, resize_sample
from tests.helpers.measurement import run_to_features
from tests.helpers.stock_chain import StockChain

POINT = "173"
BACKGROUND = "wbb"
EVENT_COUNT = 6000
SEED_COUNT = 50
EVENTS_PER_SEED = 300


def load_sample(name: str, fast_path: FastPathConfig, seed: int = 1) -> ResolvedStudy:
    """Return the study with one chunk of the sample `name`, `fast_path` and `seed`."""
    study = load_study(TOP_PAIRS, only=(name,), fast_path=fast_path, seed=seed)
    lines = (*study.shower_card.lines, "partonlevel:mpi = off")
    study = replace(study, shower_card=replace(study.shower_card, lines=lines))
    return resize_sample(study, name, EVENT_COUNT)


def simulate_sample(
    study: ResolvedStudy, output_directory: Path, worker_count: int | None
) -> tuple[Estimate, agreement.FeatureTable]:
    """Return the selected cross section and the features of the one sample of `study`."""
    ((name, summary),) = run_to_features(study, output_directory, worker_count)[1].items()
    features = read_features(output_directory / "features" / f"{name}.h5")
    return Estimate(summary["selected_fb"], summary["selected_error_fb"]), features


def list_variants() -> dict[str, FastPathConfig]:
    """Return, by label, the settings with no technique, with each alone, and with all."""
    single = {
        f"`{name}`": NO_FAST_PATH.model_copy(update={name: True})
        for name in FastPathConfig.model_fields
    }
    return {"none (`--plain`)": NO_FAST_PATH, **single, "all": FastPathConfig()}


def compare_techniques(stock_directory: Path, directory: Path, worker_count: int | None) -> str:
    """Return the table of each variant, run in `directory`, against the stock chain."""
    study = load_sample(POINT, NO_FAST_PATH)
    stock = StockChain(study, study.samples[POINT], stock_directory, full_survey=True)
    stock.generate_events(2 * EVENT_COUNT)
    event_count = stock.simulate_events(2 * EVENT_COUNT)["events"]
    stock_features = stock.select_features(study, event_count)
    stock_yield = agreement.estimate_yield(stock_features, event_count)
    # The background's tail decides a search, so the top pairs are the classifier's background.
    tail = ClassifierTail(
        simulate_sample(load_sample(BACKGROUND, FastPathConfig()), directory, worker_count)[1],
        simulate_sample(load_sample(POINT, FastPathConfig()), directory, worker_count)[1],
    )
    rows = []
    for seed, (label, fast_path) in enumerate(list_variants().items(), start=2):
        study = load_sample(POINT, fast_path, seed)
        selected, features = simulate_sample(study, directory, worker_count)
        ratio = selected.value / stock_yield.value
        ratio_error = np.hypot(selected.error, stock_yield.error) / stock_yield.value
        chi_square = agreement.compute_total_chi_square(features, stock_features)
        tail_pull = agreement.compute_pull(
            tail.estimate_fraction(features), tail.estimate_fraction(stock_features)
        )
        rows.append(
            [
                label,
                f"{ratio:.3f} ± {ratio_error:.3f}",
                f"{chi_square.value:.0f} / {chi_square.degrees_of_freedom}",
                f"{tail_pull:+.1f}",
            ]
        )
    header = ["Enabled", "Yield ÷ baseline", "Shapes: χ² / degrees of freedom", "Pull in the tail"]
    return format_table("Each technique in isolation", header, rows)


def compare_seeds(directory: Path, worker_count: int | None) -> str:
    """Return the table of pulls over `SEED_COUNT` seeds, run in `directory`."""
    study = load_sample(BACKGROUND, FastPathConfig())
    study = resize_sample(study, BACKGROUND, EVENTS_PER_SEED, SEED_COUNT)
    pulls = compute_seed_pulls(study, directory, worker_count)
    width = float(np.sqrt(np.mean(pulls**2)))
    row = [
        f"`{BACKGROUND}`",
        SEED_COUNT,
        f"{width:.2f} ± {width / np.sqrt(2 * SEED_COUNT):.2f}",
        f"{np.abs(pulls).max():.1f}",
    ]
    return format_table("Pulls over seeds", ["Sample", "Seeds", "Width", "Largest"], [row])


def run_benchmark(work_directory: Path, worker_count: int | None) -> Iterator[str]:
    """Yield both tables, measured in `work_directory` with `worker_count` workers."""
    directory = work_directory / "hepmill" / "closure"
    yield compare_techniques(work_directory / "stock" / "closure", directory, worker_count)
    yield compare_seeds(directory, worker_count)

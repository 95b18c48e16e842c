"""How often z ± z_error covers the Z of infinitely many simulated events, in toy samples."""

from dataclasses import dataclass

import numpy as np

from hepmill.formats.dataset import join_samples
from hepmill.infer.evaluation import Evaluator
from hepmill.infer.uncertainty import SourceStatistics
from hepmill.physics.significance import compute_significance
from hepmill.physics.weights import WeightSums
from tests.helpers.inference import FOLD_COUNT, create_collect_result

SYSTEMATIC = 0.1
# The expected events in the bin.
SIGNAL_YIELD = 20
BACKGROUND_YIELD = 10
GENERATED_COUNT = 4000
SELECTED_FRACTION = 0.5
WELL_SIMULATED_COUNT = 1500  # the mean number of simulated events in the bin
SAMPLE_OF_SOURCE = [0, 1, 1]

# Each draws weights of mean 1, given which events are in the bin.
WEIGHT_DISTRIBUTIONS = {
    "equal": lambda rng, in_bin: np.ones(len(in_bin)),
    "25% negative": lambda rng, in_bin: rng.choice([-2, 2], len(in_bin), p=[0.25, 0.75]),
    "log-normal, σ = 1.5": lambda rng, in_bin: rng.lognormal(-(1.5**2) / 2, 1.5, len(in_bin)),
    "1% are 100 times heavier": lambda rng, in_bin: (
        rng.choice([1, 100], len(in_bin), p=[0.99, 0.01]) / 1.99
    ),
    "Pareto, index 1.5": lambda rng, in_bin: (1 + rng.pareto(1.5, len(in_bin))) / 3,
    "100 times lighter in the bin": lambda rng, in_bin: np.where(in_bin, 1, 100),
}


@dataclass(frozen=True)
class Coverage:
    """Fractions of the toys, except for `median_error`, which is `z_error` over `z`."""

    one_sigma: float
    two_sigma: float
    one_sigma_from_squares: float  # with √Σw² as the only error
    flagged: float
    median_error: float


def measure_coverage(distribution, mean_count, toy_count):
    """Return the coverage among those of `toy_count` toys that have a significance.

    Half of B is well simulated. The other half has weights from `distribution`, and on average
    `mean_count` simulated events in the bin.
    """
    rng = np.random.default_rng(0)
    all_rows = [_evaluate_toy(rng, distribution, mean_count) for _ in range(toy_count)]
    rows = [row for row in all_rows if row.z]
    z = np.array([row.z for row in rows])
    z_error = np.array([row.z_error for row in rows])
    background = np.array([row.background for row in rows])
    background_error = background / np.sqrt([row.effective_background_events for row in rows])
    z_deviation = np.abs(z - compute_significance(SIGNAL_YIELD, BACKGROUND_YIELD, SYSTEMATIC))
    background_deviation = np.abs(background - BACKGROUND_YIELD)
    return Coverage(
        one_sigma=float(np.mean(z_deviation <= z_error)),
        two_sigma=float(np.mean(z_deviation <= 2 * z_error)),
        one_sigma_from_squares=float(np.mean(background_deviation <= background_error)),
        flagged=float(np.mean([row.limited_by_simulation for row in rows])),
        median_error=float(np.median(z_error / z)),
    )


def _evaluate_toy(rng, distribution, mean_count):
    tables, results = zip(
        _draw_source(rng, "equal", WELL_SIMULATED_COUNT, SIGNAL_YIELD),
        _draw_source(rng, "equal", WELL_SIMULATED_COUNT, BACKGROUND_YIELD / 2),
        _draw_source(rng, distribution, mean_count, BACKGROUND_YIELD / 2),
        strict=True,
    )
    dataset = join_samples(tables, ["in_bin"]).group_sources(SAMPLE_OF_SOURCE)
    evaluator = Evaluator(
        dataset=dataset,
        fold=dataset.event_index % FOLD_COUNT,
        sources=SourceStatistics.from_results(results, SAMPLE_OF_SOURCE, ["dense", "sparse"]),
        sample_names=["signal", "all"],
        normalisations={},
        luminosity_ifb=1,
        computes_limits=False,
    )
    in_bin = dataset.columns["in_bin"]
    return evaluator.evaluate_count("all", in_bin, in_bin, SYSTEMATIC).row


def _draw_source(rng, distribution, mean_count, bin_yield):
    """Return the selected rows and the result of a source with `bin_yield` in `mean_count` rows."""
    quantile = rng.random(GENERATED_COUNT)
    in_bin = quantile < mean_count / GENERATED_COUNT
    is_selected = quantile < SELECTED_FRACTION
    weight = WEIGHT_DISTRIBUTIONS[distribution](rng, in_bin) * bin_yield / mean_count
    columns = {"in_bin": in_bin, "weight": weight, "event_id": np.arange(GENERATED_COUNT)}
    sums = WeightSums.from_weights(weight[is_selected])
    result = create_collect_result(
        selected_fb=sums.weight_sum,
        error_fb=(weight * is_selected).std() * GENERATED_COUNT**0.5,
        effective_events=sums.effective_count,
        generated_weight_fb=np.mean(weight**2) ** 0.5,
    )
    return {name: values[is_selected] for name, values in columns.items()}, result

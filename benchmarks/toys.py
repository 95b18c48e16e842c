"""The asymptotic formulae against toy experiments, at small expected counts."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import norm

from benchmarks.common import format_table
from hepmill.contracts.inference import MEDIAN_BAND
from hepmill.infer.likelihood import Likelihood
from hepmill.physics.workspace import BinnedYields
from tests.helpers.measurement import measure_once

SYSTEMATIC = 0.15
EFFECTIVE_EVENTS = 16  # of each bin's background
TOY_COUNT = 1500
MEDIAN_TOY_COUNT = 500
HEADER = ("S", "B", "Z, asymptotic", "Z, toys", "Limit, asymptotic", "CLs there, toys")


class ToyCase(NamedTuple):
    """The expected events in each bin."""

    signal: list[float]
    background: list[float]


CASES = {
    "one bin": ToyCase([2.2], [1]),
    "two bins": ToyCase([1.5, 1.5], [1, 4]),
    "four bins": ToyCase([1, 1, 1.5, 2], [1, 2, 6, 40]),
}


def _sample_test_statistic(
    likelihood: Likelihood, tested_strength: float, true_parameters: np.ndarray, toy_count: int
) -> np.ndarray:
    """Return q0 of `toy_count` toys if `tested_strength` is 0, and else the q̃ of an upper limit."""
    q_values = []
    for data in likelihood.model.make_pdf(true_parameters).sample((toy_count,)):
        best_fit = likelihood.fit_data(data, None)
        if best_fit.parameters[likelihood.strength_index] > tested_strength > 0:
            q_values.append(0.0)
        else:
            conditional_fit = likelihood.fit_data(data, tested_strength)
            q_values.append(max(conditional_fit.twice_nll - best_fit.twice_nll, 0))
    return np.array(q_values)


def _estimate_p_value(
    likelihood: Likelihood, true_strength: float, tested_strength: float
) -> float:
    """Return the p-value of `tested_strength` for the median outcome of `true_strength`."""
    true_parameters = likelihood.get_nominal_parameters(true_strength)
    median_q = np.median(
        _sample_test_statistic(likelihood, tested_strength, true_parameters, MEDIAN_TOY_COUNT)
    )
    # The toys of the tested hypothesis have the nuisance parameters that fit the Asimov data.
    null_parameters = likelihood.run_asimov_test(true_strength, tested_strength).parameters
    null_q = _sample_test_statistic(likelihood, tested_strength, null_parameters, TOY_COUNT)
    return float(np.mean(null_q >= median_q))


def _measure_case(case: ToyCase) -> dict[str, float]:
    np.random.seed(1)  # pyhf draws from NumPy's global generator
    expected = np.array(case, dtype=float)
    variance = expected[1] ** 2 / EFFECTIVE_EVENTS
    yields = BinnedYields(["s", "b"], ["all"] * len(case.signal), expected, variance, {})
    likelihood = Likelihood(yields, SYSTEMATIC, is_correlated=True)
    limit = likelihood.compute_limits()[MEDIAN_BAND]
    return {
        "z": likelihood.z,
        "p": _estimate_p_value(likelihood, true_strength=1, tested_strength=0),
        "limit": limit,
        "p_at_limit": _estimate_p_value(likelihood, true_strength=0, tested_strength=limit),
    }


def _compute_binomial_error(p_value: float) -> float:
    return np.sqrt(p_value * (1 - p_value) / TOY_COUNT)


def run_benchmark(work_directory: Path, worker_count: int | None) -> Iterator[str]:
    """Yield the table of CASES, which are cached in `work_directory`. It runs on one core."""
    rows = []
    for name, case in CASES.items():
        cache_path = work_directory / "toys" / f"{name}.json"
        result = measure_once(cache_path, functools.partial(_measure_case, case))
        toy_z = norm.isf(result["p"])
        toy_z_error = _compute_binomial_error(result["p"]) / norm.pdf(toy_z)
        # CLb is 1/2 at the median.
        toy_cls = 2 * result["p_at_limit"]
        toy_cls_error = 2 * _compute_binomial_error(result["p_at_limit"])
        rows.append(
            [
                ", ".join(map(str, case.signal)),
                ", ".join(map(str, case.background)),
                f"{result['z']:.2f}",
                f"{toy_z:.2f} ± {toy_z_error:.2f}",
                f"{result['limit']:.2f}",
                f"{toy_cls:.3f} ± {toy_cls_error:.3f}",
            ]
        )
    yield format_table("Asymptotic formulae against toys", HEADER, rows)

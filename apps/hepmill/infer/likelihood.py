"""Expected significances and limits from a binned likelihood, which pyhf builds and evaluates.

The minimiser and the limit search are specialised to Asimov data, for speed.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyhf
from scipy import interpolate, optimize, stats

from hepmill.contracts.inference import MEDIAN_BAND
from hepmill.physics.significance import compute_significance
from hepmill.physics.workspace import SIGNAL_STRENGTH, BinnedYields, build_workspace

CONFIDENCE_LEVEL = 0.95
BAND_SIGMAS = np.arange(-2, 3)
# For each band, the √q of the background-only Asimov data at which CLs is 1 − CONFIDENCE_LEVEL.
CRITICAL_ROOT_Q = BAND_SIGMAS + stats.norm.isf((1 - CONFIDENCE_LEVEL) * stats.norm.cdf(BAND_SIGMAS))
DIFFERENCE_STEP = 1e-3  # of the finite differences, in units of each parameter's width
# Above this many events in a bin the step grows, to stay above the rounding error of ln L.
MAX_EVENTS_AT_DEFAULT_STEP = 1e6
MIN_CURVATURE = 1e-4
MAX_RESIDUAL_GRADIENT = 0.02
MAX_ITERATIONS = 500
MAX_MINIMISATIONS = 2  # of one fit, each from the result of the last
MAX_SCANNED_STRENGTHS = 40
STRENGTH_SCAN_RATIO = 1.6


class FitError(Exception):
    """The minimiser did not converge."""


class Minimum(NamedTuple):
    """The result of a fit."""

    twice_nll: float
    parameters: np.ndarray


class AsimovTest(NamedTuple):
    """The test of a signal strength on Asimov data."""

    root_q: float  # the square root of the profile-likelihood test statistic
    parameters: np.ndarray  # of the conditional fit


class _Attempt(NamedTuple):
    """One run of the minimiser."""

    minimum: Minimum
    is_converged: bool
    message: str = ""


class _Differences(NamedTuple):
    """−2 ln L at a point, and one step above and below it along each parameter."""

    central: np.ndarray
    above: np.ndarray
    below: np.ndarray


class Likelihood:
    """The HistFactory likelihood of binned yields, under one correlation model."""

    def __init__(self, yields: BinnedYields, systematic: float, *, is_correlated: bool) -> None:
        """`is_correlated` gives all bins of `yields` one nuisance parameter for `systematic`."""
        self._yields = yields
        self._systematic = systematic
        workspace = build_workspace(yields, systematic, is_correlated=is_correlated)
        spec = {"channels": workspace["channels"], **workspace["measurements"][0]["config"]}
        build_model = functools.partial(pyhf.Model, spec, poi_name=SIGNAL_STRENGTH, validate=False)
        self.model = build_model()
        config = self.model.config
        self.strength_index: int = config.poi_index
        # One call of the batched model gives the value and the gradient along every parameter.
        self._batched_model = build_model(batch_size=2 * config.npars + 1)
        identity = np.eye(config.npars)
        self._offsets = np.r_[np.zeros((1, config.npars)), identity, -identity]
        self._bounds = np.array(config.suggested_bounds(), dtype=float)
        self._is_fixed = np.array(config.suggested_fixed(), dtype=bool)
        self._nominal = np.array(config.suggested_init(), dtype=float)

    def get_nominal_parameters(self, strength: float) -> np.ndarray:
        """Return the parameters with the signal `strength` and nominal nuisance parameters."""
        parameters = self._nominal.copy()
        parameters[self.strength_index] = strength
        return parameters

    def generate_asimov_data(self, strength: float) -> np.ndarray:
        """Return the expected main and auxiliary data at the signal `strength`."""
        return self.model.expected_data(self.get_nominal_parameters(strength))

    def _evaluate_differences(
        self, parameters: np.ndarray, steps: np.ndarray, data: np.ndarray
    ) -> _Differences:
        with np.errstate(all="ignore"):
            twice_nll = -2 * self._batched_model.logpdf(parameters + self._offsets * steps, data)
        above, below = twice_nll[1:].reshape(2, -1)
        return _Differences(twice_nll[0], above, below)

    def fit_data(self, data: np.ndarray, strength: float | None) -> Minimum:
        """Minimise −2 ln L of `data` at the signal `strength`, which floats if it is None."""
        parameters = self.get_nominal_parameters(1 if strength is None else strength)
        is_free = ~self._is_fixed
        is_free[self.strength_index] = strength is None
        for _ in range(MAX_MINIMISATIONS):
            # A minimum far from the start can be much narrower, so a restart measures it anew.
            attempt = self._minimise(data, parameters, is_free)
            if attempt.is_converged:
                return attempt.minimum
            parameters = attempt.minimum.parameters
        raise FitError(attempt.message)

    def _minimise(self, data: np.ndarray, start: np.ndarray, is_free: np.ndarray) -> _Attempt:
        """Minimise −2 ln L of `data` over the `is_free` parameters, from `start`."""
        step = DIFFERENCE_STEP * np.sqrt(max(data.max() / MAX_EVENTS_AT_DEFAULT_STEP, 1))
        initial = self._evaluate_differences(start, step * is_free, data)
        if not is_free.any():
            return _Attempt(Minimum(float(initial.central), start), is_converged=True)

        # The minimiser works in units of each parameter's width, since the widths of a full bin
        # and of a nearly empty one differ by orders of magnitude.
        curvature = (initial.above + initial.below - 2 * initial.central) / (2 * step**2)
        widths = is_free * np.maximum(curvature, MIN_CURVATURE) ** -0.5
        steps = step * np.minimum(widths, 1)

        def convert_to_parameters(pulls: np.ndarray) -> np.ndarray:
            parameters = start.copy()
            parameters[is_free] += pulls * widths[is_free]
            return parameters

        def evaluate_objective(pulls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            current = self._evaluate_differences(convert_to_parameters(pulls), steps, data)
            gradient = ((current.above - current.below) * widths)[is_free] / (2 * steps[is_free])
            return current.central - initial.central, gradient

        # The lower bounds leave room for the finite differences.
        shift_bounds = self._bounds + np.c_[2 * steps, 0 * steps] - start[:, None]
        lower, upper = (shift_bounds[is_free] / widths[is_free, None]).T
        solution = optimize.minimize(
            evaluate_objective,
            np.zeros(len(lower)),
            jac=True,
            method="SLSQP",
            bounds=optimize.Bounds(lower, upper),
            options={"ftol": 1e-8, "maxiter": MAX_ITERATIONS},
        )
        _, gradient = evaluate_objective(solution.x)
        projected_gradient = np.clip(solution.x - gradient, lower, upper) - solution.x
        is_converged = np.abs(projected_gradient).max() < MAX_RESIDUAL_GRADIENT
        if not np.isfinite(solution.fun):
            raise FitError(solution.message)
        minimum = Minimum(float(solution.fun + initial.central), convert_to_parameters(solution.x))
        return _Attempt(minimum, is_converged, solution.message)

    def run_asimov_test(self, true_strength: float, tested_strength: float) -> AsimovTest:
        """Test `tested_strength` on the Asimov data of `true_strength`."""
        data = self.generate_asimov_data(true_strength)
        conditional = self.fit_data(data, tested_strength)
        # On Asimov data the unconditional minimum is at the true parameters, so it needs no fit.
        true_parameters = self.get_nominal_parameters(true_strength)
        unconditional_twice_nll = -2 * float(self.model.logpdf(true_parameters, data)[0])
        q = max(conditional.twice_nll - unconditional_twice_nll, 0)
        return AsimovTest(float(np.sqrt(q)), conditional.parameters)

    @functools.cached_property
    def _discovery_test(self) -> AsimovTest:
        return self.run_asimov_test(true_strength=1, tested_strength=0)

    @property
    def z(self) -> float:
        """The expected discovery significance."""
        if _has_closed_form(self._yields):
            return compute_z(self._yields, self._systematic)
        return self._discovery_test.root_q

    def _fit_background_factors(self) -> np.ndarray:
        """Return, as [background, bin], the factors that fit the signal's Asimov data at μ = 0."""
        yields = self._yields
        backgrounds = yields.expected[1:]
        total = backgrounds.sum(0)
        if _has_closed_form(yields):
            variance = self._systematic**2
            factor = 1 + yields.expected[0] * variance / (1 + total * variance)
            return np.broadcast_to(factor, backgrounds.shape)
        config = self.model.config
        by_sample = self.model.main_model.expected_data(
            self._discovery_test.parameters, return_by_sample=True
        )
        sample_indices = [config.samples.index(name) for name in yields.samples[1:]]
        bin_indices = np.r_[tuple(config.channel_slices[name] for name in yields.channels)]
        fitted = by_sample[np.ix_(sample_indices, bin_indices)]
        # A background that is absent from a bin takes the factor of the bin's total.
        total_factors = np.tile(fitted.sum(0) / total, (len(backgrounds), 1))
        return np.divide(fitted, backgrounds, out=total_factors, where=backgrounds != 0)

    def compute_gradients(self) -> np.ndarray:
        """Return ∂Z / ∂`yields.expected`, as [sample, bin], for yields with no MC term."""
        factors = self._fit_background_factors()
        expected = self._yields.expected
        ratio = expected.sum(0) / (factors * expected[1:]).sum(0)
        return np.r_[[np.log(ratio)], np.log(ratio) + factors * (1 - ratio)] / (self.z or 1)

    def compute_limits(self) -> list[float]:
        """Return the expected CLs upper limit on the signal strength at each of BAND_SIGMAS."""
        first_strength = CRITICAL_ROOT_Q[MEDIAN_BAND] / max(self.z, 1e-3)
        root_q = {first_strength: self.run_asimov_test(0, first_strength).root_q}
        while True:
            if min(root_q.values()) > CRITICAL_ROOT_Q[0]:
                strength = min(root_q) / STRENGTH_SCAN_RATIO
            elif max(root_q.values()) < CRITICAL_ROOT_Q[-1]:
                strength = max(root_q) * STRENGTH_SCAN_RATIO
            else:
                break
            if len(root_q) > MAX_SCANNED_STRENGTHS:
                raise FitError("no signal strength is excluded")
            root_q[strength] = self.run_asimov_test(0, strength).root_q
        log_strengths, log_root_q = np.log(np.maximum(sorted(root_q.items()), 1e-300)).T
        if (np.diff(log_root_q) <= 0).any():
            raise FitError("the test statistic does not increase with the signal strength")
        spline = interpolate.CubicSpline(log_root_q, log_strengths)
        return np.exp(spline(np.log(CRITICAL_ROOT_Q))).tolist()


def _has_closed_form(yields: BinnedYields) -> bool:
    has_further_terms = yields.variance.any() or any(yields.normalisations.values())
    return len(yields.regions) == 1 and not has_further_terms


def build_correlation_models(yields: BinnedYields, systematic: float) -> list[Likelihood]:
    """Return the likelihoods of `yields` with `systematic` correlated, and then independent.

    There is only one if the two models coincide.
    """
    return [
        Likelihood(yields, systematic, is_correlated=is_correlated)
        for is_correlated in yields.list_correlation_models(systematic)
    ]


def select_conservative_fit(models: Sequence[Likelihood]) -> Likelihood:
    """Return the one of `models` with the smallest Z."""
    return min(models, key=lambda model: model.z)


def compute_conservative_limits(models: Sequence[Likelihood]) -> list[float]:
    """Return the limits of the one of `models` with the largest median limit."""
    return max((model.compute_limits() for model in models), key=lambda bands: bands[MEDIAN_BAND])


def compute_z(yields: BinnedYields, systematic: float) -> float:
    """Return the smaller Z of the correlation models of `systematic`, or 0 with no excess."""
    if yields.expected[0].sum() <= 0:
        return 0.0
    if _has_closed_form(yields):
        signal = yields.expected[0, 0]
        return float(compute_significance(signal, yields.expected[1:].sum(), systematic))
    return select_conservative_fit(build_correlation_models(yields, systematic)).z


def try_compute_z(yields: BinnedYields, systematic: float) -> float | None:
    """Return `compute_z`, or None if a bin of `yields` has no background or the fit fails."""
    try:
        return compute_z(yields, systematic) if yields.expected[1:].sum(0).min() > 0 else None
    except FitError:
        return None

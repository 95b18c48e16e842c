from dataclasses import replace

import numpy as np
import pyhf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

from hepmill.contracts.inference import MEDIAN_BAND
from hepmill.infer.likelihood import (
    CRITICAL_ROOT_Q,
    Likelihood,
    build_correlation_models,
    compute_conservative_limits,
    compute_z,
    select_conservative_fit,
)
from hepmill.physics.significance import compute_significance
from hepmill.physics.workspace import BinnedYields, build_workspace

THREE_BINS = BinnedYields(
    samples=["signal", "top", "z<b&b>"],
    regions=["tight", "tight", "loose"],
    expected=np.array([[4, 3, 9], [1, 12, 300], [2.5, 0.5, 100]]),
    variance=np.array([0.5, 2, 50]),
    normalisations={"top": 0.2},
)


def create_yields(signal, background, variance=0, normalisation=0):
    bin_count = len(signal)
    return BinnedYields(
        samples=["signal", "b"],
        regions=["all"] * bin_count,
        expected=np.array([signal, background], dtype=float),
        variance=np.full(bin_count, float(variance)),
        normalisations={"b": normalisation},
    )


def draw_power_of_ten(min_exponent, max_exponent):
    return st.floats(min_exponent, max_exponent).map(lambda exponent: 10**exponent)


@given(
    draw_power_of_ten(-1, 3),
    draw_power_of_ten(0, 5),
    st.sampled_from([0, 0.02, 0.15, 0.5]),
    st.booleans(),
)
def test_likelihood_one_bin_matches_closed_form(signal, background, systematic, is_correlated):
    yields = create_yields([signal], [background])
    likelihood = Likelihood(yields, systematic, is_correlated=is_correlated)
    z = likelihood.run_asimov_test(1, 0).root_q  # `likelihood.z` would use the closed form
    expected_z = compute_significance(signal, background, systematic)
    assert z == pytest.approx(expected_z, rel=1e-3, abs=2e-4)
    assert np.diff(likelihood.compute_limits()).min() > 0


@settings(max_examples=25)
@given(
    st.lists(draw_power_of_ten(0, 4), min_size=2, max_size=8),
    draw_power_of_ten(-2, 0),
    st.sampled_from([0, 0.15]),
)
def test_conservative_fit_equal_shapes_matches_counting(background, signal_ratio, systematic):
    yields = create_yields(signal_ratio * np.array(background), background)
    fit = select_conservative_fit(build_correlation_models(yields, systematic))
    counting_z = compute_significance(signal_ratio * sum(background), sum(background), systematic)
    assert fit.z == pytest.approx(counting_z, rel=2e-3)


@pytest.mark.parametrize("is_correlated", [True, False])
def test_likelihood_matches_pyhf_inference(is_correlated):
    likelihood = Likelihood(THREE_BINS, 0.15, is_correlated=is_correlated)
    workspace = pyhf.Workspace(build_workspace(THREE_BINS, 0.15, is_correlated=is_correlated))
    model = workspace.model()
    config = model.config
    q0 = pyhf.infer.test_statistics.q0(
        0,
        model.expected_data(config.suggested_init()),
        model,
        config.suggested_init(),
        config.suggested_bounds(),
        config.suggested_fixed(),
    )
    assert likelihood.z == pytest.approx(q0**0.5, rel=2e-3)
    for band, strength in enumerate(likelihood.compute_limits()):
        _, expected_cls = pyhf.infer.hypotest(
            strength, workspace.data(model), model, return_expected_set=True
        )
        assert expected_cls[band] == pytest.approx(0.05, rel=0.02)


@pytest.mark.parametrize("is_correlated", [True, False])
def test_gradients_match_finite_differences(is_correlated):
    step = 0.01
    yields = THREE_BINS.drop_mc_uncertainty()
    likelihood = Likelihood(yields, 0.15, is_correlated=is_correlated)
    for index, gradient in np.ndenumerate(likelihood.compute_gradients()):
        shifted = replace(yields, expected=yields.expected.copy())
        shifted.expected[index] += step
        z_change = Likelihood(shifted, 0.15, is_correlated=is_correlated).z - likelihood.z
        assert z_change / step == pytest.approx(gradient, rel=0.03, abs=2e-4)


def test_likelihood_huge_background_converges():
    likelihood = Likelihood(create_yields([3e8], [1e9], variance=1), 0.3, is_correlated=True)
    assert likelihood.z == pytest.approx(compute_significance(3e8, 1e9, 0.3), rel=0.02)


def test_likelihood_large_mc_term_absorbs_signal():
    likelihood = Likelihood(create_yields([500], [2], variance=1000**2), 0, is_correlated=True)
    assert likelihood.z == pytest.approx(0.5, rel=0.01)


@settings(max_examples=12)
@given(
    st.lists(st.floats(0, 4), min_size=1, max_size=3),
    st.sampled_from([0, 0.3, 0.9]),
    st.sampled_from([0, 0.5]),
)
def test_limits_exclude_five_sigma_signal(exponents, systematic, normalisation):
    background = 10 ** np.array(exponents)
    yields = create_yields(background**0.5, background, normalisation=normalisation)
    while (z := compute_z(yields, systematic)) < 5:
        yields.expected[0] *= 2
    limits = compute_conservative_limits(build_correlation_models(yields, systematic))
    # The product bounds the interpolated contours too, whose logarithms are linear.
    assert z * limits[MEDIAN_BAND] < 5


def test_limits_converge_at_large_systematic():
    """At the limit, the background's factor is far below its nominal value and much narrower."""
    signal = 2560
    background = 100
    control_count = 0.9**-2
    limits = Likelihood(
        create_yields([signal], [background]), 0.9, is_correlated=True
    ).compute_limits()

    def compute_q(log_factor):
        factor = np.exp(log_factor)
        mean = limits[MEDIAN_BAND] * signal + factor * background
        main_term = mean - background - background * np.log(mean / background)
        return 2 * (main_term + control_count * (factor - 1 - log_factor))

    root_q = optimize.minimize_scalar(compute_q, bounds=(-9, 2)).fun ** 0.5
    assert root_q == pytest.approx(CRITICAL_ROOT_Q[MEDIAN_BAND], rel=0.01)

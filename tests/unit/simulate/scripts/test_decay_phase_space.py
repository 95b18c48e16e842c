"""Phase-space integrals with known values."""

import math

import pytest

from hepmill.simulate.scripts.decay_phase_space import integrate_width


def compute_minkowski_product(first, second):
    return first[0] * second[0] - math.sumprod(first[1:], second[1:])


@pytest.mark.parametrize("product_count", [2, 3, 4])
def test_integrate_width_matches_massless_phase_space_volume(product_count):
    mass = 7.0
    volume = mass ** (2 * product_count - 4) / (2 * (4 * math.pi) ** (2 * product_count - 3))
    volume /= math.factorial(product_count - 1) * math.factorial(product_count - 2)
    width = integrate_width(lambda momenta: 1, mass, [0] * product_count)
    assert width == pytest.approx(volume / (2 * mass), rel=0.02)


def test_integrate_width_matches_muon_width():
    def compute_squared(momenta):
        muon, electron, antineutrino, neutrino = momenta
        return (
            64
            * compute_minkowski_product(muon, antineutrino)
            * compute_minkowski_product(electron, neutrino)
        )

    width = integrate_width(compute_squared, 1, [0, 0, 0])
    assert width == pytest.approx(1 / (192 * math.pi**3), rel=0.02)

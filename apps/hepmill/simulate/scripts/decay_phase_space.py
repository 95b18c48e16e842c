"""Integrate a decay's squared matrix element over phase space, by quasi-Monte Carlo."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

HALTON_BASES = (2, 3, 5, 7, 11, 13)  # enough for four products
MIN_POINT_COUNT = 128
MAX_POINT_COUNT = 16_384
RELATIVE_TOLERANCE = 0.01


def compute_radical_inverse(index: int, base: int) -> float:
    """Return element `index` of the van der Corput sequence in `base`."""
    return (index % base + compute_radical_inverse(index // base, base)) / base if index else 0.0


def boost_momentum(momentum: list[float], frame: list[float], frame_mass: float) -> list[float]:
    """Boost `momentum` out of the rest frame of the four-momentum `frame`, with `frame_mass`."""
    energy = sum(momentum[i] * frame[i] for i in range(4)) / frame_mass
    factor = (momentum[0] + energy) / (frame[0] + frame_mass)
    return [energy, *(momentum[i] + factor * frame[i] for i in (1, 2, 3))]


def sample_decay(
    mass: float, product_masses: Sequence[float], uniforms: Iterator[float], is_first: bool = True
) -> tuple[list[list[float]], float]:
    """Return the momenta of `product_masses` in the rest frame of `mass`, and their weight.

    The parent decays to the first product and a system of the others, which decays in turn. The
    decay with `is_first` has a fixed direction, since the parent is unpolarised. `uniforms` yields
    the coordinates of the phase-space point.
    """
    first_mass, *other_masses = product_masses
    system_mass = sum(other_masses)
    weight = 1.0
    if len(other_masses) > 1:
        # The points cluster at both ends, where a propagator may be near its pole.
        angle = math.pi * next(uniforms)
        interval = mass - first_mass - system_mass
        system_mass += interval * math.sin(angle / 2) ** 2
        weight = system_mass * interval * math.sin(angle) / 2
    cosine = 1.0 if is_first else 2 * next(uniforms) - 1
    azimuth = 0.0 if is_first else math.tau * next(uniforms)
    sine = math.sqrt(1 - cosine**2)
    kallen = mass**2 - (first_mass + system_mass) ** 2
    kallen *= mass**2 - (first_mass - system_mass) ** 2
    magnitude = math.sqrt(max(kallen, 0)) / (2 * mass)
    vector = [
        magnitude * sine * math.cos(azimuth),
        magnitude * sine * math.sin(azimuth),
        magnitude * cosine,
    ]
    first = [math.hypot(first_mass, magnitude), *vector]
    system = [math.hypot(system_mass, magnitude), *(-component for component in vector)]
    weight *= magnitude / (4 * math.pi * mass)
    if len(other_masses) == 1:
        return [first, system], weight
    others, system_weight = sample_decay(system_mass, other_masses, uniforms, is_first=False)
    boosted = [boost_momentum(momentum, system, system_mass) for momentum in others]
    return [first, *boosted], weight * system_weight


def integrate_width(
    compute_squared: Callable[[list[list[float]]], float],
    mass: float,
    product_masses: Sequence[float],
    tolerance_gev: float = 0.0,
) -> float:
    """Return the partial width, in GeV, of the decay of `mass` to `product_masses`.

    `compute_squared` maps the parent's and the products' momenta to the squared matrix element.
    The number of points doubles until the result changes by less than `tolerance_gev` or
    `RELATIVE_TOLERANCE`.
    """
    order = sorted(range(len(product_masses)), key=lambda index: -product_masses[index])
    total = 0.0
    point_count = 0
    previous_width = math.inf
    checkpoint = MIN_POINT_COUNT // 2
    while True:
        point_count += 1
        uniforms = (compute_radical_inverse(point_count, base) for base in HALTON_BASES)
        momenta, weight = sample_decay(mass, [product_masses[i] for i in order], uniforms)
        products = [momenta[order.index(index)] for index in range(len(order))]
        total += weight * compute_squared([[mass, 0.0, 0.0, 0.0], *products]) / (2 * mass)
        if len(product_masses) == 2:
            return total
        if point_count == checkpoint:
            width = total / point_count
            max_change = max(tolerance_gev, RELATIVE_TOLERANCE * width)
            if abs(width - previous_width) <= max_change or point_count >= MAX_POINT_COUNT:
                return width
            previous_width = width
            checkpoint *= 2

"""Adapt a channel's sampling grid, with enough damping to work from a few hundred points.

MadEvent's rule merges everything beyond the last passing point into one bin. After a short
iteration, that leaves regions whose rare points have very large weights.
"""

from dataclasses import replace

import numpy as np

from hepmill.generation.fast_lo.channels import Channel
from hepmill.generation.fast_lo.madevent import Iteration

LOWER_EDGE = -1.0
SMOOTHING_WIDTH_BINS = 12  # for one effective point; it falls with the cube root of their number
DAMPING_EXPONENT = 0.7
# A region loses its bins only if it is far from any passing point, and never in one iteration.
PRIOR_POINT_FRACTION = 0.01
UNIFORM_DENSITY = 0.1
MAX_PASS_FRACTION_GROWTH = 2.5


def adapt_channel(channel: Channel, iteration: Iteration) -> Channel:
    """Return `channel` with its grid and estimates updated from `iteration`."""
    point_count = channel.point_count + iteration.point_count
    new_fraction = iteration.point_count / point_count
    retained_pb = (1 - new_fraction) * channel.integral_pb
    # The new grid raises the pass fraction by about the same factor as the previous update did.
    previous_growth = iteration.pass_fraction / (channel.pass_fraction or 1e-9)
    growth = float(np.clip(previous_growth, 1, MAX_PASS_FRACTION_GROWTH))
    return replace(
        channel,
        bin_edges=_compute_bin_edges(iteration),
        discrete_grids=iteration.discrete_grids,
        point_count=point_count,
        integral_pb=retained_pb + new_fraction * iteration.absolute_integral_pb,
        points_per_effective_event=iteration.point_count / iteration.effective_point_count,
        pass_fraction=min(growth * iteration.pass_fraction, 1),
        weight_divisor=iteration.weight_divisor,
    )


def _compute_bin_edges(iteration: Iteration) -> list[list[float]]:
    """Equalise the mean weight of passing points. Points that fail the cuts cost almost nothing."""
    width_bins = SMOOTHING_WIDTH_BINS / iteration.effective_point_count ** (1 / 3)
    prior_count = PRIOR_POINT_FRACTION * iteration.bin_point_counts.mean()
    point_counts = _smooth_bins(iteration.bin_point_counts, width_bins) + prior_count
    mean_weights = _smooth_bins(iteration.bin_weights, width_bins) / point_counts
    densities = mean_weights**DAMPING_EXPONENT + 1e-300
    densities = densities / densities.mean(axis=1, keepdims=True) + UNIFORM_DENSITY
    quantiles = np.linspace(0, 1, densities.shape[1] + 1)[1:]
    bin_edges = []
    for density, old_edges in zip(densities, iteration.bin_edges, strict=True):
        cumulative = np.r_[0, density.cumsum()] / density.sum()
        bin_edges.append(np.interp(quantiles, cumulative, np.r_[LOWER_EDGE, old_edges]).tolist())
    return bin_edges


def _smooth_bins(values: np.ndarray, width_bins: float) -> np.ndarray:
    """Convolve each row of `values` with a Gaussian of standard deviation `width_bins`."""
    indices = np.arange(values.shape[1])
    kernel = np.exp(-0.5 * ((indices[:, None] - indices) / width_bins) ** 2)
    return (values[:, :, None] * (kernel / kernel.sum(axis=0))).sum(axis=1)

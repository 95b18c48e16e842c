"""The `generate` stage: one chunk of parton-level events, from the stored grids.

A gridpack unweights against the maximum weight, and so discards nearly all of the points that it
evaluates. Here the few points far above the typical weight keep their weight instead.
"""

import math
import re
from dataclasses import dataclass, field

import numpy as np

from hepmill.contracts.generation import GenerateInputs, GenerateParameters, PartonStatistics
from hepmill.errors import ProgramError
from hepmill.formats.lhe import LheHeader, parse_float
from hepmill.generation.fast_lo.channel_variance import (
    compute_channel_variance,
    compute_subset_variance,
)
from hepmill.generation.fast_lo.channels import Channel, read_channels
from hepmill.generation.fast_lo.lhe_writer import write_lhe_file
from hepmill.generation.fast_lo.madevent import MadEvent, open_madevent
from hepmill.physics.sampling import sample_systematically, thin_weights
from hepmill.store.artifact import Artifact
from hepmill.store.context import TaskContext
from hepmill.store.filenames import EVENTS_FILE
from hepmill.store.seeds import derive_seed

# Points per event, in multiples of the points per effective event. With 30, as in a gridpack, all
# but about 1% of the cross section is in events of equal weight.
WEIGHTED_POINT_FACTOR = 2
UNWEIGHTED_POINT_FACTOR = 30
MIN_POINTS_PER_EVENT = 6
# Starting MadEvent costs as much as many points, so a channel with fewer is run only at random.
MIN_POINTS_PER_RUN = 120
OVERSAMPLING_FACTOR = 1.25
MAX_ROUNDS = 20
INVISIBLE_PARTICLE_PATTERN = re.compile(r"^\s*-?(12|14|16|1000022)\s+1\s", re.MULTILINE)
MAX_ACTIVE_MISSETMAX_GEV = 1e5  # larger values mean no cut


@dataclass
class _EventPool:
    """The events and sums of `round_count` rounds, each an unbiased estimate of the integral."""

    events: list[str] = field(default_factory=list)
    weights_pb: list[float] = field(default_factory=list)
    integral_sum_pb: float = 0.0
    variance_sum_pb2: float = 0.0
    round_count: int = 0


def generate_chunk(context: TaskContext[GenerateParameters, GenerateInputs]) -> PartonStatistics:
    """Write the events that `context` requests, with weights that average to the cross section."""
    parameters = context.parameters
    build = context.inputs.build
    channels = read_channels(context.inputs.grids)
    factor = WEIGHTED_POINT_FACTOR if parameters.keep_large_weights else UNWEIGHTED_POINT_FACTOR
    point_counts = allocate_points(channels, parameters.event_count, factor)
    rng = np.random.default_rng(parameters.seed)
    with open_madevent(context, build) as madevent:
        pool = _sample_events(madevent, channels, point_counts, parameters, rng)
    cross_section_pb = pool.integral_sum_pb / pool.round_count
    error_pb = math.sqrt(pool.variance_sum_pb2) / pool.round_count
    if not 0 < cross_section_pb < math.inf:
        raise ProgramError(f"MadEvent gives a cross section of {cross_section_pb} pb.")
    validate_missing_energy_cut(build, pool.events)

    indices, weights = thin_weights(np.array(pool.weights_pb), parameters.event_count, rng)
    order = rng.permutation(len(indices))
    weights_pb = weights[order] * cross_section_pb / weights.mean()
    events = [pool.events[index] for index in indices[order]]
    write_lhe_file(context.output_directory / EVENTS_FILE, build, events, weights_pb, error_pb)
    line_counts = [build.result.matrix_line_counts[channel.subprocess] for channel in channels]
    return PartonStatistics(
        event_count=len(events),
        weight_sum=float(weights_pb.sum()),
        weight_square_sum=float(weights_pb @ weights_pb),
        cross_section_pb=cross_section_pb,
        cross_section_error_pb=error_pb,
        round_count=pool.round_count,
        points_per_event=float(point_counts.sum() / parameters.event_count),
        matrix_line_count=float(np.average(line_counts, weights=point_counts)),
    )


def allocate_points(channels: list[Channel], event_count: int, point_factor: float) -> np.ndarray:
    """Return the points of each of `channels`, in proportion to its standard deviation.

    The total is `point_factor` times the points that give `event_count` effective events.
    """
    shares = np.array([channel.integral_pb for channel in channels])
    shares /= shares.sum()
    inefficiencies = np.array([channel.points_per_effective_event for channel in channels])
    # One channel's estimate depends on whether it met a rare large weight, so it is shrunk.
    geometric_mean = np.exp(shares @ np.log(inefficiencies))
    deviations = np.sqrt((np.minimum(inefficiencies, 4 * geometric_mean) + geometric_mean) / 2)
    mean_deviation = shares @ deviations
    points_per_event = max(point_factor * mean_deviation**2, MIN_POINTS_PER_EVENT)
    return np.asarray(event_count * points_per_event * shares * deviations / mean_deviation)


def _sample_events(
    madevent: MadEvent,
    channels: list[Channel],
    point_counts: np.ndarray,
    parameters: GenerateParameters,
    rng: np.random.Generator,
) -> _EventPool:
    """Run rounds over random subsets of `channels`, until they have given enough events."""
    event_count = parameters.event_count
    integrals_pb = [channel.integral_pb for channel in channels]
    threshold_pb = sum(integrals_pb) / (event_count * OVERSAMPLING_FACTOR)
    probabilities = np.minimum(point_counts / MIN_POINTS_PER_RUN, 1)
    pool = _EventPool()
    while len(pool.events) < event_count:
        if pool.round_count == MAX_ROUNDS:
            raise ProgramError(
                f"MadEvent gave {len(pool.events)} of {event_count} events in {MAX_ROUNDS} rounds. "
                "Check the cuts."
            )
        pool.round_count += 1
        seed = derive_seed(pool.round_count, "", "round", parameters.seed)
        for index in np.flatnonzero(sample_systematically(probabilities, rng)):
            channel = channels[index]
            probability = float(probabilities[index])
            point_count = round(point_counts[index] / probability)
            iteration = madevent.sample_channel(
                channel, point_count, seed, threshold_pb * probability
            )
            if iteration is None:
                residual_pb = -channel.integral_pb
                pool.variance_sum_pb2 += compute_channel_variance(probability, residual_pb, 0)
                continue
            residual_pb = iteration.integral_pb - channel.integral_pb
            pool.variance_sum_pb2 += compute_channel_variance(
                probability, residual_pb, iteration.variance_pb2
            )
            pool.events += iteration.events
            pool.weights_pb += [weight_pb / probability for weight_pb in iteration.weights_pb]
            pool.integral_sum_pb += iteration.integral_pb / probability
    subset_variance_pb2 = compute_subset_variance(probabilities, np.array(integrals_pb))
    pool.variance_sum_pb2 += pool.round_count * subset_variance_pb2
    return pool


def validate_missing_energy_cut(build: Artifact, events: list[str]) -> None:
    """Raise a ProgramError if `build` sets missetmax, but no event has an invisible particle.

    MadEvent then skips the cut, so each slice in missing energy would be the inclusive process.
    """
    run_card = LheHeader((build.directory / "run_card.dat").read_text(), [], [])
    missetmax_gev = parse_float(run_card.get_setting("missetmax") or "0")
    is_active = 0 < missetmax_gev < MAX_ACTIVE_MISSETMAX_GEV
    if is_active and not any(map(INVISIBLE_PARTICLE_PATTERN.search, events)):
        raise ProgramError(
            f"missetmax is {missetmax_gev:g}, which MadGraph ignores in a process with no "
            "neutrino. Remove it."
        )

"""The `survey` and `refine` stages: adapt each channel's grid, in shards that run in parallel.

The grids only determine the sampling density. Cross sections come from the events' weights, so a
poor grid costs time but causes no bias.
"""

import numpy as np

from hepmill.contracts.generation import (
    IntegrationParameters,
    IntegrationResult,
    RefineInputs,
    SurveyInputs,
)
from hepmill.generation.fast_lo.channels import Channel, read_channels, write_channels
from hepmill.generation.fast_lo.grids import adapt_channel
from hepmill.generation.fast_lo.madevent import MadEvent, open_madevent
from hepmill.store.context import TaskContext

SURVEY_POINT_COUNT = 200
REFINE_POINT_COUNT = 200_000  # for all channels together
MAX_POINTS_PER_CHANNEL = 31_000
MIN_POINTS_PER_ITERATION = 300
MAX_ITERATIONS = 6
# A channel's points scale with this power of its integral. It is below 1, because the short survey
# can underestimate a channel.
ALLOCATION_EXPONENT = 0.7


def survey_channels(context: TaskContext[IntegrationParameters, SurveyInputs]) -> IntegrationResult:
    """Run one short iteration on each channel in the shard of `context`."""
    parameters = context.parameters
    with open_madevent(context, context.inputs.build) as madevent:
        channels = [
            _train_grid(madevent, channel, [SURVEY_POINT_COUNT], parameters.seed)
            for channel in _select_shard(madevent.list_channels(), parameters)
        ]
    return _store_channels(context, channels)


def refine_channels(context: TaskContext[IntegrationParameters, RefineInputs]) -> IntegrationResult:
    """Divide `REFINE_POINT_COUNT` among the surveyed channels, and train the shard of `context`."""
    parameters = context.parameters
    surveyed = read_channels(context.inputs.surveys)
    surveyed.sort(key=lambda channel: -channel.integral_pb)  # balances the shards' work
    shares = np.array([channel.integral_pb for channel in surveyed]) ** ALLOCATION_EXPONENT
    budgets = np.minimum(REFINE_POINT_COUNT * shares / shares.sum(), MAX_POINTS_PER_CHANNEL)
    allocations = list(zip(surveyed, budgets, strict=True))
    with open_madevent(context, context.inputs.build) as madevent:
        channels = [
            _train_grid(madevent, channel, _build_schedule(budget), parameters.seed)
            for channel, budget in _select_shard(allocations, parameters)
        ]
    return _store_channels(context, channels)


def _select_shard[T](items: list[T], parameters: IntegrationParameters) -> list[T]:
    return items[parameters.shard_index :: parameters.shard_count]


def _build_schedule(point_budget: float) -> list[int]:
    """Return point counts that double with each iteration, and sum to `point_budget`."""
    iteration_count = min(int(np.log2(1 + point_budget / MIN_POINTS_PER_ITERATION)), MAX_ITERATIONS)
    return [
        round(point_budget * 2**index / (2**iteration_count - 1))
        for index in range(iteration_count)
    ]


def _train_grid(madevent: MadEvent, channel: Channel, schedule: list[int], seed: int) -> Channel:
    """Return `channel` after one iteration for each point count in `schedule`."""
    for index, point_count in enumerate(schedule):
        if iteration := madevent.sample_channel(channel, point_count, seed + index):
            channel = adapt_channel(channel, iteration)
            label = f"{channel.subprocess} {channel.name}"
            print(f"{label}: {iteration.integral_pb:.3e} pb, {point_count} points")
    return channel


def _store_channels(context: TaskContext, channels: list[Channel]) -> IntegrationResult:
    contributing = [channel for channel in channels if channel.integral_pb > 0]
    write_channels(context.output_directory, contributing)
    return IntegrationResult(
        channel_count=len(contributing),
        integral_pb=sum(channel.integral_pb for channel in contributing),
    )

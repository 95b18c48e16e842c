"""The `nlo_survey` and `nlo_refine` stages: MadGraph's two integration steps, in shards."""

import math
from collections.abc import Iterable

from hepmill.contracts.generation import IntegrationParameters
from hepmill.contracts.nlo import (
    ChannelIntegral,
    NLOGridInputs,
    NLOIntegrationResult,
    NLORefineParameters,
    NLOSurveyInputs,
)
from hepmill.errors import ProgramError
from hepmill.generation.madgraph.nlo_mint import Channel, list_grids, open_mint
from hepmill.store.context import TaskContext

# MadGraph's relative accuracies for one channel.
SURVEY_ACCURACY = 0.03
MAX_REFINE_ACCURACY = 0.2


def survey_channels(
    context: TaskContext[IntegrationParameters, NLOSurveyInputs],
) -> NLOIntegrationResult:
    """Adapt the grids of the channels in the shard of `context`."""
    parameters = context.parameters
    build = context.inputs.build
    channels = [
        Channel(subprocess, name)
        for subprocess, names in sorted(build.result.channel_names.items())
        for name in names
    ]
    with open_mint(context, build) as mint:
        return _build_result(
            mint.survey_channel(channel, SURVEY_ACCURACY, parameters.seed)
            for channel in channels[parameters.shard_index :: parameters.shard_count]
        )


def refine_channels(
    context: TaskContext[NLORefineParameters, NLOGridInputs],
) -> NLOIntegrationResult:
    """Compute the integrals and the upper envelopes of the channels in the shard of `context`."""
    parameters = context.parameters
    shards = context.inputs.grids
    total_pb = sum(grid.integral.absolute_integral_pb for grid in list_grids(shards))
    if not total_pb:
        raise ProgramError("the cross section is zero. Check the masses, couplings and cuts.")
    integrals = []
    with open_mint(context, context.inputs.build) as mint:
        for grid in list_grids([shards[parameters.shard_index]]):
            fraction = grid.integral.absolute_integral_pb / total_pb
            accuracy = min(parameters.relative_accuracy / math.sqrt(fraction), MAX_REFINE_ACCURACY)
            integrals.append(mint.refine_channel(grid, accuracy, parameters.seed))
    return _build_result(integrals)


def _build_result(integrals: Iterable[ChannelIntegral]) -> NLOIntegrationResult:
    return NLOIntegrationResult(channels=[item for item in integrals if item.absolute_integral_pb])

"""The contracts of the stages that generate events at next-to-leading order, with MC@NLO."""

from dataclasses import dataclass
from typing import Annotated

from hepmill.contracts.base import Inputs, Parameters, Result, StageSpec, StoredAs
from hepmill.contracts.generation import IntegrationParameters, PartonStatistics
from hepmill.store.artifact import Artifact


class NLOCompileResult(Result):
    """The integration channels of a build."""

    channel_names: dict[str, list[str]]  # by subprocess directory


class ChannelIntegral(Result):
    """The integrals of one channel's weights, and of their absolute values."""

    subprocess: str
    name: str
    integral_pb: float
    error_pb: float
    absolute_integral_pb: float


class NLOIntegrationResult(Result):
    """A shard's channels with a nonzero integral. The artifact has a directory for each."""

    channels: list[ChannelIntegral]


@dataclass(frozen=True)
class NLOSurveyInputs(Inputs):
    """The executables to integrate with."""

    build: Artifact[NLOCompileResult]


class NLORefineParameters(Parameters):
    """The refinement of one shard of the survey."""

    shard_index: int
    seed: int
    relative_accuracy: float  # of the absolute integral over all shards


class NLOGenerateParameters(Parameters):
    """One chunk of NLO events."""

    event_count: int
    seed: int


@dataclass(frozen=True)
class NLOGridInputs(Inputs):
    """The executables, and all shards of the previous integration stage."""

    build: Artifact[NLOCompileResult]
    grids: Annotated[list[Artifact[NLOIntegrationResult]], StoredAs("grids-")]


NLO_COMPILE = StageSpec(
    "nlo_compile",
    1,
    "hepmill.generation.madgraph.nlo_compile:compile_process",
    "generate",
    program="madgraph",
    is_setup=True,
    parameters_type=Parameters,
    inputs_type=Inputs,
    result_type=NLOCompileResult,
)
NLO_SURVEY = StageSpec(
    "nlo_survey",
    1,
    "hepmill.generation.madgraph.nlo_integrate:survey_channels",
    "generate",
    program="madevent",
    is_setup=True,
    parameters_type=IntegrationParameters,
    inputs_type=NLOSurveyInputs,
    result_type=NLOIntegrationResult,
)
NLO_REFINE = StageSpec(
    "nlo_refine",
    1,
    "hepmill.generation.madgraph.nlo_integrate:refine_channels",
    "generate",
    program="madevent",
    is_setup=True,
    parameters_type=NLORefineParameters,
    inputs_type=NLOGridInputs,
    result_type=NLOIntegrationResult,
)
NLO_GENERATE = StageSpec(
    "nlo_generate",
    1,
    "hepmill.generation.madgraph.nlo_generate:generate_chunk",
    "generate",
    program="madevent",
    parameters_type=NLOGenerateParameters,
    inputs_type=NLOGridInputs,
    result_type=PartonStatistics,
)

"""The contracts of the stages that produce parton-level events in LHE files."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from hepmill.contracts.base import Inputs, Parameters, Result, StageSpec, StoredAs
from hepmill.store.artifact import Artifact


def is_none(value: object) -> bool:
    """Return whether `value` is None; as `exclude_if`, it omits an unset field."""
    return value is None


def is_falsy(value: object) -> bool:
    """Return whether `value` is false or empty; as `exclude_if`, it omits such a default."""
    return not value


class PartonStatistics(Result):
    """The totals of one LHE file. A stage that feeds `simulate` returns this or `SplitResult`."""

    event_count: int = Field(alias="events")
    weight_sum: float
    weight_square_sum: float
    # The file's own estimate; None for an external file, whose sample has a common cross section.
    cross_section_pb: float | None = Field(default=None, exclude_if=is_none)
    cross_section_error_pb: float | None = Field(default=None, exclude_if=is_none)
    # The error that a sample's chunks have in common, from one integration. It does not average
    # out, and is not included in `cross_section_error_pb`.
    shared_error_pb: float = Field(default=0.0, exclude_if=is_falsy)
    # Passes over the integration channels; None unless the fast LO generator wrote the file.
    round_count: int | None = Field(default=None, alias="rounds", exclude_if=is_none)
    # For the pilots' cost model: phase-space points per event, and mean Fortran lines per point.
    # With the defaults, an event costs about as much as one shower.
    points_per_event: float = Field(default=320.0, alias="points_an_event")
    matrix_line_count: float = Field(default=0.0, alias="matrix_lines")


class CompileParameters(Parameters):
    """One build of a process. The process and its settings are the task's cards."""

    # None for a scan point, which starts from its `base` build.
    model_name: str | None = Field(default=None, alias="model", exclude_if=is_none)
    # Whether to store the process directory, as the base of a scan, instead of the executables.
    is_base: bool = Field(alias="keep_sources")
    # Only changes the key, so that a stored build without `max_matched_jets` is not reused.
    reports_matched_jets: bool = Field(default=False, exclude_if=is_falsy)


class CompileResult(Result):
    """The channels and settings of a build. A base build has none."""

    # The integration channels' names, by subprocess directory.
    channel_names: dict[str, list[str]] = Field(default={}, alias="channels", exclude_if=is_falsy)
    # The beam fields of the LHE <init> block, by their Les Houches names, such as `ebmup1`.
    beams: dict[str, int | float] = Field(default={}, exclude_if=is_falsy)
    helicity_sampling: int | None = Field(default=None, exclude_if=is_none)  # the run card's nhel
    max_matched_jets: int | None = Field(
        default=None, alias="max_n_matched_jets", exclude_if=is_none
    )
    # The mean length of the matrix elements' Fortran files, by subprocess directory.
    matrix_line_counts: dict[str, int] = Field(
        default={}, alias="matrix_lines", exclude_if=is_falsy
    )


@dataclass(frozen=True)
class CompileInputs(Inputs):
    """The build of which a scan point changes only the parameters."""

    base: Artifact[CompileResult] | None = None


class IntegrationParameters(Parameters):
    """One shard of `survey` or `refine`: every `shard_count`-th channel from `shard_index`."""

    shard_index: int = Field(alias="shard")
    shard_count: int = Field(alias="shards")
    seed: int


class IntegrationResult(Result):
    """The totals of a shard's channels with a nonzero integral."""

    channel_count: int = Field(alias="channels")
    integral_pb: float


@dataclass(frozen=True)
class SurveyInputs(Inputs):
    """The executables to integrate with."""

    build: Artifact[CompileResult]


@dataclass(frozen=True)
class RefineInputs(Inputs):
    """The executables, and all shards of the survey."""

    build: Artifact[CompileResult]
    surveys: Annotated[list[Artifact[IntegrationResult]], StoredAs("survey-")]


class GenerateParameters(Parameters):
    """One chunk of the fast LO generator."""

    event_count: int = Field(alias="events")
    seed: int
    keep_large_weights: bool = Field(alias="weighted")


@dataclass(frozen=True)
class GenerateInputs(Inputs):
    """The executables, and all shards of the refined grids."""

    build: Artifact[CompileResult]
    grids: Annotated[list[Artifact[IntegrationResult]], StoredAs("grids-")]


class SplitParameters(Parameters):
    """An external LHE file, which is the task's file `events`, and the parts to split it into."""

    file_digest: str = Field(alias="digest")
    event_count: int = Field(alias="events")
    part_count: int = Field(alias="parts")
    pilot_event_count: int = Field(alias="pilot_events")


class SplitResult(Result):
    """The totals of each part, by its file name."""

    parts: dict[str, PartonStatistics]


def read_parton_statistics(artifact: Artifact[Any], part_name: str | None) -> PartonStatistics:
    """Return the totals of the file `part_name` in `artifact`, or with None of its only file."""
    if part_name is None:
        return PartonStatistics.model_validate(artifact.result)
    return PartonStatistics.model_validate(artifact.result["parts"][part_name])


COMPILE = StageSpec(
    "compile",
    1,
    "hepmill.generation.fast_lo.compile:compile_process",
    "generate",
    program="madgraph",
    is_setup=True,
    parameters_type=CompileParameters,
    inputs_type=CompileInputs,
    result_type=CompileResult,
)
SURVEY = StageSpec(
    "survey",
    1,
    "hepmill.generation.fast_lo.integrate:survey_channels",
    "generate",
    program="madevent",
    is_setup=True,
    parameters_type=IntegrationParameters,
    inputs_type=SurveyInputs,
    result_type=IntegrationResult,
)
REFINE = StageSpec(
    "refine",
    1,
    "hepmill.generation.fast_lo.integrate:refine_channels",
    "generate",
    program="madevent",
    is_setup=True,
    parameters_type=IntegrationParameters,
    inputs_type=RefineInputs,
    result_type=IntegrationResult,
)
GENERATE = StageSpec(
    "generate",
    2,
    "hepmill.generation.fast_lo.generate:generate_chunk",
    "generate",
    program="madevent",
    parameters_type=GenerateParameters,
    inputs_type=GenerateInputs,
    result_type=PartonStatistics,
)
SPLIT = StageSpec(
    "split",
    1,
    "hepmill.generation.split:split_file",
    "generate",
    parameters_type=SplitParameters,
    inputs_type=Inputs,
    result_type=SplitResult,
)

"""The contracts of `select`, which applies the cuts to a chunk, and `collect`, which normalises."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, JsonValue

from hepmill.contracts.base import Inputs, Parameters, Result, StageSpec, StoredAs
from hepmill.contracts.generation import is_falsy, is_none
from hepmill.contracts.simulation import DetectorResult, FileCounts
from hepmill.store.artifact import Artifact

EXTERNAL_DETECTOR_FILE = "detector"  # the name of a Delphes file, among a `select` task's `files`
# A row's `event_id` is its chunk's index times this, plus its event's index in the chunk.
EVENT_ID_STRIDE = 1 << 32


class SelectParameters(Parameters):
    """One chunk to select events from. The selection itself is the task's card."""

    chunk_index: int = Field(alias="chunk")
    seed: int  # of truth tagging
    # For an external file: the factor that gives its weights a mean magnitude of 1.
    weight_scale: float | None = Field(default=None, exclude_if=is_none)
    # For an external Delphes file, which no task has counted.
    file_digest: str | None = Field(default=None, alias="digest", exclude_if=is_none)
    file_counts: FileCounts | None = Field(default=None, alias="counts", exclude_if=is_none)


@dataclass(frozen=True)
class SelectInputs(Inputs):
    """The chunk's detector output, or None if the task reads an external Delphes file."""

    detector: Artifact[DetectorResult] | None = None


class SelectResult(DetectorResult):
    """A chunk's counts and weight sums, all in the units of its scaled generator weights.

    With wᵢ the generated weight of parton-level event i, and sᵢ the total weight of its selected
    rows, the three `selected_*` fields are Σsᵢ, Σsᵢ² and Σsᵢwᵢ.
    """

    cutflow: list[float]
    region_cutflows: dict[str, list[float]] = {}
    selected_weight_sum: float = Field(alias="selected")
    selected_weight_square_sum: float = Field(alias="selected_squares")
    selected_times_generated_sum: float = Field(alias="selected_times_generated")
    thinning_variance: float  # the part of Σsᵢ² that thinning causes


class CollectParameters(Parameters):
    """A sample's normalisation, and the metadata of its feature file."""

    # If set, it overrides the generator's and the files'. An int stays one: it hashes differently.
    cross_section_fb: int | float | None
    # The cross section that a sample's external files determine, and its error.
    file_cross_section_fb: tuple[float, float] | None = Field(alias="files_fb")
    cross_section_factor: float = Field(alias="factor")
    cutflow_titles: list[str] = Field(alias="steps")
    region_cut_titles: dict[str, list[str]] = Field(alias="regions")
    units: dict[str, str]  # by feature
    provenance: dict[str, JsonValue]  # copied into the feature file
    # The features that are exempt from the check for constant values.
    may_be_constant: list[str] = Field(default=[], exclude_if=is_falsy)


@dataclass(frozen=True)
class CollectInputs(Inputs):
    """The selected chunks of one sample."""

    chunks: Annotated[list[Artifact[SelectResult]], StoredAs("chunk-")]


class CutflowStep(Result):
    """The cross section that remains after a cut."""

    cut: str
    cross_section_fb: float


class RegionSummary(Result):
    """A sample's cutflow and selected cross section in one region."""

    cutflow: list[CutflowStep]
    selected_fb: float
    selected_error_fb: float
    effective_events: float


class SampleSummary(Result):
    """The cross sections, counts and cutflow that follow from a sample's weight sums."""

    cross_section_fb: float  # after jet matching, and before the cuts
    cross_section_error_fb: float
    matched_fraction: int | float  # the int 1 without jet matching
    undecayed_ids: list[int] = Field(alias="undecayed")  # PDG ids
    selected_fb: float
    selected_error_fb: float
    effective_events: float
    generated_event_count: int = Field(alias="generated_events")
    # The typical weight of one simulated event. None in results from 0.4.0.
    generated_event_weight_fb: float | None = Field(default=None, exclude_if=is_none)
    started_shower_count: int = Field(alias="showers_started")
    simulated_shower_count: int = Field(alias="showers_simulated")
    failed_shower_count: int = Field(alias="showers_failed")
    failed_showers_fb: float
    thinning_precision: float  # the fraction of the effective events that thinning leaves
    cutflow: list[CutflowStep]


class CollectResult(SampleSummary):
    """A sample's summary, with what `collect` computes from its rows."""

    regions: dict[str, RegionSummary]
    row_count: int = Field(alias="rows")
    constant_features: list[str]


SELECT = StageSpec(
    "select",
    4,
    "hepmill.events.select_stage:select_chunk",
    "features",
    parameters_type=SelectParameters,
    inputs_type=SelectInputs,
    result_type=SelectResult,
)
COLLECT = StageSpec(
    "collect",
    3,
    "hepmill.events.collect:collect_sample",
    "features",
    parameters_type=CollectParameters,
    inputs_type=CollectInputs,
    result_type=CollectResult,
)

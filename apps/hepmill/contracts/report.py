"""The contract of the `report` stage, which writes a study's figures, tables and HTML page."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from hepmill.contracts.base import Inputs, Parameters, Result, StageSpec, StoredAs
from hepmill.contracts.events import CollectResult
from hepmill.contracts.inference import InferResult
from hepmill.store.artifact import Artifact

# A number whose type is preserved, since 1 and 1.0 give different task keys.
Number = int | float


class SampleNotes(Parameters):
    """The facts about a sample that only the coordinator knows."""

    bundled_chunk_count: int = Field(alias="shipped_chunks")
    added_chunk_count: int = Field(alias="added_chunks")  # by `--precision`
    importance_sampled_chunk_count: int = Field(alias="aimed_chunks")
    uses_file_tags: bool = Field(alias="has_own_tags")  # its Delphes files' tags replace weights
    pilot_cpu_seconds: Number
    pilot_thinning_precision: Number


class ColliderSettings(Parameters):
    """The centre-of-mass energy and the integrated luminosity."""

    energy_gev: float
    luminosity_ifb: float


class MethodDescription(Parameters):
    """A method's kind, its regions as one label, and its classifier's inputs."""

    kind: str
    region: str | None
    features: list[str]


class ReferenceCrossSections(Parameters):
    """A sample's published cross sections, before and after the selection."""

    cross_section_fb: float | None = Field(default=None, exclude_if=lambda value: value is None)
    selected_fb: float | None = Field(default=None, exclude_if=lambda value: value is None)


class ReferenceRow(Parameters):
    """The result that a published value is compared with."""

    point: str
    method: str
    systematic: float


class ReferenceSignificance(ReferenceRow):
    """A published significance."""

    z: float


class ReferenceAcceptances(ReferenceRow):
    """The published fraction of each selected sample that passes a method's threshold."""

    acceptances: dict[str, float]
    upper_bounds: list[str] = Field(alias="bounds")  # the samples whose value is an upper bound
    unknown_columns: list[str] = Field(alias="unread")  # those that name no sample of the study


class ReferenceValues(Parameters):
    """Published values that the report shows beside the study's."""

    name: str
    cross_sections: dict[str, ReferenceCrossSections]
    significances: list[ReferenceSignificance]
    acceptances: list[ReferenceAcceptances]


class ReportParameters(Parameters):
    """The description of a study that its report shows."""

    title: str
    scale: str
    seed: int
    collider: ColliderSettings
    points: dict[str, dict[str, Number]]  # each point's scanned parameters
    max_detailed_points: int = Field(alias="most_points_in_detail")
    highlighted_points: list[str] = Field(alias="shown")
    axis_labels: dict[str, str] = Field(alias="axes")  # by scanned parameter
    scan_condition: str | None = Field(alias="where")
    fixed_parameters: dict[str, Number]
    background_names: list[str] = Field(alias="backgrounds")
    background_groups: dict[str, list[str]] = Field(alias="groups")
    baseline_methods: list[str] = Field(alias="baseline")
    remarks: list[str]
    methods: dict[str, MethodDescription]
    feature_units: dict[str, str] = Field(alias="units")
    cuts: dict[str, str]
    regions: dict[str, dict[str, str]]
    # Puts the order of samples, methods and parameters into the task key, which sorts dicts.
    name_order: list[str] = Field(alias="order")
    fast_path: dict[str, bool]
    direct_tagging_reason: str = Field(alias="why_tags_are_drawn")
    reference: ReferenceValues
    versions: dict[str, str]
    cards: dict[str, str]
    # For each sample: its number of `chunks`, and each stage's seed for the first of them.
    seeds: dict[str, dict[str, int]]
    notes: dict[str, SampleNotes]


@dataclass(frozen=True)
class ReportInputs(Inputs):
    """The features of each sample by name, and the inference results by `POINT/METHOD`."""

    samples: Annotated[dict[str, Artifact[CollectResult]], StoredAs("sample/")]
    inferences: Annotated[dict[str, Artifact[InferResult]], StoredAs("infer/")]


class ReportResult(Result):
    """Empty, since the report consists of the artifact's files."""


REPORT = StageSpec(
    "report",
    5,
    "hepmill.report.stage:run_report",
    "report",
    parameters_type=ReportParameters,
    inputs_type=ReportInputs,
    result_type=ReportResult,
)

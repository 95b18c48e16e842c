"""The contracts of the stages that run Pythia and Delphes, and of the pilots that tune them."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, model_serializer, model_validator

from hepmill.contracts.base import Inputs, Parameters, Result, StageSpec, StoredAs
from hepmill.contracts.generation import PartonStatistics, is_none
from hepmill.store.artifact import Artifact

EXTERNAL_EVENTS = "events"  # the name of an external LHE or HepMC file, among a task's `files`
ROUND_PREFIX = "round-"  # of a pilot round's input and command


class DetectorRequirements(Parameters):
    """The particles that the shower executable passes to Delphes, and the leaves that it stores.

    It is serialised as a flat list, which is also the second line of the card `plan.txt`.
    """

    needs_full_record: bool
    parton_pt_min_gev: float
    parton_eta_max: int | float  # 0 and 0.0 hash differently
    # Delphes drops the products of a decay outside this cylinder.
    radius_mm: float
    half_length_mm: float
    stored_leaves: tuple[str, ...]  # empty for all leaves

    @model_serializer
    def to_list(self) -> list[int | float | str]:
        """Return the values in the order in which `scripts/shower/plan.h` reads them."""
        return [
            int(self.needs_full_record),
            self.parton_pt_min_gev,
            self.parton_eta_max,
            self.radius_mm,
            self.half_length_mm,
            len(self.stored_leaves),
            *self.stored_leaves,
        ]

    @model_validator(mode="before")
    @classmethod
    def _parse_list(cls, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        needs_full_record, pt_min_gev, eta_max, radius_mm, half_length_mm, _, *leaves = value
        return {
            "needs_full_record": needs_full_record,
            "parton_pt_min_gev": pt_min_gev,
            "parton_eta_max": eta_max,
            "radius_mm": radius_mm,
            "half_length_mm": half_length_mm,
            "stored_leaves": leaves,
        }


class FileCounts(Parameters):
    """The totals of an external HepMC or Delphes file, in which each event is one shower."""

    event_count: int = Field(alias="events")
    started_shower_count: int = Field(alias="showers")
    stored_shower_count: int = Field(alias="stored")
    lost_shower_count: int = Field(alias="lost")
    weight_sum: float
    weight_square_sum: float


class DetectorResult(PartonStatistics):
    """The totals of a Delphes file, and of the parton-level events behind it."""

    started_shower_count: int = Field(alias="showers")
    stored_shower_count: int = Field(alias="stored")
    lost_shower_count: int = Field(alias="lost")  # on which Pythia failed
    lost_weight: float = 0.0
    vetoed_weight: float = 0.0  # by jet matching
    overlap_weight: float = 0.0  # removed by `veto_b_pairs_gev`
    # The PDG ids of final-state particles that have a width.
    undecayed_ids: list[int] = Field(default=[], alias="undecayed")

    @classmethod
    def from_file_counts(cls, counts: FileCounts) -> Self:
        """Return the result for an external file with `counts`."""
        return cls.model_validate(counts.model_dump())


class SimulateParameters(Parameters):
    """One chunk to shower. Its seeds are in the task's command, and its plan is a card."""

    # The file to read, if the input is a `split` task. The task runner verifies only this file.
    part_name: str | None = Field(default=None, alias="part", exclude_if=is_none)
    # The maximum over a matched sample's external files, for a header that lacks it.
    max_matched_jets: int | None = Field(default=None, exclude_if=is_none)


@dataclass(frozen=True)
class SimulateInputs(Inputs):
    """The parton-level events, whose totals `read_parton_statistics` returns."""

    events: Artifact[Any]


class PythiaParameters(Parameters):
    """One chunk of a process of Pythia's, which its card defines. The seeds are in the command."""

    event_count: int


class DetectParameters(Parameters):
    """An external HepMC file, which is the task's file `events`."""

    file_digest: str = Field(alias="digest")
    file_counts: FileCounts = Field(alias="counts")
    file_format: str = Field(alias="format")
    nominal_weight_index: int = Field(alias="nominal_weight")
    seed: int
    stored_leaves: tuple[str, ...] = Field(alias="leaves")  # empty for all leaves


class StoredShowerPlan(Parameters):
    """The stored form of `config.pilots.ShowerPlan`, which documents the fields."""

    repeats: bool
    showers: float
    floor: float
    offset: float
    trees: list[list[tuple[int, float, int, int]]]


class PilotParameters(Parameters):
    """A pilot. Each round has an input and a command, named by `ROUND_PREFIX` and its index."""

    detector_requirements: DetectorRequirements = Field(alias="driver_needs")
    part_name: str | None = Field(default=None, alias="part", exclude_if=is_none)


@dataclass(frozen=True)
class PilotInputs(Inputs):
    """The parton-level events of each round."""

    rounds: Annotated[list[Artifact[Any]], StoredAs(ROUND_PREFIX)]


class PilotResult(Result):
    """The stored form of `config.pilots.Pilot`, which documents the fields."""

    plan: StoredShowerPlan
    showers_if_unthinned: float
    kept_fraction: float
    thinning_precision: float


class ImportancePilotParameters(PilotParameters):
    """A pilot that starts from `plan`, and favours the events that influence the significances."""

    plan: StoredShowerPlan
    source_index: int = Field(alias="source")  # of the sample, in the inferences' influence files


@dataclass(frozen=True)
class ImportancePilotInputs(PilotInputs):
    """Also the sample's `collect` artifact, and the `infer` artifacts; only files are read."""

    features: Artifact[Any]
    inferences: Annotated[list[Artifact[Any]], StoredAs("inferred-")]


SIMULATE = StageSpec(
    "simulate",
    2,
    "hepmill.simulate.shower:simulate_chunk",
    "simulate",
    program="shower",
    parameters_type=SimulateParameters,
    inputs_type=SimulateInputs,
    result_type=DetectorResult,
)
PYTHIA = StageSpec(
    "pythia",
    1,
    "hepmill.simulate.shower:generate_pythia_chunk",
    "simulate",
    program="shower",
    parameters_type=PythiaParameters,
    inputs_type=Inputs,
    result_type=DetectorResult,
)
DETECT = StageSpec(
    "detect",
    1,
    "hepmill.simulate.detect:simulate_detector",
    "simulate",
    program="delphes",
    parameters_type=DetectParameters,
    inputs_type=Inputs,
    result_type=DetectorResult,
)
PILOT = StageSpec(
    "pilot",
    3,
    "hepmill.pilots.stages:run_pilot",
    "simulate",
    program="shower",
    is_setup=True,
    parameters_type=PilotParameters,
    inputs_type=PilotInputs,
    result_type=PilotResult,
)
AIM = StageSpec(
    "aim",
    2,
    "hepmill.pilots.stages:run_importance_pilot",
    "simulate",
    program="shower",
    is_setup=True,
    parameters_type=ImportancePilotParameters,
    inputs_type=ImportancePilotInputs,
    result_type=PilotResult,
)

"""The contract of the `infer` stage, which turns one method's scores into significances."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from pydantic import Field

from hepmill.contracts.base import Inputs, Parameters, Result, StageSpec, StoredAs
from hepmill.contracts.events import CollectResult
from hepmill.contracts.training import ScoreDistribution, ScoreResult, TrainResult
from hepmill.store.artifact import Artifact

if TYPE_CHECKING:
    from hepmill.physics.workspace import BinnedYields

# The stored values of a row's `protocol`.
CROSS_VALIDATED = "blind"
TEST_SPLIT = "paper"
# The index of the median among a limit's bands, which run from −2σ to +2σ.
MEDIAN_BAND = 2
# The name that stands for fixed cuts among a fit's `classifiers`.
FIXED_CUTS_CANDIDATE = "cuts"

# The intermediate steps from the cross-validated to the test-split threshold.
ProtocolStep = Literal["no_floors", "own_events", "one_fold", "reference_cross_sections"]


def _is_none(value: object) -> bool:
    return value is None


class StatisticsParameters(Parameters):
    """The keys of a study's `[statistics]` that a significance depends on."""

    systematics: list[float]
    fold_count: int = Field(alias="folds")
    min_background_events: float
    min_effective_events: float
    max_bin_count: int = Field(alias="bins")  # in each region
    normalisations: dict[str, float]
    includes_test_split: bool = Field(alias="paper_protocol")


class InferParameters(Parameters):
    """The settings of one method at one scan point.

    A source is one feature file. A sample is the signal, or a group of background sources.
    """

    statistics: StatisticsParameters
    luminosity_ifb: float
    fixed_cuts: list[str] | None  # None for a trained method
    is_fit: bool = Field(alias="fits")
    classifier_names: list[str] = Field(alias="classifiers")  # one for each `scores` input
    # The scanned parameters that `fixed_cuts` read.
    point_values: dict[str, int | float] = Field(alias="point")
    sample_names: list[str] = Field(alias="samples")
    background_names: list[str] = Field(alias="backgrounds")  # the sources after the signal
    sample_of_source: list[int] = Field(alias="groups")  # indices into `sample_names`
    seed: int  # of the bootstrap
    reference_selected_fb: list[float] | None  # for each sample
    regions: list[str]
    region_columns: list[str]


@dataclass(frozen=True)
class InferInputs(Inputs):
    """The features of each source, the signal's first, and the scores of each classifier."""

    sources: Annotated[list[Artifact[CollectResult]], StoredAs("sample-")]
    scores: Annotated[list[Artifact[ScoreResult]], StoredAs("scores-")]


class ZVariances(Result):
    """The contributions to `z_error`²."""

    by_source: list[float] = Field(alias="samples")
    training: float


class StoredYields(Result):
    """The JSON form of `BinnedYields`."""

    samples: list[str]
    regions: list[str]
    expected: list[list[float]]
    variance: list[float]
    normalisations: dict[str, float]

    @classmethod
    def from_yields(cls, yields: "BinnedYields") -> "StoredYields":
        """Return `yields` with lists in place of its arrays."""
        return cls(
            samples=yields.samples,
            regions=yields.regions,
            expected=yields.expected.tolist(),
            variance=yields.variance.tolist(),
            normalisations=dict(yields.normalisations),
        )

    def to_yields(self) -> "BinnedYields":
        """Return the yields as arrays."""
        import numpy as np  # slow to import

        from hepmill.physics.workspace import BinnedYields

        expected = np.array(self.expected)
        variance = np.array(self.variance)
        return BinnedYields(self.samples, self.regions, expected, variance, self.normalisations)


class FitDetails(Result):
    """The significances and the binning of a binned fit. The dicts are keyed by region."""

    z_correlated: float
    z_independent: float
    z_without: dict[str, float | None] = {}  # with that region left out
    classifiers: dict[str, list[str]] = {}  # each fold's
    edges: dict[str, list[list[float]]] = {}  # each fold's upper bin edges, as signal efficiencies


class SignificanceValues[Acceptances](Result):
    """The fields of a significance that `results.json` documents.

    A value that could not be computed is None, and `note` gives the reason. Yields are in expected
    events; those of a fit are of its most sensitive bin.
    """

    protocol: str
    systematic: float
    z: float | None = None
    z_error: float | None = None
    z_with_simulation_error: float | None = None
    signal: float | None = None
    background: float | None = None
    effective_background_events: float | None = None
    acceptances: Acceptances | None = None
    acceptance_errors: Acceptances | None = None
    signal_efficiency_thresholds: list[float] | None = None  # each fold's
    score_thresholds: list[float | None] | None = None  # each fold's
    more_events_factor: float | None = None
    unseen_background: float | None = None
    limit: list[float] | None = None  # signal strengths, from −2σ to +2σ
    limit_with_simulation_error: list[float] | None = None
    limited_by_simulation: bool = False
    note: str = ""


class SignificanceRow(SignificanceValues[list[float]]):
    """The result of one analysis at one systematic uncertainty. Acceptances are by sample."""

    variances: ZVariances | None = Field(default=None, exclude_if=_is_none)
    bins: StoredYields | None = Field(default=None, exclude_if=_is_none)
    fit: FitDetails | None = Field(default=None, exclude_if=_is_none)


class RocCurve(NamedTuple):
    """The background efficiency at each signal efficiency."""

    signal_efficiency: list[float]
    background_efficiency: list[float]


class LuminosityCurves(Result):
    """The cross-validated significance as a function of the integrated luminosity."""

    luminosity_ifb: list[float]
    z: list[list[float | None]]  # [systematic, luminosity]


class InferResult(Result):
    """The significances of one method at one scan point, and its classifier's performance."""

    auc: float | None = None
    fixed_cuts: list[str] | None
    learning_seconds: dict[str, float]  # the CPU time of training and scoring, by task key
    roc: RocCurve | None = Field(default=None, exclude_if=_is_none)
    # [sample, score bin]
    scores_fb: list[list[float]] | None = Field(default=None, exclude_if=_is_none)
    rows: list[SignificanceRow]
    # For each systematic uncertainty.
    steps: list[dict[ProtocolStep, float | None]] | None = Field(default=None, exclude_if=_is_none)
    # Empty unless the method has exactly one classifier.
    folds: list[TrainResult] = Field(default=[], exclude_if=lambda folds: not folds)
    by_luminosity: LuminosityCurves | None = Field(default=None, exclude_if=_is_none)

    @property
    def training_scores(self) -> list[ScoreDistribution]:
        """The scores of each fold's model on its training rows."""
        return [fold.training_scores for fold in self.folds if fold.training_scores]

    @property
    def test_scores(self) -> list[ScoreDistribution]:
        """The scores of each fold's model on its test rows."""
        return [fold.test_scores for fold in self.folds if fold.test_scores]


INFER = StageSpec(
    "infer",
    5,
    "hepmill.infer.stage:run_inference",
    "infer",
    parameters_type=InferParameters,
    inputs_type=InferInputs,
    result_type=InferResult,
)

"""The keys of a study file.

`docs/reference/study-keys.md` is generated from the docstrings here. A field's last line,
`Default: ...`, fills the Default column where the Python default does not tell the behaviour.

Task keys hash dumps of these models, so a field's name, position and default are a stored format.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from hepmill.config.collider import ENERGY_TOLERANCE, Beams, compute_collision_energy
from hepmill.config.field_types import (
    Count,
    ExpressionText,
    FileName,
    Formula,
    Fraction,
    Identifier,
    Lines,
    NonEmptyFormulas,
    NonEmptyLines,
    PositiveFloat,
)
from hepmill.config.loading import LIST_TAG, TABLE_TAG, Section

MAX_POINTS = 10_000
MAX_CHUNK_EVENTS = 100_000
MAX_SET_OBJECTS = 32
MAX_BINS = 20
OBJECT_FIELDS = ("pt", "eta", "phi", "mass")

PilotShowerCount = Annotated[Count, Field(ge=100, le=MAX_CHUNK_EVENTS)]
GeneratorChoice = Literal["auto", "fast", "madgraph"]


class ColliderConfig(Section):
    """The collision energy and the size of the data set."""

    energy_gev: PositiveFloat = 0.0
    """Centre-of-mass energy √s, in GeV.
    Default: 2√(E₁E₂) of `beam_energies_gev`; one of the two keys is required"""
    luminosity_ifb: PositiveFloat
    """Integrated luminosity, in fb⁻¹."""
    beam_energies_gev: Annotated[list[PositiveFloat], Field(min_length=2, max_length=2)] | None = (
        None
    )
    """Energies of beam 1, which travels along +z, and of beam 2, in GeV.
    Default: half of `energy_gev` each"""

    @model_validator(mode="after")
    def _resolve_energy(self) -> Self:
        if not self.beam_energies_gev:
            if not self.energy_gev:
                raise ValueError("set `energy_gev`, or `beam_energies_gev` for unequal beams.")
            return self
        energy_gev = compute_collision_energy(*self.beam_energies_gev)
        if not self.energy_gev:
            object.__setattr__(self, "energy_gev", energy_gev)  # the model is frozen
        elif not math.isclose(self.energy_gev, energy_gev, rel_tol=ENERGY_TOLERANCE):
            raise ValueError(
                f"energy_gev is {self.energy_gev:g}, but beam_energies_gev gives {energy_gev:g}. "
                "Remove energy_gev."
            )
        return self

    @property
    def beams(self) -> Beams:
        """The colliding beams."""
        return Beams(self.energy_gev, tuple(self.beam_energies_gev or ()))


class CardsConfig(Section):
    """The parton-shower and detector cards, which apply to all samples."""

    shower: str | None = None
    """Path of a Pythia command file.
    Default: Pythia's default settings"""
    detector: str = "delphes_cards/atlas-3.3.3.tcl"
    """Path of a Delphes card, or the name of a card distributed with Delphes, such as
    `delphes_card_CMS.tcl`."""


class SampleConfig(Section):
    """The keys that the signal and the backgrounds share."""

    process: Lines | None = None
    """The hard process, as MadGraph's `import model`, `define`, `generate` and `add process`
    commands."""
    process_card: str | None = None
    """Path of a file with those commands."""
    pythia_process: Lines | None = None
    """A hard process that Pythia generates without MadGraph, as Pythia settings such as
    `HardQCD:all = on`, or `include = PATH` for a command file. For the signal, `{NAME}` stands for
    the value of a scanned parameter."""
    generator: GeneratorChoice = "auto"
    """Event generator for a MadGraph process: `"fast"` is hepmill's leading-order generator, and
    `"madgraph"` is MadGraph's own. `"auto"` chooses `"fast"` wherever it applies."""
    run_card: str | None = None
    """Path of a MadGraph run card. It may be complete, or list only the settings that differ from
    the defaults.
    Default: MadGraph's run card for the process"""
    run: dict[str, str | bool | float] = {}
    """Run-card settings by name, such as generator-level cuts: `{ ptj = 20 }`. They override
    `run_card`. For the signal, `"{NAME}"` stands for the value of a scanned parameter."""
    param_card: str | None = None
    """Path of a complete parameter card, in the SLHA format.
    Default: the model's parameter card"""
    madspin_card: str | None = None
    """Path of a MadSpin card, which decays particles with spin correlations."""
    parameters: dict[Identifier, float | ExpressionText] = {}
    """Model parameters by name, which override `param_card`. A value is a number, an expression of
    the scanned parameters, or `"auto"` for a width. A width that is not set is recomputed from the
    other parameters."""
    recompute_widths: bool = True
    """Whether widths follow `parameters` and `scan`. With `false`, as in MadGraph, only those set
    to `"auto"` are computed, and a branching ratio above 1 is accepted."""
    files: NonEmptyLines | None = None
    """Glob patterns of existing LHE, HepMC or Delphes ROOT files. For the signal, `{NAME}` stands
    for the value of a scanned parameter, and `{point}` for the name of the point."""
    weight: str | None = None
    """Name of the nominal event weight in HepMC files.
    Default: the weight with a conventional name, such as `Weight` or `nominal`"""
    edit_lhe: Identifier | None = None
    """Name of a plug-in function that edits each parton-level event before the shower."""
    shower: Lines = []
    """Pythia settings for this sample, applied after `cards.shower`. For the signal, `{NAME}`
    stands for the value of a scanned parameter."""
    cross_section_fb: Formula | None = None
    """Cross section in fb to which the sample is normalised: a number, or an expression of the
    parameters and `[tables]`. For an MLM-matched sample, it is the value after matching.
    Default: MadGraph's, or that in the event files"""
    k_factor: Formula = "1"
    """K-factor, which multiplies the cross section: a number or an expression."""
    branching_ratio: Formula = "1"
    """Branching ratio, which multiplies the cross section: a number or an expression, at most 1."""
    keep: Formula | None = None
    """Overlap removal: a cut for this sample alone, which excludes the phase space that another
    sample covers."""
    veto_b_pairs_gev: PositiveFloat | None = None
    """Heavy-flavour overlap removal: vetoes events in which the parton shower radiates two b quarks
    above this pT, in GeV. Use the `ptb` of the sample that has them in its matrix element."""
    pilot_showers: PilotShowerCount | None = None
    """Number of showers in this sample's pilot run, of which at least 20 must pass the selection.
    Default: the top-level `pilot_showers`"""
    chunk_events: Annotated[Count, Field(le=MAX_CHUNK_EVENTS)] = 4000
    """Number of parton-level events per task. A different value gives different events."""


class BackgroundConfig(SampleConfig):
    """A background process.

    It also takes the keys of `[signal]` from `process` to `chunk_events`, and needs exactly one of
    `process`, `process_card`, `pythia_process` and `files`.
    """

    group: FileName | None = None
    """Backgrounds with the same group, such as the phase-space slices of one process, are fitted
    and plotted as a single background.
    Default: the sample's name"""


class ScanRange(Section):
    """Evenly spaced values of a scanned parameter. It needs exactly one of `step` and `count`."""

    start: float
    """First value."""
    stop: float
    """Last value, inclusive."""
    step: PositiveFloat | None = None
    """Difference between consecutive values."""
    count: Annotated[Count, Field(ge=2, le=MAX_POINTS)] | None = None
    """Number of values."""
    log: bool = False
    """Whether the `count` values are spaced logarithmically."""


def _get_container_tag(value: object) -> str:
    return TABLE_TAG if isinstance(value, dict | ScanRange) else LIST_TAG


ScanAxis = Annotated[
    Annotated[list[float], Field(min_length=1), Tag(LIST_TAG)]
    | Annotated[ScanRange, Tag(TABLE_TAG)],
    Discriminator(_get_container_tag),
]
Scan = Annotated[
    Annotated[list[Identifier], Tag(LIST_TAG)]
    | Annotated[dict[Identifier, ScanAxis], Tag(TABLE_TAG)],
    Discriminator(_get_container_tag),
]


class SignalConfig(SampleConfig):
    """The signal process and its parameter scan.

    It needs exactly one of `process`, `process_card`, `pythia_process` and `files`. A signal point
    is named after its values, as in `750_350`.
    """

    scan: Scan = []
    """The scanned parameters. A table gives each one's values or range, and scans their grid. An
    array gives only their names, and needs `points`.
    Default: a single point, named `signal`"""
    points: Annotated[list[list[float]], Field(max_length=MAX_POINTS)] = []
    """Benchmark points: for each, the values of the parameters in the order of `scan`."""
    where: Formula | None = None
    """Condition that restricts the scan, such as the kinematic limit `"m1 > 2 * m2"`.
    Default: all points"""
    labels: dict[Identifier, str] = {}
    """Axis label of each scanned parameter, as plain text.
    Default: the parameter's name"""
    shown: Annotated[list[str], Field(max_length=4)] | None = None
    """Names of the points that are overlaid on the distributions of the features.
    Default: a selection across the scan"""


class TableConfig(Section):
    """A CSV table, such as higher-order cross sections, that expressions call as `NAME(x)`.

    Values are interpolated, and never extrapolated.
    """

    file: str
    """Path of the CSV file. Its first row has the column names."""
    x: NonEmptyLines
    """Column of the argument, or the columns of several arguments."""
    y: str
    """Column of the function's value."""
    interpolate: Literal["linear", "log"] = "log"
    """`"log"` interpolates the logarithm of the value, which suits a steeply falling cross
    section."""


class ObjectConfig(Section):
    """An object definition: the reconstructed objects of one type, ordered by decreasing pT."""

    collection: NonEmptyLines
    """Delphes branch with jets, large-radius jets, electrons, muons, photons or missing ET. Several
    lepton branches are merged into one collection."""
    where: Formula | None = None
    """Requirement on each object, such as `"pt > 20 and abs(eta) < 2.5"`.
    Default: all objects"""
    b_tagged: bool | None = None
    """`true` selects b-tagged jets, and `false` untagged jets.
    Default: both"""
    b_tag_bit: Annotated[int, Field(ge=0, le=31)] = 0
    """The b-tagging working point, as a bit of Delphes's `BTag`."""
    tau_tagged: bool | None = None
    """`true` selects τ-tagged jets, and `false` the other jets.
    Default: both"""
    away_from: dict[Identifier, PositiveFloat] = {}
    """Overlap removal: discards objects within the given ΔR of any object of another definition,
    as in `{ electrons = 0.4 }`."""

    @property
    def branch(self) -> str:
        """The first branch of `collection`; only leptons can have several."""
        return self.collection[0]


class MethodConfig(Section):
    """The keys of a method that is applied in regions."""

    regions: NonEmptyLines | None = None
    """Signal regions, from `[regions]`, in which the method is applied.
    Default: all regions"""


class FittableMethod(MethodConfig):
    """The keys of a method that can either count events or fit bins."""

    fit: bool = False
    """`true` performs one binned likelihood fit across the method's regions. `false` performs a
    counting experiment in each."""


class CountingMethod(FittableMethod):
    """A cut-and-count analysis with fixed cuts."""

    kind: Literal["count"]
    cuts: list[Formula] = []
    """Cuts on the features. They may depend on the scanned parameters."""


class TrainableMethod(FittableMethod):
    """The keys of a method that is trained on simulated events."""

    features: NonEmptyFormulas
    """Input variables, as expressions of the features and the scanned parameters."""
    parameterised: bool = False
    """Whether to train one parameterised classifier for all points, with the scanned parameters as
    additional inputs."""
    left_out: list[str] = []
    """Points on which a parameterised classifier is evaluated but not trained."""


class CutsMethod(TrainableMethod):
    """Rectangular cuts, optimised for each point."""

    kind: Literal["cuts"]
    fixed: dict[str, NonEmptyFormulas] = {}
    """Cuts by point, which replace the optimised cuts at that point."""


class XGBoostMethod(TrainableMethod):
    """Boosted decision trees (XGBoost), with a random search over the hyperparameters."""

    kind: Literal["xgboost"]
    candidates: Count = 18
    """Number of hyperparameter sets in the search."""
    max_trees: Count = 1000
    """Maximum number of trees."""
    patience: Count = 30
    """Early stopping: training ends after this many trees with no gain in validation AUC."""


class NetworkMethod(TrainableMethod):
    """The training keys of a neural network."""

    learning_rate: PositiveFloat = 0.001
    """Learning rate of the Adam optimiser."""
    batch_size: Count = 256
    """Number of rows per gradient step."""
    max_epochs: Count = 100
    """Maximum number of epochs."""
    patience: Count = 4
    """Early stopping: training ends after this many epochs with no gain in validation AUC."""


class DenseNetworkMethod(NetworkMethod):
    """A fully connected neural network."""

    kind: Literal["dnn"]
    layers: Annotated[list[Count], Field(min_length=1)] = [128, 128, 64]
    """Number of units in each hidden layer."""
    dropout: Fraction = 0.1
    """Dropout rate after each hidden layer."""


class SetNetworkMethod(NetworkMethod):
    """A network over objects and their pairs, invariant under permutations within a collection."""

    kind: Literal["set"]
    objects: Annotated[dict[Identifier, Count], Field(min_length=1)]
    """Number of leading objects to use from each definition in `[objects]`, 2 to 32 in total. Their
    momenta are added to the feature files as `NAME_1_pt`, `NAME_1_eta` and so on."""
    width: Count = 32
    """Number of units in the per-pair layers. The per-object layers have twice as many, and the
    final layers four times as many."""


@dataclass(frozen=True)
class ObjectColumn:
    """The content of a feature column: `field` of the object at `index` in its collection."""

    index: int
    field: str


def build_object_columns(name: str, count: int) -> dict[str, ObjectColumn]:
    """Return the feature columns, by name, for the `count` leading objects of collection `name`."""
    return {
        f"{name}_{index + 1}_{field}": ObjectColumn(index, field)
        for index in range(count)
        for field in OBJECT_FIELDS
    }


class KerasMethod(NetworkMethod):
    """A user-defined Keras model with one output, either a logit or a sigmoid."""

    kind: Literal["keras"]
    model: str | dict[str, Any]
    """Name of a plug-in function that takes the number of inputs and returns the model. The Python
    API passes the serialised architecture instead."""


class SklearnMethod(TrainableMethod):
    """A user-defined scikit-learn classifier."""

    kind: Literal["sklearn"]
    model: str
    """Import path of a class, such as `sklearn.ensemble.RandomForestClassifier`, or the name of a
    plug-in function."""
    options: dict[str, Any] = {}
    """Keyword arguments for `model`."""


class BestMethod(Section):
    """A binned fit that uses, in each fold and region, the best classifier on the other folds."""

    kind: Literal["best"]
    among: NonEmptyLines
    """Names of the candidate classifiers, which need `fit = true` and the same regions. The mean of
    their scores is a candidate too."""


AnyMethod = Annotated[
    CountingMethod
    | CutsMethod
    | XGBoostMethod
    | DenseNetworkMethod
    | SetNetworkMethod
    | KerasMethod
    | SklearnMethod
    | BestMethod,
    Field(discriminator="kind"),
]


class StatisticsConfig(Section):
    """The statistical model, and the cross-validation of classifiers and thresholds."""

    systematics: Annotated[list[Fraction], Field(min_length=1)] = [0.0]
    """Relative systematic uncertainties on the total background. The significance and the limit are
    computed for each."""
    folds: Annotated[int, Field(ge=3, le=20)] = 5
    """Number of cross-validation folds. Each event is scored by a model that was not trained on
    it."""
    min_background_events: PositiveFloat = 1.0
    """Minimum expected background yield above a threshold."""
    min_effective_events: PositiveFloat = 16.0
    """Minimum effective number of simulated background events, (Σw)² / Σw², above a threshold."""
    bins: Annotated[Count, Field(le=MAX_BINS)] = 5
    """Maximum number of bins per region in a fit."""
    normalisations: dict[FileName, Fraction] = {}
    """Relative normalisation uncertainty by background or group. Each is a nuisance parameter in
    every significance and limit."""
    baseline: list[str] = []
    """Baseline methods. The report gives every other method's gain over the best of them."""
    final: list[str] = []
    """Methods whose MC statistical uncertainty `--precision` reduces.
    Default: all methods"""
    paper_protocol: bool = False
    """Whether to also report each significance with the threshold optimised on the test events,
    for comparison with papers that do so."""


class ReferenceConfig(Section):
    """CSV files of published values, which the report compares with the study's results."""

    name: str = "reference"
    """Label of these values in the report."""
    cross_sections: str | None = None
    """Path of a file with the columns `sample`, `cross_section_fb` and `selected_fb`."""
    significances: str | None = None
    """Path of a file with the columns `point`, `method`, `systematic` and `z`."""
    acceptances: str | None = None
    """Path of a file with the columns `point`, `method`, `systematic`, `signal`, and one for each
    background."""


class FastPathConfig(Section):
    """Techniques that reduce the CPU time. None of them changes the expected yields."""

    tag_weights: bool = True
    """Truth tagging: weights each event by the probability of its b tags."""
    slim_detector: bool = True
    """Runs only the Delphes modules, and stores only the branches, that a study can read."""
    repeated_showers: bool = True
    """Showers each parton-level event several times."""
    thinning: bool = True
    """Stops showers that are unlikely to pass the selection, at random, and reweights the rest."""
    weighted_events: bool = True
    """Partial unweighting: keeps MadEvent's largest weights, and so needs fewer phase-space
    points."""
    compiler_flags: bool = True
    """Compiles the matrix elements with optimisation flags."""

    @property
    def needs_pilot(self) -> bool:
        """Whether any enabled technique is tuned by a pilot run."""
        return self.repeated_showers or self.thinning


NO_FAST_PATH = FastPathConfig(**dict.fromkeys(FastPathConfig.model_fields, False))


class ScaleConfig(Section):
    """A named set of Monte Carlo sample sizes, chosen with `--scale`. The first is the default."""

    like: str | None = None
    """Name of another scale, from which `points` and `events` are inherited."""
    times: PositiveFloat = 1.0
    """Factor on all numbers of events."""
    points: NonEmptyLines | None = None
    """Names of the signal points to simulate.
    Default: those of `like`, or else all points"""
    events: dict[str, Count] = {}
    """Number of parton-level events for `signal` (per point), for each background, and optionally
    for single points. It is rounded up to a multiple of `chunk_events`. A sample from `files`
    always uses all its events."""


class StudyConfig(Section):
    """A study file defines the samples, the event selection and the statistical analysis."""

    title: str = ""
    """Title of the report.
    Default: the study's name"""
    seed: Annotated[int, Field(ge=0)] = 1
    """Random seed, from which the seeds of all tasks are derived."""
    plugin: str | None = None
    """Path of a Python file, whose functions expressions and methods can call."""
    plugin_files: Lines = []
    """Glob patterns of files or directories that the plug-in reads and that hepmill does not detect
    automatically."""
    pilot_showers: PilotShowerCount = 4000
    """Number of showers in each sample's pilot run, which tunes repeated showers and thinning."""
    collider: ColliderConfig
    cards: CardsConfig = CardsConfig()
    signal: SignalConfig
    backgrounds: dict[FileName, BackgroundConfig] = {}
    tables: dict[Identifier, TableConfig] = {}
    objects: Annotated[dict[Identifier, ObjectConfig], Field(min_length=1)]
    definitions: dict[Identifier, Formula] = {}
    """Named intermediate values, such as a reconstructed four-momentum, for other expressions."""
    cuts: dict[str, Formula] = {}
    """Event preselection: conditions by their titles in the cutflow, applied in order."""
    regions: dict[Identifier, Annotated[dict[str, Formula], Field(min_length=1)]] = {}
    """Signal regions, each with further cuts by title. Regions may overlap, and an event in no
    region is discarded."""
    features: Annotated[dict[Identifier, Formula], Field(min_length=1)]
    """Observables to compute for each selected event. They are the columns of the feature files."""
    units: dict[Identifier, str] = {}
    """Unit of each feature, for axis labels and the feature files."""
    methods: dict[FileName, AnyMethod] = {}
    """Analysis methods by name. Each gives a significance and a limit at every signal point."""
    statistics: StatisticsConfig = StatisticsConfig()
    reference: ReferenceConfig = ReferenceConfig()
    fast_path: FastPathConfig = FastPathConfig()
    scales: Annotated[dict[FileName, ScaleConfig], Field(min_length=1)] = {"all": ScaleConfig()}
    """The Monte Carlo sample sizes.
    Default: one scale, `all`, which suffices only if every sample has `files`"""

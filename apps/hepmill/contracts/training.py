"""Contracts of the `train` stage, which fits one classifier, and the `score` stage."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self

from pydantic import ConfigDict, Field, SerializeAsAny

from hepmill.contracts.base import Inputs, Parameters, Result, StageSpec, StoredAs
from hepmill.contracts.generation import is_none
from hepmill.store.artifact import Artifact

TRAIN_BATCH_FUNCTION = "hepmill.learn.stages:train_batch"
SCORE_BATCH_FUNCTION = "hepmill.learn.stages:score_batch"


class ClassifierParameters(Parameters):
    """The settings that determine a trained model, and therefore enter its task key.

    Each back end declares its fields in a subclass. This class carries them as extra fields.
    """

    model_config = ConfigDict(extra="allow")

    kind: str
    features: list[str]
    parameterised: bool


class TrainParameters(Parameters):
    """A model trains on the folds that are in neither `test_folds` nor `validation_folds`."""

    classifier: SerializeAsAny[ClassifierParameters] = Field(alias="method")
    input_expressions: list[str] = Field(alias="inputs")
    points: list[dict[str, int | float]]  # the scanned parameters' values for each signal sample
    fold_count: int = Field(alias="folds")
    test_folds: list[int] = Field(alias="judged")
    validation_folds: list[int] = Field(alias="validating")
    fold_seed: int
    seed: int
    region_columns: list[str]


@dataclass(frozen=True)
class TrainInputs(Inputs):
    """`samples` holds one signal sample for each of `TrainParameters.points`, then backgrounds."""

    samples: Annotated[list[Artifact[Any]], StoredAs("sample-")]


class LearningCurve(Result):
    """The AUC on the training and validation rows after each of `steps`, counted in `unit`."""

    unit: str = ""
    steps: list[int] = []
    training: list[float] = []
    validation: list[float] = []

    def add_step(self, step: int, training_auc: float, validation_auc: float) -> Self:
        """Return a copy that ends with `training_auc` and `validation_auc` at `step`."""
        return type(self)(
            unit=self.unit,
            steps=[*self.steps, step],
            training=[*self.training, training_auc],
            validation=[*self.validation, validation_auc],
        )


class ScoreDistribution(Result):
    """A classifier's AUC on one set of rows, and its normalised score histograms."""

    auc: float
    histograms: list[list[float]] = Field(alias="shapes")  # of the signal, then the background


class CutStep(NamedTuple):
    """A cut that keeps the rows with `sign * inputs[:, column] <= limit`."""

    column: int
    sign: int
    limit: float


class ClassifierSummary(Result):
    """What a back end reports about a fitted classifier. It omits the fields that do not apply."""

    device: str | None = Field(default=None, exclude_if=is_none)
    importance: list[float] | None = Field(default=None, exclude_if=is_none)  # of each input
    importance_kind: str | None = Field(default=None, exclude_if=is_none)
    learning_curve: LearningCurve | None = Field(default=None, exclude_if=is_none)
    hyper_parameters: dict[str, float] | None = Field(default=None, exclude_if=is_none)
    cut_steps: list[CutStep] | None = Field(default=None, alias="steps", exclude_if=is_none)
    tree_count: int | None = Field(default=None, alias="trees", exclude_if=is_none)
    best_epoch: int | None = Field(default=None, alias="epochs", exclude_if=is_none)
    keras_backend: str | None = Field(default=None, alias="backend", exclude_if=is_none)


class TrainResult(ClassifierSummary):
    """With too few events `is_trained` is false, no model is stored, and the rest is None."""

    is_trained: bool = Field(alias="trained")
    example_count: int | None = Field(default=None, alias="examples", exclude_if=is_none)
    fit_seconds: float | None = Field(default=None, exclude_if=is_none)
    training_scores: ScoreDistribution | None = Field(
        default=None, alias="training", exclude_if=is_none
    )
    test_scores: ScoreDistribution | None = Field(
        default=None, alias="held_out", exclude_if=is_none
    )


class ScoreParameters(Parameters):
    """`point` holds the values of the scanned parameters that the model reads."""

    point: dict[str, int | float]
    region_columns: list[str]


@dataclass(frozen=True)
class ScoreInputs(Inputs):
    """A point's signal and the backgrounds, each fold's model, and the paper protocol's model."""

    samples: Annotated[list[Artifact[Any]], StoredAs("sample-")]
    fold_models: Annotated[list[Artifact[TrainResult]], StoredAs("fold-")]
    split_model: Annotated[Artifact[TrainResult] | None, StoredAs("split")] = None


class ScoreResult(Result):
    """If `is_trained`, the artifact's `SCORES_FILE` holds these arrays, with one entry per row.

    - `fold`: the row's fold.
    - `raw`: its score from the model for which that is the test fold.
    - `second`: its score from the model for which that is the validation fold.
    - `tested`, `test_scores`: only with a `split_model`; whether the row is in that model's test
      set, and if so its score.
    """

    is_trained: bool = Field(alias="trained")  # whether all of the models are
    fold_results: list[TrainResult] = Field(alias="folds")
    training_cpu_seconds: dict[str, float] = Field(alias="trainings")  # by task key
    scoring_seconds: float | None = Field(default=None, exclude_if=is_none)


TRAIN = StageSpec(
    "train",
    6,
    "hepmill.learn.stages:train_classifier",
    "train",
    parameters_type=TrainParameters,
    inputs_type=TrainInputs,
    result_type=TrainResult,
)
SCORE = StageSpec(
    "score",
    1,
    "hepmill.learn.stages:score_events",
    "train",
    parameters_type=ScoreParameters,
    inputs_type=ScoreInputs,
    result_type=ScoreResult,
)

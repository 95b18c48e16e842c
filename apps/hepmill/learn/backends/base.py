"""The interface between the training stages and a kind of classifier."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
from pydantic import BaseModel

from hepmill.config.plugin import Plugin
from hepmill.contracts.training import ClassifierParameters, ClassifierSummary
from hepmill.learn.examples import WeightedExamples


@dataclass(frozen=True)
class InputSpec:
    """The columns of a classifier's input matrix, as expressions of the feature file's columns."""

    features: list[str]
    # The padded fields of physics objects, which are not standardised.
    object_columns: list[str] = field(default_factory=list)

    @property
    def expressions(self) -> list[str]:
        """All columns, in the order of the matrix."""
        return [*self.features, *self.object_columns]


@dataclass(frozen=True)
class TrainingProblem:
    """The examples and the seed of one classifier."""

    training: WeightedExamples
    validation: WeightedExamples
    seed: int


@dataclass(frozen=True)
class TrainingContext:
    """The resources that all problems of one `fit_many` call share."""

    device: str = "cpu"  # "cpu", "gpu", or "auto" for the GPU if it is usable
    thread_count: int = 1
    plugin_card: str = ""

    def load_plugin(self) -> Plugin:
        """Return a new instance of the study's plug-in, so that no state passes between models."""
        return Plugin.from_card(self.plugin_card)


@dataclass(frozen=True)
class Workload:
    """The size of one task: it trains on signal and background rows, or scores rows."""

    input_count: int
    signal_row_count: float = 0
    background_row_count: float = 0
    scored_row_count: float = 0


@dataclass(frozen=True)
class Duration:
    """Estimated seconds on one CPU core and on a GPU, without the process's start-up."""

    cpu_seconds: float
    gpu_seconds: float = math.inf


@dataclass(frozen=True)
class CostEstimate:
    """The durations of training and of scoring for one `Workload`."""

    training: Duration
    scoring: Duration


class FittedClassifier(Protocol):
    """A trained classifier, which operates on input matrices."""

    def score(self, inputs: np.ndarray) -> np.ndarray:
        """Return a score, higher for signal, for each row of `inputs`. NaN is a missing value."""

    def save(self, directory: Path) -> None:
        """Write the files that its back end's `load` reads to `directory`, without pickling."""

    def summarise(self, test_examples: WeightedExamples, seed: int) -> ClassifierSummary:
        """Return diagnostics for the report, measured on `test_examples` with `seed` if needed."""


class ClassifierBackend[P: ClassifierParameters](Protocol):
    """One `kind` of classifier. Inherit from this class to get its defaults."""

    # Its fields are copied from the study's keys of the same names. No other key enters task keys.
    parameters_type: type[P]
    libraries: tuple[str, ...] = ()  # distributions whose versions enter task keys
    typical_training_seconds: float = 5  # orders the queue before the sample sizes are known
    uses_plugin: bool = False  # whether the study's plug-in enters task keys and reaches `fit_many`
    uses_keras: bool = False
    can_use_gpu: bool = False
    max_cpu_batch_size: int = 1  # training tasks that share one process on the CPU

    def select_parameters(self, method: BaseModel) -> P:
        """Return the fields of `parameters_type` from `method`, a study's table or a task's."""
        values = method.model_dump(by_alias=True)
        names = [info.alias or name for name, info in self.parameters_type.model_fields.items()]
        return self.parameters_type.model_validate({n: values[n] for n in names if n in values})

    def input_spec(self, parameters: P, scan_names: Sequence[str] = ()) -> InputSpec:
        """Return the inputs for `parameters`. A parameterised model also reads `scan_names`."""
        if parameters.parameterised:
            return InputSpec([*parameters.features, *scan_names])
        return InputSpec(list(parameters.features))

    def validate_model(self, parameters: P, plugin: Plugin) -> None:
        """Raise InputError, before the run, if `parameters` and `plugin` define no usable model."""
        return

    def probe_gpu(self) -> dict[str, bool]:
        """Return whether each of its libraries, by display name, can use this process's GPU."""
        return {}

    def estimate_cost(self, parameters: P, workload: Workload) -> CostEstimate:
        """Return the cost of `workload` with `parameters`, by which "auto" chooses the device."""
        return CostEstimate(Duration(self.typical_training_seconds), Duration(0))

    @abstractmethod
    def fit_many(
        self, parameters: P, problems: Iterable[TrainingProblem], context: TrainingContext
    ) -> Iterator[tuple[int, FittedClassifier]]:
        """Fit one classifier with `parameters` for each of `problems`, on `context`'s resources.

        Yield the problem's index and its classifier as each one finishes, in any order. `problems`
        is lazy, and holds its rows in memory from when it is read until its result is yielded.
        """

    @abstractmethod
    def load(
        self, directory: Path, device: str = "cpu", template: FittedClassifier | None = None
    ) -> FittedClassifier:
        """Load the classifier saved in `directory`, to score on `device` if it can.

        `template` is a loaded classifier of the same method, whose compiled code may be reused.
        """

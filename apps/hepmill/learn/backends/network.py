"""The base of the Keras back ends. A subclass supplies only the architecture."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from hepmill.learn.backends.base import (
    ClassifierBackend,
    CostEstimate,
    Duration,
    FittedClassifier,
    TrainingContext,
    TrainingProblem,
    Workload,
)
from hepmill.learn.network_parameters import NetworkParameters, count_epoch_rows_per_class

if TYPE_CHECKING:
    import keras

CPU_FLOPS = 60e9  # of one core, in a network's matrix products
GPU_SPEEDUP = 100  # over one core, without the start-up
TYPICAL_EPOCH_COUNT = 20
ASSUMED_MULTIPLICATION_COUNT = 400_000  # per row, for a model that only a task can build
# A multiply-add is two operations, and the backward pass costs two forward passes.
SCORING_FLOPS_PER_MULTIPLICATION = 2
TRAINING_FLOPS_PER_MULTIPLICATION = 6


def _estimate_duration(flop_count: float) -> Duration:
    cpu_seconds = flop_count / CPU_FLOPS
    return Duration(cpu_seconds, cpu_seconds / GPU_SPEEDUP)


class NetworkBackend[P: NetworkParameters](ClassifierBackend[P]):
    """A Keras model, trained by `hepmill.learn.training`."""

    libraries = ("keras", "tensorflow")
    typical_training_seconds = 15
    uses_keras = True
    can_use_gpu = True
    max_cpu_batch_size = 6  # they share the imports, the rows and the compilation

    # True if `build_model` always gives the same graph, whose only variables are those of Dense and
    # Dropout layers. It is then built once, and initialised identically on TensorFlow and JAX.
    has_fixed_architecture = False
    # True if the model compresses large inputs. Inputs are then standardised by the signal alone,
    # which widens its peaks.
    compresses_outliers = False

    @abstractmethod
    def build_model(self, parameters: P, input_count: int, context: TrainingContext) -> keras.Model:
        """Return a model with `parameters` from `input_count` inputs to one logit."""

    def build_training_model(self, parameters: P, input_count: int) -> keras.Model | None:
        """Return a faster model for training steps, with the variables of `build_model`, or None.

        It is used only with `has_fixed_architecture`.
        """
        return None

    def count_multiplications(self, parameters: P, input_count: int) -> int:
        """Return the approximate number in the forward pass of one row of `input_count` inputs."""
        return ASSUMED_MULTIPLICATION_COUNT

    def probe_gpu(self) -> dict[str, bool]:
        """Return whether the library under Keras can use the GPU."""
        from hepmill.learn import keras_runtime

        return {keras_runtime.LIBRARY_NAME: keras_runtime.is_gpu_available()}

    def estimate_cost(self, parameters: P, workload: Workload) -> CostEstimate:
        """Return the cost of `workload` from the operation count of a model with `parameters`."""
        class_row_counts = workload.signal_row_count, workload.background_row_count
        rows_per_class = count_epoch_rows_per_class(min(class_row_counts))
        epoch_row_count = min(sum(class_row_counts), 2 * rows_per_class)
        trained_row_count = epoch_row_count * min(TYPICAL_EPOCH_COUNT, parameters.max_epochs)
        per_row = self.count_multiplications(parameters, workload.input_count)
        training_flops = TRAINING_FLOPS_PER_MULTIPLICATION * per_row * trained_row_count
        scoring_flops = SCORING_FLOPS_PER_MULTIPLICATION * per_row * workload.scored_row_count
        return CostEstimate(_estimate_duration(training_flops), _estimate_duration(scoring_flops))

    def fit_many(
        self, parameters: P, problems: Iterable[TrainingProblem], context: TrainingContext
    ) -> Iterator[tuple[int, FittedClassifier]]:
        """Train a network with `parameters` for each of `problems`, stacked if on a GPU."""
        from hepmill.learn.training import NetworkSpec, fit_networks

        spec = NetworkSpec(
            parameters,
            build_model=lambda input_count: self.build_model(parameters, input_count, context),
            build_training_model=functools.partial(self.build_training_model, parameters),
            has_fixed_architecture=self.has_fixed_architecture,
            compresses_outliers=self.compresses_outliers,
            object_column_count=len(self.input_spec(parameters).object_columns),
        )
        return fit_networks(spec, problems, context)

    def load(
        self, directory: Path, device: str = "cpu", template: FittedClassifier | None = None
    ) -> FittedClassifier:
        """Read the network in `directory`, to score on `device`, reusing `template`'s graph."""
        from hepmill.learn.keras_classifier import KerasClassifier, load_network

        # Other models of one method may differ in more than their weights.
        if self.has_fixed_architecture and isinstance(template, KerasClassifier):
            return load_network(directory, device, template.architecture)
        return load_network(directory, device)

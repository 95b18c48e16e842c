"""Estimate the seconds that a GPU saves over one job's cores, by which "auto" chooses a device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hepmill.contracts.training import ClassifierParameters
from hepmill.learn.backends.base import CostEstimate, Duration, Workload
from hepmill.learn.backends.registry import get_backend
from hepmill.learn.examples import MAX_EXAMPLES_PER_CLASS, compute_example_limit

TRAINING_FRACTION = 0.6  # of the rows, with five folds
SCORES_PER_ROW = 2.2  # by two folds' models, and a fifth of the rows by the paper protocol's

StoredResults = Sequence[Mapping[str, Any]]  # of a task's inputs, as their manifests hold them


@dataclass(frozen=True)
class GpuCostModel:
    """The costs of `task_count` similar tasks, whose first `signal_count` inputs are signals."""

    classifier: ClassifierParameters
    input_count: int
    task_count: int
    signal_count: int = 1

    def _estimate_cost(self, workload: Workload) -> CostEstimate:
        return get_backend(self.classifier.kind).estimate_cost(self.classifier, workload)

    def _compute_saving(self, duration: Duration, core_count: int) -> float:
        """The tasks run in parallel on `core_count` cores, or in sequence on one GPU."""
        cpu_seconds = duration.cpu_seconds * max(self.task_count / core_count, 1)
        return cpu_seconds - duration.gpu_seconds * self.task_count

    def estimate_training_saving(self, results: StoredResults, core_count: int) -> float:
        """Return the seconds saved over `core_count` cores, given the samples' `results`."""
        example_counts = [
            TRAINING_FRACTION
            * min(result["rows"], compute_example_limit(result["effective_events"]))
            for result in results
        ]
        signal_row_count = sum(example_counts[: self.signal_count])
        # Each signal point gets a separate draw of the background.
        background_row_count = self.signal_count * sum(example_counts[self.signal_count :])
        workload = Workload(
            self.input_count,
            signal_row_count=min(signal_row_count, MAX_EXAMPLES_PER_CLASS),
            background_row_count=min(background_row_count, MAX_EXAMPLES_PER_CLASS),
        )
        return self._compute_saving(self._estimate_cost(workload).training, core_count)

    def estimate_scoring_saving(self, results: StoredResults, core_count: int) -> float:
        """Return the seconds saved over `core_count` cores, given all inputs' `results`."""
        row_count = sum(result.get("rows", 0) for result in results)  # a model has none
        workload = Workload(self.input_count, scored_row_count=SCORES_PER_ROW * row_count)
        return self._compute_saving(self._estimate_cost(workload).scoring, core_count)

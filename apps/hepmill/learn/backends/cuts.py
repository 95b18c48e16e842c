"""Rectangular cuts as a classifier: `kind = "cuts"`.

Each step tightens the cut that removes the most background relative to the signal that it loses.
A row's score is the number of steps that it passes, so each threshold on the score is a set of
rectangular cuts.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hepmill.contracts.training import ClassifierParameters, ClassifierSummary, CutStep
from hepmill.learn.backends.base import (
    ClassifierBackend,
    FittedClassifier,
    TrainingContext,
    TrainingProblem,
)
from hepmill.learn.examples import WeightedExamples
from hepmill.store.atomic import read_json, write_json

CUTS_FILE = "cuts.json"
CANDIDATE_SIGNAL_LOSSES = np.array([0.01, 0.02, 0.04, 0.08, 0.15, 0.3])
MIN_SIGNAL_EFFICIENCY = 0.02
# Added to the background before and after a step, so that no step is tuned to a few events.
DAMPING_EVENT_COUNT = 10


@dataclass(frozen=True)
class CutSequence:
    """Successively tighter cuts."""

    steps: list[CutStep]

    def score(self, inputs: np.ndarray) -> np.ndarray:
        """Return the number of consecutive steps that each row of `inputs` passes."""
        passes = np.ones(len(inputs), dtype=bool)
        passed_step_counts = np.zeros(len(inputs))
        for step in self.steps:
            passes &= step.sign * inputs[:, step.column] <= step.limit
            passed_step_counts += passes
        return passed_step_counts

    def save(self, directory: Path) -> None:
        """Write the steps to `directory`."""
        write_json(directory / CUTS_FILE, self.steps)

    def summarise(self, test_examples: WeightedExamples, seed: int) -> ClassifierSummary:
        """Return the steps, which depend on neither `test_examples` nor `seed`."""
        return ClassifierSummary(cut_steps=self.steps, device="cpu")


def _find_best_limit(
    values: np.ndarray, signal_weights: np.ndarray, background_weights: np.ndarray, damping: float
) -> tuple[float, float]:
    """Return the best merit and its upper limit on the ascending `values`; a merit of 0 if none."""
    signal_sums = signal_weights.cumsum()
    background_sums = background_weights.cumsum()
    quantile_rows = np.searchsorted(signal_sums, (1 - CANDIDATE_SIGNAL_LOSSES) * signal_sums[-1])
    # A limit keeps all rows with its value, so each limit is also tried one value lower.
    first_rejected = np.r_[np.searchsorted(values, values[quantile_rows], "right"), quantile_rows]
    rejected_values = values[np.minimum(first_rejected, len(values) - 1)]
    last_kept = np.searchsorted(values, rejected_values, "left") - 1
    last_kept = last_kept[(last_kept >= 0) & (signal_sums[last_kept] > signal_sums[-1] / 2)]
    # In a finite sample a cut can appear to lose no signal, so the loss has a lower bound.
    losses = np.log(signal_sums[-1] / signal_sums[last_kept]) + CANDIDATE_SIGNAL_LOSSES[0]
    rejections = np.log((background_sums[-1] + damping) / (background_sums[last_kept] + damping))
    merits = rejections / losses
    if not merits.max(initial=0) > 0:
        return 0.0, np.inf
    return merits.max(), float(values[last_kept[merits.argmax()]])


def optimise_cuts(examples: WeightedExamples) -> CutSequence:
    """Return the greedy sequence of cuts on `examples`, down to `MIN_SIGNAL_EFFICIENCY`."""
    signal_weights = examples.weight * examples.is_signal.astype(float)
    background_weights = examples.weight * (~examples.is_signal).astype(float)
    squared_sum = background_weights @ background_weights
    damping = DAMPING_EVENT_COUNT * squared_sum / background_weights.sum()
    min_signal = MIN_SIGNAL_EFFICIENCY * signal_weights.sum()
    signed_values = {
        (column, sign): sign * examples.inputs[:, column]
        for column in range(examples.inputs.shape[1])
        for sign in (1, -1)
    }
    sorted_rows = {cut: np.argsort(values, kind="stable") for cut, values in signed_values.items()}
    steps = []
    while signal_weights.sum() > min_signal:
        best_merit = 0.0
        best_step = None
        for (column, sign), rows in sorted_rows.items():
            values = signed_values[column, sign][rows]
            merit, limit = _find_best_limit(
                values, signal_weights[rows], background_weights[rows], damping
            )
            if merit > best_merit:
                best_merit = merit
                best_step = CutStep(column, sign, limit)
        if best_step is None:
            break
        steps.append(best_step)
        passes = signed_values[best_step.column, best_step.sign] <= best_step.limit
        signal_weights = signal_weights * passes
        background_weights = background_weights * passes
        sorted_rows = {cut: rows[passes[rows]] for cut, rows in sorted_rows.items()}
    return CutSequence(steps)


class CutsBackend(ClassifierBackend[ClassifierParameters]):
    """Optimised rectangular cuts, which have no hyper-parameters."""

    parameters_type = ClassifierParameters
    typical_training_seconds = 2

    def fit_many(
        self,
        parameters: ClassifierParameters,
        problems: Iterable[TrainingProblem],
        context: TrainingContext,
    ) -> Iterator[tuple[int, CutSequence]]:
        """Optimise the cuts for each of `problems` in turn."""
        return enumerate(optimise_cuts(problem.training) for problem in problems)

    def load(
        self, directory: Path, device: str = "cpu", template: FittedClassifier | None = None
    ) -> CutSequence:
        """Read the cuts in `directory`, which score on the CPU whatever `device` is."""
        return CutSequence([CutStep(*step) for step in read_json(directory / CUTS_FILE)])

"""The host's part of training a stack of networks: each member's rows and early stopping."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from scipy.special import expit

from hepmill.contracts.training import LearningCurve
from hepmill.learn.backends.base import TrainingProblem
from hepmill.learn.diagnostics import CURVE_ROWS_PER_CLASS
from hepmill.learn.network_parameters import (
    MAX_EPOCH_ROWS_PER_CLASS,
    NetworkParameters,
    count_epoch_rows_per_class,
)
from hepmill.learn.stack import Architecture, NetworkStack, Variables

# With very few events an epoch repeats them, or early stopping would end before any learning.
MIN_STEPS_PER_EPOCH = 10
# Most of the background is soon classified correctly. From this epoch on, a row is sampled in
# proportion to its signal probability at that time, plus the minimum factor.
FIRST_IMPORTANCE_SAMPLED_EPOCH = 3
MIN_SAMPLING_FACTOR = 0.03
MIN_AUC_GAIN = 1e-4
NO_ROWS = np.zeros(0, np.int32)


class Member:
    """One network in training on `problem`. `standardise` maps its inputs to the model's."""

    def __init__(
        self,
        parameters: NetworkParameters,
        problem: TrainingProblem,
        standardise: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self.parameters = parameters
        self.training = problem.training
        self.seed = problem.seed

        class_counts = np.bincount(self.training.is_signal)
        self.rows_per_class = count_epoch_rows_per_class(int(class_counts.min()))
        epoch_row_count = int(np.minimum(class_counts, self.rows_per_class).sum())
        self.step_count = max(epoch_row_count // parameters.batch_size, MIN_STEPS_PER_EPOCH)
        is_subsampled = class_counts[0] > self.rows_per_class
        self.importance_sampled_rows = np.flatnonzero(~self.training.is_signal & is_subsampled)

        self.evaluation_sets = (
            self.training.subsample_rows(CURVE_ROWS_PER_CLASS),
            problem.validation.subsample_rows(self.rows_per_class * 3 // 4),
        )
        all_sets = (self.training, *self.evaluation_sets)
        self.rows = np.concatenate([standardise(examples.inputs) for examples in all_sets])
        self.labels = np.concatenate([examples.is_signal for examples in all_sets])
        self.evaluation_rows = np.arange(self.training.row_count, len(self.rows))
        self.reset_state()

    def reset_state(self) -> None:
        """Return to the state before the first epoch, as a retry requires."""
        self.rng = np.random.default_rng(self.seed)
        self.sampling_factors: np.ndarray | None = None
        self.learning_curve = LearningCurve(unit="Epochs")
        self.best_auc = -1.0
        self.best_epoch = 0

    def set_sampling_factors(self, logits: np.ndarray) -> None:
        """Start importance sampling, from the `logits` of the `importance_sampled_rows`."""
        self.sampling_factors = np.ones(self.training.row_count)
        self.sampling_factors[self.importance_sampled_rows] = MIN_SAMPLING_FACTOR + expit(logits)

    def draw_epoch(self) -> tuple[np.ndarray, np.ndarray]:
        """Return one epoch's row indices and weights, each with the shape [step, row]."""
        rows, weights = self.training.draw_rows(
            self.rows_per_class, self.rng, self.sampling_factors
        )
        shape = self.step_count, self.parameters.batch_size
        order = np.resize(self.rng.permutation(len(rows)), shape)
        return rows[order], weights[order]

    def record_epoch(self, epoch: int, logits: np.ndarray) -> bool:
        """Record the AUCs of the `evaluation_rows`' `logits`; return whether `epoch` is best."""
        training, validation = self.evaluation_sets
        training_auc = training.compute_auc(logits[: training.row_count])
        validation_auc = validation.compute_auc(logits[training.row_count :])
        self.learning_curve = self.learning_curve.add_step(epoch, training_auc, validation_auc)
        if validation_auc > self.best_auc + MIN_AUC_GAIN:
            self.best_auc = validation_auc
            self.best_epoch = epoch
        return self.best_epoch == epoch

    def has_finished(self, epoch: int) -> bool:
        """Return whether training stops after `epoch`."""
        has_stalled = epoch - self.best_epoch >= self.parameters.early_stopping_epochs
        return has_stalled or epoch == self.parameters.max_epochs


@dataclass(frozen=True)
class FinishedMember:
    """A member's variables at its best epoch, and the `device` that trained it."""

    member_index: int
    best_variables: Variables
    device: str


class _EpochRunner:
    """Runs epochs of `members`, whose rows are concatenated in one `NetworkStack`."""

    def __init__(self, stack: NetworkStack, members: Sequence[Member], executor: Executor) -> None:
        self.stack = stack
        self.members = members
        self.executor = executor
        self.active = dict(enumerate(members))
        self.row_offsets = np.cumsum([0, *(len(member.rows) for member in members[:-1])])

    def _score_rows(
        self, get_rows: Callable[[Member], np.ndarray], *, averaged: bool
    ) -> list[np.ndarray]:
        """Return each member's logits on its `get_rows`; none for a member that has finished."""
        indices = [
            get_rows(member) + self.row_offsets[index] if index in self.active else NO_ROWS
            for index, member in enumerate(self.members)
        ]
        return self.stack.score(indices, averaged=averaged) if any(map(len, indices)) else indices

    def start_importance_sampling(self) -> None:
        """Set the sampling factors of the members whose background is subsampled."""
        all_logits = self._score_rows(lambda member: member.importance_sampled_rows, averaged=False)
        for member, logits in zip(self.members, all_logits, strict=True):
            if len(logits):
                member.set_sampling_factors(logits)

    def train_epoch(self) -> None:
        """Draw each active member's rows, and take its steps."""
        parameters = self.members[0].parameters
        max_step_count = max(member.step_count for member in self.members)
        if len(self.members) == 1:  # one shape for all sizes spares the next network a compilation
            largest_epoch = 2 * MAX_EPOCH_ROWS_PER_CLASS // parameters.batch_size
            max_step_count = max(largest_epoch, max_step_count)
        shape = max_step_count, len(self.members), parameters.batch_size
        indices = np.zeros(shape, np.int32)
        weights = np.zeros(shape, np.float32)
        step_counts = np.zeros(len(self.members), int)
        epochs = self.executor.map(Member.draw_epoch, self.active.values())
        for index, (member_indices, member_weights) in zip(self.active, epochs, strict=True):
            step_count = len(member_indices)
            step_counts[index] = step_count
            indices[:step_count, index] = member_indices
            weights[:step_count, index] = member_weights
        indices += self.row_offsets[:, None].astype(np.int32)
        self.stack.train_epoch(indices, weights, step_counts, parameters.learning_rate)

    def evaluate_epoch(self, epoch: int) -> None:
        """Record `epoch` for each active member, and keep the variables of those that improved."""
        all_logits = self._score_rows(lambda member: member.evaluation_rows, averaged=True)
        logits = [all_logits[index] for index in self.active]
        members = self.active.values()
        is_best = np.zeros(len(self.members), bool)
        is_best[list(self.active)] = list(
            self.executor.map(Member.record_epoch, members, repeat(epoch), logits)
        )
        self.stack.keep_as_best(is_best)
        auc = np.mean([member.learning_curve.validation[-1] for member in members])
        print(f"epoch {epoch}: validation AUC {auc:.4f}, the mean of {len(members)} in training")


def train_members(
    architecture: Architecture,
    members: Sequence[Member],
    initial_variables: Sequence[Variables],
    device: str,
    executor: Executor,
) -> Iterator[FinishedMember]:
    """Train `members` of `architecture` together on `device`, and yield each as soon as it stops.

    They start from `initial_variables`. `executor` runs the host's work for each member.
    """
    stack = NetworkStack(
        architecture,
        initial_variables,
        np.concatenate([member.rows for member in members]),
        np.concatenate([member.labels for member in members]),
        device,
    )
    for member in members:
        member.reset_state()
    runner = _EpochRunner(stack, members, executor)
    epoch = 0
    while runner.active:
        epoch += 1
        if epoch == FIRST_IMPORTANCE_SAMPLED_EPOCH:
            runner.start_importance_sampling()
        runner.train_epoch()
        runner.evaluate_epoch(epoch)
        for index, member in list(runner.active.items()):
            if member.has_finished(epoch):
                del runner.active[index]
                yield FinishedMember(index, *stack.get_best(index))

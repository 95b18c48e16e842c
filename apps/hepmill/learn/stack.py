"""Networks of one architecture as one batched model, with compiled epochs.

Every array has the member as its first axis, after the step if it has one. Members never mix.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hepmill.learn import keras_runtime
from hepmill.learn.keras_runtime import compile_function, keras, ops, tree

# The defaults of keras.optimizers.Adam.
BETA_1 = 0.9
BETA_2 = 0.999
EPSILON = 1e-7
BLOCK_ROWS = 1024  # of each member, in one forward pass
GPU_BLOCK_ROWS = 8192  # of a single network
# The saved weights are a running mean over about this many epochs. The latest weights alone
# fluctuate, most of all on the rare events that determine a significance.
AVERAGED_EPOCHS = 2
# Until then the mean covers this fraction of the steps so far, so it forgets the initial weights.
AVERAGED_FRACTION = 0.25


class Variables(NamedTuple):
    """The values of a model's variables, in Keras's order."""

    trainable: list[Any]
    non_trainable: list[Any]


class TrainingState(NamedTuple):
    """The variables, Adam's moments of their gradients, and the trainable ones' running mean."""

    latest: Variables
    first_moments: list[Any]
    second_moments: list[Any]
    averaged: list[Any]


class Batches(NamedTuple):
    """Training rows as [step, member, row, ...], or without the first axis for one step."""

    inputs: Any
    labels: Any
    weights: Any


def get_variables(model: keras.Model) -> Variables:
    """Return the variables of `model` as NumPy arrays."""
    variables = Variables(model.trainable_variables, model.non_trainable_variables)
    return tree.map_structure(ops.convert_to_numpy, variables)


def _map_members(function: Callable[..., Any], *arguments: Any) -> Any:
    """Apply `function` to each member's slice of `arguments`.

    A single member needs no vectorisation, so it supports every Keras model.
    """
    leaves = tree.flatten(arguments)

    def call_function(values: Sequence[Any]) -> Any:
        return function(*tree.pack_sequence_as(arguments, values))

    if leaves[0].shape[0] > 1:
        return ops.vectorized_map(call_function, leaves)
    result = call_function([leaf[0] for leaf in leaves])
    return tree.map_structure(lambda value: value[None], result)


def _broadcast_members(values: Any, target: Any) -> Any:
    """Reshape `values`, one for each member, so that they broadcast against `target`."""
    return ops.reshape(values, (-1,) + (1,) * (len(target.shape) - 1))


def _select_members(mask: Any, if_true: Any, if_false: Any) -> Any:
    def select_leaf(true_leaf: Any, false_leaf: Any) -> Any:
        return ops.where(_broadcast_members(mask, true_leaf), true_leaf, false_leaf)

    return tree.map_structure(select_leaf, if_true, if_false)


def _update_moving_averages(averages: list[Any], values: list[Any], rates: Any) -> list[Any]:
    return [
        average + ops.cast(_broadcast_members(rates, average), average.dtype) * (value - average)
        for average, value in zip(averages, values, strict=True)
    ]


def _split_blocks(row_count: int, block_rows: int) -> Iterator[slice]:
    return (slice(start, start + block_rows) for start in range(0, row_count, block_rows))


class Architecture:
    """The compiled functions of `model`, shared by all networks that differ only in variables.

    `training_model` has the variables of `model`, and replaces it in training steps. `use_xla`
    applies to training.
    """

    def __init__(
        self, model: keras.Model, training_model: keras.Model | None = None, *, use_xla: bool
    ) -> None:
        self.model = model
        self.training_model = training_model or model
        self.use_xla = use_xla
        # XLA predicts no faster, and without it a reloaded model gives the same scores.
        self.predict = compile_function(self._predict_logits, use_xla=False)
        self.train_epoch = compile_function(self._train_epoch, use_xla=use_xla)

    def assign_variables(self, variables: Variables) -> keras.Model:
        """Copy one network's `variables` into the model, and return the model."""
        targets = [*self.model.trainable_variables, *self.model.non_trainable_variables]
        for target, value in zip(targets, tree.flatten(variables), strict=True):
            target.assign(value)
        return self.model

    def score(self, variables: Variables, rows: np.ndarray, device: str) -> np.ndarray:
        """Return the logits of `rows` from the network with `variables`, computed on `device`."""
        if not len(rows):
            return np.zeros(0, np.float32)
        block_rows = GPU_BLOCK_ROWS if device == "gpu" else BLOCK_ROWS
        # The last block is padded, because each new shape would be compiled.
        padded = np.pad(rows, ((0, -len(rows) % block_rows), (0, 0)), "edge")
        with keras_runtime.select_device(device):
            stacked = tree.map_structure(
                lambda value: ops.convert_to_tensor(value[None]), variables
            )
            blocks = [
                self.predict(stacked, padded[None, block])
                for block in _split_blocks(len(rows), block_rows)
            ]
        return np.concatenate([ops.convert_to_numpy(block)[0] for block in blocks])[: len(rows)]

    def _predict_logits(self, variables: Variables, rows: Any) -> Any:
        def predict_member(variables: Variables, rows: Any) -> Any:
            logits = self.model.stateless_call(*variables, rows, training=False)[0]
            return ops.cast(logits[:, 0], "float32")

        return _map_members(predict_member, variables, rows)

    def _compute_loss(self, variables: Variables, rows: Any, labels: Any, weights: Any) -> Any:
        logits, _, penalties = self.training_model.stateless_call(
            *variables, rows, training=True, return_losses=True
        )
        logits = ops.cast(logits[:, 0], "float32")
        loss = ops.mean(weights * (ops.softplus(logits) - labels * logits))
        return sum((ops.cast(ops.sum(penalty), "float32") for penalty in penalties), loss)

    def _advance_non_trainable(self, variables: Variables, rows: Any) -> list[Any]:
        """`ops.grad` returns no auxiliary values. The compiler merges this second forward pass."""
        return self.training_model.stateless_call(*variables, rows, training=True)[1]

    def _compute_gradients(self, variables: Variables, batch: Batches) -> list[Any]:
        def compute_losses(trainable: list[Any]) -> Any:
            updated = Variables(trainable, variables.non_trainable)
            return _map_members(self._compute_loss, updated, *batch)

        gradients = ops.grad(compute_losses)(variables.trainable)
        return tree.map_structure(ops.convert_to_tensor, gradients)

    def _apply_adam_update(
        self, values: list[Any], first_moments: list[Any], second_moments: list[Any], sizes: Any
    ) -> list[Any]:
        """Return the trainable `values` after a step of each member's `sizes`, and constraints."""
        updated = []
        for variable, value, first_moment, second_moment in zip(
            self.model.trainable_variables, values, first_moments, second_moments, strict=True
        ):
            size = ops.cast(_broadcast_members(sizes, value), value.dtype)
            value = value - size * first_moment / (ops.sqrt(second_moment) + EPSILON)
            if variable.constraint:
                value = _map_members(variable.constraint, value)
            updated.append(value)
        return updated

    def _train_epoch(
        self,
        state: TrainingState,
        batches: Batches,
        step_counts: Any,
        epoch: Any,
        learning_rate: Any,
    ) -> TrainingState:
        """Take `step_counts[member]` steps of Adam from `state`, after `epoch` such epochs."""

        def train_step(step: Any, state: TrainingState) -> TrainingState:
            batch = Batches(*(array[step] for array in batches))
            is_active = step < step_counts
            trainable, non_trainable = state.latest
            gradients = self._compute_gradients(state.latest, batch)

            # Every rate is 0 for a member that has taken all of its steps.
            activity = ops.cast(is_active, "float32")
            total_steps = ops.cast(epoch * step_counts + step + 1, "float32")
            first = _update_moving_averages(state.first_moments, gradients, activity * (1 - BETA_1))
            squares = [gradient * gradient for gradient in gradients]
            second = _update_moving_averages(state.second_moments, squares, activity * (1 - BETA_2))
            step_sizes = activity * learning_rate * ops.sqrt(1 - BETA_2**total_steps)
            step_sizes = step_sizes / (1 - BETA_1**total_steps)
            trainable = self._apply_adam_update(trainable, first, second, step_sizes)

            max_window = ops.cast(AVERAGED_EPOCHS * step_counts, "float32")
            window = ops.maximum(ops.minimum(max_window, AVERAGED_FRACTION * total_steps), 1)
            averaged = _update_moving_averages(state.averaged, trainable, activity / window)
            if non_trainable:
                advanced = _map_members(self._advance_non_trainable, state.latest, batch.inputs)
                non_trainable = _select_members(is_active, advanced, non_trainable)
            return TrainingState(Variables(trainable, non_trainable), first, second, averaged)

        return ops.fori_loop(0, ops.max(step_counts), train_step, state)


@compile_function
def _take_member(variables: Variables, member_index: Any) -> Variables:
    return tree.map_structure(lambda values: values[member_index], variables)


_select_members_compiled = compile_function(_select_members)


class NetworkStack:
    """Networks of `architecture` in training, whose variables and `rows` stay on `device`.

    The host sends only row indices and weights, and receives only scores.
    """

    def __init__(
        self,
        architecture: Architecture,
        initial_variables: Sequence[Variables],
        rows: np.ndarray,
        labels: np.ndarray,
        device: str,
    ) -> None:
        self.architecture = architecture
        self.device = device
        self.epoch = 0
        stacked = tree.map_structure(lambda *values: np.stack(values), *initial_variables)
        with keras_runtime.select_device(device):
            self.rows = ops.convert_to_tensor(rows)
            self.labels = ops.convert_to_tensor(labels.astype(np.float32))
            self.best = tree.map_structure(ops.convert_to_tensor, stacked)
            zeros = [ops.convert_to_tensor(np.zeros_like(values)) for values in stacked.trainable]
        self.state = TrainingState(self.best, zeros, zeros, self.best.trainable)

    @property
    def averaged(self) -> Variables:
        """The running mean of the trainable variables, with the latest non-trainable ones."""
        return Variables(self.state.averaged, self.state.latest.non_trainable)

    def train_epoch(
        self,
        indices: np.ndarray,
        weights: np.ndarray,
        step_counts: np.ndarray,
        learning_rate: float,
    ) -> None:
        """Train at `learning_rate` on the rows `indices` with `weights`, both [step, member, row].

        Each member takes only its first `step_counts` steps.
        """
        with keras_runtime.select_device(self.device):
            device_indices = ops.convert_to_tensor(indices)
            batches = Batches(
                ops.take(self.rows, device_indices, axis=0),
                ops.take(self.labels, device_indices, axis=0),
                weights,
            )
            self.state = self.architecture.train_epoch(
                self.state,
                batches,
                step_counts.astype(np.int32),
                np.array(self.epoch, np.int32),
                np.array(learning_rate, np.float32),
            )
        self.epoch += 1

    def score(self, indices: Sequence[np.ndarray], *, averaged: bool) -> list[np.ndarray]:
        """Return each member's logits for its `indices`, by its `averaged` or latest weights."""
        row_count = max(map(len, indices))
        padded = np.zeros((len(indices), row_count + -row_count % BLOCK_ROWS), np.int32)
        for target, member_indices in zip(padded, indices, strict=True):
            target[: len(member_indices)] = member_indices
        variables = self.averaged if averaged else self.state.latest
        with keras_runtime.select_device(self.device):
            blocks = [
                self.architecture.predict(variables, ops.take(self.rows, padded[:, block], axis=0))
                for block in _split_blocks(row_count, BLOCK_ROWS)
            ]
        logits = np.concatenate([ops.convert_to_numpy(block) for block in blocks], axis=1)
        return [
            member_logits[: len(member_indices)]
            for member_logits, member_indices in zip(logits, indices, strict=True)
        ]

    def keep_as_best(self, mask: np.ndarray) -> None:
        """Save the averaged variables of the members in `mask` as their best."""
        with keras_runtime.select_device(self.device):
            self.best = _select_members_compiled(mask, self.averaged, self.best)

    def get_best(self, member_index: int) -> tuple[Variables, str]:
        """Return the best variables of the member `member_index`, and the device that held them."""
        with keras_runtime.select_device(self.device):
            best = _take_member(self.best, np.array(member_index, np.int32))
        device = keras_runtime.get_device(best.trainable[0])
        return tree.map_structure(ops.convert_to_numpy, best), device

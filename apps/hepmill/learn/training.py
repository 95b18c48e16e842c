"""The Keras training loop for any architecture: initialisation, stacking and fallbacks."""

import functools
import math
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepmill.learn import keras_runtime
from hepmill.learn.backends.base import TrainingContext, TrainingProblem
from hepmill.learn.epochs import Member, train_members
from hepmill.learn.examples import WeightedExamples
from hepmill.learn.keras_classifier import KerasClassifier, Scaler, fit_scaler, serialize_model
from hepmill.learn.keras_runtime import keras
from hepmill.learn.network_parameters import MAX_EPOCH_ROWS_PER_CLASS, NetworkParameters
from hepmill.learn.stack import BLOCK_ROWS, Architecture, Variables, get_variables

# Limits of one stack: its rows, which the host also holds, and all that the device holds.
MAX_STACK_ROW_BYTES = 400e6
MAX_STACK_DEVICE_BYTES = 5e9
BYTES_PER_FLOAT = 4


@dataclass(frozen=True)
class NetworkSpec:
    """All that the training loop knows about one method. `NetworkBackend` documents the fields."""

    parameters: NetworkParameters
    build_model: Callable[[int], keras.Model]  # from the number of inputs
    build_training_model: Callable[[int], keras.Model | None]
    has_fixed_architecture: bool
    compresses_outliers: bool
    object_column_count: int

    def fit_scaler(self, examples: WeightedExamples) -> Scaler:
        """Return the scaler of the inputs of `examples`, which leaves the objects' unchanged."""
        rows = examples.is_signal if self.compresses_outliers else slice(None)
        column_count = examples.inputs.shape[1] - self.object_column_count
        return fit_scaler(examples.inputs[rows], examples.weight[rows], column_count)


def draw_variables(model: keras.Model, seed: int) -> Variables:
    """Draw from `seed` the variables of `model`, which has only Dense and Dropout layers.

    The distributions are Keras's defaults, but the values are the same on every back end.
    """
    rng = np.random.default_rng([seed, 1])

    def draw_weights(shape: tuple[int, ...]) -> np.ndarray:
        limit = math.sqrt(6 / sum(shape)) if len(shape) == 2 else 0  # Glorot uniform; a bias is 0
        return rng.uniform(-limit, limit, shape).astype(np.float32)

    trainable = [draw_weights(tuple(variable.shape)) for variable in model.trainable_variables]
    dropout_states = [
        np.array([rng.integers(2**31), 0], variable.dtype)
        for variable in model.non_trainable_variables
    ]
    return Variables(trainable, dropout_states)


class _ModelFactory:
    """Builds the networks of `spec`, and reuses an architecture wherever that changes no result."""

    def __init__(self, spec: NetworkSpec, device: str) -> None:
        self.spec = spec
        self.device = device
        self.architecture: Architecture | None = None
        self.signature: Any = None

    def create_network(self, input_count: int, seed: int) -> tuple[Architecture, Variables]:
        """Return the architecture for `input_count` inputs, and initial variables from `seed`."""
        with keras_runtime.select_device("cpu"):
            if not self.spec.has_fixed_architecture:
                return self._rebuild_network(input_count, seed)
            if not self.architecture:
                model = self.spec.build_model(input_count)
                training_model = self.spec.build_training_model(input_count)
                self.architecture = Architecture(model, training_model, use_xla=True)
        return self.architecture, draw_variables(self.architecture.model, seed)

    def _rebuild_network(self, input_count: int, seed: int) -> tuple[Architecture, Variables]:
        """A user's function may return a different model for each `seed`, or a compiled one."""
        keras.utils.set_random_seed(seed)
        model = self.spec.build_model(input_count)
        model.compiled = False
        model.optimizer = None  # or it would be saved with the model
        # Layers such as Normalization copy their non-trainable weights into the graph.
        constants = [weight.numpy().tobytes() for weight in model.non_trainable_weights]
        signature = serialize_model(model), constants
        if not self.architecture or self.device == "cpu" or signature != self.signature:
            self.architecture = Architecture(model, use_xla=self.device == "gpu")
            self.signature = signature
        return self.architecture, get_variables(model)


@dataclass(frozen=True)
class _PendingNetwork:
    """A network that is ready to train."""

    problem_index: int
    member: Member
    scaler: Scaler
    architecture: Architecture
    initial_variables: Variables

    @functools.cached_property
    def device_bytes(self) -> int:
        """The estimated memory that its variables, activations and rows take in a stack."""
        model = self.architecture.model
        rows = self.member.rows
        activations_per_row = sum(
            getattr(layer, "activations_per_row", getattr(layer, "units", 0))
            for layer in model.layers
        )
        block_rows = max(BLOCK_ROWS, self.member.parameters.batch_size)
        float_count = 10 * model.count_params()  # with gradients, moments, averages and copies
        float_count += 2 * activations_per_row * block_rows
        float_count += 2 * MAX_EPOCH_ROWS_PER_CLASS * rows.shape[1]
        return BYTES_PER_FLOAT * float_count + rows.nbytes


def _group_into_stacks(networks: Iterable[_PendingNetwork]) -> Iterator[list[_PendingNetwork]]:
    """Yield consecutive `networks` that share an architecture and fit the memory limits."""
    group: list[_PendingNetwork] = []
    for network in networks:
        extended = [*group, network]
        is_full = (
            sum(each.member.rows.nbytes for each in extended) > MAX_STACK_ROW_BYTES
            or sum(each.device_bytes for each in extended) > MAX_STACK_DEVICE_BYTES
        )
        if group and (is_full or network.architecture is not group[0].architecture):
            yield group
            group = [network]
        else:
            group = extended
    if group:
        yield group


def _train_stack(
    group: Sequence[_PendingNetwork], architecture: Architecture, device: str, executor: Executor
) -> Iterator[tuple[int, KerasClassifier]]:
    """Train `group`. On the GPU, retry without stacking and then without XLA, if those fail."""
    unfinished = dict(enumerate(group))
    members = [network.member for network in group]
    initial_variables = [network.initial_variables for network in group]
    try:
        for finished in train_members(architecture, members, initial_variables, device, executor):
            network = unfinished.pop(finished.member_index)
            classifier = KerasClassifier(
                architecture,
                finished.best_variables,
                network.scaler,
                finished.device,
                network.member.best_epoch,
                network.member.learning_curve,
            )
            yield network.problem_index, classifier
    except Exception:
        if len(group) == 1 and not (device == "gpu" and architecture.use_xla):
            raise
        print(f"A stack of {len(group)} failed, and is retried:\n{traceback.format_exc()}")
    else:
        return
    if len(group) == 1:
        architecture = Architecture(architecture.model, architecture.training_model, use_xla=False)
    for network in unfinished.values():
        yield from _train_stack([network], architecture, device, executor)


def fit_networks(
    spec: NetworkSpec, problems: Iterable[TrainingProblem], context: TrainingContext
) -> Iterator[tuple[int, KerasClassifier]]:
    """Train one network of `spec` for each of `problems`, on `context`'s device and threads.

    Yield the problem's index and its network as soon as that stops.
    """
    device = keras_runtime.choose_device(context.device)
    factory = _ModelFactory(spec, device)

    def prepare_networks() -> Iterator[_PendingNetwork]:
        for index, problem in enumerate(problems):
            scaler = spec.fit_scaler(problem.training)
            member = Member(spec.parameters, problem, scaler.standardise)
            architecture, variables = factory.create_network(len(scaler.mean), problem.seed)
            yield _PendingNetwork(index, member, scaler, architecture, variables)

    groups: Iterator[list[_PendingNetwork]]
    if device == "cpu":
        # Stacking gains nothing on the CPU, so there no result depends on the other networks.
        groups = ([network] for network in prepare_networks())
    else:
        groups = _group_into_stacks(prepare_networks())
    with ThreadPoolExecutor(context.thread_count) as executor:
        for group in groups:
            yield from _train_stack(group, group[0].architecture, device, executor)

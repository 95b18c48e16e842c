"""The `pilot` and `aim` stages: run rounds of showers, and derive a shower plan from them."""

from collections.abc import Callable, Sequence

import numpy as np

from hepmill.config.pilots import NO_PILOT, ShowerPlan
from hepmill.config.selection import REGION_COLUMN, Selection
from hepmill.contracts.generation import PartonStatistics, read_parton_statistics
from hepmill.contracts.simulation import (
    ROUND_PREFIX,
    ImportancePilotInputs,
    ImportancePilotParameters,
    PilotInputs,
    PilotParameters,
    PilotResult,
)
from hepmill.events.delphes import read_batches
from hepmill.events.select import apply_selection
from hepmill.formats.features import Columns, read_features
from hepmill.formats.lhe import read_header
from hepmill.learn.examples import build_input_matrix
from hepmill.pilots.results import build_pilot_result
from hepmill.pilots.thinning import (
    PilotRound,
    build_exploration_plan,
    fit_influence_model,
    optimize_shower_plan,
)
from hepmill.simulate.cards import ShowerCommand, format_plan_card
from hepmill.simulate.shower import ShowerRunner
from hepmill.store.artifact import Artifact
from hepmill.store.context import TaskContext
from hepmill.store.filenames import FEATURES_FILE, INFLUENCE_FILE, SELECTION_CARD

MAX_INFLUENCE_ROWS = 200_000

type ImportanceFunction = Callable[[Columns], Sequence[np.ndarray | int]]
"""From the features of selected rows, each row's importance for each target."""


def run_pilot(context: TaskContext[PilotParameters, PilotInputs]) -> PilotResult:
    """Return the shower plan that is optimal for the selected cross sections of `context`."""
    runner = _RoundRunner(context)
    if read_header(context.scratch_directory / runner.get_command(0).events_path).matching:
        return build_pilot_result(NO_PILOT)  # matched events are showered once, and never thinned

    def get_region_masks(features: Columns) -> Sequence[np.ndarray | int]:
        return [features[REGION_COLUMN.format(name)] for name in runner.selection.regions] or [1]

    rounds: list[PilotRound] = []
    for index in range(len(runner.statistics)):
        plan = build_exploration_plan(rounds) if rounds else ShowerPlan()
        rounds.append(runner.run_round(index, plan, get_region_masks))
    return build_pilot_result(optimize_shower_plan(rounds, runner.statistics[-1]))


def run_importance_pilot(
    context: TaskContext[ImportancePilotParameters, ImportancePilotInputs],
) -> PilotResult:
    """Return the shower plan that is optimal for the significances among the inputs of `context`.

    It favours the events with the most influence on them, which are those with high scores.
    """
    parameters = context.parameters
    columns = read_features(context.inputs.features.directory / FEATURES_FILE)
    feature_names = sorted(columns.keys() - {"weight", "event_id"})
    squared_influences = _sum_squared_influences(
        context.inputs.inferences, parameters.source_index, len(columns["weight"])
    )[:MAX_INFLUENCE_ROWS]
    if not squared_influences.any():
        return build_pilot_result(NO_PILOT)
    training_matrix = build_input_matrix(feature_names, columns)[:MAX_INFLUENCE_ROWS]
    predict_influences = fit_influence_model(training_matrix, squared_influences)

    def compute_importances(features: Columns) -> list[np.ndarray]:
        return [predict_influences(build_input_matrix(feature_names, features))]

    plan = ShowerPlan.model_validate(parameters.plan.model_dump(), strict=False)
    runner = _RoundRunner(context)
    rounds = [
        runner.run_round(index, plan, compute_importances)
        for index in range(len(runner.statistics))
    ]
    return build_pilot_result(optimize_shower_plan(rounds, runner.statistics[-1]))


def _sum_squared_influences(
    inferences: Sequence[Artifact], source_index: int, row_count: int
) -> np.ndarray:
    """Return, for each of the `row_count` rows of a sample, the sum over `inferences`."""
    totals = np.zeros(row_count)
    for inference in inferences:
        if INFLUENCE_FILE in inference.files:
            with np.load(inference.directory / INFLUENCE_FILE) as arrays:
                is_in_sample = arrays["source"] == source_index
                totals[arrays["row"][is_in_sample]] += arrays["square"][is_in_sample]
    return totals


class _RoundRunner:
    """Showers the rounds of the pilot task `context`, and applies its selection."""

    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self._parameters: PilotParameters = context.parameters
        self._shower_runner = ShowerRunner(context)
        self.selection = Selection.model_validate_json(context.read_card(SELECTION_CARD))
        self.statistics: list[PartonStatistics] = [
            read_parton_statistics(artifact, self._parameters.part_name)
            for artifact in context.inputs.rounds
        ]

    def get_command(self, index: int) -> ShowerCommand:
        """Return the command of the round with `index`."""
        return ShowerCommand.from_argv(self._context.commands[f"{ROUND_PREFIX}{index}"])

    def run_round(
        self, index: int, plan: ShowerPlan, compute_importances: ImportanceFunction
    ) -> PilotRound:
        """Shower round `index` with `plan`, and score its rows with `compute_importances`."""
        directory = self._context.scratch_directory
        command = self.get_command(index)
        statistics = self.statistics[index]
        plan_card = format_plan_card(plan, self._parameters.detector_requirements)
        (directory / command.plan_card_path).write_text(plan_card)
        result = self._shower_runner.run_command(command, statistics)
        event_indices = []
        weights = []
        importances = []
        shower_counts = []
        for batch in read_batches(directory / command.output_path, self.selection):
            rows = apply_selection(batch, self.selection, np.random.default_rng(0))
            weighted_importances = [
                np.bincount(rows.entry_index, rows.weight * values, len(batch.event_index))
                for values in compute_importances(rows.features)
            ]
            event_indices.append(batch.event_index)
            weights.append(np.abs(batch.weight) / statistics.weight_sum)
            importances.append(np.transpose(weighted_importances / batch.weight))
            shower_counts.append(
                np.round(batch.parton_weight / batch.weight / batch.keep_probability)
            )
        assert command.features_path
        features = np.fromfile(directory / command.features_path, np.float32)
        return PilotRound(
            shower_features=features.reshape(result.stored_shower_count, -1),
            event_indices=np.concatenate(event_indices),
            weights=np.concatenate(weights),
            importances=np.concatenate(importances),
            shower_counts=np.concatenate(shower_counts),
        )

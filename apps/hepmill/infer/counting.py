"""Counting above a cross-validated threshold: each fold's is chosen on the other folds.

`docs/methods/statistics.md` gives the rules and the reasons.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from hepmill.contracts.inference import (
    CROSS_VALIDATED,
    InferParameters,
    SignificanceRow,
    StatisticsParameters,
)
from hepmill.infer.analysis import AnalysisContext
from hepmill.infer.estimate import (
    LUMINOSITY_FACTORS,
    SignificanceEstimate,
    add_yields,
    append_note,
    convert_finite,
    flag_mc_statistics,
)
from hepmill.infer.uncertainty import (
    MIN_BOOTSTRAP_VALUES,
    compute_relative_deviation,
    draw_bootstrap_weights,
)
from hepmill.infer.yields import (
    THRESHOLD_EFFICIENCIES,
    ThresholdYields,
    compute_figure_of_merit,
    find_threshold_indices,
    sum_folds,
)

LOOSEST_THRESHOLD = -1


class ThresholdChoice(NamedTuple):
    """Each fold's threshold index, and the effective background events that it was chosen on."""

    thresholds: np.ndarray
    effective_background_events: np.ndarray


class CountingAnalysis:
    """A one-bin counting experiment, above a cross-validated threshold or after fixed cuts."""

    protocol: ClassVar[str] = CROSS_VALIDATED

    def __init__(self, context: AnalysisContext) -> None:
        self._context = context
        self._evaluator = context.evaluator
        self._fold_count = context.statistics.fold_count
        self._yields = context.threshold_scan.sum_yields()

    @staticmethod
    def is_requested(parameters: InferParameters) -> bool:
        """Return whether `parameters` are of a method without `fit = true`."""
        return not parameters.is_fit

    def compute_estimates(self) -> list[SignificanceEstimate]:
        """Return one estimate for each systematic uncertainty."""
        context = self._context
        systematics = context.statistics.systematics
        bootstrap_z: Sequence[np.ndarray | None] = [None] * len(systematics)
        if not context.has_fixed_cuts:  # the bootstrap is for the choice of thresholds
            weights = draw_bootstrap_weights(
                context.dataset, context.sources, context.parameters.seed
            )
            bootstrap_z = context.threshold_scan.bootstrap_z(
                weights, self._compute_replica_z, systematics
            )
        return [
            replace(
                self._evaluate_systematic(systematic, replica_z),
                z_by_luminosity=[
                    self._compute_scaled_z(systematic, factor) for factor in LUMINOSITY_FACTORS
                ],
            )
            for systematic, replica_z in zip(systematics, bootstrap_z, strict=True)
        ]

    def _choose_thresholds(
        self,
        yields: ThresholdYields,
        systematic: float,
        *,
        luminosity_factor: float = 1,
        statistics: StatisticsParameters | None = None,
    ) -> ThresholdChoice | None:
        """Return each fold's best threshold, or None if a fold has none that meets `statistics`."""
        fold_count = self._fold_count
        # Each row of this matrix pools the other folds, and scales them to the full sample.
        pooling = (1 - np.eye(fold_count)) * fold_count / (fold_count - 1)
        if self._context.has_fixed_cuts:
            pooling = np.ones_like(pooling)
        expected = np.tensordot(pooling, yields.expected, 1)
        background_variance = np.tensordot(pooling, yields.variance, 1)[:, 1:]
        typical_variance = self._context.typical_event_yields[1:, None] ** 2
        unseen_variance = ((background_variance == 0) * typical_variance).sum(1)
        merit = compute_figure_of_merit(
            luminosity_factor * expected.swapaxes(0, 1),
            luminosity_factor**2 * background_variance.sum(1),
            luminosity_factor**2 * unseen_variance,
            systematic,
            statistics or self._context.statistics,
            self._evaluator.normalisation_uncertainties,
        )
        if not np.isfinite(merit.z).any(1).all():
            return None
        thresholds = merit.z.argmax(1)
        effective_events = merit.effective_background_events[np.arange(fold_count), thresholds]
        return ThresholdChoice(thresholds, effective_events)

    def _compute_replica_z(self, yields: ThresholdYields, systematic: float) -> float:
        """Return the approximate Z of the `yields` of one bootstrap replica."""
        choice = self._choose_thresholds(yields, systematic)
        # Dropping a replica that misses the minimum yields would understate the spread.
        thresholds = choice.thresholds if choice else np.full(self._fold_count, LOOSEST_THRESHOLD)
        expected = sum_folds(yields.expected, thresholds)
        return float(self._evaluator.approximate_z(expected, systematic))

    def _compute_scaled_z(self, systematic: float, luminosity_factor: float) -> float | None:
        """Return Z at `luminosity_factor` times the luminosity, with thresholds chosen for it."""
        choice = self._choose_thresholds(
            self._yields, systematic, luminosity_factor=luminosity_factor
        )
        if choice is None:
            return None
        expected = luminosity_factor * sum_folds(self._yields.expected, choice.thresholds)
        return self._evaluator.compute_counting_z(expected, systematic)

    def _compute_event_shortfall(self, systematic: float) -> float | None:
        """Return the factor of simulated events that the unconstrained best thresholds need.

        It is 1 if they meet `min_effective_events`, and None if none has enough background.
        """
        statistics = self._context.statistics
        unconstrained = statistics.model_copy(update={"min_effective_events": 0})
        choice = self._choose_thresholds(self._yields, systematic, statistics=unconstrained)
        if choice is None:
            return None
        fewest_events = choice.effective_background_events.min()
        return float(max(statistics.min_effective_events / fewest_events, 1))

    def _evaluate_systematic(
        self, systematic: float, replica_z: np.ndarray | None
    ) -> SignificanceEstimate:
        """Return the estimate at `systematic`. `replica_z` has the Z of each bootstrap replica."""
        context = self._context
        choice = self._choose_thresholds(self._yields, systematic)
        shortfall = self._compute_event_shortfall(systematic)
        row = SignificanceRow(protocol=self.protocol, systematic=systematic)
        if choice is None and not context.has_fixed_cuts:
            return SignificanceEstimate(_explain_missing_result(row, shortfall))

        thresholds = choice.thresholds if choice else np.zeros(self._fold_count, dtype=int)
        expected = sum_folds(self._yields.expected, thresholds)
        is_unstable = replica_z is not None and len(replica_z) < MIN_BOOTSTRAP_VALUES
        if choice is None or expected[1:].sum() <= 0 or is_unstable:
            row = add_yields(row, expected, sum_folds(self._yields.variance, thresholds))
            return SignificanceEstimate(_explain_missing_result(row, shortfall))

        row_thresholds = thresholds[context.scores.fold]
        passes = context.threshold_indices <= row_thresholds
        validation_indices = find_threshold_indices(context.scores.validation_efficiency)
        approximate_z = self._evaluator.approximate_z(expected, systematic)
        estimate = self._evaluator.evaluate_count(
            context.regions[0],
            passes,
            validation_indices <= row_thresholds,
            systematic,
            compute_relative_deviation(replica_z, approximate_z),
        )
        row = estimate.row
        if shortfall and shortfall > 1 and row.z:
            row = flag_mc_statistics(
                row.model_copy(update={"note": ""}),
                max(row.more_events_factor or 1, shortfall),
                "the minimum number of effective background events sets the threshold",
            )
        if not context.has_fixed_cuts:
            row = row.model_copy(
                update={
                    "signal_efficiency_thresholds": THRESHOLD_EFFICIENCIES[thresholds].tolist(),
                    "score_thresholds": self._find_score_thresholds(passes),
                }
            )
        return replace(estimate, row=row)

    def _find_score_thresholds(self, passes: np.ndarray) -> list[float | None]:
        """Return each fold's lowest raw score among the rows that `passes` marks."""
        scores = self._context.scores
        lowest_scores = np.full(self._fold_count, np.inf)
        np.minimum.at(lowest_scores, scores.fold[passes], scores.raw[passes])
        return list(map(convert_finite, lowest_scores))


def _explain_missing_result(row: SignificanceRow, shortfall: float | None) -> SignificanceRow:
    """Return `row` with the reason that it has no Z, given the `shortfall` of simulated events."""
    if shortfall is None:
        return append_note(row, "no threshold leaves enough expected background")
    return flag_mc_statistics(row, shortfall, "too few simulated background events pass")

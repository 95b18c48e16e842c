"""Counting above a test-split threshold, which is chosen on the events that it is reported on.

It overestimates Z, and serves only for comparison with published results obtained that way.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from hepmill.contracts.inference import TEST_SPLIT, InferParameters, ProtocolStep
from hepmill.infer.analysis import AnalysisContext
from hepmill.infer.estimate import (
    SignificanceEstimate,
    add_yields,
    convert_finite,
    create_missing_row,
)
from hepmill.infer.evaluation import Evaluator
from hepmill.infer.scores import SplitScores
from hepmill.infer.uncertainty import (
    MIN_BOOTSTRAP_VALUES,
    compute_relative_deviation,
    draw_bootstrap_weights,
)
from hepmill.infer.yields import (
    THRESHOLD_COUNT,
    THRESHOLD_EFFICIENCIES,
    ThresholdScan,
    ThresholdYields,
    find_threshold_indices,
    sum_folds,
)

NO_BACKGROUND_NOTE = "no simulated background event passes"
TEST_REGION = "tested"


@dataclass(frozen=True)
class _PooledYields:
    """Σw and Σw² above each threshold, as [sample, threshold]."""

    expected: np.ndarray
    variance: np.ndarray


class SingleSplitAnalysis:
    """A counting experiment on the test events of one split, scaled to the full samples."""

    protocol: ClassVar[str] = TEST_SPLIT

    def __init__(self, context: AnalysisContext) -> None:
        self._context = context
        dataset = context.dataset
        # Fixed cuts need no training, so all rows are test rows.
        split = context.test_split or SplitScores(
            np.ones(len(dataset.event_index), dtype=bool), context.scores.efficiency
        )
        self._totals = np.bincount(dataset.sample_index, context.row_yields, context.sample_count)
        self._threshold_indices = find_threshold_indices(split.efficiency)
        self._threshold_indices[~split.is_tested] = THRESHOLD_COUNT
        self._scan = ThresholdScan(
            dataset,
            context.row_yields,
            np.zeros_like(self._threshold_indices),
            self._threshold_indices,
            shape=(1, context.sample_count, THRESHOLD_COUNT),
        )
        self._yields = self._scan.sum_yields()
        self._evaluator = self._build_evaluator(split.is_tested)

    def _build_evaluator(self, is_tested: np.ndarray) -> Evaluator:
        """Return an evaluator in which the `is_tested` rows carry each sample's total weight."""
        context = self._context
        dataset = context.dataset
        test_totals = np.bincount(
            dataset.sample_index, context.row_yields * is_tested, context.sample_count
        )
        sample_factors = _compute_scale_factors(test_totals, self._totals)
        row_factors = sample_factors[dataset.sample_index] * is_tested
        test_fraction = is_tested.mean() if is_tested.any() else 1
        event_weight_fb = context.sources.event_weight_fb / test_fraction
        return replace(
            context.evaluator,
            dataset=replace(dataset, weight_fb=row_factors * dataset.weight_fb),
            sources=replace(context.sources, event_weight_fb=event_weight_fb),
            protocol=self.protocol,
            computes_limits=False,
        )

    @staticmethod
    def is_requested(parameters: InferParameters) -> bool:
        """Return whether `parameters` are of a counting method, with `paper_protocol = true`."""
        return parameters.statistics.includes_test_split and not parameters.is_fit

    def compute_estimates(self) -> list[SignificanceEstimate]:
        """Return one estimate for each systematic uncertainty."""
        context = self._context
        systematics = context.statistics.systematics
        weights = draw_bootstrap_weights(context.dataset, context.sources, context.parameters.seed)
        bootstrap_z = self._scan.bootstrap_z(weights, self._compute_replica_z, systematics)
        return [
            replace(
                self._evaluate_systematic(systematic, replica_z),
                protocol_steps=self._compute_protocol_steps(systematic),
            )
            for systematic, replica_z in zip(systematics, bootstrap_z, strict=True)
        ]

    def _choose_threshold(self, yields: _PooledYields, systematic: float) -> int:
        if self._context.has_fixed_cuts:
            return 0
        return _find_best_threshold(self._evaluator, yields, systematic)

    def _count_events(
        self, yields: ThresholdYields, systematic: float, totals: np.ndarray
    ) -> np.ndarray:
        """Return each sample's yield at the best threshold, with `yields` scaled to `totals`."""
        pooled = _pool_folds(yields, [0], totals)
        return pooled.expected[:, self._choose_threshold(pooled, systematic)]

    def _compute_replica_z(self, yields: ThresholdYields, systematic: float) -> float:
        """Return the approximate Z of the `yields` of one bootstrap replica."""
        expected = self._count_events(yields, systematic, self._totals)
        return float(self._evaluator.approximate_z(expected, systematic))

    def _evaluate_systematic(
        self, systematic: float, replica_z: np.ndarray
    ) -> SignificanceEstimate:
        """Return the estimate at `systematic`. `replica_z` has the Z of each bootstrap replica."""
        pooled = _pool_folds(self._yields, [0], self._totals)
        threshold = self._choose_threshold(pooled, systematic)
        expected = pooled.expected[:, threshold]
        if expected[1:].sum() <= 0 or len(replica_z) < MIN_BOOTSTRAP_VALUES:
            row = create_missing_row(self.protocol, systematic, NO_BACKGROUND_NOTE)
            return SignificanceEstimate(add_yields(row, expected, pooled.variance[:, threshold]))

        approximate_z = self._evaluator.approximate_z(expected, systematic)
        deviation = compute_relative_deviation(replica_z, approximate_z)
        passes = self._threshold_indices <= threshold
        row = self._evaluator.evaluate_count(TEST_REGION, passes, passes, systematic, deviation).row
        # A biased result is neither exported as a likelihood nor a target of `--precision`.
        row = row.model_copy(update={"bins": None, "variances": None})
        if not self._context.has_fixed_cuts:
            efficiency = float(THRESHOLD_EFFICIENCIES[threshold])
            row = row.model_copy(update={"signal_efficiency_thresholds": [efficiency]})
        return SignificanceEstimate(row)

    def _compute_protocol_steps(self, systematic: float) -> dict[ProtocolStep, float | None]:
        """Return Z at each step from the cross-validated threshold to a published result."""
        context = self._context
        steps: dict[ProtocolStep, float | None] = {}
        if context.test_split:
            fold_yields = context.threshold_scan.sum_yields()
            steps |= _relax_cross_validation(context.evaluator, fold_yields, systematic)
        if reference_selected_fb := context.parameters.reference_selected_fb:
            totals = context.parameters.luminosity_ifb * np.array(reference_selected_fb)
            expected = self._count_events(self._yields, systematic, totals)
            z = self._evaluator.compute_counting_z(expected, systematic)
            steps["reference_cross_sections"] = z
        return steps


def _compute_scale_factors(partial_totals: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return each sample's `totals` over its `partial_totals`, or 0 where the latter is 0."""
    return np.divide(totals, partial_totals, out=np.zeros(len(totals)), where=partial_totals != 0)


def _pool_folds(
    yields: ThresholdYields, folds: Sequence[int] | np.ndarray, totals: np.ndarray
) -> _PooledYields:
    """Sum `yields` over `folds` (indices or a mask), and scale each sample to its `totals`."""
    expected = yields.expected[folds].sum(0)
    variance = yields.variance[folds].sum(0)
    # The last threshold passes every row.
    factors = _compute_scale_factors(expected[:, -1], totals)[:, None]
    return _PooledYields(factors * expected, factors**2 * variance)


def _find_best_threshold(evaluator: Evaluator, yields: _PooledYields, systematic: float) -> int:
    """Return the index of the threshold with the largest Z, or of the loosest if none qualifies.

    As with unweighted events, a threshold must leave the weight of one background event, Σw² / Σw.
    """
    background = yields.expected[1:].sum(0)
    qualifies = background * background[-1] >= yields.variance[1:, -1].sum()
    z = np.where(qualifies, evaluator.approximate_z(yields.expected, systematic), np.nan)
    return int(np.nanargmax(z)) if np.isfinite(z).any() else len(z) - 1


def _relax_cross_validation(
    evaluator: Evaluator, yields: ThresholdYields, systematic: float
) -> dict[ProtocolStep, float | None]:
    """Return Z from the folds' `yields`, as each safeguard of the cross-validation is removed."""
    folds = np.arange(len(yields.expected))
    totals = yields.expected[:, :, -1].sum(0)

    def compute_best_z(pooled_folds: Sequence[int] | np.ndarray) -> float | None:
        pooled = _pool_folds(yields, pooled_folds, totals)
        threshold = _find_best_threshold(evaluator, pooled, systematic)
        return evaluator.compute_counting_z(pooled.expected[:, threshold], systematic)

    thresholds = [
        _find_best_threshold(evaluator, _pool_folds(yields, folds != fold, totals), systematic)
        for fold in folds
    ]
    cross_validated = sum_folds(yields.expected, np.array(thresholds))
    single_fold_z = np.array([compute_best_z([fold]) for fold in folds.tolist()], dtype=float)
    return {
        "no_floors": evaluator.compute_counting_z(cross_validated, systematic),
        "own_events": compute_best_z(folds),
        "one_fold": convert_finite(single_fold_z.mean()),
    }

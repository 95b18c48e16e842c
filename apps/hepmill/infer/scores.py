"""Out-of-fold scores, calibrated to signal efficiencies, since raw scores differ between models."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hepmill.config.expressions import Scope, parse_expression
from hepmill.contracts.inference import InferParameters
from hepmill.formats.dataset import Dataset

MEAN_CANDIDATE = "their mean"


@dataclass(frozen=True)
class RawScores:
    """The output of a `score` task, with one element for each row."""

    fold: np.ndarray
    test_score: np.ndarray  # from the model for which the row is in the test fold
    validation_score: np.ndarray  # from the model that the row validated
    is_in_test_split: np.ndarray | None = None
    test_split_score: np.ndarray | None = None


@dataclass(frozen=True)
class FoldScores:
    """Each row's fold, and its signal efficiency under two models that were not trained on it."""

    fold: np.ndarray
    efficiency: np.ndarray  # under the model for which the row is in the test fold
    validation_efficiency: np.ndarray  # under the model that the row validated
    raw: np.ndarray  # the score behind `efficiency`


@dataclass(frozen=True)
class SplitScores:
    """The test rows of a single split, and their signal efficiencies among those rows."""

    is_tested: np.ndarray
    efficiency: np.ndarray


def read_scores(path: Path) -> RawScores:
    """Read the scores file at `path`."""
    with np.load(path) as arrays:
        return RawScores(
            fold=arrays["fold"],
            test_score=arrays["raw"],
            validation_score=arrays["second"],
            is_in_test_split=arrays.get("tested"),
            test_split_score=arrays.get("test_scores"),
        )


def compute_signal_efficiency(
    scores: np.ndarray, signal_scores: np.ndarray, signal_weights: np.ndarray
) -> np.ndarray:
    """Return the fraction of |`signal_weights`| whose `signal_scores` reach each of `scores`."""
    if not signal_weights.any():
        return np.ones(len(scores))
    order = np.argsort(signal_scores, kind="stable")
    weight_below = np.r_[0, np.cumsum(np.abs(signal_weights[order]), dtype=float)]
    ranks = np.searchsorted(signal_scores[order], scores, "left")
    return 1 - weight_below[ranks] / weight_below[-1]


def calibrate_folds(dataset: Dataset, fold_count: int, scores: RawScores) -> FoldScores:
    """Calibrate each model's `scores` in each region, on the signal of its validation fold."""
    efficiency = np.zeros(len(scores.fold))
    validation_efficiency = np.zeros(len(scores.fold))
    for region_index in np.unique(dataset.region_index):
        region_rows = np.flatnonzero(dataset.region_index == region_index)
        region_folds = scores.fold[region_rows]
        for fold in range(fold_count):
            test_rows = region_rows[region_folds == fold]
            validation_rows = region_rows[region_folds == (fold + 1) % fold_count]
            signal_rows = validation_rows[dataset.sample_index[validation_rows] == 0]
            signal_scores = scores.validation_score[signal_rows]
            signal_weights = dataset.weight_fb[signal_rows]
            efficiency[test_rows] = compute_signal_efficiency(
                scores.test_score[test_rows], signal_scores, signal_weights
            )
            validation_efficiency[validation_rows] = compute_signal_efficiency(
                scores.validation_score[validation_rows], signal_scores, signal_weights
            )
    return FoldScores(
        scores.fold.astype(int), efficiency, validation_efficiency, scores.test_score.astype(float)
    )


def calibrate_candidates(
    dataset: Dataset, fold_count: int, scores_by_classifier: Mapping[str, RawScores]
) -> dict[str, FoldScores]:
    """Calibrate `scores_by_classifier`. If there are several, their mean is the first candidate."""
    candidates = dict(scores_by_classifier)
    if len(candidates) > 1:
        members = list(candidates.values())
        mean_scores = RawScores(
            fold=members[0].fold,
            test_score=np.mean([member.test_score for member in members], axis=0),
            validation_score=np.mean([member.validation_score for member in members], axis=0),
        )
        candidates = {MEAN_CANDIDATE: mean_scores} | candidates
    return {
        name: calibrate_folds(dataset, fold_count, scores) for name, scores in candidates.items()
    }


def calibrate_test_split(dataset: Dataset, scores: RawScores) -> SplitScores | None:
    """Calibrate the single split of `scores` on its test signal. Return None if there is none."""
    if scores.is_in_test_split is None or scores.test_split_score is None:
        return None
    is_test_signal = scores.is_in_test_split & dataset.is_signal
    efficiency = compute_signal_efficiency(
        scores.test_split_score,
        scores.test_split_score[is_test_signal],
        dataset.weight_fb[is_test_signal],
    )
    return SplitScores(scores.is_in_test_split, np.where(scores.is_in_test_split, efficiency, 1))


def score_fixed_cuts(dataset: Dataset, parameters: InferParameters) -> FoldScores:
    """Return signal efficiency 0 for the rows of `dataset` that pass `parameters.fixed_cuts`."""
    # A failing row passes only the loosest threshold. In a fit it must be in no bin at all.
    failing_efficiency = 2 if parameters.is_fit else 1
    efficiency = np.zeros(len(dataset.event_index))
    for cut in parameters.fixed_cuts or ():
        passes = parse_expression(cut).evaluate(Scope(dataset.columns | parameters.point_values))
        efficiency[~passes] = failing_efficiency
    fold = dataset.event_index % parameters.statistics.fold_count
    return FoldScores(fold, efficiency, efficiency, -efficiency)

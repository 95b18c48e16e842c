"""Learn from a pilot's rounds which showers to complete, and how often to shower an event.

The objective is the product of the CPU cost and the variance of the selected cross section.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np
import xgboost

from hepmill.config.pilots import NO_PILOT, Pilot, ShowerPlan, TreeNode
from hepmill.contracts.generation import PartonStatistics
from hepmill.pilots.costs import EARLY_SHOWER_COST, estimate_event_cost

MIN_KEEP_PROBABILITY = 0.03
# The candidates for the keep probability exp(exponent * score + offset), and for the showers.
SCORE_EXPONENTS = (0.5, 0.75, 1.0)
OFFSET_COUNT = 60
SHOWER_COUNTS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64])
# A tighter selection gains more from further showers, and a classifier's tail is tighter than the
# cuts that the pilot applies. So the largest count within this factor of the optimum is chosen.
OBJECTIVE_TOLERANCE = 1.05
MIN_SELECTED_SHOWERS = 20
FOLD_COUNT = 4
TREE_COUNT = 70
BOOSTER_PARAMETERS = {
    "objective": "reg:tweedie",
    "tweedie_variance_power": 1.3,
    "max_depth": 4,
    "eta": 0.12,
    "min_child_weight": 3,
    "lambda": 5,
    "max_delta_step": 2,
    "colsample_bynode": 0.6,
    "base_score": 1.0,
    "nthread": 1,
    "seed": 0,
}


@dataclass(frozen=True)
class PilotRound:
    """The completed showers of one round. Each array has one row for each shower."""

    shower_features: np.ndarray  # the early-shower features
    event_indices: np.ndarray  # of the parton-level events
    weights: np.ndarray  # they sum to about 1
    # A column for each target, such as the probability of selection in a region; 1-D once merged.
    importances: np.ndarray
    shower_counts: np.ndarray  # the showers that were started for the same event


def build_exploration_plan(rounds: list[PilotRound]) -> ShowerPlan:
    """Return a plan that completes about one shower per event, favouring those `rounds` select."""
    showers = _concatenate_rounds(_merge_targets(rounds))
    if np.count_nonzero(showers.importances) < MIN_SELECTED_SHOWERS:
        return ShowerPlan(repeats=True, showers=2)
    targets = np.sqrt(showers.importances)  # flatter, so that marginal showers contribute too
    booster = _fit_booster(showers.shower_features, targets / targets.mean())
    scores = _predict_scores(booster, showers.shower_features)
    offset = -float(np.quantile(scores[showers.importances > 0], 0.9))
    kept_fraction = np.average(_compute_keep_probabilities(scores, offset), weights=showers.weights)
    return ShowerPlan(
        repeats=True,
        showers=max(1 / kept_fraction, 2),
        floor=MIN_KEEP_PROBABILITY,
        offset=offset,
        trees=_export_trees(booster, 1),
    )


def optimize_shower_plan(rounds: list[PilotRound], statistics: PartonStatistics) -> Pilot:
    """Return the plan with the lowest objective, from `rounds` of LHE files with `statistics`."""
    rounds = _merge_targets(rounds)
    showers = _concatenate_rounds(rounds)
    if (
        np.count_nonzero(showers.importances) < MIN_SELECTED_SHOWERS
        or len(np.unique(showers.event_indices)) < FOLD_COUNT
    ):
        return NO_PILOT
    objective = _Objective(rounds, showers, statistics)
    targets = showers.importances / showers.importances.mean()
    scores = _predict_out_of_fold(showers, targets)

    def evaluate_candidate(candidate: _CandidatePlan) -> float:
        return objective.optimize_shower_count(candidate.compute_probabilities(scores)).objective

    best = min(_list_candidates(scores), key=evaluate_candidate)
    keep_probabilities = best.compute_probabilities(scores)
    thinned = objective.optimize_shower_count(keep_probabilities)
    unthinned = objective.optimize_shower_count(np.ones(len(scores)))
    plan = ShowerPlan(
        showers=thinned.shower_count,
        floor=MIN_KEEP_PROBABILITY,
        offset=round(best.offset, 3),
        trees=_export_trees(_fit_booster(showers.shower_features, targets), best.exponent),
    )
    return Pilot(
        plan=plan,
        showers_if_unthinned=unthinned.shower_count,
        kept_fraction=round(objective.weights @ keep_probabilities, 3),
        thinning_precision=round(thinned.thinning_precision, 3),
    )


def fit_influence_model(
    features: np.ndarray, squared_influences: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Fit `squared_influences` to `features`, and return a predictor of the RMS influence."""
    booster = _fit_booster(features, squared_influences / squared_influences.mean())

    def predict_influences(rows: np.ndarray) -> np.ndarray:
        return np.exp(_predict_scores(booster, rows) / 2) if len(rows) else np.zeros(0)

    return predict_influences


class _CandidatePlan(NamedTuple):
    """One mapping from a shower's score to its keep probability."""

    exponent: float
    offset: float

    def compute_probabilities(self, scores: np.ndarray) -> np.ndarray:
        return _compute_keep_probabilities(self.exponent * scores, self.offset)


class _Optimum(NamedTuple):
    """The best number of showers per event, for given keep probabilities."""

    objective: float
    shower_count: float
    thinning_precision: float  # the variance without thinning, over that with it


class _Objective:
    """The cost × variance of a plan, estimated from `rounds` and their concatenated `showers`."""

    def __init__(
        self, rounds: list[PilotRound], showers: PilotRound, statistics: PartonStatistics
    ) -> None:
        self.weights = showers.weights / showers.weights.sum()
        self._event_cost = estimate_event_cost(statistics)
        self._importances = showers.importances
        self._second_moment = self.weights @ self._importances**2
        # The first round showers each event once, so it has no pairs.
        pair_moments = [_estimate_pair_moment(item, statistics.event_count) for item in rounds[1:]]
        squared_mean = (self.weights @ self._importances) ** 2
        self._shared_moment = np.clip(np.mean(pair_moments), squared_mean, self._second_moment)

    def optimize_shower_count(self, keep_probabilities: np.ndarray) -> _Optimum:
        """Return the best of `SHOWER_COUNTS`, for showers with `keep_probabilities`."""
        shared = self._shared_moment
        kept_fraction = self.weights @ keep_probabilities
        shower_cost = EARLY_SHOWER_COST + (1 - EARLY_SHOWER_COST) * kept_fraction
        thinned_moment = self.weights @ (self._importances**2 / keep_probabilities)
        variances = shared + (thinned_moment - shared) / SHOWER_COUNTS
        objectives = (self._event_cost + SHOWER_COUNTS * shower_cost) * variances
        index = np.flatnonzero(objectives <= OBJECTIVE_TOLERANCE * objectives.min())[-1]
        unthinned_variance = shared + (self._second_moment - shared) / SHOWER_COUNTS[index]
        return _Optimum(
            objective=objectives.min(),
            shower_count=float(SHOWER_COUNTS[index]),
            thinning_precision=unthinned_variance / variances[index],
        )


def _estimate_pair_moment(showers: PilotRound, event_count: int) -> float:
    """Return the second moment that no number of showers removes, from pairs of one event."""
    contributions = showers.weights * showers.importances
    event_sums = np.bincount(showers.event_indices, contributions)
    sibling_sums = event_sums[showers.event_indices] - contributions
    pair_corrections = showers.shower_counts / np.maximum(showers.shower_counts - 1, 1)
    return float(event_count * (contributions * sibling_sums) @ pair_corrections)


def _merge_targets(rounds: list[PilotRound]) -> list[PilotRound]:
    """Return `rounds` with one importance for each shower.

    Each target's variance is divided by its yield, as for Poisson data. Otherwise a loose region
    would receive all the showers.
    """
    yields = sum(item.weights @ item.importances for item in rounds)
    factors = np.divide(np.max(yields), yields, out=np.zeros_like(yields), where=yields != 0)
    return [replace(item, importances=np.sqrt(item.importances**2 @ factors)) for item in rounds]


def _concatenate_rounds(rounds: list[PilotRound]) -> PilotRound:
    names = [field.name for field in fields(PilotRound)]
    return PilotRound(
        **{name: np.concatenate([getattr(item, name) for item in rounds]) for name in names}
    )


def _fit_booster(features: np.ndarray, targets: np.ndarray) -> xgboost.Booster:
    """Fit log E[`targets` | `features`]. Thinning depends only on those, so no weights enter."""
    return xgboost.train(BOOSTER_PARAMETERS, xgboost.DMatrix(features, targets), TREE_COUNT)


def _predict_scores(booster: xgboost.Booster, features: np.ndarray) -> np.ndarray:
    return booster.inplace_predict(features, predict_type="margin").astype(float)


def _predict_out_of_fold(showers: PilotRound, targets: np.ndarray) -> np.ndarray:
    """Return cross-validated scores; training scores would overstate the gain from thinning."""
    scores = np.zeros(len(targets))
    for fold in range(FOLD_COUNT):
        test_mask = showers.event_indices % FOLD_COUNT == fold
        booster = _fit_booster(showers.shower_features[~test_mask], targets[~test_mask])
        scores[test_mask] = _predict_scores(booster, showers.shower_features[test_mask])
    return scores


def _list_candidates(scores: np.ndarray) -> list[_CandidatePlan]:
    candidates = []
    for exponent in SCORE_EXPONENTS:
        scaled_scores = exponent * scores
        offsets = -np.linspace(scaled_scores.max(), scaled_scores.min(), OFFSET_COUNT)
        candidates += [_CandidatePlan(exponent, offset) for offset in offsets]
    return candidates


def _compute_keep_probabilities(scores: np.ndarray, offset: float) -> np.ndarray:
    return np.clip(np.exp(scores + offset), MIN_KEEP_PROBABILITY, 1)


def _export_trees(booster: xgboost.Booster, exponent: float) -> list[list[TreeNode]]:
    """Return the trees of `booster`, rounded, with their leaf scores multiplied by `exponent`."""
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    keys = ("split_indices", "split_conditions", "left_children", "right_children")
    trees = []
    for tree in model["trees"]:
        nodes: list[TreeNode] = []
        for feature_index, value, left, right in zip(*(tree[key] for key in keys), strict=True):
            if left >= 0:
                nodes.append((feature_index, float(f"{value:.4g}"), left, right))
            else:
                nodes.append((-1, round(exponent * value, 3), 0, 0))
        trees.append(nodes)
    return trees

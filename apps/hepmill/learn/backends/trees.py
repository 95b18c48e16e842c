"""Boosted trees, with hyper-parameters tuned by successive halving: `kind = "xgboost"`."""

from __future__ import annotations

import functools
import json
import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from hepmill.contracts.training import ClassifierParameters, ClassifierSummary, LearningCurve
from hepmill.learn.backends.base import (
    ClassifierBackend,
    CostEstimate,
    Duration,
    FittedClassifier,
    TrainingContext,
    TrainingProblem,
    Workload,
)
from hepmill.learn.devices import resolve_device
from hepmill.learn.diagnostics import CURVE_ROWS_PER_CLASS
from hepmill.learn.examples import WeightedExamples

if TYPE_CHECKING:
    import xgboost

TREES_FILE = "trees.json"
# Each hyper-parameter is drawn log-uniformly from its range.
HYPER_PARAMETER_RANGES = {
    "learning_rate": (0.05, 0.2),
    "max_depth": (3, 8),
    "min_child_weight": (1, 30),
    "subsample": (0.6, 1),
    "colsample_bytree": (0.5, 1),
    "gamma": (0.01, 2),
    "reg_alpha": (0.01, 3),
    "reg_lambda": (1, 50),
}
BIN_COUNT = 128
FIXED_OPTIONS = {
    "objective": "binary:logistic",
    "eval_metric": "auc",
    "tree_method": "hist",
    "nthread": 1,
    "max_bin": BIN_COUNT,
    "base_score": 0.5,
}
# A round's length is trees × learning rate, so that all candidates are equally far in training.
ROUND_LENGTHS = (3, 8)
KEPT_FRACTION_PER_ROUND = 1 / 3
CURVE_POINT_COUNT = 10

CPU_SEARCH_SECONDS_PER_ROW = 1.5e-4
CPU_SCORING_SECONDS_PER_ROW = 5e-6
# On a GPU both are bound by latency, not by the number of rows.
GPU_SEARCH_SECONDS = 5
GPU_SCORING_SECONDS = 3


class TreesParameters(ClassifierParameters):
    """The size of the hyper-parameter search and the limits of boosting."""

    candidate_count: int = Field(alias="candidates")
    max_trees: int
    early_stopping_rounds: int = Field(alias="patience")


@dataclass(frozen=True)
class BoostedTrees:
    """An XGBoost model that scores on `device`."""

    booster: xgboost.Booster
    device: str = "cpu"
    learning_curve: LearningCurve = field(default_factory=LearningCurve)

    def score(self, inputs: np.ndarray) -> np.ndarray:
        """Return the logit of each row of `inputs`."""
        import xgboost

        if self.device == "gpu":  # in-place prediction takes only rows that are on the device
            return self.booster.predict(xgboost.DMatrix(inputs), output_margin=True)
        return self.booster.inplace_predict(inputs, predict_type="margin")

    def save(self, directory: Path) -> None:
        """Write the model to `directory` in XGBoost's JSON format."""
        self.booster.save_model(directory / TREES_FILE)

    def summarise(self, test_examples: WeightedExamples, seed: int) -> ClassifierSummary:
        """Return the gains and hyper-parameters, which need neither `test_examples` nor `seed`."""
        booster = self.booster
        gains: dict[str, Any] = booster.get_score(importance_type="gain")
        return ClassifierSummary(
            importance=[gains.get(f"f{index}", 0.0) for index in range(booster.num_features())],
            importance_kind="gain",
            device=self.device,
            tree_count=booster.num_boosted_rounds(),
            learning_curve=self.learning_curve,
            hyper_parameters={
                name: float(booster.attr(name) or "nan") for name in HYPER_PARAMETER_RANGES
            },
        )


def _get_booster_device(booster: xgboost.Booster) -> str:
    settings = json.loads(booster.save_config())["learner"]["generic_param"]
    return "gpu" if settings["device"].startswith("cuda") else "cpu"


@functools.cache
def is_gpu_available() -> bool:
    """Train one tree on the GPU: without a usable one, XGBoost only warns and uses the CPU."""
    import xgboost

    try:
        with warnings.catch_warnings(action="ignore"):
            booster = xgboost.train({"device": "cuda"}, xgboost.DMatrix(np.eye(2), [0, 1]), 1)
    except xgboost.core.XGBoostError:
        return False
    return _get_booster_device(booster) == "gpu"


def _draw_hyper_parameters(rng: np.random.Generator) -> dict[str, float]:
    values = {
        name: math.exp(rng.uniform(*np.log(limits)))
        for name, limits in HYPER_PARAMETER_RANGES.items()
    }
    return values | {"max_depth": round(values["max_depth"])}


def _build_matrix(
    examples: WeightedExamples, reference: xgboost.DMatrix | None = None
) -> xgboost.DMatrix:
    """Bin `examples`, with the bin edges of `reference` if that is given."""
    import xgboost

    return xgboost.QuantileDMatrix(
        examples.inputs,
        label=examples.is_signal,
        weight=examples.weight,
        max_bin=BIN_COUNT,
        nthread=1,
        ref=reference,
    )


@dataclass(frozen=True)
class _Candidate:
    """One set of hyper-parameters and its partly trained model."""

    options: dict[str, Any]
    booster: xgboost.Booster


class _HalvingSearch:
    """The successive-halving search for one `problem`."""

    def __init__(self, parameters: TreesParameters, problem: TrainingProblem, device: str) -> None:
        self.parameters = parameters
        self.problem = problem
        self.device = device
        self.training_matrix = _build_matrix(problem.training)
        self.validation_matrix = _build_matrix(problem.validation, self.training_matrix)

    def find_best_booster(self) -> xgboost.Booster:
        """Return the fully trained model with the highest validation AUC."""
        candidates = self._draw_candidates()
        for round_length in ROUND_LENGTHS:
            for candidate in candidates:
                self._train_round(candidate, round_length)
            kept_count = math.ceil(KEPT_FRACTION_PER_ROUND * len(candidates))
            candidates = sorted(candidates, key=self._compute_auc, reverse=True)[:kept_count]
        finalists = [self._train_until_stopped(candidate) for candidate in candidates]
        return max(finalists, key=self._compute_auc).booster

    def _draw_candidates(self) -> list[_Candidate]:
        import xgboost

        rng = np.random.default_rng(self.problem.seed)
        device = "cuda" if self.device == "gpu" else "cpu"
        common_options = FIXED_OPTIONS | {"seed": self.problem.seed, "device": device}
        candidates = []
        for _ in range(self.parameters.candidate_count):
            options = common_options | _draw_hyper_parameters(rng)
            candidates.append(_Candidate(options, xgboost.Booster(options, [self.training_matrix])))
        return candidates

    def _train_round(self, candidate: _Candidate, round_length: float) -> None:
        tree_count = round(round_length / candidate.options["learning_rate"])
        tree_count = min(tree_count, self.parameters.max_trees - 1)
        for tree_index in range(candidate.booster.num_boosted_rounds(), tree_count):
            candidate.booster.update(self.training_matrix, tree_index)

    def _train_until_stopped(self, candidate: _Candidate) -> _Candidate:
        import xgboost

        early_stopping = xgboost.callback.EarlyStopping(
            rounds=self.parameters.early_stopping_rounds, maximize=True, save_best=True
        )
        booster = xgboost.train(
            candidate.options,
            self.training_matrix,
            self.parameters.max_trees - candidate.booster.num_boosted_rounds(),
            evals=[(self.validation_matrix, "validation")],
            verbose_eval=False,
            xgb_model=candidate.booster,
            callbacks=[early_stopping],
        )
        booster.set_attr(**{name: candidate.options[name] for name in HYPER_PARAMETER_RANGES})
        return _Candidate(candidate.options, booster)

    def _compute_auc(self, candidate: _Candidate) -> float:
        validation = self.problem.validation
        if self.device == "gpu":
            scores = candidate.booster.predict(self.validation_matrix, output_margin=True)
        else:
            scores = BoostedTrees(candidate.booster).score(validation.inputs)
        return validation.compute_auc(scores)


def _fit_trees(parameters: TreesParameters, problem: TrainingProblem, device: str) -> BoostedTrees:
    booster = _HalvingSearch(parameters, problem, device).find_best_booster()
    actual_device = _get_booster_device(booster)
    evaluation_sets = problem.training.subsample_rows(CURVE_ROWS_PER_CLASS), problem.validation
    tree_counts = np.geomspace(1, booster.num_boosted_rounds(), CURVE_POINT_COUNT).round()
    curve = LearningCurve(unit="Trees")
    for tree_count in map(int, np.unique(tree_counts)):
        truncated = BoostedTrees(booster[:tree_count], actual_device)
        training_auc, validation_auc = (
            examples.compute_auc(truncated.score(examples.inputs)) for examples in evaluation_sets
        )
        curve = curve.add_step(tree_count, training_auc, validation_auc)
    return BoostedTrees(booster, actual_device, curve)


class TreesBackend(ClassifierBackend[TreesParameters]):
    """XGBoost, on the CPU or a GPU."""

    parameters_type = TreesParameters
    libraries = ("xgboost",)
    typical_training_seconds = 3
    can_use_gpu = True

    def probe_gpu(self) -> dict[str, bool]:
        """Return whether XGBoost can use the GPU."""
        return {"XGBoost": is_gpu_available()}

    def estimate_cost(self, parameters: TreesParameters, workload: Workload) -> CostEstimate:
        """Return the cost of `workload`, measured with the default `parameters`."""
        row_count = workload.signal_row_count + workload.background_row_count
        scoring_seconds = CPU_SCORING_SECONDS_PER_ROW * workload.scored_row_count
        return CostEstimate(
            training=Duration(CPU_SEARCH_SECONDS_PER_ROW * row_count, GPU_SEARCH_SECONDS),
            scoring=Duration(scoring_seconds, GPU_SCORING_SECONDS),
        )

    def fit_many(
        self,
        parameters: TreesParameters,
        problems: Iterable[TrainingProblem],
        context: TrainingContext,
    ) -> Iterator[tuple[int, BoostedTrees]]:
        """Run one search with `parameters` for each of `problems`, on `context.device`."""
        for index, problem in enumerate(problems):
            device = resolve_device(context.device, "XGBoost", is_gpu_available)
            yield index, _fit_trees(parameters, problem, device)

    def load(
        self, directory: Path, device: str = "cpu", template: FittedClassifier | None = None
    ) -> BoostedTrees:
        """Read the trees in `directory`, to score on `device`."""
        import xgboost

        booster = xgboost.Booster(model_file=directory / TREES_FILE)
        device = resolve_device(device, "XGBoost", is_gpu_available)
        if device == "gpu":
            booster.set_param("device", "cuda")
        return BoostedTrees(booster, device)

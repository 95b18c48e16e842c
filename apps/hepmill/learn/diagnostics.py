"""Diagnostics of a fitted classifier: its score distributions and the importance of its inputs."""

import math
from collections.abc import Callable

import numpy as np

from hepmill.contracts.training import ScoreDistribution
from hepmill.learn.examples import WeightedExamples
from hepmill.physics.roc import compute_roc_auc, compute_score_histogram

ScoreFunction = Callable[[np.ndarray], np.ndarray]

CURVE_ROWS_PER_CLASS = 1000  # of the training set, for a learning curve
DISTRIBUTION_ROWS_PER_CLASS = 5000
MAX_PERMUTATION_ROWS = 4000
PERMUTED_COLUMNS_PER_CALL = 20  # few large calls suit a GPU
PERMUTATION_IMPORTANCE = "AUC lost by permutation"


def compute_score_distribution(
    score: ScoreFunction, examples: WeightedExamples
) -> ScoreDistribution:
    """Return the AUC and the histograms of `score` on a subsample of `examples`.

    A difference between the training and the test set reveals overtraining.
    """
    subsample = examples.subsample_rows(DISTRIBUTION_ROWS_PER_CLASS)
    scores = score(subsample.inputs)
    histograms = []
    for is_in_class in (subsample.is_signal, ~subsample.is_signal):
        weights = subsample.weight * is_in_class
        histogram = compute_score_histogram(scores, weights / weights.sum())
        histograms.append(histogram.round(6).tolist())
    return ScoreDistribution(auc=subsample.compute_auc(scores), histograms=histograms)


def compute_permutation_importance(
    score: ScoreFunction, examples: WeightedExamples, seed: int
) -> list[float]:
    """Return the AUC that `score` loses on `examples` when each input is permuted with `seed`."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(examples.row_count)[:MAX_PERMUTATION_ROWS]
    inputs = examples.inputs[rows]
    is_signal = examples.is_signal[rows]
    weights = examples.weight[rows]
    permuted_inputs = inputs[rng.permutation(len(rows))]
    input_count = inputs.shape[1]

    def compute_permuted_aucs(columns: np.ndarray) -> list[float]:
        """Score one copy of `inputs` for each of `columns`, with that column permuted."""
        copies = np.repeat(inputs[None], len(columns), axis=0)
        copies[np.arange(len(columns)), :, columns] = permuted_inputs[:, columns].T
        all_scores = score(copies.reshape(-1, input_count)).reshape(len(columns), -1)
        return [compute_roc_auc(scores, is_signal, weights) for scores in all_scores]

    call_count = math.ceil(input_count / PERMUTED_COLUMNS_PER_CALL)
    column_groups = np.array_split(np.arange(input_count), call_count)
    permuted_aucs = np.concatenate([compute_permuted_aucs(columns) for columns in column_groups])
    losses = compute_roc_auc(score(inputs), is_signal, weights) - permuted_aucs
    return np.nan_to_num(losses).tolist()

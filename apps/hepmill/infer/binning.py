"""The optimal bin edges of one score in one region, by dynamic programming."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hepmill.infer.analysis import AnalysisContext
from hepmill.infer.scores import FoldScores
from hepmill.infer.yields import THRESHOLD_COUNT, compute_figure_of_merit, find_threshold_indices

# Edge `e` lies above the rows whose threshold index is less than `e`.
EDGE_COUNT = THRESHOLD_COUNT + 1


@dataclass(frozen=True)
class Binning:
    """Bins that cover a region."""

    merit: float  # the sum of the bins' Z²
    edges: np.ndarray  # the index of each bin's upper edge


class BinOptimiser:
    """Cumulative yields of one region, from which each fold's bins are chosen."""

    def __init__(self, context: AnalysisContext, scores: FoldScores, rows: np.ndarray) -> None:
        """Accumulate the `rows` of the dataset of `context`, ordered by `scores`."""
        self._context = context
        edge_index = find_threshold_indices(scores.efficiency[rows]) + 1
        is_binned = edge_index < EDGE_COUNT
        rows = rows[is_binned]
        edge_index = edge_index[is_binned]
        row_folds = context.scores.fold[rows]
        sample_index = context.dataset.sample_index[rows]
        event_index = context.dataset.event_index[rows]
        weight = context.row_yields[rows]

        fold_count = context.statistics.fold_count
        shape = (fold_count, context.sample_count, EDGE_COUNT)
        cell_index = np.ravel_multi_index((row_folds, sample_index, edge_index), shape)
        self._expected = np.bincount(cell_index, weight, np.prod(shape)).reshape(shape).cumsum(2)
        self._row_counts = (
            np.bincount(cell_index, weight != 0, np.prod(shape)).reshape(shape).cumsum(2)
        )
        # An event's rows can lie in several bins, so a bin's variance needs all their products.
        self._covariance = np.zeros((fold_count, EDGE_COUNT, EDGE_COUNT))
        for fold in range(fold_count):
            is_included = (row_folds == fold) & (sample_index > 0)
            event_weights = sparse.csr_array(
                (weight[is_included], (event_index[is_included], edge_index[is_included])),
                shape=(event_index.max(initial=0) + 1, EDGE_COUNT),
            )
            products = (event_weights.T @ event_weights).toarray()
            self._covariance[fold] = products.cumsum(0).cumsum(1)

    def _compute_bin_merits(self, fold: int, systematic: float) -> np.ndarray:
        """Return Z² as [lower edge, upper edge], or −∞ for a bin below the minimum yields."""
        context = self._context
        fold_count = context.statistics.fold_count
        # Fixed cuts have no choice to bias, so the minimum yields apply to all folds together.
        is_pooled = (np.arange(fold_count) != fold) | context.has_fixed_cuts
        scale = fold_count / is_pooled.sum()
        expected = scale * self._expected[is_pooled].sum(0)
        covariance = scale * self._covariance[is_pooled].sum(0)
        variance = np.add.outer(covariance.diagonal(), covariance.diagonal()) - 2 * covariance
        is_unseen = _subtract_edges(self._row_counts[is_pooled, 1:].sum(0)) == 0
        unseen_variance = np.tensordot(context.typical_event_yields[1:] ** 2, is_unseen, 1)
        z = compute_figure_of_merit(
            _subtract_edges(expected),
            variance,
            unseen_variance,
            systematic,
            context.statistics,
            context.evaluator.normalisation_uncertainties,
        ).z
        return np.where(np.triu(np.isfinite(z), 1), z**2, -np.inf)

    def find_best_binnings(self, fold: int, systematic: float) -> list[Binning]:
        """Return `fold`'s best binning with one bin, two bins and so on, while any qualifies."""
        bin_merits = self._compute_bin_merits(fold, systematic)
        max_bin_count = self._context.statistics.max_bin_count
        binnings: list[Binning] = []
        best_merits = bin_merits[0]  # of the bins up to each edge
        best_lower_edges: list[np.ndarray] = []  # of each further bin, by its upper edge
        while len(binnings) < max_bin_count and np.isfinite(best_merits[-1]):
            edges = [EDGE_COUNT - 1]
            for lower_edges in reversed(best_lower_edges):
                edges.insert(0, lower_edges[edges[0]])
            binnings.append(Binning(best_merits[-1], np.array(edges)))
            extended_merits = best_merits[:, None] + bin_merits
            best_merits = extended_merits.max(0)
            best_lower_edges.append(extended_merits.argmax(0))
        return binnings


def _subtract_edges(cumulative: np.ndarray) -> np.ndarray:
    """Return the differences of `cumulative`, which is [..., edge], as [..., lower, upper]."""
    return cumulative[..., None, :] - cumulative[..., :, None]

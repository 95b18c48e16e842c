"""The weighted, class-balanced rows that a classifier is trained and evaluated on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hepmill.config.expressions import Scope, parse_expression
from hepmill.formats.dataset import Dataset
from hepmill.physics.roc import compute_roc_auc
from hepmill.physics.sampling import thin_weights
from hepmill.physics.weights import WeightSums

# Rows far below the typical weight add no information, and cost as much as the others.
ROWS_PER_EFFECTIVE_ROW = 2.5
MIN_EXAMPLES_PER_CLASS = 1000
MAX_EXAMPLES_PER_CLASS = 500_000
MIN_EXAMPLES_PER_POINT = 50  # of a scan on which one parameterised model trains
MIN_EVENTS_PER_CLASS = 3  # parton-level events, in each of the training, validation and test sets

PointValues = Mapping[str, float]  # the scanned parameters of one signal point


class TooFewEventsError(Exception):
    """A class has too few events, or no region has both signal and background."""


@dataclass(frozen=True)
class WeightedExamples:
    """Rows of classifier inputs, with their labels and positive weights."""

    inputs: np.ndarray  # [row, input]
    is_signal: np.ndarray
    weight: np.ndarray  # 1 on average, with the same total in both classes

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of all `parts`, each of which gets the same total weight."""
        weight = np.concatenate([part.weight / part.weight.sum() for part in parts])
        return cls(
            np.concatenate([part.inputs for part in parts]),
            np.concatenate([part.is_signal for part in parts]),
            weight / weight.mean(),
        )

    @property
    def row_count(self) -> int:
        """The number of rows of both classes."""
        return len(self.weight)

    def compute_auc(self, scores: np.ndarray) -> float:
        """Return the weighted area under the ROC curve of `scores`, one for each row."""
        return compute_roc_auc(scores, self.is_signal, self.weight)

    def draw_rows(
        self,
        max_rows_per_class: int,
        rng: np.random.Generator,
        sampling_factors: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and new weights of at most `max_rows_per_class` rows per class.

        `rng` draws rows in proportion to weight times `sampling_factors`. The new weights undo
        those factors, so that weighted sums keep their expectation.
        """
        if sampling_factors is None:
            sampling_factors = np.ones(self.row_count)
        priorities = self.weight * sampling_factors
        kept_rows = []
        kept_priorities = []
        for class_rows in (np.flatnonzero(self.is_signal), np.flatnonzero(~self.is_signal)):
            kept, new_priorities = thin_weights(priorities[class_rows], max_rows_per_class, rng)
            kept_rows.append(class_rows[kept])
            kept_priorities.append(new_priorities)
        rows = np.concatenate(kept_rows)
        weight = np.concatenate(kept_priorities) / sampling_factors[rows]
        return rows, (weight / weight.mean()).astype(np.float32)

    def subsample_rows(self, max_rows_per_class: int) -> Self:
        """Return a weighted subsample of at most `max_rows_per_class` rows per class (seed 0)."""
        rows, weight = self.draw_rows(max_rows_per_class, np.random.default_rng(0))
        return type(self)(self.inputs[rows], self.is_signal[rows], weight)


def build_input_matrix(expressions: Sequence[str], columns: Mapping[str, Any]) -> np.ndarray:
    """Return `expressions` of `columns` as a float32 [row, input] matrix, with NaN for infinity."""
    scope = Scope(columns)
    values = [np.asarray(parse_expression(text).evaluate(scope)) for text in expressions]
    matrix = np.stack(np.broadcast_arrays(*values), axis=-1).astype(np.float32)
    return np.where(np.isfinite(matrix), matrix, np.float32("nan"))


def compute_example_limit(effective_row_count: float) -> int:
    """Return the maximum number of examples drawn from a class with `effective_row_count`."""
    row_count = round(ROWS_PER_EFFECTIVE_ROW * effective_row_count)
    return min(max(row_count, MIN_EXAMPLES_PER_CLASS), MAX_EXAMPLES_PER_CLASS)


def _thin_class(
    dataset: Dataset, rows: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a subset of `rows` and its positive weights, sized by the effective row count."""
    weights = np.abs(dataset.weight_fb[rows])
    sources = dataset.source_index[rows]
    # A few heavy rows of one sample must not reduce the rows kept from a well simulated one.
    subsets = [weights, *(weights[sources == source] for source in np.unique(sources))]
    effective_count = max(WeightSums.from_weights(subset).effective_count for subset in subsets)
    limit = compute_example_limit(effective_count)
    limit = min(limit, MAX_EXAMPLES_PER_CLASS // dataset.signal_count)
    kept, kept_weights = thin_weights(weights, max(limit, MIN_EXAMPLES_PER_POINT), rng)
    return rows[kept], kept_weights


def _draw_balanced_rows(
    dataset: Dataset, class_rows: Sequence[np.ndarray], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return rows and weights from the signal's and the background's `class_rows`.

    The two classes have the same total weight in each region.
    """
    kept_rows = []
    kept_weights = []
    for region in np.unique(dataset.region_index[np.concatenate(class_rows)]):
        thinned_classes = []
        for rows in class_rows:
            is_usable = (dataset.region_index[rows] == region) & (dataset.weight_fb[rows] != 0)
            thinned_classes.append(_thin_class(dataset, rows[is_usable], rng))
        # The smaller class limits what can be learned from a region.
        region_weight = min(len(rows) for rows, _ in thinned_classes)
        if not region_weight:
            continue
        for rows, weights in thinned_classes:
            kept_rows.append(rows)
            kept_weights.append(region_weight * weights / weights.sum())
    if not kept_rows:
        raise TooFewEventsError
    weights = np.concatenate(kept_weights)
    return np.concatenate(kept_rows), (weights / weights.mean()).astype(np.float32)


def draw_point_examples(
    dataset: Dataset,
    expressions: Sequence[str],
    points: Sequence[PointValues],
    row_mask: np.ndarray,
    rng: np.random.Generator,
) -> WeightedExamples:
    """Draw with `rng` examples of `expressions` from the rows of `dataset` in `row_mask`.

    The signal of each of `points` is paired with a separate draw of the background, which is given
    that point's parameter values. Weights enter by their magnitude.
    """
    for is_in_class in (dataset.is_signal, ~dataset.is_signal):
        event_count = np.count_nonzero(np.bincount(dataset.event_index[is_in_class & row_mask]))
        if event_count < MIN_EVENTS_PER_CLASS:
            raise TooFewEventsError
    masked_rows = np.flatnonzero(row_mask)
    boundaries = dataset.sample_index[masked_rows].searchsorted(range(1, len(points) + 1))
    *rows_by_point, background_rows = np.split(masked_rows, boundaries)
    parts = []
    for signal_rows, point in zip(rows_by_point, points, strict=True):
        if not len(signal_rows):
            continue
        rows, weights = _draw_balanced_rows(dataset, (signal_rows, background_rows), rng)
        columns = {name: values[rows] for name, values in dataset.columns.items()}
        inputs = build_input_matrix(expressions, {**columns, **point})
        parts.append(WeightedExamples(inputs, dataset.is_signal[rows], weights))
    return WeightedExamples.concatenate(parts)

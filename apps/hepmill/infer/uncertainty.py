"""The uncertainty of a significance from MC statistics and from training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hepmill.contracts.events import CollectResult
from hepmill.formats.dataset import Dataset

BOOTSTRAP_REPLICA_COUNT = 200
MIN_BOOTSTRAP_VALUES = 2  # for a standard deviation


def shrink_weight(weight: ArrayLike, effective_count: ArrayLike, prior: ArrayLike) -> np.ndarray:
    """Raise `weight`, the mean of `effective_count` events, towards a `prior` worth one event.

    The mean is geometric: truth tagging and repeated showers put orders of magnitude between the
    two, and an arithmetic mean would follow `prior` even after thousands of events.
    """
    prior_fraction = 1 / (1 + np.asarray(effective_count))
    mean = np.power(weight, 1 - prior_fraction) * np.power(prior, prior_fraction)
    return np.maximum(weight, mean)


@dataclass(frozen=True)
class SourceStatistics:
    """The properties of each source (feature file) that its selected rows do not determine."""

    typical_event_fb: np.ndarray  # for each sample: Σw² / Σw
    # For each source. Its rows are anticorrelated, since the number of generated events is fixed:
    # the variance of their sum is Σw² − constraint · (Σw)².
    constraint: np.ndarray
    event_weight_fb: np.ndarray  # for each source: the weight of a further selected event
    sample_index: np.ndarray  # for each source: 0 for the signal, or the index of its group
    background_names: Sequence[str]  # of the sources after the signal

    @classmethod
    def from_results(
        cls,
        results: Sequence[CollectResult],
        sample_of_source: Sequence[int],
        background_names: Sequence[str],
    ) -> Self:
        """Derive the statistics from each source's `results`, grouped by `sample_of_source`."""
        selected_fb = np.array([result.selected_fb for result in results], float)
        error_fb = np.array([result.selected_error_fb for result in results], float)
        effective_count = np.array([result.effective_events for result in results], float)
        generated_fb = np.array([result.generated_event_weight_fb for result in results], float)

        def sum_by_sample(values: np.ndarray) -> np.ndarray:
            return np.bincount(sample_of_source, values)

        with np.errstate(all="ignore"):
            squares = np.nan_to_num(selected_fb**2 / effective_count)
            typical_fb = sum_by_sample(squares) / sum_by_sample(selected_fb)
            constraint = np.nan_to_num((squares - error_fb**2) / selected_fb**2, posinf=0, neginf=0)
        # Where a sample has no selected event, the weight of a generated event is used.
        mean_generated_fb = sum_by_sample(generated_fb) / np.bincount(sample_of_source)
        # Where signs cancel, `effective_count` falls below 1, but no weight exceeds √Σw².
        selected_weight_fb = np.sqrt(squares / np.maximum(effective_count, 1))
        return cls(
            typical_event_fb=np.where(typical_fb > 0, typical_fb, mean_generated_fb),
            constraint=constraint,
            event_weight_fb=shrink_weight(selected_weight_fb, effective_count, generated_fb),
            sample_index=np.array(sample_of_source),
            background_names=background_names,
        )

    @property
    def source_count(self) -> int:
        """The number of feature files, the signal's included."""
        return len(self.sample_index)


def _sum_by_event(dataset: Dataset, row_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each parton-level event's source index, and its sum of `row_values`."""
    event_source = np.zeros(dataset.event_index.max(initial=0) + 1, dtype=int)
    event_source[dataset.event_index] = dataset.source_index
    return event_source, np.bincount(dataset.event_index, row_values, len(event_source))


def draw_bootstrap_weights(
    dataset: Dataset, sources: SourceStatistics, seed: int
) -> Iterator[np.ndarray]:
    """Yield each bootstrap replica's factor on each parton-level event of `dataset`.

    The factors are Poisson counts, rescaled so that the total of each of `sources` varies only by
    its stated error.
    """
    rng = np.random.default_rng(seed)
    source_count = sources.source_count
    event_source, event_weight = _sum_by_event(dataset, dataset.weight_fb)
    totals = np.bincount(event_source, event_weight, source_count)
    squares = np.bincount(event_source, event_weight**2, source_count)
    constrained_fraction = sources.constraint * totals**2 / np.where(squares, squares, 1)
    error_ratio = np.sqrt(np.maximum(1 - constrained_fraction, 0))
    for _ in range(BOOTSTRAP_REPLICA_COUNT):
        counts = rng.poisson(size=len(event_source))
        drawn_totals = np.bincount(event_source, counts * event_weight, source_count)
        target_totals = totals + error_ratio * (drawn_totals - totals)
        scale = np.divide(
            target_totals, drawn_totals, out=np.ones(source_count), where=drawn_totals > 0
        )
        yield counts * scale[event_source]


def compute_relative_deviation(replica_z: np.ndarray | None, z: np.ndarray) -> float | None:
    """Return the standard deviation of the bootstrap's `replica_z` over `z`, if both exist."""
    return float(replica_z.std() / z) if replica_z is not None and z > 0 else None


def compute_mc_variances(
    dataset: Dataset,
    sources: SourceStatistics,
    row_gradients: np.ndarray,
    bootstrap_variance: float | None,
) -> np.ndarray:
    """Return each source's contribution to the variance of Z, from `row_gradients`, ∂Z / ∂w.

    The contributions are scaled to sum to `bootstrap_variance`, if that is given.
    """
    event_source, event_shifts = _sum_by_event(dataset, dataset.weight_fb * row_gradients)
    totals = np.bincount(event_source, event_shifts, sources.source_count)
    squares = np.bincount(event_source, event_shifts**2, sources.source_count)
    variances = np.maximum(squares - sources.constraint * totals**2, 0)
    if bootstrap_variance is not None:
        variances *= bootstrap_variance / (variances.sum() or 1)
    return variances


def compute_training_variance(
    dataset: Dataset, fold: np.ndarray, row_gradients: np.ndarray, validation_gradients: np.ndarray
) -> float:
    """Return the variance of Z from training.

    `row_gradients` and `validation_gradients` are ∂Z / ∂w under the two models that scored each
    row. Their difference in each `fold`, beyond its statistical fluctuation, is due to training.
    """
    differences = dataset.weight_fb * row_gradients - dataset.weight_fb * validation_gradients
    by_fold = np.bincount(fold, differences)
    by_event = np.bincount(dataset.event_index, differences)
    return max(float(by_fold @ by_fold - by_event @ by_event), 0) / 2

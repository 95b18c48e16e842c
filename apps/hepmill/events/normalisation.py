"""The conversion of generator weights to fb, and a sample's cross sections and their errors."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepmill.contracts.base import Result
from hepmill.contracts.events import CollectParameters, CutflowStep, SampleSummary, SelectResult
from hepmill.contracts.generation import PartonStatistics
from hepmill.contracts.simulation import DetectorResult
from hepmill.errors import ProgramError
from hepmill.formats.summary import FB_PER_PB
from hepmill.physics.weights import Estimate, WeightSums

FRACTION_UNIT = "fraction of all input events"
# The variance between chunks replaces the analytic one if it is larger by this many errors.
EXCESS_VARIANCE_SIGMAS = 3
ADDITIVE_FIELDS = (
    "event_count",
    "weight_sum",
    "weight_square_sum",
    "started_shower_count",
    "stored_shower_count",
    "lost_shower_count",
    "lost_weight",
    "overlap_weight",
    "cutflow",
    "selected_weight_sum",
    "selected_weight_square_sum",
    "selected_times_generated_sum",
    "thinning_variance",
)


def compute_weight_factor(cross_section_fb: float | None, weight_sum: float) -> float:
    """Return the factor that scales `weight_sum` to `cross_section_fb`, or with None to 1."""
    return (1 if cross_section_fb is None else cross_section_fb) / weight_sum


def build_cutflow(titles: Sequence[str], values_fb: np.ndarray) -> list[CutflowStep]:
    """Pair the `titles` of the cuts with the normalised weights `values_fb` that pass them."""
    return [
        CutflowStep(cut=title, cross_section_fb=value_fb)
        for title, value_fb in zip(titles, values_fb.tolist(), strict=True)
    ]


def build_column_units(units: Mapping[str, str], *, is_in_fb: bool) -> dict[str, str]:
    """Return the features' `units` and that of `weight`, which is a fraction unless `is_in_fb`."""
    return {**units, "weight": "fb" if is_in_fb else FRACTION_UNIT}


def serialize_cutflow(
    cutflow: Iterable[CutflowStep], *, is_in_fb: bool
) -> list[dict[str, str | float]]:
    """Return `cutflow` as a feature file stores it: as fractions unless `is_in_fb`."""
    value_key = "cross_section_fb" if is_in_fb else "fraction"
    return [{"cut": step.cut, value_key: step.cross_section_fb} for step in cutflow]


def compute_cross_section_fb(results: Iterable[Result], parameters: CollectParameters) -> Estimate:
    """Return a sample's cross section from its `parameters` and its chunks' `results`.

    The results may be those of any stage from `generate` or `split` to `select`. The cross section
    is that after jet matching only if the chunks have been showered.
    """
    chunks = [result for result in results if isinstance(result, PartonStatistics)]
    return _compute_cross_section(chunks, parameters).after_matching


def summarise_chunks(
    chunks: Sequence[SelectResult], parameters: CollectParameters
) -> SampleSummary:
    """Return the cross sections, errors and cutflow of a sample with `chunks` and `parameters`."""
    cross_section = _compute_cross_section(chunks, parameters)
    matched_fraction = cross_section.matched_fraction
    if matched_fraction <= 0:
        raise ProgramError(
            f"jet matching vetoes every event (matched fraction {matched_fraction:g}). Check xqcut "
            "and JetMatching:qCut."
        )
    totals = _sum_chunks(chunks)
    cross_section_fb = cross_section.after_matching.value
    weight_to_fb = compute_chunk_weight_factor(chunks, cross_section_fb, matched_fraction)
    selected = WeightSums(totals.selected_weight_sum, totals.selected_weight_square_sum)

    matched_weight = matched_fraction * totals.weight_sum
    showered_weight = matched_weight - totals.lost_weight - totals.overlap_weight
    cutflow_fb = _rescale_cutflow(np.array(totals.cutflow), showered_weight) * weight_to_fb
    cutflow_fb[0] = cross_section_fb

    rms_weight_fb = abs(weight_to_fb) * math.sqrt(totals.weight_square_sum / totals.event_count)
    # Thinning to less than one stored shower per event raises the weight of those that remain.
    events_per_shower = matched_fraction * totals.event_count / max(totals.stored_shower_count, 1)
    thinning_precision = 1.0
    if selected.weight_square_sum:
        thinning_precision -= totals.thinning_variance / selected.weight_square_sum
    return SampleSummary(
        cross_section_fb=cross_section_fb,
        cross_section_error_fb=cross_section.after_matching.error,
        matched_fraction=matched_fraction,
        undecayed_ids=totals.undecayed_ids,
        selected_fb=weight_to_fb * selected.weight_sum,
        selected_error_fb=_compute_selected_error(
            chunks, totals, parameters, weight_to_fb, cross_section.unmatched_error_fb
        ),
        effective_events=selected.effective_count,
        generated_event_count=totals.event_count,
        generated_event_weight_fb=rms_weight_fb * max(events_per_shower, 1),
        started_shower_count=totals.started_shower_count,
        simulated_shower_count=totals.stored_shower_count,
        failed_shower_count=totals.lost_shower_count,
        failed_showers_fb=weight_to_fb * totals.lost_weight,
        thinning_precision=thinning_precision,
        cutflow=build_cutflow(parameters.cutflow_titles, cutflow_fb),
    )


def compute_chunk_weight_factor(
    chunks: Sequence[SelectResult], cross_section_fb: float, matched_fraction: float
) -> float:
    """Return the factor that scales the `matched_fraction` of `chunks` to `cross_section_fb`."""
    weight_sum = _sum_values(chunk.weight_sum for chunk in chunks)
    return compute_weight_factor(cross_section_fb, matched_fraction * weight_sum)


@dataclass(frozen=True)
class _SampleCrossSection:
    after_matching: Estimate  # in fb
    matched_fraction: float
    unmatched_error_fb: float  # without the error of `matched_fraction`


def _compute_cross_section(
    chunks: Sequence[PartonStatistics], parameters: CollectParameters
) -> _SampleCrossSection:
    matched_fraction = _compute_matched_fraction(chunks)
    factor = parameters.cross_section_factor
    if parameters.cross_section_fb is not None:  # the study's value is exact
        configured = Estimate(factor * parameters.cross_section_fb, 0.0)
        return _SampleCrossSection(configured, matched_fraction, unmatched_error_fb=0.0)
    value_fb, error_fb = parameters.file_cross_section_fb or _average_chunk_cross_sections(chunks)
    unmatched = Estimate(factor * value_fb, factor * error_fb)
    matching_error_fb = unmatched.value * _compute_matching_error(chunks, matched_fraction)
    after_matching = Estimate(
        matched_fraction * unmatched.value,
        math.hypot(matched_fraction * unmatched.error, matching_error_fb),
    )
    return _SampleCrossSection(after_matching, matched_fraction, unmatched.error)


def _average_chunk_cross_sections(chunks: Sequence[PartonStatistics]) -> Estimate:
    """Return the mean cross section of the generated `chunks` in fb, before matching."""
    # A chunk's weights average to its own estimate, so it is weighted by its number of events.
    # All chunks sample the same fixed grids, so only `shared_error_pb` is correlated.
    event_counts = np.array([chunk.event_count for chunk in chunks], dtype=float)
    values_pb = np.array([chunk.cross_section_pb for chunk in chunks], dtype=float)
    errors_pb = np.array([chunk.cross_section_error_pb for chunk in chunks], dtype=float)
    coefficients = FB_PER_PB * event_counts / event_counts.sum()
    shared_error_fb = coefficients @ [chunk.shared_error_pb for chunk in chunks]
    error_fb = np.hypot(np.linalg.norm(coefficients * errors_pb), shared_error_fb)
    return Estimate(float(coefficients @ values_pb), float(error_fb))


def _compute_matched_fraction(chunks: Sequence[PartonStatistics]) -> float:
    showered = [chunk for chunk in chunks if isinstance(chunk, DetectorResult)]
    vetoed_weight = sum(chunk.vetoed_weight for chunk in showered)
    return 1 - vetoed_weight / sum(chunk.weight_sum for chunk in showered) if vetoed_weight else 1


def _compute_matching_error(chunks: Sequence[PartonStatistics], matched_fraction: float) -> float:
    """Return the binomial error of `matched_fraction`, from the weights of `chunks`."""
    if matched_fraction == 1:
        return 0.0
    weight_sum = sum(chunk.weight_sum for chunk in chunks)
    square_sum = sum(chunk.weight_square_sum for chunk in chunks)
    return math.sqrt(abs(matched_fraction * (1 - matched_fraction)) * square_sum) / abs(weight_sum)


def _sum_values(values: Iterable[Any]) -> Any:
    """Return the sum of the numbers `values`, or the element-wise sum of such lists."""
    return np.sum(list(values), axis=0).tolist()


def _sum_chunks(chunks: Sequence[SelectResult]) -> SelectResult:
    """Return the sums of the `ADDITIVE_FIELDS` of `chunks`, and all of their undecayed ids."""
    sums = {name: _sum_values(getattr(chunk, name) for chunk in chunks) for name in ADDITIVE_FIELDS}
    undecayed_ids = sorted({pdg_id for chunk in chunks for pdg_id in chunk.undecayed_ids})
    return SelectResult(**sums, undecayed_ids=undecayed_ids)


def _rescale_cutflow(cutflow: np.ndarray, showered_weight: float) -> np.ndarray:
    """Scale the rejected weight in `cutflow`, so that the total is `showered_weight`.

    Thinning makes the weight that fails the cuts noisy, but its total is known exactly.
    """
    selected = cutflow[-1]
    if cutflow[0] <= selected or showered_weight <= selected:
        return cutflow
    return selected + (cutflow - selected) * (showered_weight - selected) / (cutflow[0] - selected)


def _compute_selected_error(
    chunks: Sequence[SelectResult],
    totals: SelectResult,
    parameters: CollectParameters,
    weight_to_fb: float,
    unmatched_error_fb: float,
) -> float:
    """Return the error of the selected cross section in fb, for `chunks` with the sums `totals`.

    The acceptance's error includes that of the matched fraction, so the cross section contributes
    only `unmatched_error_fb`.
    """
    acceptance = totals.selected_weight_sum / totals.weight_sum
    cross_term = totals.selected_times_generated_sum
    # Σ (selected weight − acceptance · generated weight)² over all parton-level events
    variance = totals.selected_weight_square_sum - 2 * acceptance * cross_term
    variance += acceptance**2 * totals.weight_square_sum
    acceptance_error_fb = abs(weight_to_fb) * max(variance, 0) ** 0.5
    normalisation_error_fb = abs(acceptance) * unmatched_error_fb
    covariance = 0.0
    if not parameters.file_cross_section_fb:
        # A large weight moves the acceptance, and with it a cross section from the same events.
        shared_square_sum = cross_term - acceptance * totals.weight_square_sum
        limit = acceptance_error_fb * normalisation_error_fb
        covariance = np.clip(weight_to_fb**2 * acceptance * shared_square_sum, -limit, limit)
    uncorrelated_error_fb = math.hypot(acceptance_error_fb, normalisation_error_fb)
    error_fb = math.sqrt(max(uncorrelated_error_fb**2 + 2 * covariance, 0))

    is_cross_section_fixed = parameters.cross_section_fb is not None
    between_chunk_error_fb = abs(weight_to_fb) * _compute_between_chunk_error(
        chunks, acceptance, is_cross_section_fixed=is_cross_section_fixed
    )
    ratio_error = math.sqrt(2 / max(len(chunks) - 1, 1))  # of two variances that agree
    if between_chunk_error_fb**2 > (1 + EXCESS_VARIANCE_SIGMAS * ratio_error) * error_fb**2:
        return between_chunk_error_fb
    return error_fb


def _compute_between_chunk_error(
    chunks: Sequence[SelectResult], acceptance: float, *, is_cross_section_fixed: bool
) -> float:
    """Return the error of the selected weight sum, from its variance between generated `chunks`.

    A small channel enters a chunk with all its events or none, which √Σw² does not account for.
    If `is_cross_section_fixed` by the study, only the `acceptance` fluctuates.
    """
    if len(chunks) < 2 or any(chunk.round_count is None for chunk in chunks):
        return 0.0
    selected = np.array([chunk.selected_weight_sum for chunk in chunks])
    if is_cross_section_fixed:
        residuals = selected - acceptance * np.array([chunk.weight_sum for chunk in chunks])
    else:
        residuals = selected - selected.mean()
    return math.sqrt(len(chunks) / (len(chunks) - 1) * residuals @ residuals)

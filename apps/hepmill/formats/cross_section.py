"""The cross section of an LHE file, from its <init> block and its event weights."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from hepmill.formats.summary import FileSummary, is_placeholder

# The weights agree with <init> if they are within the sum of these two tolerances.
TOLERANCE_SIGMAS = 5
RELATIVE_TOLERANCE = 0.001
MAX_RELATIVE_INIT_ERROR = 0.02  # in the comparison, so that a large error cannot hide a fault
# Sum of weights over sum of magnitudes at 40% negative weights. A faulty <init> is below 1/7.
MIN_SIGNED_FRACTION = 0.2
PSEUDO_EVENT_COUNT = 4


@dataclass(frozen=True)
class DeclaredCrossSection:
    """The cross section and the weight convention in an LHE header."""

    value_pb: float | None  # None where <init> has a placeholder
    error_pb: float
    are_weights_in_pb: bool
    event_norm: str  # of MadGraph's run card
    event_count: str | None  # the run card's `nevents`, unparsed
    allows_negative_weights: bool


class FileCrossSection(NamedTuple):
    """A file's cross section and its source, or None and the reason."""

    value_pb: float | None
    error_pb: float
    source: str


def sum_processes(values_pb: list[float]) -> float | None:
    """Return the total of the <init> block's `values_pb`, or None for placeholders."""
    total_pb = sum(values_pb)
    return None if is_placeholder(total_pb) or all(map(is_placeholder, values_pb)) else total_pb


def compute_mean_weight_error(summary: FileSummary, *, allows_negative_weights: bool) -> float:
    """Return the standard error of the mean weight in `summary`.

    A small NLO file may have too few negative weights, or none, to show their variance. If it has
    any, or `allows_negative_weights`, two pseudo-events of each sign account for that, as in the
    Agresti-Coull binomial interval.
    """
    event_count = summary.event_count
    square_sum = summary.weight_square_sum
    if allows_negative_weights or summary.negative_weight_count:
        square_sum = square_sum * (event_count + PSEUDO_EVENT_COUNT) / event_count
        event_count += PSEUDO_EVENT_COUNT
    variance = square_sum / event_count - (summary.weight_sum / event_count) ** 2
    return math.sqrt(max(variance, 0) / summary.event_count)


def _is_mean_compatible(
    expected_mean: float,
    relative_error: float,
    summary: FileSummary,
    *,
    allows_negative_weights: bool,
) -> bool:
    """Test whether the weights can have `expected_mean`, with the variance that it implies."""
    mean = summary.weight_sum / summary.event_count
    mean_square = summary.weight_square_sum / summary.event_count
    magnitude = summary.absolute_weight_sum / summary.event_count
    variance = max(mean_square - mean**2, 0)
    if expected_mean > magnitude > 0:  # a small file undersamples the tail of its weights
        variance = max(variance, (mean_square - magnitude**2) * (expected_mean / magnitude) ** 2)
    elif summary.negative_weight_count or (
        allows_negative_weights and expected_mean >= MIN_SIGNED_FRACTION * magnitude
    ):
        variance = max(variance, mean_square - expected_mean**2)
    error = math.hypot(relative_error * expected_mean, math.sqrt(variance / summary.event_count))
    tolerance = TOLERANCE_SIGMAS * error + RELATIVE_TOLERANCE * expected_mean
    return abs(mean - expected_mean) <= tolerance


def determine_cross_section(
    declared: DeclaredCrossSection, summary: FileSummary
) -> FileCrossSection:
    """Choose between the `declared` cross section and that of the weights in `summary`.

    MadGraph 3.5.7 can write a wrong <init>, so weights in pb override a value that they exclude.
    """
    init_pb = declared.value_pb
    event_count = summary.event_count
    relative_error = declared.error_pb / init_pb if init_pb else 0.0
    if init_pb:
        expected_means = {"average": init_pb, "sum": init_pb / event_count}
        for convention, expected_mean in expected_means.items():
            if _is_mean_compatible(
                expected_mean,
                min(relative_error, MAX_RELATIVE_INIT_ERROR),
                summary,
                allows_negative_weights=declared.allows_negative_weights,
            ):
                source = f"<init>, to which the weights {convention}"
                return FileCrossSection(init_pb, declared.error_pb, source)
    mean = summary.weight_sum / event_count
    sampling_error = compute_mean_weight_error(
        summary, allows_negative_weights=declared.allows_negative_weights
    )
    # The weights are normalised by the same integration, whose relative error <init> has.
    error = math.hypot(sampling_error, relative_error * mean)
    if declared.are_weights_in_pb and mean > 0:
        if declared.event_norm in ("average", "bias"):
            remark = f"; <init> declares {init_pb:.4g}" if init_pb else ""
            return FileCrossSection(mean, error, f"the mean weight{remark}")
        # Weights that should sum to the cross section do so only if no event was removed.
        if declared.event_norm == "sum" and declared.event_count == str(event_count):
            source = "the sum of the weights"
            return FileCrossSection(summary.weight_sum, error * event_count, source)
    if init_pb:
        return FileCrossSection(init_pb, declared.error_pb, "<init>")
    reason = "its <init> has a placeholder, and its weights are not in pb"
    return FileCrossSection(None, 0.0, reason)

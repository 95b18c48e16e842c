"""The consistency and the joint normalisation of the files that form one sample."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from hepmill.errors import InputError
from hepmill.formats.summary import FB_PER_PB, FEATURES, HEPMC2, HEPMC3, FileSummary
from hepmill.physics.weights import Estimate

# Two files' cross sections agree if they are within the sum of these two tolerances.
TOLERANCE_SIGMAS = 5
RELATIVE_TOLERANCE = 0.2


def require_single_sample(summaries: Mapping[Path, FileSummary]) -> None:
    """Raise an InputError unless the files of `summaries` hold distinct events of one process."""
    first_path, first = next(iter(summaries.items()))
    paths_by_identifier: dict[str, Path] = {}
    for path, summary in summaries.items():
        _require_weighted_events(path, summary)
        for identifier in filter(None, (summary.digest, summary.fingerprint)):
            original_path = paths_by_identifier.setdefault(identifier, path)
            if original_path != path:
                raise InputError(
                    f"{path}: has the same events as {original_path}: it is a copy or a part of "
                    "it, or was generated with the same seed. Use only one of them."
                )
        _require_same_process(path, summary, first_path, first)
    # One small NLO file may have a negative sum by chance, but not the sample.
    if sum_scaled_weights(summaries.values()) <= 0:
        weight_sum = sum(summary.weight_sum for summary in summaries.values())
        others = f" and {len(summaries) - 1} other files" if len(summaries) > 1 else ""
        raise InputError(
            f"{first_path}{others}: the weights sum to {weight_sum:g}, which is not positive. "
            "Check the weights, or add events."
        )


def _require_weighted_events(path: Path, summary: FileSummary) -> None:
    if summary.format == FEATURES:
        raise InputError(f"{path}: is a feature file. Pass LHE, HepMC or Delphes files.")
    if not summary.event_count:
        raise InputError(f"{path}: has no events. Check the job that generated it.")
    if not summary.absolute_weight_sum:
        raise InputError(f"{path}: all of its weights are 0. Check the job that generated it.")


def _require_same_process(
    path: Path, summary: FileSummary, first_path: Path, first: FileSummary
) -> None:
    formats = {summary.format, first.format}
    are_formats_compatible = len(formats) == 1 or formats == {HEPMC2, HEPMC3}
    if not are_formats_compatible or summary.matching != first.matching:
        raise InputError(
            f"{path}: has the format {summary.format} and the matching {summary.matching}, but "
            f"{first_path} has {first.format} and {first.matching}. Use separate samples."
        )
    if summary.cross_section_pb and first.cross_section_pb:
        error_pb = math.hypot(summary.cross_section_error_pb, first.cross_section_error_pb)
        tolerance_pb = TOLERANCE_SIGMAS * error_pb + RELATIVE_TOLERANCE * first.cross_section_pb
        if abs(summary.cross_section_pb - first.cross_section_pb) > tolerance_pb:
            raise InputError(
                f"{path}: has {summary.cross_section_pb:.4g} pb, but {first_path} has "
                f"{first.cross_section_pb:.4g} pb, so they are not one process. Use a separate "
                "sample for each process or slice."
            )


def average_cross_sections_fb(summaries: Sequence[FileSummary]) -> Estimate | None:
    """Average the cross sections of `summaries` by event count; None unless each has one."""
    if not all(summary.cross_section_pb for summary in summaries):
        return None
    event_count = sum(summary.event_count for summary in summaries)
    value_pb = sum(
        summary.event_count / event_count * (summary.cross_section_pb or 0) for summary in summaries
    )
    # Files from one integration share its error, so the errors add linearly.
    error_pb = sum(
        summary.event_count / event_count * summary.cross_section_error_pb for summary in summaries
    )
    return Estimate(FB_PER_PB * value_pb, FB_PER_PB * error_pb)


def compute_weight_scale(summary: FileSummary) -> float:
    """Return the factor that gives the weights of `summary` a mean magnitude of 1.

    It removes the file's weight convention. The signed mean would fluctuate in a small NLO file,
    and dividing by it would bias the sample.
    """
    return summary.event_count / summary.absolute_weight_sum


def sum_scaled_weights(summaries: Iterable[FileSummary]) -> float:
    """Return the total weight of `summaries`, each multiplied by its `compute_weight_scale`."""
    return sum(compute_weight_scale(summary) * summary.weight_sum for summary in summaries)

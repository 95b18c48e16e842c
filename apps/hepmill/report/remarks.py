"""The caveats on a run's samples, which `results.json`, the report and the CLI all show."""

from collections.abc import Iterator, Mapping

from hepmill.report.summary import SampleRow, SelectedSample

# Thinning gets a remark if it leaves less than this fraction of the precision its pilot predicted.
MIN_THINNING_PRECISION_RATIO = 0.5


def list_remarks(samples: Mapping[str, SampleRow], direct_tagging_reason: str) -> list[str]:
    """Return the caveats on `samples`. `direct_tagging_reason` is empty under truth tagging."""
    remarks = []
    if direct_tagging_reason:
        remarks.append(
            f"Direct tagging is used instead of truth tagging, because {direct_tagging_reason}."
        )
    if names := [name for name, sample in samples.items() if sample.bundled_chunk_count]:
        remarks.append(
            f"Parton-level events that ship with the study were used for {', '.join(names)}. They "
            "are identical to those from its cards and seed; --no-shipped-events generates them."
        )
    if names := [name for name, sample in samples.items() if sample.uses_file_tags]:
        remarks.append(
            f"Direct tagging is used instead of truth tagging for {', '.join(names)}: "
            "the tags are those stored in the files."
        )
    for name, sample in samples.items():
        if isinstance(sample, SelectedSample):
            remarks += _describe_anomalies(name, sample)
    return remarks


def _describe_anomalies(name: str, sample: SelectedSample) -> Iterator[str]:
    if not sample.row_count:
        yield f"No event of {name} passes the cuts. Simulate more events, or loosen the cuts."
    if sample.undecayed_ids:
        yield (
            f"In {name}, the particles with PDG ids {sample.undecayed_ids} have a width but were "
            'not decayed. Decay them in the process line, or set the width to "auto", which gives '
            "Pythia their decay tables; or to 0, if they are stable."
        )
    if sample.constant_features:
        yield f"In {name}, these features are constant: {', '.join(sample.constant_features)}."
    if sample.failed_shower_count:
        yield (
            f"Pythia failed on {sample.failed_shower_count} showers of {name}, which carry "
            f"{sample.failed_showers_fb:.2g} fb before the cuts. They count as not selected."
        )
    # Importance sampling lowers the precision of the total on purpose.
    min_precision = MIN_THINNING_PRECISION_RATIO * sample.pilot_thinning_precision
    if sample.importance_sampled_chunk_count == 0 and sample.thinning_precision < min_precision:
        yield (
            f"Thinning leaves {name} {sample.thinning_precision:.0%} of its effective events, "
            f"where its pilot predicted {sample.pilot_thinning_precision:.0%}. The result is "
            "unbiased. If the cuts have changed, `hepmill pilot` would restore the precision."
        )

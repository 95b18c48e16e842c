"""Converts external Delphes files to one feature file, using the tags stored in them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hepmill.config.selection import Selection
from hepmill.events.delphes import read_batches
from hepmill.events.normalisation import (
    build_column_units,
    build_cutflow,
    compute_weight_factor,
    serialize_cutflow,
)
from hepmill.events.select import apply_selection
from hepmill.formats.features import write_features
from hepmill.formats.sample import compute_weight_scale, sum_scaled_weights
from hepmill.formats.summary import FileSummary
from hepmill.versions import HEPMILL_VERSION


@dataclass(frozen=True)
class ConversionResult:
    """The totals of a conversion.

    Parameters
    ----------
    events
        The number of events that were read.
    rows
        The number of rows that were written, one for each selected event.
    weight
        The sum of the rows' weights.
    is_in_fb
        Whether `weight` is the selected cross section in fb. Otherwise no cross section was known,
        and it is the selected fraction of the input events.
    """

    events: int
    rows: int
    weight: float
    is_in_fb: bool


def convert_delphes_files(
    summaries: Mapping[Path, FileSummary],
    selection: Selection,
    units: Mapping[str, str],
    output_path: Path,
    cross_section_fb: float | None,
) -> ConversionResult:
    """Apply `selection` to one sample's files, the keys of `summaries`, and write `output_path`.

    `units` are the features' units. Without `cross_section_fb` the weights are fractions, since a
    Delphes file's `Event.CrossSection` is unreliable.
    """
    selection = selection.with_direct_tagging()
    sample_factor = compute_weight_factor(cross_section_fb, sum_scaled_weights(summaries.values()))
    is_in_fb = cross_section_fb is not None
    rng = np.random.default_rng(0)  # direct tagging draws nothing from it
    cutflow = np.zeros(len(selection.cutflow_titles))
    event_count = 0
    row_count = 0
    next_event_id = 0
    with write_features(output_path) as writer:
        for path, summary in summaries.items():
            factor = sample_factor * compute_weight_scale(summary)
            first_event_id = next_event_id
            for batch in read_batches(path, selection):
                rows = apply_selection(batch, selection, rng)
                weight = factor * rows.weight
                event_id = first_event_id + batch.event_index[rows.entry_index]
                writer.append_rows(rows.features | {"weight": weight, "event_id": event_id})
                cutflow += factor * rows.cutflow
                event_count += len(batch.event_index)
                row_count += len(rows.entry_index)
                next_event_id = first_event_id + int(batch.event_index.max()) + 1
        provenance = {
            "hepmill": HEPMILL_VERSION,
            "files": [path.name for path in summaries],
            "events": event_count,
            "selection": selection.model_dump(mode="json"),
        }
        writer.write_metadata(
            build_column_units(units, is_in_fb=is_in_fb),
            serialize_cutflow(build_cutflow(selection.cutflow_titles, cutflow), is_in_fb=is_in_fb),
            provenance,
        )
    return ConversionResult(event_count, row_count, float(cutflow[-1]), is_in_fb)

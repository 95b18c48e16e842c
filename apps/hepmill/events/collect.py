"""The `collect` stage, which joins a sample's chunks and converts their weights to fb."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hepmill.config.selection import REGION_COLUMN, RESERVED_COLUMNS
from hepmill.contracts.events import (
    CollectInputs,
    CollectParameters,
    CollectResult,
    RegionSummary,
)
from hepmill.events.normalisation import (
    build_column_units,
    build_cutflow,
    compute_chunk_weight_factor,
    serialize_cutflow,
    summarise_chunks,
)
from hepmill.formats.features import Columns, read_features, write_features
from hepmill.physics.weights import WeightSums, sum_weights_by_event
from hepmill.store.context import TaskContext
from hepmill.store.filenames import FEATURES_FILE

MIN_ROWS_FOR_CONSTANT_CHECK = 21  # in fewer rows, a feature may be constant by chance


def collect_sample(context: TaskContext[CollectParameters, CollectInputs]) -> CollectResult:
    """Write the feature file of the sample in `context`, and return its summary."""
    parameters = context.parameters
    chunks = [artifact.result for artifact in context.inputs.chunks]
    summary = summarise_chunks(chunks, parameters)
    weight_to_fb = compute_chunk_weight_factor(
        chunks, summary.cross_section_fb, summary.matched_fraction
    )
    statistics = _RowStatistics(parameters, weight_to_fb)
    with write_features(context.output_directory / FEATURES_FILE) as writer:
        for artifact in context.inputs.chunks:
            columns = read_features(artifact.directory / FEATURES_FILE)
            writer.append_rows(columns | {"weight": weight_to_fb * columns["weight"]})
            statistics.add_chunk(columns)
        writer.write_metadata(
            build_column_units(parameters.units, is_in_fb=True),
            serialize_cutflow(summary.cutflow, is_in_fb=True),
            parameters.provenance,
        )
    relative_error = summary.cross_section_error_fb / summary.cross_section_fb
    regions = {}
    for name, titles in parameters.region_cut_titles.items():
        cutflow = np.sum([chunk.region_cutflows[name] for chunk in chunks], axis=0)
        regions[name] = _summarise_region(
            titles, weight_to_fb * cutflow, statistics.square_sums_fb2[name], relative_error
        )
    return CollectResult(
        **dict(summary),
        regions=regions,
        row_count=statistics.row_count,
        constant_features=statistics.list_constant_features(),
    )


def _summarise_region(
    titles: Sequence[str], cutflow_fb: np.ndarray, square_sum_fb2: float, relative_error: float
) -> RegionSummary:
    """Summarise a region, whose sample has a cross section with `relative_error`."""
    selected = WeightSums(float(cutflow_fb[-1]), square_sum_fb2)
    return RegionSummary(
        cutflow=build_cutflow(titles, cutflow_fb),
        selected_fb=selected.weight_sum,
        selected_error_fb=math.hypot(selected.error, selected.weight_sum * relative_error),
        effective_events=selected.effective_count,
    )


class _RowStatistics:
    """The parts of a sample's summary that its chunks' results do not determine."""

    def __init__(self, parameters: CollectParameters, weight_to_fb: float) -> None:
        self.row_count = 0
        self.square_sums_fb2 = dict.fromkeys(parameters.region_cut_titles, 0.0)  # by region
        self._weight_to_fb = weight_to_fb
        self._exempt_columns = {
            *RESERVED_COLUMNS,
            *map(REGION_COLUMN.format, parameters.region_cut_titles),
            *parameters.may_be_constant,
        }
        self._distinct_values: dict[str, set[float]] = defaultdict(set)  # at most two per chunk

    def add_chunk(self, columns: Columns) -> None:
        """Add the `columns` of one chunk, whose weights are not yet in fb."""
        self.row_count += len(columns["weight"])
        for region in self.square_sums_fb2:
            row_weights = columns["weight"] * columns[REGION_COLUMN.format(region)]
            weights = sum_weights_by_event(columns["event_id"], row_weights)
            self.square_sums_fb2[region] += float((self._weight_to_fb**2 * weights) @ weights)
        for name in columns.keys() - self._exempt_columns:
            self._distinct_values[name].update(np.unique(np.nan_to_num(columns[name]))[:2].tolist())

    def list_constant_features(self) -> list[str]:
        """Return the sorted names of the features that have one value in all rows."""
        if self.row_count < MIN_ROWS_FOR_CONSTANT_CHECK:
            return []
        return sorted(name for name, values in self._distinct_values.items() if len(values) == 1)

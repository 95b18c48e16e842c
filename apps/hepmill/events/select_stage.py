"""The `select` stage, which turns one chunk's detector output into unnormalised features."""

from dataclasses import replace

import numpy as np

from hepmill.config.selection import Selection
from hepmill.contracts.events import (
    EVENT_ID_STRIDE,
    EXTERNAL_DETECTOR_FILE,
    SelectInputs,
    SelectParameters,
    SelectResult,
)
from hepmill.contracts.simulation import DetectorResult
from hepmill.errors import ProgramError
from hepmill.events.delphes import EventBatch, read_batches
from hepmill.events.select import SelectedRows, apply_selection, validate_selection
from hepmill.formats.features import write_features
from hepmill.physics.weights import WeightSums
from hepmill.store.context import TaskContext
from hepmill.store.filenames import DETECTOR_FILE, FEATURES_FILE, SELECTION_CARD


def select_chunk(context: TaskContext[SelectParameters, SelectInputs]) -> SelectResult:
    """Write the selected rows of the chunk in `context`, and return its weight sums."""
    parameters = context.parameters
    if detector := context.inputs.detector:
        path = detector.directory / DETECTOR_FILE
        counts = detector.result
    else:
        assert parameters.file_counts
        path = context.files[EXTERNAL_DETECTOR_FILE]
        counts = DetectorResult.from_file_counts(parameters.file_counts)
    selection = Selection.model_validate_json(context.read_card(SELECTION_CARD))
    weight_scale = parameters.weight_scale or 1.0
    rng = np.random.default_rng(parameters.seed)
    accumulator = _WeightAccumulator(selection, counts, weight_scale)
    with write_features(context.output_directory / FEATURES_FILE) as writer:
        # Creates the columns even if the file has no entries.
        empty_columns = {"weight": np.zeros(0), "event_id": np.zeros(0, dtype=np.int64)}
        writer.append_rows(validate_selection(selection).features | empty_columns)
        for unscaled_batch in read_batches(path, selection):
            batch = replace(unscaled_batch, weight=weight_scale * unscaled_batch.weight)
            rows = apply_selection(batch, selection, rng)
            first_event_id = parameters.chunk_index * EVENT_ID_STRIDE
            event_id = first_event_id + batch.event_index[rows.entry_index]
            writer.append_rows(rows.features | {"weight": rows.weight, "event_id": event_id})
            accumulator.add_batch(batch, rows)
    if accumulator.entry_count != counts.stored_shower_count:
        raise ProgramError(
            f"{path}: the detector file has {accumulator.entry_count} of "
            f"{counts.stored_shower_count} events."
        )
    return accumulator.build_result()


class _WeightAccumulator:
    """The sums of a `SelectResult`, for a chunk with `counts` and weights times `weight_scale`."""

    def __init__(self, selection: Selection, counts: DetectorResult, weight_scale: float) -> None:
        self.entry_count = 0
        self._counts = counts
        self._weight_scale = weight_scale
        self._selected_by_event = np.zeros(counts.event_count)
        self._selected_times_generated = 0.0
        self._thinning_variance = 0.0
        self._cutflow = np.zeros(len(selection.cutflow_titles))
        self._region_cutflows = {
            name: np.zeros(len(cuts)) for name, cuts in selection.regions.items()
        }

    def add_batch(self, batch: EventBatch, rows: SelectedRows) -> None:
        """Add the selected `rows` of `batch`, whose `weight` is already scaled."""
        event_index = batch.event_index[rows.entry_index]
        # An external file's event numbers may exceed its number of entries.
        missing_count = event_index.max(initial=-1) + 1 - len(self._selected_by_event)
        if missing_count > 0:
            self._selected_by_event = np.pad(self._selected_by_event, (0, missing_count))
        np.add.at(self._selected_by_event, event_index, rows.weight)
        by_entry = np.bincount(rows.entry_index, rows.weight, len(batch.event_index))
        self._selected_times_generated += (self._weight_scale * by_entry) @ batch.parton_weight
        self._thinning_variance += by_entry**2 @ (1 - batch.keep_probability)
        self._cutflow += rows.cutflow
        for name, cutflow in rows.region_cutflows.items():
            self._region_cutflows[name] += cutflow
        self.entry_count += len(batch.event_index)

    def build_result(self) -> SelectResult:
        """Return the sums so far, and the chunk's counts with scaled weight sums."""
        counts = self._counts
        scale = self._weight_scale
        scaled_sums = {
            "weight_sum": scale * counts.weight_sum,
            "weight_square_sum": scale**2 * counts.weight_square_sum,
            "lost_weight": scale * counts.lost_weight,
            "vetoed_weight": scale * counts.vetoed_weight,
            "overlap_weight": scale * counts.overlap_weight,
        }
        selected = WeightSums.from_weights(self._selected_by_event)
        return SelectResult(
            **dict(counts.model_copy(update=scaled_sums)),
            cutflow=self._cutflow.tolist(),
            region_cutflows={
                name: cutflow.tolist() for name, cutflow in self._region_cutflows.items()
            },
            selected_weight_sum=selected.weight_sum,
            selected_weight_square_sum=selected.weight_square_sum,
            selected_times_generated_sum=self._selected_times_generated,
            thinning_variance=self._thinning_variance,
        )

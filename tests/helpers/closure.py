"""Statistics for closure tests: a classifier's tail, and pulls over seeds."""

import dataclasses

import numpy as np
import xgboost

from hepmill.contracts.events import COLLECT, SELECT
from hepmill.events.normalisation import summarise_chunks
from tests.helpers.agreement import estimate_fraction
from tests.helpers.measurement import run_to_features

TAIL_FRACTION = 0.15
BOOSTING_ROUNDS = 80


def resize_sample(study, name, chunk_events, chunk_count=1):
    """Return `study` with only the sample `name`, in `chunk_count` chunks of `chunk_events`."""
    sample = dataclasses.replace(
        study.samples[name], chunk_events=chunk_events, chunk_count=chunk_count
    )
    return dataclasses.replace(study, samples={name: sample})


class ClassifierTail:
    """The highest-scoring `TAIL_FRACTION` of `background`, for trees that separate `signal`.

    The trees are trained on the events with even ids.
    """

    def __init__(self, signal, background):
        self._feature_names = [name for name in signal if name not in ("weight", "event_id")]
        tables = [_select_parity(background, 0), _select_parity(signal, 0)]
        weights = np.concatenate([table["weight"] / table["weight"].sum() for table in tables])
        labels = np.repeat([0, 1], [len(table["weight"]) for table in tables])
        inputs = np.vstack([self._build_matrix(table) for table in tables])
        options = {"objective": "binary:logistic", "max_depth": 3, "eta": 0.1, "nthread": 1}
        matrix = xgboost.DMatrix(inputs, labels, weight=1000 * weights)
        self._booster = xgboost.train(options, matrix, BOOSTING_ROUNDS)
        self._threshold = np.quantile(
            self._score_rows(tables[0]),
            1 - TAIL_FRACTION,
            weights=tables[0]["weight"],
            method="inverted_cdf",
        )

    def estimate_fraction(self, table, *, is_training_sample=False):
        """Return the fraction of `table` in the tail; of its odd events if `is_training_sample`."""
        if is_training_sample:
            table = _select_parity(table, 1)
        return estimate_fraction(table, self._score_rows(table) > self._threshold)

    def _build_matrix(self, table):
        return np.column_stack([table[name] for name in self._feature_names])

    def _score_rows(self, table):
        return self._booster.inplace_predict(self._build_matrix(table))


def _select_parity(table, parity):
    return {name: values[table["event_id"] % 2 == parity] for name, values in table.items()}


def compute_seed_pulls(study, output_directory, worker_count):
    """Run the one sample of `study`, and return each chunk's pull of the selected cross section.

    Each chunk has separate seeds, so it is normalised like a complete run.
    """
    run, samples = run_to_features(study, output_directory, worker_count)
    (name,) = samples
    plan = run.create_plan().samples[name]
    parameters = COLLECT.read_parameters(plan.features)
    artifacts = [run.builder.store.get_artifact(task.key) for task in plan.selection_tasks]
    summaries = [summarise_chunks([SELECT.read_result(item)], parameters) for item in artifacts]
    residuals = np.array([item.selected_fb for item in summaries]) - samples[name]["selected_fb"]
    errors = np.array([item.selected_error_fb for item in summaries])
    return residuals / errors * np.sqrt(len(summaries) / (len(summaries) - 1))

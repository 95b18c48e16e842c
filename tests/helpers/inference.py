"""Analysis contexts for synthetic datasets."""

import numpy as np

from hepmill.config.schema import StatisticsConfig
from hepmill.contracts.events import CollectResult
from hepmill.contracts.inference import InferParameters
from hepmill.infer.analysis import AnalysisContext
from hepmill.infer.scores import FoldScores, compute_signal_efficiency
from hepmill.infer.uncertainty import SourceStatistics
from hepmill.learn.folds import assign_folds
from hepmill.planning.methods import select_statistics

FOLD_COUNT = 5
CALIBRATION_EVENT_COUNT = 9000


def create_parameters(statistics=None, **fields):
    """Return the parameters of a trained counting method, with the study's `statistics` keys."""
    defaults = {
        "luminosity_ifb": 1,
        "fixed_cuts": None,
        "is_fit": False,
        "classifier_names": [""],
        "point_values": {},
        "sample_names": ["signal", "b"],
        "background_names": ["b"],
        "sample_of_source": [0, 1],
        "seed": 0,
        "reference_selected_fb": None,
        "regions": [],
        "region_columns": [],
    }
    config = StatisticsConfig(**statistics or {})
    return InferParameters(statistics=select_statistics(config), **defaults | fields)


def create_context(dataset, *, seed=0, candidates=None, statistics=None, **fields):
    """Return the context of `dataset`, which is scored by its column x unless `candidates` are."""
    return AnalysisContext(
        create_parameters(statistics, seed=seed, **fields),
        dataset,
        create_exact_sources(dataset),
        candidates or {"x": score_by_column(dataset, seed=seed)},
    )


def score_by_column(dataset, column="x", *, seed=0, distort=None):
    """Use the unit Gaussian `column` as the score. `distort(fold, efficiency)` can alter it."""
    fold = assign_folds(dataset, FOLD_COUNT, seed)
    scores = dataset.columns[column]
    rng = np.random.default_rng(seed)
    signal_scores = rng.normal(scores[dataset.is_signal].mean(), 1, CALIBRATION_EVENT_COUNT)
    efficiency = compute_signal_efficiency(scores, signal_scores, np.ones(len(signal_scores)))
    if distort:
        efficiency = distort(fold, efficiency)
    return FoldScores(fold, efficiency, efficiency, -efficiency)


def create_exact_sources(dataset):
    """Return the statistics of `dataset` if every generated event is selected."""
    _, first_rows = np.unique(dataset.event_index, return_index=True)
    event_counts = np.bincount(dataset.sample_index[first_rows])
    weight_fb = np.bincount(dataset.sample_index, dataset.weight_fb) / event_counts
    indices = np.arange(len(event_counts))
    names = [f"b{index}" for index in indices[1:]]
    return SourceStatistics(weight_fb, 1 / event_counts, weight_fb, indices, names)


def create_collect_result(*, selected_fb, error_fb, effective_events, generated_weight_fb):
    """Return a result of `collect` that has only the fields that inference reads."""
    return CollectResult.model_construct(
        selected_fb=selected_fb,
        selected_error_fb=error_fb,
        effective_events=effective_events,
        generated_event_weight_fb=generated_weight_fb,
    )

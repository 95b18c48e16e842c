"""The `Analysis` protocol, and the inputs that all analyses of a task share."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from hepmill.contracts.inference import InferParameters, StatisticsParameters
from hepmill.formats.dataset import Dataset
from hepmill.infer.estimate import SignificanceEstimate
from hepmill.infer.evaluation import Evaluator
from hepmill.infer.scores import FoldScores, SplitScores
from hepmill.infer.uncertainty import SourceStatistics
from hepmill.infer.yields import THRESHOLD_COUNT, ThresholdScan, find_threshold_indices

DEFAULT_REGION = "selected"


@dataclass(frozen=True)
class AnalysisContext:
    """One method's events and scores at one scan point.

    `candidates` has the scores of each classifier that an analysis may choose, the default first.
    `test_split` has those of the model trained on a single split, if there is one.
    """

    parameters: InferParameters
    dataset: Dataset
    sources: SourceStatistics
    candidates: Mapping[str, FoldScores]
    test_split: SplitScores | None = None

    @property
    def statistics(self) -> StatisticsParameters:
        """The study's statistical settings."""
        return self.parameters.statistics

    @property
    def scores(self) -> FoldScores:
        """The scores of the default candidate."""
        return next(iter(self.candidates.values()))

    @property
    def has_fixed_cuts(self) -> bool:
        """Whether there is no threshold to choose: the rows of signal efficiency 0 pass."""
        return self.parameters.fixed_cuts is not None

    @property
    def regions(self) -> list[str]:
        """The names of the regions that `dataset.region_index` refers to."""
        return self.parameters.regions or [DEFAULT_REGION]

    @property
    def sample_count(self) -> int:
        """The number of samples: the signal, and each group of backgrounds."""
        return len(self.parameters.sample_names)

    @functools.cached_property
    def row_yields(self) -> np.ndarray:
        """Each row's weight, in expected events."""
        return self.parameters.luminosity_ifb * self.dataset.weight_fb

    @functools.cached_property
    def typical_event_yields(self) -> np.ndarray:
        """Each sample's typical event weight, in expected events."""
        return self.parameters.luminosity_ifb * self.sources.typical_event_fb

    @functools.cached_property
    def threshold_indices(self) -> np.ndarray:
        """The tightest threshold that each row passes, under the default candidate."""
        return find_threshold_indices(self.scores.efficiency)

    @functools.cached_property
    def threshold_scan(self) -> ThresholdScan:
        """Each fold's yields above each threshold, under the default candidate."""
        threshold_count = 1 if self.has_fixed_cuts else THRESHOLD_COUNT
        shape = (self.statistics.fold_count, self.sample_count, threshold_count)
        return ThresholdScan(
            self.dataset, self.row_yields, self.scores.fold, self.threshold_indices, shape
        )

    @functools.cached_property
    def evaluator(self) -> Evaluator:
        """The evaluator of a cross-validated selection of the dataset's rows."""
        return Evaluator(
            dataset=self.dataset,
            fold=self.scores.fold,
            sources=self.sources,
            sample_names=self.parameters.sample_names,
            normalisations=self.statistics.normalisations,
            luminosity_ifb=self.parameters.luminosity_ifb,
        )


class Analysis(Protocol):
    """A way to derive significances from scores. `registry.ANALYSES` lists the implementations."""

    protocol: ClassVar[str]
    """The `protocol` of its rows."""

    def __init__(self, context: AnalysisContext) -> None:
        """Prepare the analysis of `context`."""

    @staticmethod
    def is_requested(parameters: InferParameters) -> bool:
        """Return whether a task with these `parameters` runs this analysis."""

    def compute_estimates(self) -> list[SignificanceEstimate]:
        """Return one estimate for each systematic uncertainty."""

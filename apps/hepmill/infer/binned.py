"""A binned fit in several regions. Each fold's bins and classifier are chosen on the other folds.

`docs/methods/statistics.md` gives the rules and the reasons.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from hepmill.contracts.inference import CROSS_VALIDATED, InferParameters
from hepmill.infer.analysis import AnalysisContext
from hepmill.infer.binning import BinOptimiser
from hepmill.infer.estimate import (
    LUMINOSITY_FACTORS,
    SignificanceEstimate,
    append_note,
    create_missing_row,
)
from hepmill.infer.evaluation import NO_BIN, BinAssignment
from hepmill.infer.likelihood import try_compute_z
from hepmill.infer.yields import THRESHOLD_EFFICIENCIES, find_threshold_indices


class _FoldBinning(NamedTuple):
    classifier: str
    edges: np.ndarray  # as in `Binning`


@dataclass(frozen=True)
class BinLayout:
    """The bins of a fit. The dicts have an entry for each fitted region, and in it each fold's."""

    assignment: BinAssignment
    classifiers: dict[str, list[str]]
    edges: dict[str, list[list[float]]]  # upper edges, as signal efficiencies


class BinnedAnalysis:
    """A profile-likelihood fit to the binned score distribution of each region."""

    protocol: ClassVar[str] = CROSS_VALIDATED

    def __init__(self, context: AnalysisContext) -> None:
        self._context = context
        self._region_rows = {
            region: np.flatnonzero(context.dataset.region_index == index)
            for index, region in enumerate(context.regions)
        }
        self._optimisers = {
            region: {
                name: BinOptimiser(context, scores, rows)
                for name, scores in context.candidates.items()
            }
            for region, rows in self._region_rows.items()
        }

    @staticmethod
    def is_requested(parameters: InferParameters) -> bool:
        """Return whether `parameters` are of a method with `fit = true`."""
        return parameters.is_fit

    def compute_estimates(self) -> list[SignificanceEstimate]:
        """Return one estimate for each systematic uncertainty."""
        return [
            self.fit_layout(self.choose_layout(systematic), systematic)
            for systematic in self._context.statistics.systematics
        ]

    def _choose_binnings(self, region: str, systematic: float) -> list[_FoldBinning]:
        """Return each fold's best classifier and edges in `region`, or [] if a fold has none."""
        options_by_fold = [
            {
                name: optimiser.find_best_binnings(fold, systematic)
                for name, optimiser in self._optimisers[region].items()
            }
            for fold in range(self._context.statistics.fold_count)
        ]
        # The folds' bins are summed, so all folds need the same number.
        bin_count = min(max(map(len, options.values())) for options in options_by_fold)
        if not bin_count:
            return []
        fold_binnings = []
        for options in options_by_fold:
            eligible = {
                name: binnings[bin_count - 1]
                for name, binnings in options.items()
                if len(binnings) >= bin_count
            }
            name, binning = max(eligible.items(), key=lambda item: item[1].merit)
            fold_binnings.append(_FoldBinning(name, binning.edges))
        return fold_binnings

    def choose_layout(self, systematic: float) -> BinLayout:
        """Return the optimal bins at `systematic`, without the regions that allow none."""
        row_folds = self._context.scores.fold
        bin_index = np.full(len(row_folds), NO_BIN)
        validation_bin_index = np.full(len(row_folds), NO_BIN)
        bin_regions: list[str] = []
        classifiers = {}
        edge_efficiencies = {}
        for region, region_rows in self._region_rows.items():
            binnings = self._choose_binnings(region, systematic)
            if not binnings:
                continue
            for fold, (classifier, edges) in enumerate(binnings):
                rows = region_rows[row_folds[region_rows] == fold]
                scores = self._context.candidates[classifier]
                first_bin = len(bin_regions)
                bin_index[rows] = _assign_bins(scores.efficiency[rows], edges, first_bin)
                validation_bin_index[rows] = _assign_bins(
                    scores.validation_efficiency[rows], edges, first_bin
                )
            bin_regions += [region] * len(binnings[0].edges)
            classifiers[region] = [binning.classifier for binning in binnings]
            edge_efficiencies[region] = [
                THRESHOLD_EFFICIENCIES[binning.edges - 1].tolist() for binning in binnings
            ]
        assignment = BinAssignment(bin_regions, bin_index, validation_bin_index)
        return BinLayout(assignment, classifiers, edge_efficiencies)

    def fit_layout(self, layout: BinLayout, systematic: float) -> SignificanceEstimate:
        """Return the estimate from a fit of the bins of `layout` at `systematic`."""
        if not layout.classifiers:
            note = "no region has enough background for one bin"
            return SignificanceEstimate(create_missing_row(self.protocol, systematic, note))
        estimate = self._context.evaluator.evaluate_bins(layout.assignment, systematic)
        row = estimate.row
        z_by_luminosity = None
        if row.fit and row.bins:
            yields = row.bins.to_yields().drop_mc_uncertainty()
            removable_regions = yields.channels if len(yields.channels) > 1 else []
            z_without = {
                region: try_compute_z(yields.drop_region(region), systematic)
                for region in removable_regions
            }
            fit = row.fit.model_copy(
                update={
                    "z_without": z_without,
                    "classifiers": layout.classifiers,
                    "edges": layout.edges,
                }
            )
            row = row.model_copy(update={"fit": fit})
            z_by_luminosity = [
                try_compute_z(yields.scale_luminosity(factor), systematic)
                for factor in LUMINOSITY_FACTORS
            ]
        omitted_regions = [name for name in self._region_rows if name not in layout.classifiers]
        if omitted_regions:
            row = append_note(row, f"too little background to fit {', '.join(omitted_regions)}")
        return replace(estimate, row=row, z_by_luminosity=z_by_luminosity)


def _assign_bins(efficiency: np.ndarray, edges: np.ndarray, first_bin: int) -> np.ndarray:
    """Return the bin of each `efficiency`, counted from `first_bin`, or NO_BIN beyond `edges`."""
    bin_indices = np.r_[first_bin + np.arange(len(edges)), NO_BIN]
    return bin_indices[np.searchsorted(edges, find_threshold_indices(efficiency), "right")]

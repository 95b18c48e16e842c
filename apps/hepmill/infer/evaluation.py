"""From each row's bin to a significance. Counting is the case of one bin.

`z` and `limit` come from one likelihood, which has no term for the MC statistical uncertainty. That
enters `z_error`, the flag, and the two variants `*_with_simulation_error`.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hepmill.contracts.inference import (
    CROSS_VALIDATED,
    FitDetails,
    SignificanceRow,
    StoredYields,
    ZVariances,
)
from hepmill.formats.dataset import Dataset
from hepmill.infer.estimate import (
    SignificanceEstimate,
    add_acceptances,
    add_yields,
    append_note,
    create_missing_row,
    flag_mc_statistics,
)
from hepmill.infer.likelihood import (
    FitError,
    Likelihood,
    build_correlation_models,
    compute_conservative_limits,
    compute_z,
    select_conservative_fit,
    try_compute_z,
)
from hepmill.infer.uncertainty import (
    SourceStatistics,
    compute_mc_variances,
    compute_training_variance,
)
from hepmill.infer.unseen import estimate_unseen_fb
from hepmill.physics.significance import approximate_significance, compute_significance
from hepmill.physics.workspace import BinnedYields

NO_BIN = -1  # as an index, the element after the last bin
# A result is flagged if the MC statistical uncertainty lowers Z by more than this fraction.
MAX_Z_LOSS = 0.1
# The factors on the number of simulated events that a flagged result can recommend.
MORE_EVENTS_FACTORS = np.geomspace(1, 1e6, 121)[1:]


@dataclass(frozen=True)
class BinAssignment:
    """Each row's bin, or NO_BIN, under the two models that scored it."""

    regions: list[str]  # of each bin
    bin_index: np.ndarray
    validation_bin_index: np.ndarray


@dataclass(frozen=True)
class _BinContents:
    """The yields of a fit's bins, in expected events, with their variance broken down."""

    yields: BinnedYields  # its variance includes `unseen`
    sample_variance: np.ndarray  # [sample, bin]: Σw²
    source_variance: np.ndarray  # [source, bin]: Σw²
    unseen: np.ndarray  # [source, bin]


@dataclass(frozen=True)
class Evaluator:
    """Computes the significance, its error and the limits of a selection of a dataset's rows."""

    dataset: Dataset
    fold: np.ndarray
    sources: SourceStatistics
    sample_names: Sequence[str]
    normalisations: Mapping[str, float]
    luminosity_ifb: float
    protocol: str = CROSS_VALIDATED
    computes_limits: bool = True

    @functools.cached_property
    def normalisation_uncertainties(self) -> np.ndarray:
        """The relative uncertainty of each background in `sample_names`."""
        return np.array([self.normalisations.get(name, 0) for name in self.sample_names[1:]], float)

    def compute_counting_z(self, expected: np.ndarray, systematic: float) -> float | None:
        """Return `z` at `systematic` for one bin with each sample's `expected` events, or None."""
        yields = self._create_yields(["bin"], expected[:, None], np.zeros(1))
        return try_compute_z(yields, systematic)

    def approximate_z(self, expected: np.ndarray, systematic: float) -> np.ndarray:
        """Return a fast approximation of `z` at `systematic`. `expected` is [sample, ...]."""
        return approximate_significance(expected, systematic, self.normalisation_uncertainties)

    def evaluate_count(
        self,
        region: str,
        passes: np.ndarray,
        validation_passes: np.ndarray,
        systematic: float,
        relative_deviation: float | None = None,
    ) -> SignificanceEstimate:
        """Return `evaluate_bins` for one bin in `region`.

        `passes` and `validation_passes` mark its rows under the two models that scored them.
        """
        assignment = BinAssignment(
            [region], np.where(passes, 0, NO_BIN), np.where(validation_passes, 0, NO_BIN)
        )
        estimate = self.evaluate_bins(assignment, systematic, relative_deviation)
        return replace(estimate, row=estimate.row.model_copy(update={"fit": None}))

    def evaluate_bins(
        self, assignment: BinAssignment, systematic: float, relative_deviation: float | None = None
    ) -> SignificanceEstimate:
        """Return the estimate for the bins of `assignment` at `systematic`.

        `relative_deviation` is the bootstrap's standard deviation of Z over Z. Without it, the MC
        statistical uncertainty is propagated linearly.
        """
        contents = self._sum_bins(assignment)
        expected = contents.yields.expected
        signal = expected[0]
        background = expected[1:].sum(0)
        if background.min() <= 0:
            note = f"a bin of {assignment.regions[background.argmin()]} has no background"
            return SignificanceEstimate(create_missing_row(self.protocol, systematic, note))
        best_bin = int(compute_significance(signal, background, systematic).argmax())
        row = self._describe_bin(contents, best_bin, systematic)
        if signal.sum() <= 0:
            return SignificanceEstimate(_set_zero_significance(row, contents))

        # The test is one-sided, so a deficit in a bin is no evidence for the signal.
        clipped = np.r_[[np.maximum(signal, 0)], expected[1:]]
        contents = replace(contents, yields=replace(contents.yields, expected=clipped))
        try:
            return self._fit_bins(row, assignment, contents, relative_deviation)
        except FitError as error:
            return SignificanceEstimate(append_note(row, f"the fit failed ({error})"))

    def _create_yields(
        self, regions: list[str], expected: np.ndarray, variance: np.ndarray
    ) -> BinnedYields:
        return BinnedYields([*self.sample_names], regions, expected, variance, self.normalisations)

    def _sum_by_sample(self, by_source: np.ndarray) -> np.ndarray:
        """Sum `by_source`, which is [source, bin], to [sample, bin]."""
        return np.eye(len(self.sample_names))[self.sources.sample_index].T @ by_source

    def _sum_bins(self, assignment: BinAssignment) -> _BinContents:
        dataset = self.dataset
        bin_count = len(assignment.regions)
        rows = np.flatnonzero(assignment.bin_index != NO_BIN)
        # One weight for each parton-level event and bin, since its rows are not independent.
        keys = dataset.event_index[rows] * bin_count + assignment.bin_index[rows]
        _, first_indices, group_index = np.unique(keys, return_index=True, return_inverse=True)
        first_rows = rows[first_indices]
        weight_fb = np.bincount(group_index, dataset.weight_fb[rows], len(first_rows))
        weight = self.luminosity_ifb * weight_fb
        shape = (self.sources.source_count, bin_count)
        cell_index = np.ravel_multi_index(
            (dataset.source_index[first_rows], assignment.bin_index[first_rows]), shape
        )
        expected = np.bincount(cell_index, weight, np.prod(shape)).reshape(shape)
        variance = np.bincount(cell_index, weight**2, np.prod(shape)).reshape(shape)
        unseen_fb = estimate_unseen_fb(dataset, self.sources, assignment.bin_index, bin_count)
        unseen = unseen_fb * self.luminosity_ifb
        background_variance = (variance + unseen**2)[1:].sum(0)
        return _BinContents(
            self._create_yields(
                assignment.regions, self._sum_by_sample(expected), background_variance
            ),
            sample_variance=self._sum_by_sample(variance),
            source_variance=variance,
            unseen=unseen,
        )

    def _describe_bin(
        self, contents: _BinContents, bin_index: int, systematic: float
    ) -> SignificanceRow:
        """Return a row with the yields and acceptances of the bin `bin_index` of `contents`."""
        expected = contents.yields.expected[:, bin_index]
        variance = contents.sample_variance[:, bin_index]
        totals_fb = np.bincount(
            self.dataset.sample_index, self.dataset.weight_fb, len(self.sample_names)
        )
        row = SignificanceRow(
            protocol=self.protocol,
            systematic=systematic,
            unseen_background=float(np.linalg.norm(contents.unseen[1:, bin_index])),
        )
        row = add_yields(row, expected, variance)
        return add_acceptances(row, expected, variance, self.luminosity_ifb * totals_fb)

    def _fit_bins(
        self,
        row: SignificanceRow,
        assignment: BinAssignment,
        contents: _BinContents,
        relative_deviation: float | None,
    ) -> SignificanceEstimate:
        """Complete `row` from a fit to `contents`. Raise FitError if there is no `z`."""
        systematic = row.systematic
        models = build_correlation_models(contents.yields.drop_mc_uncertainty(), systematic)
        fit = select_conservative_fit(models)
        bin_gradients = fit.compute_gradients()
        # The extra column gives the rows in NO_BIN a gradient of 0.
        gradients_per_fb = self.luminosity_ifb * np.c_[bin_gradients, np.zeros(len(bin_gradients))]
        sample_index = self.dataset.sample_index
        row_gradients = gradients_per_fb[sample_index, assignment.bin_index]
        validation_gradients = gradients_per_fb[sample_index, assignment.validation_bin_index]

        bootstrap_variance = None
        if relative_deviation is not None:
            bootstrap_variance = (relative_deviation * fit.z) ** 2
        variances = compute_mc_variances(
            self.dataset, self.sources, row_gradients, bootstrap_variance
        )
        variances += self._propagate_unseen(contents, fit.z, bin_gradients, systematic)
        training_variance = compute_training_variance(
            self.dataset, self.fold, row_gradients, validation_gradients
        )
        row = row.model_copy(
            update={
                "z": fit.z,
                "z_error": float(np.sqrt(variances.sum() + training_variance)),
                "variances": ZVariances(by_source=variances.tolist(), training=training_variance),
                "bins": StoredYields.from_yields(contents.yields),
                "fit": FitDetails(z_correlated=models[0].z, z_independent=models[-1].z),
            }
        )
        row = self._add_secondary_fits(row, models, contents.yields)
        if (row.z_with_simulation_error or 0) < (1 - MAX_Z_LOSS) * fit.z:
            row = self._flag_mc_uncertainty(row, contents)
        return SignificanceEstimate(row, row_gradients)

    def _add_secondary_fits(
        self, row: SignificanceRow, models: Sequence[Likelihood], yields: BinnedYields
    ) -> SignificanceRow:
        """Return `row` with the limits of `models`, and the variants with the MC term of `yields`.

        A failure of one of these fits leaves its field None, and the others valid.
        """
        mc_models = build_correlation_models(yields, row.systematic)
        fits: dict[str, Callable[[], float | list[float]]] = {
            "z_with_simulation_error": lambda: select_conservative_fit(mc_models).z
        }
        if self.computes_limits:
            fits["limit"] = lambda: compute_conservative_limits(models)
            fits["limit_with_simulation_error"] = lambda: compute_conservative_limits(mc_models)
        for field_name, run_fit in fits.items():
            try:
                row = row.model_copy(update={field_name: run_fit()})
            except FitError as error:
                row = row.model_copy(update={"note": f"the fit for {field_name} failed ({error})"})
        return row

    def _propagate_unseen(
        self, contents: _BinContents, z: float, bin_gradients: np.ndarray, systematic: float
    ) -> np.ndarray:
        """Return the variance of `z` from each source's unseen yield."""
        variances = ((bin_gradients[self.sources.sample_index] * contents.unseen) ** 2).sum(1)
        if linear_variance := variances[1:].sum():
            # Z is convex in B, so for a large unseen yield the gradients overstate the loss.
            squares = self._sum_by_sample(contents.unseen**2)
            squares[0] = 0
            shift = squares / np.sqrt(np.where(squares.any(0), squares.sum(0), 1))
            shifted = replace(contents.yields, expected=contents.yields.expected + shift)
            z_loss = z - compute_z(shifted.drop_mc_uncertainty(), systematic)
            variances[1:] *= min(z_loss**2 / linear_variance, 1)
        return variances

    def _flag_mc_uncertainty(self, row: SignificanceRow, contents: _BinContents) -> SignificanceRow:
        """Flag `row`, with the factor of simulated events that brings the loss under MAX_Z_LOSS."""
        factors = np.r_[MORE_EVENTS_FACTORS, np.inf][:, None]
        # More events lower Σw² in proportion, and the weight of an unseen event too.
        variance = contents.sample_variance[1:].sum(0) / factors
        variance += (contents.unseen[1:] ** 2).sum(0) / factors**2
        bin_z = approximate_significance(
            contents.yields.expected, row.systematic, self.normalisation_uncertainties, variance
        )
        z = np.linalg.norm(bin_z, axis=1)
        is_sufficient = z >= (1 - MAX_Z_LOSS) * z[-1]
        factor_index = min(int(np.argmax(is_sufficient)), len(MORE_EVENTS_FACTORS) - 1)
        source_variance = (contents.source_variance + contents.unseen**2)[1:]
        contributions = (source_variance / contents.yields.variance) @ (bin_z[-1] ** 2)
        source_name = self.sources.background_names[contributions.argmax()]
        reason = f"the MC statistical uncertainty on B is large, mainly from {source_name}"
        return flag_mc_statistics(row, float(MORE_EVENTS_FACTORS[factor_index]), reason)


def _set_zero_significance(row: SignificanceRow, contents: _BinContents) -> SignificanceRow:
    """Return `row` with Z = 0. Its error is the Z of a signal one standard deviation larger."""
    signal = contents.yields.expected[0].sum()
    background = contents.yields.expected[1:].sum()
    signal_error = np.sqrt((contents.sample_variance[0] + contents.unseen[0] ** 2).sum())
    z_error = float(compute_significance(signal + signal_error, background, row.systematic))
    row = row.model_copy(update={"z": 0.0, "z_error": z_error, "z_with_simulation_error": 0.0})
    sign = "negative" if signal else "zero"
    return append_note(row, f"the signal yield is {sign}, so there is no excess")

"""All analyses share one Z and one limit, and unseen background enters the error."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import optimize

from hepmill.contracts.inference import MEDIAN_BAND
from hepmill.formats.dataset import join_samples
from hepmill.infer.analysis import AnalysisContext
from hepmill.infer.binned import BinnedAnalysis
from hepmill.infer.counting import CountingAnalysis
from hepmill.infer.scores import score_fixed_cuts
from hepmill.infer.single_split import SingleSplitAnalysis
from hepmill.infer.uncertainty import SourceStatistics
from hepmill.physics.significance import compute_significance
from tests.helpers.inference import create_collect_result, create_parameters

ANALYSIS_TYPES = (CountingAnalysis, BinnedAnalysis, SingleSplitAnalysis)
SHARED_FIELDS = (
    "z",
    "z_error",
    "z_with_simulation_error",
    "signal",
    "background",
    "limit",
    "limit_with_simulation_error",
    "note",
)
GENERATED_COUNT = 2000


class UniformSource(NamedTuple):
    """A source of equal weights, of whose selected events some pass the cut."""

    weight: float
    selected_count: int
    passing_count: int

    def create_columns(self):
        event_id = np.arange(self.selected_count)
        return {
            "passes": (event_id < self.passing_count).astype(float),
            "weight": np.full(self.selected_count, float(self.weight)),
            "event_id": event_id,
        }

    def create_result(self):
        binomial_variance = self.selected_count * (1 - self.selected_count / GENERATED_COUNT)
        return create_collect_result(
            selected_fb=self.weight * self.selected_count,
            error_fb=abs(self.weight) * binomial_variance**0.5,
            effective_events=self.selected_count,
            generated_weight_fb=abs(self.weight),
        )


SIGNAL = UniformSource(0.05, 900, 600)
BACKGROUND = UniformSource(0.05, 1500, 1000)


def analyse_cut(analysis_type, sources, sample_of_source=None, **statistics):
    """Return the estimate of `analysis_type` for a fixed cut on `sources`."""
    sample_of_source = sample_of_source or list(range(len(sources)))
    parameters = create_parameters(
        statistics,
        fixed_cuts=["passes > 0"],
        is_fit=analysis_type is BinnedAnalysis,
        sample_names=["signal", "a", "b"][: max(sample_of_source) + 1],
    )
    dataset = join_samples([source.create_columns() for source in sources], ["passes"])
    dataset = dataset.group_sources(sample_of_source)
    results = [source.create_result() for source in sources]
    context = AnalysisContext(
        parameters,
        dataset,
        SourceStatistics.from_results(results, sample_of_source, ["first", "second"]),
        candidates={"cuts": score_fixed_cuts(dataset, parameters)},
    )
    (estimate,) = analysis_type(context).compute_estimates()
    return estimate


@pytest.mark.parametrize("systematic", [0, 0.2])
@pytest.mark.parametrize("normalisations", [{}, {"a": 0.3}])
def test_one_bin_fit_equals_counting(systematic, normalisations):
    """The 17 effective events are just above the minimum, which four folds of five may miss."""
    sources = [SIGNAL, UniformSource(2, 300, 16), UniformSource(1, 50, 1)]
    counted, fitted, split = (
        analyse_cut(analysis, sources, systematics=[systematic], normalisations=normalisations)
        for analysis in ANALYSIS_TYPES
    )
    row = counted.row
    for field in SHARED_FIELDS:
        assert getattr(fitted.row, field) == pytest.approx(getattr(row, field))
    assert fitted.z_by_luminosity == pytest.approx(counted.z_by_luminosity)
    assert split.row.z == pytest.approx(row.z)
    assert row.z_with_simulation_error < row.z
    assert row.limit_with_simulation_error[MEDIAN_BAND] > row.limit[MEDIAN_BAND]
    if not normalisations:
        assert row.z == pytest.approx(compute_significance(30, 33, systematic))


@pytest.mark.parametrize("signal_weight", [0.1, 2], ids=["below 5σ", "above 5σ"])
def test_counting_z_profiles_normalisation(signal_weight):
    sources = [SIGNAL._replace(weight=signal_weight), BACKGROUND._replace(weight=0.1)]
    row = analyse_cut(CountingAnalysis, sources, normalisations={"a": 0.25}).row
    observed = 600 * signal_weight + 100

    def compute_q(pull):
        mean = 100 * 1.25**pull
        return 2 * (observed * np.log(observed / mean) - observed + mean) + pull**2

    assert row.z == pytest.approx(optimize.minimize_scalar(compute_q).fun ** 0.5, rel=1e-3)


@pytest.mark.parametrize("analysis_type", ANALYSIS_TYPES)
@pytest.mark.parametrize(
    "signal",
    [SIGNAL._replace(weight=-0.05), SIGNAL._replace(passing_count=0)],
    ids=["negative", "zero"],
)
def test_z_is_zero_without_excess(signal, analysis_type):
    row = analyse_cut(analysis_type, [signal, BACKGROUND._replace(weight=0.1)]).row
    assert (row.z, row.limit, row.limited_by_simulation) == (0, None, False)
    assert "no excess" in row.note


@pytest.mark.parametrize("analysis_type", ANALYSIS_TYPES)
@pytest.mark.parametrize("selected_count", [0, 1, 40])
@pytest.mark.parametrize("sample_of_source", [[0, 1, 2], [0, 1, 1]], ids=["alone", "in a group"])
def test_unseen_heavy_background_enters_error_and_flag(
    selected_count, sample_of_source, analysis_type
):
    sources = [SIGNAL, BACKGROUND, UniformSource(3000, selected_count, 0)]
    row = analyse_cut(analysis_type, sources, sample_of_source).row
    assert row.z == pytest.approx(compute_significance(30, 50))
    assert 0.8 * row.z < row.z_error < 1.1 * row.z
    assert row.unseen_background == pytest.approx(3000 * 2**0.5)
    assert row.z_with_simulation_error < 0.1
    assert row.limited_by_simulation
    assert "second" in row.note


def test_unseen_light_background_is_negligible():
    baseline = analyse_cut(CountingAnalysis, [SIGNAL, BACKGROUND]).row
    row = analyse_cut(CountingAnalysis, [SIGNAL, BACKGROUND, UniformSource(0.01, 40, 0)]).row
    assert not row.limited_by_simulation
    assert row.z_error == pytest.approx(baseline.z_error, rel=0.01)

"""The fast path against the stock programs: a small, seeded version of benchmarks/closure.py."""

import numpy as np
import pytest

from hepmill.config.schema import NO_FAST_PATH, FastPathConfig
from hepmill.formats.features import read_features
from hepmill.physics.weights import Estimate
from hepmill.workflow.loading import load_study
from tests.helpers.agreement import compute_pull, compute_total_chi_square, estimate_yield
from tests.helpers.closure import ClassifierTail, compute_seed_pulls, resize_sample
from tests.helpers.measurement import run_to_features
from tests.helpers.stock_chain import StockChain
from tests.helpers.tiny_study import BACKGROUND, POINT

pytestmark = pytest.mark.programs
EVENT_COUNT = 3000
STOCK_EVENT_COUNT = 2000


def load_sample(completed_run, name, fast_path, chunk_events=EVENT_COUNT, chunk_count=1):
    study = load_study(str(completed_run.directory / "study"), only=(name,), fast_path=fast_path)
    return resize_sample(study, name, chunk_events, chunk_count)


@pytest.fixture(autouse=True)
def completed_run_home(completed_run, monkeypatch):
    monkeypatch.setenv("HEPMILL_HOME", str(completed_run.home))


@pytest.fixture(scope="module")
def stock_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("stock")


@pytest.mark.parametrize(
    "fast_path",
    [FastPathConfig(), pytest.param(NO_FAST_PATH, marks=pytest.mark.long)],
    ids=["fast", "plain"],
)
def test_yield_shapes_and_tail_match_stock_chain(
    completed_run, fast_path, stock_directory, tmp_path, monkeypatch
):
    study = load_sample(completed_run, BACKGROUND, fast_path)
    summary = run_to_features(study, tmp_path, None)[1][BACKGROUND]
    features = read_features(tmp_path / "features" / f"{BACKGROUND}.h5")
    monkeypatch.undo()  # the stock chain runs from the user's installation
    stock = StockChain(study, study.samples[BACKGROUND], stock_directory, full_survey=False)
    stock.build_gridpack()
    stock.simulate_events(STOCK_EVENT_COUNT)
    truth_tagging_study = load_sample(completed_run, BACKGROUND, FastPathConfig())
    stock_features = stock.select_features(truth_tagging_study, STOCK_EVENT_COUNT)

    assert summary["cross_section_fb"] == pytest.approx(stock.cross_section_fb, rel=0.04)
    selected = Estimate(summary["selected_fb"], summary["selected_error_fb"])
    assert abs(compute_pull(selected, estimate_yield(stock_features, STOCK_EVENT_COUNT))) < 3
    chi_square, degrees_of_freedom = compute_total_chi_square(features, stock_features)
    assert chi_square < degrees_of_freedom + 4 * np.sqrt(2 * degrees_of_freedom)
    training_directory = completed_run.directory / "first" / "features"
    tail = ClassifierTail(
        read_features(training_directory / f"{POINT}.h5"),
        read_features(training_directory / f"{BACKGROUND}.h5"),
    )
    pull = compute_pull(tail.estimate_fraction(features), tail.estimate_fraction(stock_features))
    assert abs(pull) < 3
    if fast_path == NO_FAST_PATH:
        assert summary["showers_simulated"] == summary["generated_events"] == EVENT_COUNT
        assert len(np.unique(features["event_id"])) == len(features["event_id"])
    else:
        assert summary["showers_simulated"] < summary["showers_started"]


def test_seed_pulls_have_unit_width(completed_run, tmp_path):
    study = load_sample(completed_run, POINT, FastPathConfig(), chunk_events=150, chunk_count=24)
    pulls = compute_seed_pulls(study, tmp_path, None)
    assert 0.6 < np.sqrt(np.mean(pulls**2)) < 1.45

"""The Python API, on the results of the tiny study."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hepmill as api
from tests.helpers.tiny_study import BACKGROUND, POINT

pytestmark = pytest.mark.programs
INPUT_FEATURES = ["n_b", "met", "m_bb"]


@pytest.fixture
def results_directory(completed_run):
    return completed_run.directory / "first"


@pytest.fixture
def results(results_directory):
    return api.Results(results_directory)


def draw_panel(results, name):
    return results.draw(name, Figure().subplots())


def test_features_agree_with_tables(results):
    events = results.features()
    weight_sums = events.groupby("sample", observed=True).weight.sum()
    assert weight_sums.to_dict() == pytest.approx(results.samples.selected_fb.to_dict())
    assert set(events[events.is_signal]["sample"]) == {POINT}
    assert set(results.significances.MS1) == {1000}
    assert results.cutflow.cut.tolist() == ["generated", "met", "tags"] * 2


def test_features_unknown_column_suggests_name(results):
    with pytest.raises(api.InputError, match="Did you mean 'm_bb'"):
        results.features(POINT, ["mbb"])


def test_classifier_separates_samples(results):
    classifier = results.classifier(POINT, "xgboost")
    signal_scores = classifier.score(results.features(POINT))
    background_scores = classifier.score(results.features(BACKGROUND))
    assert signal_scores.mean() > 0 > background_scores.mean()


def test_classifier_rejects_missing_column(results):
    with pytest.raises(api.InputError, match="unknown name 'n_b'"):
        results.classifier(POINT, "xgboost").score(pd.DataFrame({"met": [1.0]}))


def test_draw_every_panel_on_given_axes(results):
    assert {f"roc/{POINT}", "feature/met", "significances/0.15"} <= set(results.figures)
    for name in results.figures:
        axes = Figure().subplots()
        assert results.draw(name, axes) is axes
        assert axes.has_data(), name


def test_draw_feature_matches_weighted_histogram(results):
    axes = draw_panel(results, "feature/met")
    (outline,) = [patch for patch in axes.patches if patch.get_label() == POINT]
    fractions, edges, _ = outline.get_data()
    events = results.features(POINT)
    # Underflow and overflow are in the outer bins.
    bin_indices = np.searchsorted(edges[1:-1], events.met, side="right")
    expected = np.bincount(bin_indices, events.weight, len(fractions)) / events.weight.sum()
    assert fractions == pytest.approx(expected)


def test_draw_significances_matches_table(results):
    axes = draw_panel(results, "significances/0.15")
    rows = results.significances.query("systematic == 0.15 and protocol == 'blind'").dropna(
        subset="z"
    )
    plotted = {}
    for container in axes.containers:
        markers, _, (error_bars,) = container
        for z, segment in zip(markers.get_ydata(), error_bars.get_segments(), strict=True):
            plotted[container.get_label()] = (z, np.ptp(segment[:, 1]) / 2)
    assert "xgboost" in plotted
    assert plotted == {row.method: pytest.approx((row.z, row.z_error)) for row in rows.itertuples()}


def test_draw_roc_matches_stored_curve(results, results_directory):
    report = json.loads((results_directory / "report.json").read_text())
    signal_efficiency, background_efficiency = np.array(report["inferred"][POINT]["xgboost"]["roc"])
    has_background = background_efficiency > 0
    axes = draw_panel(results, f"roc/{POINT}")
    (line,) = [line for line in axes.lines if line.get_label().startswith("xgboost ")]
    assert line.get_xdata() == pytest.approx(signal_efficiency[has_background])
    assert line.get_ydata() == pytest.approx(1 / background_efficiency[has_background])


@pytest.mark.parametrize("export_format", ["parquet", "csv"])
def test_export_preserves_values(completed_run, results, export_format):
    completed_run("export", "first", "--format", export_format, "--output", "exported")
    directory = completed_run.directory / "exported"
    read_table = getattr(pd, f"read_{export_format}")
    exported = read_table(directory / "features" / f"{BACKGROUND}.{export_format}")
    original = api.read_features(results.feature_files[BACKGROUND])
    np.testing.assert_allclose(exported[original.columns], original, rtol=1e-6)
    exported_z = read_table(directory / f"significances.{export_format}").z
    assert exported_z.tolist() == pytest.approx(results.significances.z.tolist())


def test_report_redrawn_without_store_is_identical(results_directory, hepmill):
    copy = shutil.copytree(results_directory, hepmill.directory / "copy")
    (copy / "report.html").unlink()
    hepmill("report", "copy")
    assert (copy / "report.html").read_text() == (results_directory / "report.html").read_text()


def test_with_method_trains_and_reuses_user_models(completed_run, tmp_path, monkeypatch):
    import keras

    def create_study():
        linear = make_pipeline(StandardScaler(), LogisticRegression(C=3))
        neighbours = make_pipeline(StandardScaler(), KNeighborsClassifier(25))
        network = keras.Sequential(
            [keras.layers.Dense(16, "relu"), keras.layers.Dense(1, "sigmoid")]
        )
        return (
            api.Study(completed_run.directory / "study", changes={"methods": {"dnn": None}})
            .with_method("linear", linear, INPUT_FEATURES)
            .with_method("neighbours", neighbours, INPUT_FEATURES)
            .with_method("network", network, INPUT_FEATURES, learning_rate=0.01, batch_size=64)
        )

    monkeypatch.setenv("HEPMILL_HOME", str(completed_run.home))
    results = create_study().run(tmp_path)
    auc = results.significances.groupby("method").auc.first()
    assert "dnn" not in auc
    events = results.features()
    for name in ("linear", "neighbours", "network"):
        assert auc[name] > 0.65
        scores = results.classifier(POINT, name).score(events)
        assert scores[events.is_signal].mean() > scores[~events.is_signal].mean()
    assert create_study().run(tmp_path).summary["tasks"]["ran"] == 0

"""Binned fits and their exports, on the tiny study's simulated events."""

import json
import tarfile

import pandas as pd
import pyhf
import pytest
import yaml
from hepdata_validator.full_submission_validator import FullSubmissionValidator

from hepmill import Results
from hepmill.contracts.inference import MEDIAN_BAND
from tests.helpers.cli import get_executed_stages
from tests.helpers.files import replace_in_file
from tests.helpers.study_variants import copy_with_methods
from tests.helpers.tiny_study import BACKGROUND, POINT

pytestmark = pytest.mark.programs

SIGNAL_CROSS_SECTION_FB = 20
FITS_TOML = """
[regions.two]
tags = "count(b) == 2"
[regions.more]
tags = "count(b) >= 3"

[methods.all]
kind = "count"
regions = ["two"]
[methods.regions]
kind = "count"
fit = true
[methods.trees]
kind = "xgboost"
features = ["n_jets", "met / MS1", "m_bb"]
candidates = 2
parameterised = true
fit = true
[methods.jets]
kind = "set"
objects = { jets = 5, missing = 1 }
features = ["n_b"]
max_epochs = 4
fit = true
[methods.best]
kind = "best"
among = ["trees", "jets"]

[statistics]
systematics = [0.15]
folds = 3
min_effective_events = 4
normalisations = { "=z$" = 0.1 }
baseline = ["all"]
"""


@pytest.fixture(scope="module")
def fit_results(completed_run):
    """The results of FITS_TOML, in the directory `fitted` of `completed_run`."""
    path = copy_with_methods(completed_run, "fits", FITS_TOML)
    replace_in_file(path, 'process_card = "zbb.dat"', 'process_card = "zbb.dat"\ngroup = "=z$"')
    completed_run.run_study("fits", out="fitted")
    assert "simulate" not in get_executed_stages(completed_run)
    return Results(completed_run.directory / "fitted")


def test_fits_improve_on_counting(completed_run, fit_results):
    tables_directory = completed_run.directory / "fitted" / "tables"
    z = fit_results.significances.set_index("method").z
    assert z["all"] < z["regions"] < z["best"]
    gains = pd.read_csv(tables_directory / "gains.csv").set_index("method").gain
    assert gains.to_dict() == pytest.approx((z / z["all"]).drop("all").to_dict())
    limits = pd.read_csv(tables_directory / "limits.csv").set_index("method")
    expected_fb = SIGNAL_CROSS_SECTION_FB * limits.signal_strength
    assert limits.median_fb.tolist() == pytest.approx(expected_fb)
    assert limits.median_fb["best"] < limits.median_fb["all"]
    assert f"bins/{POINT}/best" in fit_results.figures
    assert "missing_1_eta" not in " ".join(fit_results.summary["remarks"])


@pytest.mark.parametrize("method", ["trees", "jets"])
def test_fit_classifier_scores_signal_higher(fit_results, method):
    classifier = fit_results.classifier(POINT, method)
    signal_scores = classifier.score(fit_results.features(POINT))
    background_scores = classifier.score(fit_results.features(BACKGROUND))
    assert signal_scores.mean() > background_scores.mean()


def test_exported_workspaces_reproduce_limits(completed_run, fit_results):
    completed_run("export", "fitted", "--format", "pyhf", "--output", "workspaces")
    paths = sorted((completed_run.directory / "workspaces" / POINT / "best").iterdir())
    assert [path.stem for path in paths] == [
        "0.15-correlated-with-simulation-error",
        "0.15-correlated",
        "0.15-independent-with-simulation-error",
        "0.15-independent",
    ]
    (row,) = (row for row in fit_results.summary["significances"] if row["method"] == "best")
    for field, field_paths in (("limit_with_simulation_error", paths[::2]), ("limit", paths[1::2])):
        cls_values = [compute_cls(path, row[field][MEDIAN_BAND]) for path in field_paths]
        assert max(cls_values) == pytest.approx(0.05, rel=0.03)


def compute_cls(workspace_path, signal_strength):
    workspace = pyhf.Workspace(json.loads(workspace_path.read_text()))
    model = workspace.model()
    return pyhf.infer.hypotest(signal_strength, workspace.data(model), model)


def test_hepdata_submission_validates(completed_run, fit_results, tmp_path):
    completed_run("export", "fitted", "--format", "hepdata", "--output", tmp_path)
    archive_path = tmp_path / "submission.tar.gz"
    assert FullSubmissionValidator().validate(archive=str(archive_path))
    with tarfile.open(archive_path) as archive:
        assert "workspaces.tar.gz" in archive.getnames()
        table = yaml.safe_load(archive.extractfile("table_6.yaml"))
    z = table["dependent_variables"][0]["values"][0]["value"]
    assert z == pytest.approx(fit_results.significances.set_index("method").z["best"], rel=1e-3)
    assert not (completed_run.directory / "submission.tar.gz").exists()

"""The store, results directory and models of each earlier release remain readable."""

import gzip
import json
import shutil
import tarfile

import numpy as np
import pandas as pd
import pyhf
import pytest
import uproot

import hepmill as api
from hepmill.contracts.stages import STAGES
from hepmill.formats.features import read_features
from hepmill.learn.models import load_model
from hepmill.store.hashing import hash_file, hash_json
from hepmill.store.store import Store
from tests.helpers.cli import CliRunner
from tests.helpers.files import TESTS_DIRECTORY

ARCHIVES = sorted((TESTS_DIRECTORY / "released").glob("*.tar.xz"))
POINT = "1000_375"
SAMPLES = {POINT, "zh"}
MODEL_KINDS = ("cuts", "xgboost", "dnn", "set", "keras", "sklearn")
ARCHIVED_STAGE_NAMES = {
    *("generate", "pilot", "simulate", "select", "collect"),
    *("train", "score", "infer", "report"),
}
SCORED_ROW_STEP = 20  # as in released/record.py


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def released(request, tmp_path):
    """A CliRunner in a directory with the archive's `home/`, `results/` and `study/`."""
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="tar")
    runner = CliRunner(tmp_path)
    runner.store = Store(runner.home / "store-v1")
    runner.results = tmp_path / "results"
    runner.summary = json.loads((runner.results / "results.json").read_text())
    return runner


def test_artifacts_are_intact_and_readable(released):
    artifacts = list(map(released.store.get_verified_artifact, released.store.list_keys()))
    assert {artifact.manifest["stage"]["name"] for artifact in artifacts} == ARCHIVED_STAGE_NAMES
    for artifact in artifacts:
        for digest in artifact.manifest["cards"].values():
            assert hash_file(released.store.get_card_path(digest)) == digest
        for path in (artifact.directory / name for name in artifact.files):
            match path.name:
                case "events.lhe.gz":
                    expected_count = gzip.decompress(path.read_bytes()).count(b"</event>")
                    assert api.inspect(path)["events"] == expected_count > 0
                case "delphes.root":
                    assert api.inspect(path)["events"] == uproot.open(path)["Delphes"].num_entries
                case "features.h5":
                    assert read_features(path)["weight"].sum() > 0
                case "model.json":
                    assert load_model(path.parent).features


def test_current_stage_results_round_trip_through_contracts(released):
    stages = {(stage.name, stage.version): stage for stage in STAGES}
    checked_names = set()
    for artifact in map(released.store.get_artifact, released.store.list_keys()):
        manifest = artifact.manifest
        if stage := stages.get((manifest["stage"]["name"], manifest["stage"]["version"])):
            result = stage.read_result(artifact).model_dump(mode="json")
            assert result.items() <= manifest["result"].items()
            parameters = stage.parameters_type.model_validate(manifest["params"])
            assert hash_json(parameters.model_dump(mode="json")) == hash_json(manifest["params"])
            checked_names.add(stage.name)
    assert "score" in checked_names


def test_results_tables_match_stored_values(released):
    results = api.Results(released.results)
    rows = released.summary["significances"]
    assert set(results.samples.index) == set(results.cutflow["sample"]) == SAMPLES
    assert list(results.significances.method) == [row["method"] for row in rows]
    np.testing.assert_array_equal(results.significances.z, np.array([r["z"] for r in rows], float))
    events = results.features()
    for name, sample in released.summary["samples"].items():
        assert events.weight[events["sample"] == name].sum() == pytest.approx(sample["selected_fb"])
        assert results.samples.selected_fb[name] == sample["selected_fb"]
    assert events.attrs["units"]["weight"] == "fb"


@pytest.mark.parametrize("method", MODEL_KINDS)
def test_models_reproduce_released_scores(released, method):
    results = api.Results(released.results)
    table = results.features()[::SCORED_ROW_STEP].assign(**released.summary["points"][POINT])
    expected = np.array(json.loads((released.directory / "scores.json").read_text())[method])
    classifier = results.classifier(POINT, method)
    columns = {name: table[name].to_numpy() for name in table}
    assert np.ptp(expected) > 0
    scores = [model.score(columns) for model in classifier.folds]
    np.testing.assert_allclose(scores, expected, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(classifier.score(table), expected.mean(0), rtol=1e-5, atol=1e-5)


def test_report_redraws_every_released_file(released):
    figures = sorted(released.results.glob("figures/*"))
    tables = sorted(released.results.glob("tables/*"))
    released("report", "results")  # replaces the release's files
    for name in ("figures", "tables"):
        shutil.rmtree(released.results / name)
    (released.results / "report.html").unlink()
    released("report", "results")
    assert all(path.stat().st_size for path in (*figures, *tables))
    assert "Released formats" in (released.results / "report.html").read_text()


def test_export_writes_every_format(released):
    results = api.Results(released.results)
    released("export", "results", "--output", "parquet")
    expected = api.read_features(released.results / "features" / "zh.h5")
    exported = pd.read_parquet(released.directory / "parquet" / "features" / "zh.parquet")
    pd.testing.assert_frame_equal(exported, expected)
    results.export(released.directory / "csv", "csv")
    assert len(pd.read_csv(released.directory / "csv" / "features" / "zh.csv")) == len(expected)
    workspaces = results.export(released.directory / "pyhf", "pyhf")
    methods = {row["method"] for row in released.summary["significances"] if row["z"] is not None}
    assert {path.parent.name for path in workspaces} == methods
    assert all(pyhf.Workspace(json.loads(path.read_text())).model() for path in workspaces)
    results.export(released.directory / "hepdata", "hepdata")
    assert tarfile.is_tarfile(released.directory / "hepdata" / "submission.tar.gz")


def test_gc_keeps_rooted_artifacts_until_results_removed(released):
    keys = released.store.list_keys()
    assert "finished" in released("status").stdout
    assert "nothing to free" in released("gc", "results", "--yes").stdout
    assert released.store.list_keys() == keys
    shutil.rmtree(released.results)
    released("gc", "--yes")
    assert not released.store.list_keys()


@pytest.mark.long
@pytest.mark.programs
def test_run_replaces_released_results_without_force(released, toolchains):
    (released.home / "toolchains").symlink_to(toolchains)
    summary = released.run_study("study", out="results")
    assert summary["tasks"]["failed"] == 0
    for name, sample in summary["samples"].items():
        expected_fb = released.summary["samples"][name]["selected_fb"]
        assert sample["selected_fb"] == pytest.approx(
            expected_fb, abs=4 * sample["selected_error_fb"]
        )

"""The tiny study through the real MadGraph, Pythia and Delphes."""

import json
import os
import shutil
import signal

import h5py
import numpy as np
import pytest

from hepmill.formats.features import read_features
from hepmill.learn.models import load_model
from hepmill.physics.significance import compute_significance
from hepmill.store.store import Store
from tests.helpers.cli import (
    get_executed_stages,
    list_processes,
    list_shower_processes,
    restore_sigint_handler,
)
from tests.helpers.clusters import wait_until
from tests.helpers.files import replace_in_file
from tests.helpers.tiny_study import BACKGROUND, POINT, assert_same_features

pytestmark = pytest.mark.programs


def copy_tiny_study(runner, name):
    return shutil.copytree(runner.directory / "study", runner.directory / name)


def read_sample_features(runner, output_name, sample_name):
    return read_features(runner.directory / output_name / "features" / f"{sample_name}.h5")


def test_first_run_executes_every_task(completed_run):
    task_counts = completed_run.first_results["tasks"]
    assert task_counts["failed"] == task_counts["reused"] == 0
    assert "left" in completed_run.first_output.stderr


@pytest.mark.parametrize("name", [POINT, BACKGROUND])
def test_sample_summary_matches_feature_file(completed_run, name):
    sample = completed_run.first_results["samples"][name]
    with h5py.File(completed_run.directory / "first" / "features" / f"{name}.h5") as file:
        weights = file["weight"][:]
        event_ids = file["event_id"][:]
        assert json.loads(file.attrs["provenance"])["versions"]["Delphes"] == "3.5.1"
    event_weights = np.bincount(np.unique(event_ids, return_inverse=True)[1], weights)
    effective_count = event_weights.sum() ** 2 / (event_weights @ event_weights)
    assert weights.sum() == pytest.approx(sample["selected_fb"])
    assert effective_count == pytest.approx(sample["effective_events"])
    assert 0.1 < sample["selected_fb"] / sample["cross_section_fb"] < 0.8
    cutflow_fb = [step["cross_section_fb"] for step in sample["cutflow"]]
    assert cutflow_fb == sorted(cutflow_fb, reverse=True)
    assert cutflow_fb[-1] == pytest.approx(sample["selected_fb"])
    assert sample["cpu_seconds"] > 1
    assert sample["setup_cpu_seconds"] > 5


def test_signal_cross_section_equals_study_value(completed_run):
    assert completed_run.first_results["samples"][POINT]["cross_section_fb"] == 20


def test_significances_match_yields(completed_run):
    rows = completed_run.first_results["significances"]
    assert len(rows) == 4 * 2  # methods and systematics
    for row in rows:
        expected_z = compute_significance(row["signal"], row["background"], row["systematic"])
        assert row["z"] == pytest.approx(expected_z)
        assert 0 < row["z_error"] < row["z"]
        assert row["method"] == "fixed" or row["auc"] > 0.7
    assert "Z at 15%" in completed_run.first_output.stdout


def test_fixed_cuts_yield_matches_feature_file(completed_run):
    features = read_sample_features(completed_run, "first", BACKGROUND)
    rows = completed_run.first_results["significances"]
    row = next(row for row in rows if row["method"] == "fixed")
    luminosity_ifb = 10
    passing_fb = features["weight"][features["met"] > 250].sum()
    assert row["background"] == pytest.approx(luminosity_ifb * passing_fb)


def test_report_is_escaped_and_self_contained(completed_run):
    directory = completed_run.directory / "first"
    html = (directory / "report.html").read_text()
    assert "z&lt;b&amp;b&gt;" in html
    assert "<study>" not in html
    assert "https:" not in html
    assert html.count("<img") == len(list(directory.glob("figures/*.pdf"))) == 7
    table_names = {path.name for path in directory.glob("tables/*")}
    assert {"cutflow.csv", "significances.tex"} <= table_names


def test_published_model_separates_samples(completed_run):
    model = load_model(completed_run.directory / "first" / "models" / POINT / "xgboost" / "fold-0")
    signal_scores = model.score(read_sample_features(completed_run, "first", POINT))
    background_scores = model.score(read_sample_features(completed_run, "first", BACKGROUND))
    assert signal_scores.mean() > 0 > background_scores.mean()


def test_run_leaves_madgraph_installation_unchanged(completed_run):
    assert completed_run.installed_after == completed_run.installed_before


def test_check_site_probes_installed_programs(completed_run):
    stdout = completed_run("check", "--site", "laptop").stdout
    for resource in ("store", "scratch", "madgraph", "shower", "python"):
        assert f"Pool cpu, {resource}: usable" in stdout


def test_second_run_executes_no_task(completed_run):
    results = completed_run.run_study("study", out="again")
    assert results["tasks"]["ran"] == 0
    assert results["significances"] == completed_run.first_results["significances"]
    assert "finished" in completed_run("status").stdout
    assert "0 tasks to run" in completed_run("run", "study", "--dry-run", "--out", "dry").stdout


def test_larger_scale_only_adds_chunks(completed_run):
    results = completed_run.run_study("study", "--scale", "larger", "--only", POINT)
    assert results["tasks"]["ran"] == 4
    small_masses = read_sample_features(completed_run, "first", POINT)["m_bb"]
    large_masses = read_sample_features(completed_run, "out", POINT)["m_bb"]
    assert (large_masses[: len(small_masses)] == small_masses).all()
    assert set(large_masses[len(small_masses) :]).isdisjoint(small_masses)
    assert "hepmill-shower done" in completed_run("logs", "--stage", "simulate").stdout


def test_changed_cut_reuses_simulation_and_removes_stale_report(completed_run):
    study_path = copy_tiny_study(completed_run, "cut") / "study.toml"
    replace_in_file(study_path, "missing.pt > 200", "missing.pt > 5000")
    completed_run.run_study("study", out="cut-out")
    results = completed_run.run_study("cut", "--until", "features", out="cut-out")
    assert get_executed_stages(completed_run) == {"select", "collect"}
    assert results["samples"][POINT]["selected_fb"] == 0
    assert not (completed_run.directory / "cut-out" / "report.html").exists()
    results = completed_run.run_study("cut", out="cut-out")
    assert all(row["z"] is None for row in results["significances"])


def test_new_detector_branch_reuses_parton_events(completed_run):
    study_path = copy_tiny_study(completed_run, "gen") / "study.toml"
    replace_in_file(study_path, "[objects]", '[objects]\ng = { collection = "GenJet" }')
    completed_run.run_study("gen", "--only", POINT)
    assert get_executed_stages(completed_run) == {"simulate", "select", "collect"}


@pytest.mark.parametrize("until", ["generate", "simulate"])
def test_run_before_features_reports_cross_section(completed_run, until):
    sample = completed_run.run_study("study", "--until", until, out=until)["samples"][BACKGROUND]
    expected = completed_run.first_results["samples"][BACKGROUND]
    assert sample["cross_section_fb"] == pytest.approx(expected["cross_section_fb"])
    assert "selected_fb" not in sample


@pytest.mark.fault(1)
def test_failed_program_exits_1_and_keeps_other_samples(completed_run):
    # Only the build knows that this process's default is ickkw = 0.
    replace_in_file(
        copy_tiny_study(completed_run, "broken") / "study.toml",
        'process_card = "zbb.dat"\nrun_card = "madgraph_cards/run/background.dat"',
        'process = "generate u u~ > b b~"\nrun = { xqcut = 30 }\ngenerator = "fast"',
    )
    results = completed_run.run_study("broken", out="broken-out", status=1)
    message = completed_run.last_process.stderr.rpartition("\nError:")[2]
    assert f"compile {BACKGROUND} failed" in message
    assert "ickkw = 1 with xqcut" in message
    assert "log.txt" in message
    assert results["tasks"]["failed"] == 1
    assert list(results["samples"]) == [POINT]
    assert not results["significances"]
    assert "ickkw = 1 with xqcut" in completed_run("status").stdout
    assert "ickkw = 1 with xqcut" in completed_run("logs").stdout


@pytest.mark.fault(22)
@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM], ids=str)
def test_signalled_run_leaves_no_process_and_resumes_identically(
    completed_run, integrated_store_cli, signal_number
):
    runner = integrated_store_cli
    arguments = ("study", "--until", "features")
    with runner.start_process(
        "run", *arguments, preexec_fn=restore_sigint_handler, process_group=0
    ) as coordinator:
        wait_until(lambda: list_shower_processes(runner))
        local_addresses = {
            connection.laddr.ip.removeprefix("::ffff:")
            for process in list_processes(runner)
            for connection in process.info["net_connections"] or ()
        }
        assert local_addresses == {"127.0.0.1"}
        assert "is running" in runner("status").stdout
        if signal_number == signal.SIGKILL:
            os.kill(coordinator.pid, signal_number)
            assert coordinator.wait(60) == -signal_number
        else:
            os.killpg(coordinator.pid, signal_number)
            assert coordinator.wait(60) == 130
        wait_until(lambda: not list_processes(runner), timeout_seconds=15)
    assert "interrupted" in runner("status").stdout

    site = runner.write_file("one.toml", 'scheduler = "local"\nworkers = 1\n')
    runner.run_study(*arguments, "--site", site)
    assert "compile" not in get_executed_stages(runner)
    assert_same_features(completed_run, runner)


def test_killed_program_is_retried(completed_run, integrated_store_cli):
    runner = integrated_store_cli
    with runner.start_process("run", "study", "--only", POINT, "--out", "out") as coordinator:
        wait_until(lambda: list_shower_processes(runner))[0].kill()
        assert coordinator.wait(120) == 0
    assert len(Store(runner.home / "store-v1").list_attempts()) == 1
    results = json.loads((runner.directory / "out" / "results.json").read_text())
    expected_fb = completed_run.first_results["samples"][POINT]["selected_fb"]
    assert results["samples"][POINT]["selected_fb"] == expected_fb

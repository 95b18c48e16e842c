"""The tiny study on a real SLURM, in real containers."""

import json
import shutil
import signal
import sys
from datetime import datetime

import pytest

from tests.helpers.cli import (
    CliRunner,
    list_processes,
    list_shower_processes,
    restore_sigint_handler,
)
from tests.helpers.clusters import SlurmCluster, wait_until
from tests.helpers.tiny_study import assert_same_features

pytestmark = [pytest.mark.programs, pytest.mark.cluster]
UNTIL_FEATURES = ("study", "--site", "site.toml", "--until", "features")


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    cluster = SlurmCluster(tmp_path_factory.mktemp("slurm"), tmp_path_factory.mktemp("hidden"))
    try:
        cluster.start_daemons()
        yield cluster
    finally:
        cluster.stop_daemons()


def write_site(cli, site_keys="", pool_keys="cores = 1\nmax_jobs = 2", use_container=True):
    lines = ['scheduler = "slurm"', 'address = "lo"', "lost_after_seconds = 10", site_keys]
    if use_container:
        lines.append('container = "apptainer"')
    cli.write_file("site.toml", "\n".join([*lines, "[pools.cpu]", pool_keys, ""]))


def format_gpu_pool(images):
    """The CPU libraries stand in for CUDA's, as null devices do for the GPUs."""
    return (
        '[pools.gpu]\npartition = "gpu"\naccount = "physics"\ngpus = 2\ncores = 2\nmax_jobs = 1\n'
        f'[images]\ntraining_cuda = "{images["training"]}"'
    )


def read_manifests(cli):
    paths = cli.home.glob("store-*/tasks/*/*/manifest.json")
    return [json.loads(path.read_text()) for path in paths]


def suspend_first_shower(cli):
    wait_until(lambda: list_shower_processes(cli))[0].suspend()


def assert_no_jobs_or_processes(slurm, cli):
    wait_until(lambda: not slurm.list_jobs() and not list_processes(cli), timeout_seconds=30)


def test_run_in_containers_matches_local_results(images, slurm, completed_run, empty_store_cli):
    cli = empty_store_cli.use_cluster(slurm)
    (cli.directory / "study" / "pilots.json").unlink()
    site_keys = "idle_seconds = 3\ngpu_start_seconds = 0"  # so that `auto` chooses the GPU pool
    write_site(cli, site_keys, f"cores = 1\nmax_jobs = 2\n{format_gpu_pool(images)}")

    results = cli.run_study("study", "--site", "site.toml")

    assert results["tasks"]["reused"] == 0
    assert_same_features(completed_run, cli)
    assert results["significances"] == completed_run.first_results["significances"]
    assert {row["device"] for row in results["significances"]} == {"cpu"}
    assert all(manifest["images"] for manifest in read_manifests(cli))
    assert_no_jobs_or_processes(slurm, cli)
    jobs = slurm.list_ended_jobs()
    assert {job["NodeList"] for job in jobs} >= {"c1", "g1"}
    first_gpu_submission = min(job["SubmitTime"] for job in jobs if job["Partition"] == "gpu")
    collect_time = max(path.stat().st_mtime for path in cli.directory.glob("out/features/*"))
    assert datetime.fromisoformat(first_gpu_submission).timestamp() > collect_time - 30


@pytest.mark.parametrize(
    "fault", [pytest.param("scancel", marks=pytest.mark.fault(23)), "walltime", "coordinator"]
)
@pytest.mark.usefixtures("images")
def test_run_with_lost_job_or_coordinator_matches_local_features(
    completed_run, integrated_store_cli, slurm, fault
):
    cli = integrated_store_cli.use_cluster(slurm)
    write_site(cli, pool_keys='cores = 2\nmax_jobs = 1\npartition = "cpu"')
    cli.environment |= {  # hepmill must override each of these
        "SQUEUE_STATES": "all",
        "SCANCEL_PARTITION": "gpu",
        "SBATCH_PARTITION": "unknown",
        "SBATCH_JOB_NAME": "other",
    }
    with cli.start_process("run", *UNTIL_FEATURES, "--out", "out") as coordinator:
        suspend_first_shower(cli)
        (job_id,) = slurm.list_jobs()
        if fault == "coordinator":
            coordinator.kill()
        else:
            if fault == "scancel":
                slurm.run_command("scancel", job_id)
            else:
                slurm.run_command("scontrol", "update", "EndTime=now+1", f"JobId={job_id}")
            assert coordinator.wait(200) == 0, coordinator.stderr.read()
    if fault == "coordinator":
        assert "interrupted" in cli("status").stdout
        cli.run_study(*UNTIL_FEATURES)
    job_states = {job["JobId"]: job["JobState"] for job in slurm.list_ended_jobs()}
    assert job_states[job_id] == ("TIMEOUT" if fault == "walltime" else "CANCELLED")
    assert_same_features(completed_run, cli)
    assert_no_jobs_or_processes(slurm, cli)


INVALID_SITES = {
    "partition": ("", 'cores = 1\npartition = "unknown"', 2, ("pools.cpu", "partition", "unknown")),
    "account": ("", 'cores = 1\npartition = "closed"\naccount = "art"', 2, ("pools.cpu", "'art'")),
    "walltime": ("", 'cores = 1\npartition = "short"', 2, ("pools.cpu", "walltime")),
    "cores": ("", "cores = 64", 2, ("pools.cpu", "cores = 64")),
    "missing image": (
        'images.simulation = "no.sif"',
        "cores = 1",
        2,
        ("images.simulation", "no.sif"),
    ),
    "invalid image": (
        'images.training = "site.toml"',
        "cores = 1",
        2,
        ("images.training", "image build"),
    ),
    "unreachable": (
        "connect_timeout_seconds = 9",
        'cores = 1\npython = "./offline-python"',
        1,
        ("`address`",),
    ),
    "module": (
        "",
        'cores = 1\nmodules = ["missing"]',
        1,
        ("`modules`", "module: command not found"),
    ),
}


@pytest.mark.parametrize(
    ("site_keys", "pool_keys", "status", "expected_texts"),
    INVALID_SITES.values(),
    ids=INVALID_SITES.keys(),
)
@pytest.mark.usefixtures("images")
def test_run_with_invalid_site_fails_early(
    integrated_store_cli, slurm, site_keys, pool_keys, status, expected_texts
):
    cli = integrated_store_cli.use_cluster(slurm)
    cli.write_file("offline-python", f'#!/bin/sh\nexec unshare --net {sys.executable} "$@"\n')
    (cli.directory / "offline-python").chmod(0o755)
    artifact_count = len(read_manifests(cli))
    write_site(cli, site_keys, f"{pool_keys}\nmax_jobs = 2")
    stderr = cli("run", *UNTIL_FEATURES, status=status, timeout_seconds=50).stderr
    _, _, message = stderr.partition("Error: site.toml: ")
    assert all(text in message for text in expected_texts), stderr
    assert len(read_manifests(cli)) == artifact_count
    assert_no_jobs_or_processes(slurm, cli)


def test_check_probes_each_pool(empty_store_cli, slurm, images):
    cli = empty_store_cli.use_cluster(slurm)
    invalid_pool = '[pools.invalid]\ncores = 1\nscratch = "/no/$SLURM_JOB_ID"\n'
    write_site(cli, pool_keys=f"cores = 2\n{invalid_pool}{format_gpu_pool(images)}")
    stdout = cli("check", "--site", "site.toml", status=1, timeout_seconds=120).stdout
    for subject in ("cpu, store", "cpu, scratch", "cpu, madgraph", "cpu, shower", "gpu, python"):
        assert f"Pool {subject}: usable" in stdout
    assert "Pool gpu, GPU: NOT usable; device" in stdout
    assert "has no writable directory /no/" in stdout
    assert "$SLURM" not in stdout
    assert not read_manifests(cli)
    assert_no_jobs_or_processes(slurm, cli)


def test_interrupted_run_leaves_no_job(integrated_store_cli, slurm):
    cli = integrated_store_cli.use_cluster(slurm)
    write_site(cli, use_container=False)
    with cli.start_process("run", *UNTIL_FEATURES, preexec_fn=restore_sigint_handler) as process:
        suspend_first_shower(cli)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert_no_jobs_or_processes(slurm, cli)


@pytest.mark.parametrize(
    ("mode", "site_keys"),
    [
        ("batch job", 'driver = "login"\npools.login.partition = "cpu"\npools.login.cores = 1'),
        ("process", ""),
    ],
    ids=["batch job", "process"],
)
def test_cancelled_detached_run_leaves_no_job(integrated_store_cli, slurm, mode, site_keys):
    cli = integrated_store_cli.use_cluster(slurm)
    write_site(cli, site_keys, use_container=False)
    assert f"Running as {mode}" in cli("run", *UNTIL_FEATURES, "--detach").stdout
    suspend_first_shower(cli)
    has_coordinator_job = any(name.endswith("driver") for name in slurm.list_jobs("%j"))
    assert has_coordinator_job == (mode == "batch job")
    status_text = cli("status").stdout
    assert ": running" in status_text
    assert "Batch jobs named" in status_text
    assert "Cancelled" in cli("cancel").stdout
    assert ": cancelled" in cli("status").stdout
    assert_no_jobs_or_processes(slurm, cli)


@pytest.mark.usefixtures("images")
def test_run_without_shared_filesystem_stages_files(completed_run, integrated_store_cli, slurm):
    cli = CliRunner(slurm.hidden_directory).use_cluster(slurm)
    for name in ("home", "study"):
        shutil.copytree(integrated_store_cli.directory / name, cli.directory / name, symlinks=True)
    pool_keys = 'partition = "grid"\ncores = 2\nmax_jobs = 1'
    write_site(cli, pool_keys=pool_keys)
    assert "HEPMILL_HOME" in cli("run", *UNTIL_FEATURES, status=1, timeout_seconds=120).stderr

    # The pool needs both ports: one for tasks and one for files.
    write_site(cli, "ports = [54000, 54001]", f"{pool_keys}\nshared_filesystem = false")
    with cli.start_process("run", *UNTIL_FEATURES, "--out", "out") as coordinator:
        wait_until(lambda: coordinator.poll() is not None or slurm.list_jobs())
        listeners = [line.split()[3] for line in slurm.run_command("ss", "-Hltn").splitlines()]
        assert coordinator.wait(400) == 0, coordinator.stderr.read()

    endpoints = {listener.replace("[::ffff:", "").replace("]", "") for listener in listeners}
    assert endpoints >= {"127.0.0.1:54000", "127.0.0.1:54001"}
    assert all(endpoint.startswith("127.") for endpoint in endpoints)
    assert json.loads((cli.directory / "out/results.json").read_text())["tasks"]["ran"] == 11
    assert_same_features(completed_run, cli)
    assert_no_jobs_or_processes(slurm, cli)

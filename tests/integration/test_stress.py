"""The tiny study under kills, concurrent runs, full or read-only disks, corruption and `gc`."""

import json
import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from hepmill.store.store import Store
from tests.helpers.cli import (
    get_executed_stages,
    list_processes,
    list_shower_processes,
    list_stage_artifacts,
)
from tests.helpers.clusters import skip_unavailable, wait_until
from tests.helpers.files import replace_in_file
from tests.helpers.kills import KillableRun, inject_kills, read_stage_seconds
from tests.helpers.tiny_study import POINT, assert_same_features

pytestmark = pytest.mark.programs
UNTIL_FEATURES = ("study", "--until", "features")
MOUNT_NAMESPACE_PREFIX = ["unshare", "--map-root-user", "--mount"]


def open_store(cli):
    return Store(cli.home / "store-v1")


def delete_artifacts(cli, *stage_names):
    for stage_name in stage_names:
        for artifact in list_stage_artifacts(cli, stage_name):
            shutil.rmtree(artifact.directory)


def use_private_mount(cli, mount_command):
    """Run each later command of `cli` in a new mount namespace, after `mount_command`."""
    if subprocess.run([*MOUNT_NAMESPACE_PREFIX, "true"]).returncode:
        skip_unavailable("needs user namespaces")
    cli.prefix = [*MOUNT_NAMESPACE_PREFIX, "sh", "-c", f'{mount_command} && exec "$@"', "sh"]


def flip_bit(path):
    """Corrupt `path` as a failing disk does, keeping its size and modification time."""
    status = path.stat()
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_kills_in_any_stage_leave_results_unchanged(completed_run, integrated_store_cli):
    kills = inject_kills(
        KillableRun(integrated_store_cli.directory),
        stages=["generate", "simulate", "simulate", "select", "collect", "train", "score", "infer"],
        stage_seconds=read_stage_seconds(open_store(completed_run)),
        seed=1,
        expected_directory=completed_run.directory / "first",
    )
    assert len(kills) >= 5


def test_concurrent_runs_share_store(completed_run, integrated_store_cli):
    cli = integrated_store_cli
    coordinators = {out: cli.start_process("run", *UNTIL_FEATURES, "--out", out) for out in "ab"}
    for out, coordinator in coordinators.items():
        with coordinator:
            assert coordinator.wait(200) == 0, coordinator.stderr.read()
        assert_same_features(completed_run, cli, out)
    store = open_store(cli)
    assert not store.list_attempts()
    assert all(store.get_artifact(key).is_intact(rehash=True) for key in store.list_keys())


@pytest.mark.fault(28)
def test_full_disk_during_delphes_fails_task(completed_run, finished_store_cli):
    """ROOT prints the error but exits with 0, and the space is free again before the task ends."""
    cli = finished_store_cli
    delete_artifacts(cli, "simulate", "select", "collect")
    store = open_store(cli)
    original_keys = store.list_keys()
    attempts = store.root / "attempts"
    use_private_mount(cli, f"mkdir {attempts} && mount -t tmpfs -o size=2m none {attempts}")

    with cli.start_process("run", *UNTIL_FEATURES, "--only", POINT) as coordinator:
        (shower,) = wait_until(lambda: list_shower_processes(cli))
        filler_path = Path(f"/proc/{coordinator.pid}/root{attempts}/filler")
        subprocess.run(["dd", "if=/dev/zero", f"of={filler_path}", "bs=4k"], capture_output=True)
        task_process = shower.parent()
        task_process.suspend()
        wait_until(lambda: shower.status() == psutil.STATUS_ZOMBIE)  # its output fits in the pipe
        filler_path.unlink()
        task_process.resume()
        stderr = coordinator.stderr.read()

    assert coordinator.returncode == 1
    assert "hepmill-shower could not write: No space left on device. Free disk space" in stderr
    assert store.list_keys() == original_keys
    cli.prefix = []
    cli.run_study(*UNTIL_FEATURES)
    assert_same_features(completed_run, cli)


def test_full_scratch_directory_fails_tasks(finished_store_cli):
    cli = finished_store_cli
    delete_artifacts(cli, "collect")
    (cli.directory / "small").mkdir()
    use_private_mount(cli, "mount -t tmpfs -o size=500k none small")
    site = cli.write_file("site.toml", f'scheduler = "local"\nscratch = "{cli.directory}/small"')
    stderr = cli("run", *UNTIL_FEATURES, "--site", site, status=1).stderr
    assert "No space left on device" in stderr
    assert "hepmill gc" in stderr


def test_read_only_store_serves_results_and_rejects_writes(completed_run, finished_store_cli):
    cli = finished_store_cli
    root = shlex.quote(str(open_store(cli).root))
    use_private_mount(cli, f"mount --bind {root} {root} && mount -o remount,bind,ro {root}")
    assert cli.run_study("study")["significances"] == completed_run.first_results["significances"]
    stderr = cli("run", "study", "--scale", "larger", status=2).stderr
    assert "store-v1: is not a writable directory. Set HEPMILL_HOME" in stderr
    assert "is not a writable directory" in cli("gc", "--yes", status=2).stderr


@pytest.mark.fault(21)
def test_run_rebuilds_only_corrupt_artifacts(completed_run, finished_store_cli):
    cli = finished_store_cli
    signal_sample, background_sample = list_stage_artifacts(cli, "collect")
    flip_bit(signal_sample.directory / "features.h5")
    manifest_path = background_sample.directory / "manifest.json"
    replace_in_file(manifest_path, '"selected_fb": ', '"selected_fb": 1')
    _, first_chunk, second_chunk = list_stage_artifacts(cli, "select")
    flip_bit(first_chunk.directory / "features.h5")
    os.truncate(second_chunk.directory / "features.h5", 100)

    results = cli.run_study(*UNTIL_FEATURES)

    assert (results["tasks"]["ran"], results["tasks"]["failed"]) == (4, 0)
    assert_same_features(completed_run, cli)
    for name, sample in results["samples"].items():
        assert sample["selected_fb"] == completed_run.first_results["samples"][name]["selected_fb"]


def test_hanging_program_times_out(completed_run, finished_store_cli):
    cli = finished_store_cli
    delete_artifacts(cli, "collect", "select")
    shutil.rmtree(list_stage_artifacts(cli, "simulate")[0].directory)
    site = cli.write_file("site.toml", 'scheduler = "local"\ntask_timeout_hours = 0.003')
    with cli.start_process("run", *UNTIL_FEATURES, "--site", site) as coordinator:
        wait_until(lambda: list_shower_processes(cli))[0].send_signal(signal.SIGSTOP)
        assert coordinator.wait(60) == 1
        stderr = coordinator.stderr.read()
    assert f"simulate {POINT} 1/1 failed: it exceeded the site's task_timeout_hours" in stderr
    wait_until(lambda: not list_processes(cli), timeout_seconds=15)
    assert cli.run_study(*UNTIL_FEATURES)["tasks"]["ran"] == 3
    assert_same_features(completed_run, cli)


def test_gc_deletes_only_unreferenced_artifacts(finished_store_cli):
    cli = finished_store_cli
    store = open_store(cli)
    study_path = cli.directory / "study" / "study.toml"
    cli.run_study("study", out="kept")
    original_keys = store.list_keys()
    replace_in_file(study_path, "missing.pt > 200", "missing.pt > 210")
    cli.run_study(*UNTIL_FEATURES, out="trial")
    added_keys = store.list_keys() - original_keys
    (cli.directory / "kept").rename(cli.directory / "moved")
    shutil.rmtree(cli.directory / "trial")

    preview = cli("gc", "moved").stdout
    assert "trial is gone" in preview
    assert "select" in preview
    assert store.list_keys() == original_keys | added_keys

    assert "Freed" in cli("gc", "--yes").stdout
    pilot_keys = {artifact.manifest["key"] for artifact in list_stage_artifacts(cli, "pilot")}
    assert not store.list_keys() & (added_keys | pilot_keys)

    replace_in_file(study_path, "missing.pt > 210", "missing.pt > 220")
    cli.run_study(*UNTIL_FEATURES)
    assert get_executed_stages(cli) == {"select", "collect"}
    replace_in_file(study_path, "missing.pt > 220", "missing.pt > 200")
    assert cli.run_study("study", out="moved")["tasks"]["ran"] == 0


def test_gc_keeps_artifacts_of_active_run_without_output_directory(
    completed_run, integrated_store_cli
):
    cli = integrated_store_cli
    with cli.start_process("run", *UNTIL_FEATURES, "--out", "out") as coordinator:
        shower = wait_until(lambda: list_shower_processes(cli))[0]
        shower.suspend()
        shutil.rmtree(cli.directory / "out")
        assert "which is running" in cli("gc", "--yes").stdout
        shower.resume()
        assert coordinator.wait(120) == 0
        assert "being rebuilt" not in coordinator.stderr.read()
    assert json.loads((cli.directory / "out/results.json").read_text())["tasks"]["ran"] == 11
    assert_same_features(completed_run, cli)

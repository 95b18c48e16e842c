"""A wheel built from the sdist, on the locked Python, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from hepmill.store.filenames import DETECTOR_FILE
from hepmill.toolchain.install import link_packages
from hepmill.toolchain.lock import read_lock
from hepmill.toolchain.python import PYTHON_LOCK_NAME
from tests.helpers.cli import list_stage_artifacts
from tests.helpers.clusters import require_debian_packages, skip_unavailable
from tests.helpers.files import REPOSITORY_ROOT, replace_in_file
from tests.helpers.tiny_study import BACKGROUND, POINT, TINY_STUDY_DIRECTORY

pytestmark = pytest.mark.programs
# An unprivileged user, in a network namespace that has only loopback.
OFFLINE_PREFIX = [
    *("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
    *("unshare", "--map-user=1000", "--map-group=1000"),
]


@pytest.fixture(scope="module")
def installed_executable(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "build", "-o", directory, REPOSITORY_ROOT], check=True)
    prefix = directory / "python"
    link_packages(read_lock(PYTHON_LOCK_NAME), prefix, prefix)
    pip = [prefix / "bin" / "python", "-Im", "pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, *directory.glob("*.whl")], check=True)
    return prefix / "bin" / "hepmill"


def run_command(runner, *command):
    variables = runner.environment | {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    return subprocess.run(
        command, cwd=runner.directory, env=variables, capture_output=True, text=True
    )


def write_delphes_study(completed_run, directory):
    """Copy the tiny study to `directory`, with Delphes files of `completed_run` as its samples."""
    study_path = shutil.copytree(TINY_STUDY_DIRECTORY, directory) / "study.toml"
    file_names = {POINT: "signal.root", BACKGROUND: "z.root"}
    first_run_keys = {path.parent.name for path in completed_run.first_manifests}
    for artifact in list_stage_artifacts(completed_run, "simulate"):
        if artifact.directory.name in first_run_keys:
            file_name = file_names[artifact.manifest["sample"]]
            shutil.copy(artifact.directory / DETECTOR_FILE, directory / file_name)
    text = study_path.read_text()
    replace_in_file(
        study_path,
        text[text.index("[signal]") : text.index("[objects]")],
        '[signal]\nfiles = "signal.root"\ncross_section_fb = 20\n'
        '[backgrounds.z]\nfiles = "z.root"\ncross_section_fb = 900\n',
    )
    replace_in_file(study_path, 'fixed.1000_375 = ["met > 250"]', "")


def test_wheel_runs_without_root_or_network(installed_executable, completed_run, empty_store_cli):
    runner = empty_store_cli
    require_debian_packages("ip")
    if run_command(runner, *OFFLINE_PREFIX, "true").returncode:
        skip_unavailable("needs user namespaces")

    process = run_command(
        runner, *OFFLINE_PREFIX, installed_executable, "run", "study", "--out", "out"
    )

    assert process.returncode == 0, process.stderr
    results = json.loads((runner.directory / "out" / "results.json").read_text())
    assert results["tasks"]["reused"] == 0
    assert all(row["z"] > 0 for row in results["significances"])
    for name, sample in results["samples"].items():
        expected_fb = completed_run.first_results["samples"][name]["selected_fb"]
        tolerance_fb = 3 * sample["selected_error_fb"]
        assert sample["selected_fb"] == pytest.approx(expected_fb, abs=tolerance_fb)
    assert (runner.directory / "out" / "report.html").exists()


def test_wheel_on_unsupported_platform(installed_executable, completed_run, hepmill):
    def run_as_i686(*arguments, status=0):
        process = run_command(hepmill, "setarch", "i686", installed_executable, *arguments)
        assert process.returncode == status, process.stderr
        return process.stdout + process.stderr

    for study_name in ("dihiggs-met", "monojet"):
        assert "Nothing was run" in run_as_i686("run", study_name, "--dry-run")
    for command in ("run dihiggs-met", "toolchain install", "image build", "check"):
        assert "and this is Linux i686" in run_as_i686(*command.split(), status=2)

    write_delphes_study(completed_run, hepmill.directory / "study")
    output = run_as_i686("convert", "study/z.root", "--study", "study", "--output", "z.h5")
    assert "events pass" in output
    assert "0 failed" in run_as_i686("run", "study", "--out", "out")
    assert (hepmill.directory / "out/models/signal/dnn/fold-0/network.keras").exists()
    assert not list(hepmill.home.glob("toolchains/madgraph*"))

"""Fixtures that run the real programs, and the distribution of tests over two processes."""

import json
import os
import shutil
from pathlib import Path

import hypothesis
import pytest

from hepmill.cli.toolchain import install_toolchain
from hepmill.config.cards import model_database
from hepmill.config.copy import copy_study
from hepmill.config.site import load_site
from hepmill.paths import get_home_directory
from hepmill.toolchain.location import InstallLocation
from hepmill.toolchain.programs import Toolchain
from hepmill.workflow.loading import load_study
from tests.helpers.cli import CliRunner
from tests.helpers.clusters import require_debian_packages
from tests.helpers.tiny_study import TINY_STUDY_DIRECTORY

# No test may reach MadGraph's model database. Those of the download start their own server.
os.environ[model_database.DATABASE_VARIABLE] = model_database.DISABLED

# A test with an unknown model must not contact MadGraph's model database.
os.environ["HEPMILL_MODEL_DATABASE"] = "off"

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")

# These wait for images and schedulers, while the other group keeps the cores busy.
# `test_other_studies` is here only to balance the groups.
IO_BOUND_MODULES = (
    "test_other_studies",
    "test_slurm",
    "test_toolchains",
    "test_wheel",
)


def get_xdist_group(node_id):
    is_io_bound = Path(node_id.partition("::")[0]).stem in IO_BOUND_MODULES
    return "io_bound" if is_io_bound else "cpu_bound"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group(get_xdist_group(item.nodeid)))


def list_installed_files():
    """Return the modification time of each file of the installed MadGraph."""
    environment = Toolchain().build_environment("madgraph", InstallLocation())
    paths = Path(environment.variables["MADGRAPH"]).rglob("*")
    return {path: path.stat().st_mtime_ns for path in paths if path.is_file()}


@pytest.fixture
def hepmill(tmp_path):
    """The hepmill command, with an empty home and no programs."""
    return CliRunner(tmp_path)


@pytest.fixture
def study(tmp_path):
    """The directory of a copy of the study `dihiggs-met` and its cards."""
    return copy_study(load_study("dihiggs-met"), tmp_path / "study").parent


@pytest.fixture(scope="session")
def toolchains():
    """The user's installation of the programs, so that only the first test run downloads it."""
    install_toolchain(load_site("laptop"))
    return get_home_directory() / "toolchains"


@pytest.fixture(scope="session")
def images(tmp_path_factory, toolchains):
    """The paths of the container images by name: a sandbox, and a SIF file if that can run."""
    require_debian_packages("debootstrap")
    runner = CliRunner(tmp_path_factory.mktemp("images")).share_toolchains(toolchains)
    stdout = runner("image", "build", "simulation", "--sandbox").stdout
    stdout += runner("image", "build", "training").stdout
    return dict(line.split(": ") for line in stdout.splitlines())


@pytest.fixture(scope="session")
def completed_run(tmp_path_factory, toolchains, testrun_uid):
    """A CliRunner that has run the tiny study to its report, into `first/`.

    The I/O-bound group reuses the other group's store if that is complete. HEPMILL_TINY_STORE
    names a directory that keeps the store between test runs.
    """
    runner = CliRunner(tmp_path_factory.mktemp("tiny é")).share_toolchains(toolchains)
    shutil.copytree(TINY_STUDY_DIRECTORY, runner.directory / "study")
    store_root = runner.home / "store-v1"
    default_cache = tmp_path_factory.getbasetemp().parent / f"tiny-{testrun_uid}"
    cache = Path(os.environ.get("HEPMILL_TINY_STORE") or default_cache)
    is_cached = cache.exists()
    if is_cached:
        shutil.copytree(cache, store_root, symlinks=True)

    runner.installed_before = list_installed_files()
    runner.first_results = runner.run_study("study", out="first")
    runner.first_output = runner.last_process
    runner.first_manifests = list(store_root.glob("tasks/*/*/manifest.json"))
    runner.installed_after = list_installed_files()
    if not is_cached and get_xdist_group(os.environ["PYTEST_CURRENT_TEST"]) == "cpu_bound":
        shutil.copytree(store_root, cache.with_suffix(".part"), symlinks=True).rename(cache)
    return runner


@pytest.fixture
def empty_store_cli(completed_run, toolchains, tmp_path):
    """A CliRunner with the tiny study, its pilots and an empty store."""
    runner = CliRunner(tmp_path).share_toolchains(toolchains)
    runner.environment["TMPDIR"] = str(tmp_path)
    shutil.copytree(completed_run.directory / "study", tmp_path / "study")
    return runner


@pytest.fixture
def integrated_store_cli(completed_run, empty_store_cli):
    """As `empty_store_cli`, with the artifacts of the set-up stages."""
    for manifest_path in completed_run.home.glob("store-*/tasks/*/*/manifest.json"):
        if json.loads(manifest_path.read_text())["stage"]["is_setup"]:
            copy_artifact(manifest_path.parent, completed_run, empty_store_cli)
    return empty_store_cli


@pytest.fixture
def finished_store_cli(completed_run, empty_store_cli):
    """As `empty_store_cli`, with all artifacts of the completed run."""
    for manifest_path in completed_run.first_manifests:
        copy_artifact(manifest_path.parent, completed_run, empty_store_cli)
    return empty_store_cli


def copy_artifact(directory, source_runner, target_runner):
    shutil.copytree(directory, target_runner.home / directory.relative_to(source_runner.home))

"""Other versions of the programs, existing installations, and images of them."""

import functools
import http.server
import importlib.metadata
import json
import math
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from hepmill.contracts.stages import STAGES
from hepmill.formats.features import read_features
from hepmill.toolchain.apptainer import find_runtime
from hepmill.toolchain.location import InstallLocation
from hepmill.toolchain.programs import Toolchain
from hepmill.toolchain.python import COORDINATOR_ONLY_LIBRARIES
from tests.helpers.cli import get_executed_stages
from tests.helpers.tiny_study import POINT, assert_same_features

pytestmark = pytest.mark.programs
UNTIL_FEATURES = ("study", "--until", "features")


def assert_selected_cross_sections_agree(results, expected_results):
    samples = results["samples"]
    for name, sample in samples.items():
        expected = expected_results["samples"][name]
        error_fb = math.hypot(sample["selected_error_fb"], expected["selected_error_fb"])
        assert abs(sample["selected_fb"] - expected["selected_fb"]) < 3 * error_fb
    assert any(each["showers_started"] > each["generated_events"] for each in samples.values())


def read_signal_bytes(runner, out):
    columns = read_features(runner.directory / out / "features" / f"{POINT}.h5")
    return {name: values.tobytes() for name, values in columns.items()}


def invalidate_artifacts_after_generation(runner):
    for manifest_path in runner.home.glob("store-*/tasks/*/*/manifest.json"):
        if json.loads(manifest_path.read_text())["stage"]["phase"] != "generate":
            manifest_path.unlink()


def test_training_image_stages_import_without_coordinator_libraries():
    blocked_modules = [
        module
        for module, distributions in importlib.metadata.packages_distributions().items()
        if COORDINATOR_ONLY_LIBRARIES & set(distributions)
    ]
    stage_modules = {stage.function.partition(":")[0] for stage in STAGES if not stage.program}
    assert "parsl" in blocked_modules
    assert "hepmill.learn.stages" in stage_modules
    script = (
        f"import sys; sys.modules |= dict.fromkeys({blocked_modules});"
        f"import hepmill.workflow.worker, {', '.join(stage_modules)}"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.cluster
def test_pythia_8244_native_and_in_image(completed_run, integrated_store_cli, images):
    runner = integrated_store_cli
    toolchain = ("--toolchain", "pythia8244")
    results = runner.run_study(*UNTIL_FEATURES, *toolchain)
    assert results["versions"]["Pythia"] == "8.244"
    assert_selected_cross_sections_agree(results, completed_run.first_results)

    invalidate_artifacts_after_generation(runner)
    runner("image", "build", "simulation", "--sandbox", *toolchain)
    runner.run_study(
        "study", "--only", POINT, "--site", "laptop-apptainer", *toolchain, out="image"
    )
    assert "simulate" in get_executed_stages(runner)
    assert read_signal_bytes(runner, "image") == read_signal_bytes(runner, "out")

    site_name = runner.write_file(
        "mismatched.toml",
        'scheduler = "local"\ncontainer = "singularity"\ntoolchain = "pythia8244"\n'
        f'images.simulation = "{images["simulation"]}"',
    )
    process = runner("run", *UNTIL_FEATURES, "--site", site_name, "--seed", 5, status=2)
    assert "Pythia 8.312 instead of 8.244" in process.stderr


def test_piped_delphes_matches_linked_delphes(completed_run, integrated_store_cli):
    """The packaged Delphes acts as a user's. The showers are equal, but HepMC rounds momenta."""
    runner = integrated_store_cli
    prefix = Toolchain().delphes.get_directories(InstallLocation())["path"]
    installation = runner.directory / "delphes"
    installation.mkdir()
    (installation / "VERSION").write_text("3.5.1\n")
    (installation / "bin").symlink_to(prefix / "bin")
    name = runner.write_file("piped.toml", f'[delphes]\npath = "delphes"\nroot = "{prefix}"')

    results = runner.run_study(*UNTIL_FEATURES, "--toolchain", name)

    assert_selected_cross_sections_agree(results, completed_run.first_results)
    for sample_name, sample in results["samples"].items():
        expected = completed_run.first_results["samples"][sample_name]
        assert sample["showers_simulated"] == expected["showers_simulated"]


@pytest.mark.cluster
@pytest.mark.long
def test_madgraph_in_third_party_image(completed_run, empty_store_cli, images):
    """The simulation image acts as a third party's, with the PATH that such an image would set."""
    runner = empty_store_cli
    environment = Toolchain().build_environment("madgraph", InstallLocation(None, "image"))
    startup_script = Path(images["simulation"]) / ".singularity.d" / "env" / "95-test.sh"
    startup_script.write_text(f"export PATH={environment.search_paths['PATH'][1]}:$PATH\n")
    prefix = environment.variables["MADGRAPH"]
    table = f'[madgraph]\nimage = "{images["simulation"]}"\npath = "{prefix}"\n'
    arguments = ("study", "--only", POINT, "--toolchain", "image.toml")
    try:
        runner.write_file("image.toml", table + 'version = "3.5.6"')
        assert "holds MadGraph 3.5.7" in runner("run", *arguments, status=2).stderr
        runner.write_file("image.toml", table + 'version = "3.5.7"')
        runner.run_study(*arguments)
    finally:
        startup_script.unlink()
    assert read_signal_bytes(runner, "out") == read_signal_bytes(completed_run, "first")


@pytest.mark.cluster
def test_image_pulled_from_uri(completed_run, integrated_store_cli, images):
    runner = integrated_store_cli
    image = Path(images["training"])
    if not image.is_file():
        pytest.skip("this machine cannot mount a SIF file")
    (runner.home / "images").unlink()
    runtime = Path(find_runtime("apptainer")).with_name("singularity")
    runner.environment["APPTAINER_DISABLE_CACHE"] = "true"
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=image.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site_name = runner.write_file(
            "site.toml",
            f'scheduler = "local"\ncontainer = "{runtime}"\n[images]\n'
            f'simulation = "{images["simulation"]}"\n'
            f'training = "http://127.0.0.1:{server.server_port}/{image.name}"',
        )
        runner.run_study(*UNTIL_FEATURES, "--site", site_name)
        server.shutdown()
    assert "Pulling" in runner.last_process.stderr
    assert_same_features(completed_run, runner)


@pytest.mark.skipif("DELPHES_DIR" not in os.environ, reason="needs the paper's programs")
def test_paper_toolchain_matches_default(completed_run, empty_store_cli):
    results = empty_store_cli.run_study(*UNTIL_FEATURES, "--toolchain", "paper")
    assert [results["versions"][name] for name in ("MadGraph", "Delphes")] == ["2.8.1", "3.3.3"]
    assert_selected_cross_sections_agree(results, completed_run.first_results)

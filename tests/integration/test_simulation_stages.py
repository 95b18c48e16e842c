"""The generation and simulation stages of the tiny study, with the real programs."""

import re
from dataclasses import dataclass

import pytest

from hepmill.config.pilots import read_pilots
from hepmill.config.site import Site
from hepmill.contracts.generation import GENERATE
from hepmill.errors import ProgramError
from hepmill.execution.placement import Placement
from hepmill.formats.features import read_features
from hepmill.generation.fast_lo import generate
from hepmill.planning.graph import Planner
from hepmill.planning.samples import SamplePlan
from hepmill.store.filenames import EVENTS_FILE, FEATURES_FILE
from hepmill.store.store import Store
from hepmill.workflow.loading import load_study
from tests.helpers.cli import list_stage_artifacts
from tests.helpers.files import replace_in_file
from tests.helpers.generation import read_lhe_text
from tests.helpers.tasks import run_in_process
from tests.helpers.tiny_study import BACKGROUND, POINT

pytestmark = pytest.mark.programs
GENERATE_BACKGROUND = ("run", "study", "--only", BACKGROUND, "--until", "generate")


@dataclass
class FinishedStudy:
    """The plans of the tiny study's `samples`, all of whose tasks are in `store`."""

    samples: dict[str, SamplePlan]
    store: Store
    placement: Placement

    def rerun_task(self, task):
        self.store.discard_artifact(task.key)
        return run_in_process(task, self.store, self.placement.build_runtime(task))


@pytest.fixture
def finished_study(finished_store_cli, monkeypatch):
    monkeypatch.setenv("HEPMILL_HOME", str(finished_store_cli.home))
    study = load_study(finished_store_cli.directory / "study")
    placement = Placement(Site(scheduler="local"))
    plan = Planner(study, placement.toolchain).plan_simulation(read_pilots(study.path).samples)
    return FinishedStudy(plan.samples, Store.open_default(), placement)


@pytest.mark.fault(2)
@pytest.mark.fault(3)
def test_generate_chunk_adds_distinct_events_after_short_round(finished_study, monkeypatch):
    task = finished_study.samples[BACKGROUND].generation_tasks[0]
    expected_pb = GENERATE.read_result(finished_study.store.get_artifact(task.key)).cross_section_pb
    monkeypatch.setattr(generate, "OVERSAMPLING_FACTOR", 0.3)
    artifact = finished_study.rerun_task(task)
    result = GENERATE.read_result(artifact)
    assert result.round_count > 1
    assert result.cross_section_pb == pytest.approx(expected_pb, rel=0.25)
    first_particles = re.findall(r"<event>\n.*\n(.*)", read_lhe_text(artifact.directory))
    assert len(set(first_particles)) == result.event_count == 500


@pytest.mark.fault(4)
def test_generate_chunk_is_reproducible_and_leaves_build_intact(finished_study):
    task = finished_study.samples[BACKGROUND].generation_tasks[0]
    build = finished_study.store.get_artifact(task.inputs["build"].key)
    expected_paths = sorted(build.directory.rglob("*"))
    expected_digest = finished_study.store.get_artifact(task.key).files[EVENTS_FILE]["sha256"]
    assert finished_study.rerun_task(task).files[EVENTS_FILE]["sha256"] == expected_digest
    assert sorted(build.directory.rglob("*")) == expected_paths
    assert build.is_intact(rehash=True)


@pytest.mark.fault(15)
def test_simulate_chunk_is_reproducible(finished_study):
    sample = finished_study.samples[POINT]

    def simulate_met():
        finished_study.rerun_task(sample.simulation_tasks[0])
        artifact = finished_study.rerun_task(sample.selection_tasks[0])
        return read_features(artifact.directory / FEATURES_FILE)["met"].tobytes()

    assert simulate_met() == simulate_met()


@pytest.mark.fault(18)
def test_select_chunk_rejects_detector_file_with_missing_events(finished_study):
    sample = finished_study.samples[POINT]
    store = finished_study.store
    manifest = store.get_artifact(sample.simulation_tasks[0].key).manifest
    manifest["result"]["stored"] += 1
    store.publish_artifact(store.quarantine_artifact(manifest["key"]), manifest)
    with pytest.raises(ProgramError, match=rf"has \d+ .*{manifest['result']['stored']}"):
        finished_study.rerun_task(sample.selection_tasks[0])


def replace_background(study_directory, process_card, extra_key):
    """Give the background `process_card`, the signal's run card, and the line `extra_key`."""
    (study_directory / "zbb.dat").write_text(process_card)
    replace_in_file(study_directory / "study.toml", '"zbb.dat"', f'"zbb.dat"\n{extra_key}')
    replace_in_file(study_directory / "study.toml", "run/background.dat", "run/signal.dat")


@pytest.mark.parametrize(
    ("setting", "message", "status"),
    [("xqcut = 30", "ickkw = 1 with xqcut", 2), ("missetmax = 90", "neutrino", 1)],
)
def test_run_fails_on_cut_that_madgraph_ignores(empty_store_cli, setting, message, status):
    study_directory = empty_store_cli.directory / "study"
    replace_background(study_directory, "generate u u~ > b b~", f"run = {{ {setting} }}")
    assert message in empty_store_cli(*GENERATE_BACKGROUND, status=status).stderr


@pytest.mark.parametrize(("model", "status"), [("sm", 0), ("sm-no_b_mass", 2)])
def test_run_checks_param_card_against_restriction(completed_run, empty_store_cli, model, status):
    study_directory = empty_store_cli.directory / "study"
    builds = list_stage_artifacts(completed_run, "compile")
    build = next(artifact for artifact in builds if artifact.manifest["sample"] == BACKGROUND)
    (study_directory / "param.dat").write_text((build.directory / "param_card.dat").read_text())
    process_card = f"import model {model}\ngenerate u u~ > e+ e-"
    replace_background(study_directory, process_card, 'param_card = "param.dat"')
    stderr = empty_store_cli(*GENERATE_BACKGROUND, status=status).stderr
    assert ("restriction fixes mass 5" in stderr) == bool(status)

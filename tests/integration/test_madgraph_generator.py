"""MadGraph's own leading-order generation, MadSpin and LHE edits, through the real programs."""

import math
import re
import tarfile

import numpy as np
import pytest

from hepmill.formats.lhe import split_event
from hepmill.generation.madgraph.archive import ARCHIVE_FILE
from hepmill.generation.madgraph.events import read_events
from hepmill.store.filenames import EVENTS_FILE
from tests.helpers.cli import get_executed_stages, list_stage_artifacts
from tests.helpers.generation import MINIMAL_ANALYSIS

pytestmark = pytest.mark.programs
STUDY = f"""
plugin = "plugin.py"
pilot_showers = 300
{MINIMAL_ANALYSIS}
[scales.small]
events = {{ signal = 120 }}
[signal]
chunk_events = 60
"""
PLUGIN = """
def convert_to_muons(event, rng):
    for particle in event.particles:
        if abs(particle.pdg_id) in (11, 12):
            particle.pdg_id += 2 if particle.pdg_id > 0 else -2
"""
TOP_DECAYS = """set max_weight_ps_point 100
decay t > w+ b, w+ > e+ ve
decay t~ > w- b~, w- > e- ve~
launch
"""


@pytest.fixture
def cli(hepmill, toolchains):
    return hepmill.share_toolchains(toolchains)


def generate_signal(cli, keys):
    """Generate the signal with `keys`, and return its row of results.json."""
    cli.write_file("plugin.py", PLUGIN)
    study = cli.write_file("study.toml", STUDY + keys)
    return cli.run_study(study, "--until", "generate")["samples"]["signal"]


def read_chunks(cli, stage_name):
    artifacts = list_stage_artifacts(cli, stage_name)
    return [read_events(artifact.directory / EVENTS_FILE) for artifact in artifacts]


def list_final_ids(event):
    rows = map(str.split, split_event(event).particle_lines)
    return sorted(int(row[0]) for row in rows if row[1] == "1")


def test_gridpack_gives_exact_distinct_chunks_with_negative_weights(cli):
    sample = generate_signal(
        cli,
        """process = "generate u u~ > u u~ QCD^2==2"
        run = { ptj = 200, hel_recycling = false }
        generator = "madgraph"
        """,
    )
    assert sample["generator"] == "madgraph"
    assert 'because the study sets generator = "madgraph"' in cli.last_process.stderr
    assert sample["cross_section_fb"] == pytest.approx(-5900, rel=0.03)
    (gridpack,) = list_stage_artifacts(cli, "gridpack")
    expected_error_fb = 1000 * gridpack.result["cross_section_error_pb"]
    assert sample["cross_section_error_fb"] == pytest.approx(expected_error_fb)
    first, second = read_chunks(cli, "gridrun")
    assert len(first.events) == len(second.events) == 60
    assert len({*first.events, *second.events}) == 120
    assert 1000 * first.parse_weights() == pytest.approx(sample["cross_section_fb"])


@pytest.mark.long
def test_negative_cross_section_falls_back_once(cli):
    keys = 'process = "generate u u~ > u u~ QCD^2==2"\nrun = { ptj = 200 }'
    assert generate_signal(cli, keys)["generator"] == "madgraph"
    assert {"compile", "gridrun"} <= get_executed_stages(cli)
    assert generate_signal(cli, keys)["cross_section_fb"] == pytest.approx(-5900, rel=0.03)
    assert not get_executed_stages(cli)
    assert "because the fast generator failed" in cli.last_process.stderr


@pytest.mark.long
def test_madspin_applies_branching_ratio_before_edits(cli):
    cli.write_file("madspin.dat", TOP_DECAYS)
    sample = generate_signal(
        cli,
        """process = "generate u u~ > t t~"
        parameters = { MT = 160, ymt = 160 }
        madspin_card = "madspin.dat"
        edit_lhe = "convert_to_muons"
        """,
    )
    (gridpack,) = list_stage_artifacts(cli, "gridpack")
    production_fb = 1000 * gridpack.result["cross_section_pb"]
    assert sample["cross_section_fb"] / production_fb == pytest.approx(1 / 81, rel=0.05)
    (madspin,) = list_stage_artifacts(cli, "madspin")
    with tarfile.open(madspin.directory / ARCHIVE_FILE) as archive:
        values = archive.extractfile("madspin/full_me/SubProcesses/parameters.inc").read()
    assert re.search(rb"mdl_MT= +160\.0", values)
    events = [event for chunk in read_chunks(cli, "edit") for event in chunk.events]
    assert len(events) == 120
    assert all(list_final_ids(event) == [-14, -13, -5, 5, 13, 14] for event in events)


@pytest.mark.long
def test_bias_is_divided_out_of_cross_section(cli):
    process = 'process = "generate u u~ > c c~"\nrun.ptj = 100\n'
    expected = generate_signal(cli, process)
    parameters = "{'ptj_bias_target_ptj': 100.0, 'ptj_bias_enhancement_power': 2.0}"
    biased = generate_signal(
        cli, f'{process}run.bias_module = "ptj_bias"\nrun.bias_parameters = "{parameters}"'
    )
    error_fb = math.hypot(expected["cross_section_error_fb"], biased["cross_section_error_fb"])
    assert biased["cross_section_fb"] == pytest.approx(
        expected["cross_section_fb"], abs=4 * error_fb
    )
    weights_pb = read_chunks(cli, "gridrun")[0].parse_weights()
    assert np.ptp(weights_pb) > weights_pb.mean()

"""NLO generation through the real programs, against a stock run of MadGraph."""

import math

import numpy as np
import pytest

from hepmill.contracts.nlo import NLO_GENERATE
from hepmill.generation.madgraph.events import read_events
from hepmill.store.filenames import EVENTS_FILE
from tests.helpers.cli import list_stage_artifacts
from tests.helpers.generation import MINIMAL_ANALYSIS

pytestmark = [pytest.mark.programs, pytest.mark.long]
STUDY = (
    MINIMAL_ANALYSIS
    + """
[scales.small]
events = { signal = 2000, other = 100 }
[backgrounds.other]
process = "generate p p > z"
[signal]
"""
)
NLO_SIGNAL = """
process = "generate p p > w+ [QCD]"
run = { req_acc = 0.01 }
shower = ["PartonLevel:MPI = off", "HadronLevel:all = off"]
chunk_events = 1000
"""
# From MadGraph 3.5.7's own `launch` of that process, with `parton_shower = PYTHIA8`.
STOCK_CROSS_SECTION_PB = 99_570
STOCK_ERROR_PB = 440
STOCK_NEGATIVE_FRACTION = 0.0593  # from its absolute cross section


@pytest.fixture
def cli(hepmill, toolchains):
    return hepmill.share_toolchains(toolchains)


def run_signal(cli, signal_keys):
    """Run a study with `signal_keys` to its features, and return the signal's summary."""
    cli.write_file("study.toml", STUDY + signal_keys)
    arguments = ("study.toml", "--only", "signal", "--plain", "--until", "features")
    return cli.run_study(*arguments)["samples"]["signal"]


def test_nlo_cross_section_and_signs_agree_with_stock_madgraph(cli):
    sample = run_signal(cli, NLO_SIGNAL)
    assert sample["generator"] == "madgraph"
    error_pb = sample["cross_section_error_fb"] / 1000
    tolerance_pb = 3 * math.hypot(error_pb, STOCK_ERROR_PB)
    assert sample["cross_section_fb"] / 1000 == pytest.approx(
        STOCK_CROSS_SECTION_PB, abs=tolerance_pb
    )

    artifacts = list_stage_artifacts(cli, NLO_GENERATE.name)
    first, second = (read_events(item.directory / EVENTS_FILE) for item in artifacts)
    assert not set(first.events) & set(second.events)
    weights_pb = np.concatenate([first.parse_weights(), second.parse_weights()])
    assert 1000 * weights_pb.mean() == pytest.approx(sample["cross_section_fb"])
    assert np.mean(weights_pb < 0) == pytest.approx(STOCK_NEGATIVE_FRACTION, abs=0.016)
    # The chunks share one integration, so their number does not reduce its error.
    assert error_pb == pytest.approx(NLO_GENERATE.read_result(artifacts[0]).shared_error_pb)

"""Parton-level events and minimal studies, for the tests of generation and simulation."""

import gzip

from hepmill.planning.graph import Planner
from hepmill.store.filenames import EVENTS_FILE
from hepmill.toolchain.programs import Toolchain
from hepmill.workflow.loading import load_study

LHE_END = "</LesHouchesEvents>\n"
MINIMAL_ANALYSIS = """
[collider]
energy_gev = 13000
luminosity_ifb = 1
[objects]
jets = { collection = "Jet" }
[features]
jet_count = "count(jets)"
"""
GENERATED_STUDY = (
    MINIMAL_ANALYSIS
    + """
[scales.small]
events = { signal = 200, top = 300 }
[signal]
process = "generate p p > z"
chunk_events = 100
[backgrounds.top]
chunk_events = 100
"""
)


def write_generated_study(directory, background='process = "generate p p > t t~"'):
    """Write a study to `directory`, with the keys `background` for `top`; return its path."""
    path = directory / "study.toml"
    path.write_text(f"{GENERATED_STUDY}{background}\n")
    return path


def create_sample_planner(study_path, sample_name):
    """Return the planner of the sample `sample_name` in the study at `study_path`."""
    return Planner(load_study(study_path), Toolchain()).sample_planners[sample_name]


def read_lhe_text(directory, file_name=EVENTS_FILE):
    """Return the text of the gzipped LHE file `file_name` in `directory`."""
    return gzip.decompress((directory / file_name).read_bytes()).decode()


def truncate_lhe_text(text, event_count):
    """Return the LHE file `text` with only its first `event_count` events."""
    header, *events = text.removesuffix(LHE_END).split("<event>")
    return "<event>".join([header, *events[:event_count]]) + LHE_END

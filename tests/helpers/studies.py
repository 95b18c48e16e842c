"""Files of the `study` fixture, and variants of the bundled studies."""

from hepmill.paths import get_data_root
from hepmill.workflow.loading import load_study
from hepmill.workflow.validation import check_expressions

# Relative to the directory of the `study` fixture.
STUDY_FILE = "study.toml"
PLUGIN_FILE = "higgs_pairs.py"
TABLE_FILE = "ggf-14tev.csv"
RUN_CARD = "madgraph_cards/run/background.dat"
PROCESS_CARD = "madgraph_cards/processes/zbbjj.dat"
SHOWER_CARD = "madgraph_cards/shower/default.cmnd"
DETECTOR_CARD = "delphes_cards/atlas-3.3.3.tcl"

MODELS_DIRECTORY = get_data_root() / "madgraph_cards" / "models"
MINIMAL_STUDY = """
[collider]
energy_gev = 13000
luminosity_ifb = 1
[signal]
process = "generate p p > z"
[backgrounds.b]
process = "generate p p > z"
[scales.small]
events = { signal = 1, b = 1 }
[objects]
jets = { collection = "Jet" }
[features]
ht = "ht(jets)"
"""


def load_checked_study(name, **options):
    """Load the study `name` with `options`, and validate its expressions as `check` does."""
    study = load_study(name, **options)
    check_expressions(study)
    return study


def load_starter_with_signal(**signal_keys):
    """Load the bundled study `starter` with `signal_keys` merged into its `[signal]`."""
    return load_study("starter", changes={"signal": signal_keys})

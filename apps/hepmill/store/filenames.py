"""File names inside an artifact. They are part of the store's format."""

# Written by the task runner.
MANIFEST_FILE = "manifest.json"
LOG_FILE = "log.txt"
TASK_FILE = "task.json"
ERROR_FILE = "error.txt"
METADATA_FILES = (MANIFEST_FILE, LOG_FILE, TASK_FILE, ERROR_FILE)

# Written by one stage and read by another.
EVENTS_FILE = "events.lhe.gz"
DETECTOR_FILE = "delphes.root"
FEATURES_FILE = "features.h5"
SCORES_FILE = "scores.npz"
INFLUENCE_FILE = "influence.npz"
REPORT_DATA_FILE = "report.json"
MODEL_DIRECTORY = "model"

# Keys of `Task.cards`.
SELECTION_CARD = "selection.json"
PLUGIN_CARD = "plugin.py"

ALL_POINTS = "all"  # replaces the point's name in the path of a parameterised model

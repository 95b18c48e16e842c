"""Names in a run's output directory. Those of the report are in `report.file_names`."""

RUN_GROUP = "run"  # in the output record
FEATURES_DIRECTORY = "features"
MODELS_DIRECTORY = "models"
EXPORT_DIRECTORY = "export"


def get_feature_name(sample_name: str) -> str:
    """Return the feature file of `sample_name`, relative to the output directory."""
    return f"{FEATURES_DIRECTORY}/{sample_name}.h5"


def is_feature_name(name: str) -> bool:
    """Return whether `name`, relative to the output directory, is a feature file's."""
    return name.startswith(f"{FEATURES_DIRECTORY}/")

"""The study in tests/tiny, which the `completed_run` fixture runs with the real programs."""

from hepmill.formats.features import read_features
from tests.helpers.files import TESTS_DIRECTORY

TINY_STUDY_DIRECTORY = TESTS_DIRECTORY / "tiny"
POINT = "1000_375"
BACKGROUND = "z<b&b>"


def assert_same_features(completed_run, runner, out="out"):
    """Assert that the features in `out` of `runner` equal those of `completed_run` bit for bit."""
    paths = list((runner.directory / out / "features").iterdir())
    assert len(paths) == 2
    for path in paths:
        expected_path = completed_run.directory / "first" / "features" / path.name
        assert _read_column_bytes(path) == _read_column_bytes(expected_path)


def _read_column_bytes(path):
    return {name: values.tobytes() for name, values in read_features(path).items()}

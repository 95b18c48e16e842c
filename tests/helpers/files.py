"""Paths of the checkout, and edits to test inputs."""

from pathlib import Path

import pytest

TESTS_DIRECTORY = Path(__file__).parents[1]
REPOSITORY_ROOT = TESTS_DIRECTORY.parent


def replace_in_file(path, old, new):
    """Replace the first occurrence of `old` in `path`, which must contain it, with `new`."""
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def require_shared_file(name):
    """Return the path of the third-party sample file `name`, or skip the test if it is absent."""
    path = REPOSITORY_ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"needs {name}, which is kept outside the project")
    return path

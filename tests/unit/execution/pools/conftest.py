"""Fixtures of the tests of file staging, which run over loopback."""

from contextlib import closing

import pytest

from hepmill.config.site import LOOPBACK_ADDRESS, Site
from hepmill.execution.pools.file_server import FileServer


@pytest.fixture
def server(store):
    """A file server for `store`."""
    with closing(FileServer(Site(scheduler="local"), LOOPBACK_ADDRESS, store)) as file_server:
        yield file_server


@pytest.fixture
def user_file(tmp_path):
    """A file outside the store, with a space and a non-ASCII letter in its name."""
    path = tmp_path / "pile up é.dat"
    path.write_text("content")
    return path

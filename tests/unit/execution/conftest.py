"""Fixtures of the tests of `hepmill.execution`."""

import logging

import pytest

from hepmill.store.store import Store


@pytest.fixture
def store(tmp_path, monkeypatch):
    """The empty default store of a temporary HEPMILL_HOME."""
    monkeypatch.setenv("HEPMILL_HOME", str(tmp_path))
    store = Store.open_default()
    store.root.mkdir()
    return store


@pytest.fixture
def package_logger(monkeypatch):
    """The `hepmill` logger, unconfigured for the test and restored after it."""
    logger = logging.getLogger("hepmill")
    original_level = logger.level
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", True)
    logger.setLevel(logging.NOTSET)
    yield logger
    logger.setLevel(original_level)

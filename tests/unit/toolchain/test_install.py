"""Building a prefix once."""

import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from hepmill.toolchain.install import build_once, is_complete


def test_build_once_concurrent_callers(tmp_path):
    build = Mock(side_effect=lambda: time.sleep(0.2))
    with ThreadPoolExecutor(2) as executor:
        list(executor.map(build_once, [tmp_path / "prefix"] * 2, [build] * 2))
    assert build.call_count == 1


def test_build_once_restarts_after_interrupt(tmp_path):
    directory = tmp_path / "prefix"

    def build_partially():
        (directory / "partial").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build_once(directory, build_partially)
    assert not is_complete(directory)
    build_once(directory, lambda: None)
    assert is_complete(directory)
    assert not (directory / "partial").exists()

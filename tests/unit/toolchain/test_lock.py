"""The bundled package locks."""

import pytest

from hepmill.toolchain.lock import RECIPES, get_lock_path, read_lock


@pytest.mark.parametrize("name", RECIPES)
def test_lock_has_digests_and_no_urls(name):
    assert all(len(bytes.fromhex(package.sha256)) == 32 for package in read_lock(name).packages)
    assert "://" not in get_lock_path(name).read_text()

"""The cache of downloaded inputs on a node."""

import os
from concurrent.futures import ThreadPoolExecutor

from hepmill.execution.pools.node_cache import NodeCache


def write_item(directory):
    directory.mkdir()
    (directory / "file").write_bytes(bytes(100))


def test_link_item_concurrent_calls_download_once(tmp_path):
    cache = NodeCache(tmp_path / "cache")
    downloads = []

    def download_item(directory):
        downloads.append(directory)
        write_item(directory)

    def link_item(index):
        cache.link_item("a", download_item, tmp_path / str(index))

    with ThreadPoolExecutor(8) as executor:
        list(executor.map(link_item, range(8)))
    assert len(downloads) == 1
    assert len(list(tmp_path.glob("?/file"))) == 8


def test_evict_items_removes_least_recently_used_unprotected(tmp_path):
    cache = NodeCache(tmp_path / "cache", max_bytes=150)
    for time_seconds, name in enumerate("abc"):
        cache.link_item(name, write_item, tmp_path / name)
        os.utime(cache.directory / f"{name}.lock", (time_seconds, time_seconds))
    cache.evict_items({"a"})
    assert sorted(path.name for path in cache.directory.glob("*/")) == ["a", "c"]
    assert (tmp_path / "b" / "file").exists()
    cache.link_item("b", write_item, tmp_path / "relinked")
    assert (tmp_path / "relinked" / "file").exists()

import errno
import os
import time

import pytest

from hepmill.errors import HepmillError
from hepmill.store.artifact import CHECKSUM_FIELD
from hepmill.store.atomic import write_json
from hepmill.store.filenames import MANIFEST_FILE
from hepmill.store.store import Store

KEY = "ab" * 16


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def publish_text(store, text):
    """Publish an artifact with one file that holds `text`, and return that file's path."""
    staging_directory = store.create_attempt(KEY)
    (staging_directory / "data").write_text(text)
    store.publish_artifact(staging_directory, {"key": KEY, "result": {"events": 1}})
    return store.get_artifact(KEY).directory / "data"


def test_publish_keeps_first_of_two_artifacts(store):
    publish_text(store, "first")
    assert publish_text(store, "later").read_text() == "first"
    assert not store.list_attempts()


@pytest.mark.parametrize("content", [None, "ab", "abd"], ids=["deleted", "truncated", "altered"])
def test_publish_replaces_corrupt_artifact(store, content):
    path = publish_text(store, "abc")
    assert store.get_artifact(KEY).is_intact()
    time.sleep(0.02)
    if content is None:
        path.unlink()
    else:
        path.write_text(content)
    assert not store.get_artifact(KEY).is_intact()
    assert publish_text(store, "abc").read_text() == "abc"


def test_verification_detects_change_with_same_mtime(store):
    path = publish_text(store, "abc")
    modified_ns = path.stat().st_mtime_ns
    path.write_text("abd")
    os.utime(path, ns=(modified_ns, modified_ns))
    assert store.get_artifact(KEY).is_intact()
    with pytest.raises(HepmillError, match="corrupt"):
        store.get_verified_artifact(KEY)
    assert not store.list_keys()


def test_verification_keeps_artifact_on_io_error(store, monkeypatch):
    def raise_stale_handle(path):
        raise OSError(errno.ESTALE, "Stale file handle")

    publish_text(store, "abc")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="Stale"):
        patch.setattr("hepmill.store.artifact.hash_file", raise_stale_handle)
        store.get_verified_artifact(KEY)
    assert store.get_artifact(KEY).is_intact(rehash=True)


def test_manifest_checksum_detects_edit_and_is_optional(store):
    path = publish_text(store, "abc").with_name(MANIFEST_FILE)
    manifest = store.get_artifact(KEY).manifest | {"result": {"events": 2}}
    write_json(path, manifest)
    assert not store.get_artifact(KEY).is_intact()
    del manifest[CHECKSUM_FIELD]
    write_json(path, manifest)
    assert store.get_artifact(KEY).is_intact(rehash=True)

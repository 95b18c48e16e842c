import pytest

from hepmill.store import gc_roots
from hepmill.store.artifact import CHECKSUM_FIELD
from hepmill.store.atomic import write_json
from hepmill.store.filenames import MANIFEST_FILE
from hepmill.store.store import Store
from hepmill.workflow.gc import GarbageCollector

KEY = "ab" * 16


@pytest.fixture
def store(hepmill, monkeypatch):
    """The store of `hepmill`, with one unreferenced artifact."""
    monkeypatch.setenv("HEPMILL_HOME", str(hepmill.home))
    store = Store.open_default()
    attempt_directory = store.create_attempt(KEY)
    (attempt_directory / "data").write_text("abc")
    manifest = {"key": KEY, "stage": {"name": "step"}, "cpu_seconds": 1}
    store.publish_artifact(attempt_directory, manifest)
    return store


def test_gc_keeps_artifact_without_checksum_unless_unlisted(hepmill, store):
    artifact = store.get_artifact(KEY)
    del artifact.manifest[CHECKSUM_FIELD]  # as 0.3.0 wrote it
    write_json(artifact.directory / MANIFEST_FILE, artifact.manifest)
    assert "Keeping 1 tasks from before" in hepmill("gc", "--yes").stdout
    assert store.get_artifact(KEY).is_intact(rehash=True)
    hepmill("gc", "--yes", "--unlisted")
    assert not store.list_keys()


def test_gc_deletes_nothing_with_corrupt_root(hepmill, store):
    gc_roots.add_keys(store, hepmill.directory / "out", [KEY])
    (hepmill.directory / "out" / gc_roots.ROOT_FILE).write_text("{")
    assert "is corrupt" in hepmill("gc", "--yes", status=2).stderr
    assert store.list_keys() == {KEY}


def test_delete_items_keeps_key_registered_after_listing(store, tmp_path):
    collector = GarbageCollector(store)
    assert [item.key for item in collector.unreferenced_items] == [KEY]
    gc_roots.add_keys(store, tmp_path / "out", [KEY])
    assert collector.delete_items(collector.unreferenced_items) == 0
    assert store.get_artifact(KEY).is_intact(rehash=True)


def test_delete_items_restores_key_registered_during_quarantine(store, tmp_path, monkeypatch):
    quarantine_artifact = Store.quarantine_artifact

    def register_and_quarantine(self, key):
        gc_roots.add_keys(store, tmp_path / "out", [key])
        return quarantine_artifact(self, key)

    monkeypatch.setattr(Store, "quarantine_artifact", register_and_quarantine)
    collector = GarbageCollector(store)
    assert [item.key for item in collector.unreferenced_items] == [KEY]
    assert collector.delete_items(collector.unreferenced_items) == 0
    assert store.get_artifact(KEY).is_intact(rehash=True)

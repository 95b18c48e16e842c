"""Events that are bundled with a study."""

import pytest

from hepmill.errors import InputError
from hepmill.execution.bundled import BUNDLE_INDEX_FILE, BundledEvents
from hepmill.store.filenames import EVENTS_FILE
from tests.helpers.files import replace_in_file
from tests.helpers.stand_in_stages import create_task, write_value

TASK = create_task(write_value, 1)


@pytest.fixture
def study_path(store, tmp_path):
    """The path of a study that bundles the events of `TASK`, which the store lacks."""
    attempt_directory = store.create_attempt(TASK.key)
    (attempt_directory / EVENTS_FILE).write_text("events")
    store.publish_artifact(attempt_directory, {"key": TASK.key, "result": {}})
    BundledEvents(tmp_path / "study.toml").replace_events(store, [TASK])
    store.discard_artifact(TASK.key)
    return tmp_path / "study.toml"


def test_copy_to_store_publishes_events(store, study_path):
    BundledEvents(study_path).copy_to_store(store, TASK)
    assert (store.get_verified_artifact(TASK.key).directory / EVENTS_FILE).read_text() == "events"


def test_copy_to_store_rejects_corrupt_events(store, study_path):
    bundle = BundledEvents(study_path)
    (bundle.directory / f"{TASK.key}.lhe.gz").write_text("edited")
    with pytest.raises(InputError, match=r"lhe\.gz: is corrupt"):
        bundle.copy_to_store(store, TASK)


def test_bundle_newer_format_rejected_unless_disabled(study_path):
    index_path = BundledEvents(study_path).directory / BUNDLE_INDEX_FILE
    replace_in_file(index_path, '"format": 1', '"format": 2')
    with pytest.raises(InputError, match="format version 2"):
        BundledEvents(study_path)
    assert TASK not in BundledEvents(study_path, enabled=False)

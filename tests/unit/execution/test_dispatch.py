"""Running a task graph in real worker pools."""

import pytest

from hepmill.execution.dispatch import execute_tasks
from hepmill.execution.placement import Placement
from hepmill.execution.pools.manager import PoolManager
from hepmill.store.filenames import LOG_FILE
from hepmill.store.task import Batching
from tests.helpers.stand_in_stages import create_local_site, create_task, write_value, write_values


class RecordingObserver:
    def __init__(self):
        self.finished_keys = []
        self.failures = []

    def on_success(self, task):
        self.finished_keys.append(task.key)

    def on_failure(self, failure):
        self.failures.append(failure)

    def on_wait(self):
        pass


@pytest.mark.parametrize("shared_filesystem", [True, False])
def test_execute_tasks_isolates_failing_batch_member(store, tmp_path, shared_filesystem):
    source = create_task(write_value, 0)
    batching = Batching(f"{write_values.__module__}:write_values", "group", 6)
    first, invalid, last = (
        create_task(write_value, value, inputs={"a": source}, batching=batching, detail=str(index))
        for index, value in enumerate([1, -1, 2])
    )
    blocked = create_task(write_value, 3, inputs={"a": invalid})
    site = create_local_site(tmp_path, shared_filesystem=shared_filesystem)
    placement = Placement(site)
    observer = RecordingObserver()

    with PoolManager(placement.pools, site, "test").run_pools(tmp_path) as manager:
        tasks = [source, first, invalid, last, blocked]
        failures = execute_tasks(tasks, store, placement, manager, observer)

    assert observer.finished_keys == [source.key, first.key, last.key]
    assert observer.failures == failures
    (failure,) = failures
    assert failure.task is invalid
    assert "value=-1 is negative" in failure.cause
    assert store.list_keys() == set(observer.finished_keys)
    assert list(store.list_attempts()) == [invalid.key]
    assert (store.get_artifact(first.key).directory / LOG_FILE).read_text() == "value is 1\n"

"""Adding a type of worker pool, and building artifacts with it."""

from concurrent.futures import Future

import pytest

from hepmill.config.site import LOOPBACK_ADDRESS, Site
from hepmill.errors import HepmillError
from hepmill.execution.builder import ArtifactBuilder
from hepmill.execution.bundled import BundledEvents
from hepmill.execution.launcher import TaskError, launch_task
from hepmill.execution.pools import registry
from hepmill.execution.records import RunState
from tests.helpers.stand_in_stages import create_task, write_value


class SerialPool:
    """A minimal `WorkerPool`, which runs each task as it is submitted."""

    is_alive = True

    def __init__(self, name, config, site, address, job_name):
        self.config = config

    @staticmethod
    def supports_config(config):
        return config.is_local

    def build_example_command(self):
        return "true"

    def start(self, kernel):
        pass

    def submit(self, task, task_file, store, priority):
        future = Future()
        try:
            future.set_result(launch_task(task_file, store))
        except TaskError as error:
            future.set_exception(error)
        return future

    def receive(self, task, store, future):
        future.result()

    def require_healthy(self):
        pass

    def close(self):
        pass


def test_registered_pool_type_builds_targets(store, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "POOL_TYPES", [SerialPool])
    source = create_task(write_value, 1)
    valid, invalid = (create_task(write_value, value, inputs={"a": source}) for value in (2, -1))
    site = Site(scheduler="local", address=LOOPBACK_ADDRESS, device="cpu")
    builder = ArtifactBuilder(site, bundled_events=BundledEvents(tmp_path / "study.toml"))
    record = builder.create_record(study_path="study.toml", study_name="study", scale="tiny")

    with builder.record_run(record):
        builder.build_targets([valid, invalid])

    assert builder.executed_keys == store.list_keys() == {source.key, valid.key}
    assert builder.list_pending([valid, invalid]) == [invalid]
    assert record.state == RunState.FAILED
    with pytest.raises(HepmillError, match=r"1 task failed\.\n.*value=-1"):
        builder.require_success()

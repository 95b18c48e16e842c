"""Run records, and the task states derived from them."""

import json

import pytest

from hepmill.execution.records import RunRecord, RunState, TaskState, load_latest_run
from hepmill.store.filenames import ERROR_FILE
from tests.helpers.stand_in_stages import create_task, write_value
from tests.helpers.tasks import install_fake_program, run_in_process

pytestmark = pytest.mark.usefixtures("store")


def create_record(**options):
    return RunRecord.create(study_path="/study.toml", study_name="study", scale="tiny", **options)


def test_record_stored_field_names():
    record = create_record(scheduler_names=["slurm"])
    record.mark_queued(None)
    fields = json.loads((record.directory / "run.json").read_text())
    assert list(fields) == [
        *("study", "name", "scale", "out", "schedulers", "started"),
        *("host", "pid", "process_started", "state", "driver_scheduler"),
    ]
    assert fields["state"] == "queued"


def test_cancel_jobs_keeps_concurrent_final_state(tmp_path, monkeypatch):
    install_fake_program(monkeypatch, tmp_path, "scancel", f'echo "$@" >{tmp_path}/arguments')
    coordinator_record = create_record(scheduler_names=["slurm"])
    stale_record = RunRecord(coordinator_record.directory)
    coordinator_record.set_state(RunState.FINISHED)
    stale_record.cancel_jobs()
    coordinator_record.reload()
    assert coordinator_record.state == RunState.FINISHED
    assert not coordinator_record.metadata.scheduler_names
    assert f"--name={stale_record.job_name}" in (tmp_path / "arguments").read_text()


@pytest.mark.parametrize(
    ("error", "expected_state"),
    [(ValueError("cause"), RunState.FAILED), (KeyboardInterrupt("cause"), RunState.INTERRUPTED)],
)
def test_track_run_records_exception(error, expected_state):
    record = create_record()
    with pytest.raises(type(error)), record.track_run():
        raise error
    metadata = RunRecord(record.directory).metadata
    assert (metadata.state, metadata.error) == (expected_state, "cause")


def test_load_latest_run_derives_task_states(store):
    done, running, failed, waiting = (create_task(write_value, value) for value in range(4))
    create_record().add_tasks([done, running, failed, waiting])
    run_in_process(done, store)
    store.create_attempt(running.key)
    (store.create_attempt(failed.key) / ERROR_FILE).write_text("cause")
    _, statuses = load_latest_run(None)
    assert [(status.state, status.cause) for status in statuses] == [
        (TaskState.DONE, ""),
        (TaskState.RUNNING, ""),
        (TaskState.FAILED, "cause"),
        (TaskState.WAITING, ""),
    ]

"""A node's side of file staging, for pools with `shared_filesystem = false`."""

import socket
from dataclasses import replace
from pathlib import Path

import pytest

from hepmill.config.site import LOOPBACK_ADDRESS
from hepmill.execution.launcher import TaskError
from hepmill.execution.pools.staging import JOB_DIRECTORY_VARIABLE, StagingPlan, launch_staged
from hepmill.execution.task_file import TaskFile, TaskRuntime
from hepmill.store.hashing import get_file_signature
from tests.helpers.stand_in_stages import create_task, describe_inputs, write_parts, write_value
from tests.helpers.tasks import snapshot_cards

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture(autouse=True)
def job_directory(tmp_path, monkeypatch):
    directory = tmp_path / "job"
    directory.mkdir()
    monkeypatch.setenv(JOB_DIRECTORY_VARIABLE, str(directory))
    return directory


def run_on_node(server, task, **plan_fields):
    snapshot_cards(task, server.store)
    server.external_paths.update(path for path, _ in task.files.values())
    plan = replace(StagingPlan(server.client, [], []), **plan_fields)
    launch_staged(TaskFile.from_task(task, TaskRuntime()), plan, {})
    return server.store.get_artifact(task.key)


def create_reading_task(server, path, **parameters):
    source = create_task(write_parts)
    run_on_node(server, source)
    return create_task(
        describe_inputs,
        inputs={"parts": source},
        files={"file": (str(path), get_file_signature(path))},
        cards={"card": "text"},
        **parameters,
    )


@pytest.mark.parametrize(
    ("part", "expected_parts"), [(None, {"a": True, "b": False}), ("b", {"b": False})]
)
def test_task_receives_cards_files_and_requested_part(
    server, user_file, job_directory, part, expected_parts
):
    artifact = run_on_node(server, create_reading_task(server, user_file, part=part))
    assert artifact.is_intact(rehash=True)
    expected = {"card": "text", "files": {user_file.name: "content"}, "parts": expected_parts}
    assert artifact.result["value"] == expected
    assert [path.name for path in job_directory.iterdir()] == ["cache"]


def test_second_task_of_job_reads_cached_inputs(server, user_file):
    first, second = (create_reading_task(server, user_file, value=index) for index in range(2))
    source_key = first.inputs["parts"].key
    expected = run_on_node(server, first, cached_keys=[source_key]).result
    user_file.unlink()
    server.store.discard_artifact(source_key)
    assert run_on_node(server, second, cached_keys=[source_key]).result == expected


def test_file_edited_after_planning_fails_task(server, user_file):
    task = create_reading_task(server, user_file)
    user_file.write_text("other content")
    with pytest.raises(TaskError, match="has changed since the run began") as exception_info:
        run_on_node(server, task)
    assert not exception_info.value.is_retryable


def test_failed_task_uploads_log(server):
    task = create_task(write_value, -1)
    with pytest.raises(TaskError, match="is negative") as exception_info:
        run_on_node(server, task)
    log_path = Path(exception_info.value.log_path)
    assert log_path.parent == server.store.list_attempts()[task.key]
    assert "value is -1" in log_path.read_text()
    assert not server.store.list_keys()


def test_version_mismatch_fails_task(server):
    with pytest.raises(TaskError, match=r"coordinator 0\.0\.1.*`python`"):
        run_on_node(server, create_task(write_parts), version="0.0.1")


def test_unreachable_server_gives_retryable_error_with_port(server):
    with socket.socket() as bound_socket:
        bound_socket.bind((LOOPBACK_ADDRESS, 0))
        client = replace(server.client, port=bound_socket.getsockname()[1])
        with pytest.raises(TaskError, match=f"port {client.port}.*`ports`") as exception_info:
            run_on_node(server, create_task(write_parts), client=client)
    assert exception_info.value.is_retryable

"""Running one task from its task file."""

import logging
import subprocess
import sys

from hepmill.execution.launcher import launch_task
from hepmill.execution.task_file import TaskFile, TaskRuntime
from hepmill.store.filenames import ERROR_FILE, LOG_FILE, TASK_FILE
from tests.helpers.files import REPOSITORY_ROOT
from tests.helpers.stand_in_stages import StandInContext, StandInResult, create_task, write_value


def run_entry_point(task, store):
    attempt_directory = store.create_attempt(task.key)
    TaskFile.from_task(task, TaskRuntime()).write(attempt_directory / TASK_FILE)
    command = [sys.executable, "-m", "hepmill.workflow.worker", attempt_directory / TASK_FILE]
    return subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, text=True)


def test_entry_point_publishes_artifact(store):
    task = create_task(write_value, 7)
    assert run_entry_point(task, store).returncode == 0
    assert store.get_artifact(task.key).result == {"value": 7}
    assert not store.list_attempts()


def test_entry_point_failure_keeps_attempt_with_cause(store):
    task = create_task(write_value, -1)
    assert run_entry_point(task, store).returncode == 1
    attempt_directory = store.list_attempts()[task.key]
    assert (attempt_directory / ERROR_FILE).read_text() == "ValueError: value=-1 is negative"
    assert not store.list_keys()


def log_notice(context: StandInContext):
    logging.getLogger("hepmill.stage").info("a notice")
    return StandInResult()


def test_stage_log_records_reach_task_log(store):
    task = create_task(log_notice)
    launch_task(TaskFile.from_task(task, TaskRuntime()), store)
    assert (store.get_artifact(task.key).directory / LOG_FILE).read_text() == "a notice\n"

"""The stored form of a task file."""

import json
import pickle

from hepmill.execution.task_file import TaskFile, TaskRuntime
from hepmill.toolchain.environment import Environment
from tests.helpers.stand_in_stages import create_task, write_value

TASK = create_task(
    write_value,
    1.0,
    inputs={"source": create_task(write_value, 0)},
    files={"events": ("/data/events.lhe", [10, 20])},
    cards={"run.dat": "text"},
)
RUNTIME = TaskRuntime((Environment(image="a.sif"),), "$TMP", 2.0, "auto", 4, 8)


def test_task_file_stored_field_names(tmp_path):
    TaskFile.from_task(TASK, RUNTIME).write(tmp_path / "task.json")
    fields = json.loads((tmp_path / "task.json").read_text())
    environment = {
        "search_paths": {},
        "variables": {},
        "image": "a.sif",
        "runtime": "",
        "binds": [],
    }
    assert fields.pop("runtime") == {
        "environments": [environment],
        "scratch": "$TMP",
        "timeout_hours": 2.0,
        "device": "auto",
        "gpus": 4,
        "thread_count": 8,
    }
    assert json.dumps(fields) == json.dumps(TASK.to_task_file())


def test_task_file_round_trips_through_file_and_pickle(tmp_path):
    task_file = TaskFile.from_task(TASK, RUNTIME)
    task_file.write(tmp_path / "task.json")
    assert TaskFile.read(tmp_path / "task.json") == task_file
    assert pickle.loads(pickle.dumps(task_file)) == task_file

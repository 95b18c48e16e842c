"""Starting a task as a supervised process."""

import json
import os
import subprocess
import sys

import pytest

from hepmill.execution.launcher import (
    ALLOCATED_GPUS_VARIABLE,
    TaskError,
    build_python_command,
    launch_task,
    select_worker_gpu,
)
from hepmill.execution.task_file import TaskFile, TaskRuntime
from tests.helpers.stand_in_stages import create_task, run_program

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def launch_program(store, argv, **runtime_fields):
    task = create_task(run_program, argv)
    launch_task(TaskFile.from_task(task, TaskRuntime(**runtime_fields)), store)
    return store.get_artifact(task.key).result["value"]


@pytest.mark.fault(7)
@pytest.mark.fault(26)
@pytest.mark.fault(28)
def test_launch_task_passes_no_stdin_or_user_variables(store, tmp_path, monkeypatch):
    for name in ("PYTHONPATH", "ROOTSYS", "LHAPDF_DATA_PATH", "FC", "LD_LIBRARY_PATH"):
        monkeypatch.setenv(name, "/user/value")
    monkeypatch.setenv("TMPDIR", "/not/bound")
    result = launch_program(store, ["timeout", "3", "cat"], scratch=str(tmp_path))
    assert result["output"] == ""
    assert "/user/value" not in json.dumps(result["variables"])
    assert result["variables"]["TMPDIR"].startswith(f"{tmp_path}/hepmill-")


def test_launch_task_killed_grandchild_is_retryable(store):
    with pytest.raises(TaskError) as exception_info:
        launch_program(store, ["sh", "-c", "sh -c 'kill -9 $$'; exit 2"])
    assert exception_info.value.is_retryable


def test_launch_task_program_error_is_not_retryable(store):
    with pytest.raises(TaskError, match="bad card") as exception_info:
        launch_program(store, ["sh", "-c", "echo error: bad card; exit 2"])
    assert not exception_info.value.is_retryable


def test_launch_task_timeout_names_site_key(store):
    with pytest.raises(TaskError, match=r"task_timeout_hours \(5e-05\)") as exception_info:
        launch_program(store, ["sleep", "30"], timeout_hours=5e-5)
    assert not exception_info.value.is_retryable


@pytest.mark.fault(26)
def test_python_command_ignores_user_packages(tmp_path):
    site_packages = tmp_path / "lib" / "python{}.{}".format(*sys.version_info) / "site-packages"
    site_packages.mkdir(parents=True)
    (site_packages / "numpy.py").write_text("raise SystemExit(3)")
    variables = os.environ | {"PYTHONPATH": str(site_packages), "PYTHONUSERBASE": str(tmp_path)}
    command = build_python_command("-c", "import numpy")
    assert subprocess.run(command, env=variables, cwd=site_packages).returncode == 0


@pytest.mark.fault(25)
@pytest.mark.parametrize(("rank", "expected"), [(0, "4"), (1, "6"), (2, "4"), (3, "6")])
def test_select_worker_gpu_cycles_through_allocation(monkeypatch, rank, expected):
    monkeypatch.setenv(ALLOCATED_GPUS_VARIABLE, "4,6")
    monkeypatch.setenv("PARSL_WORKER_RANK", str(rank))
    assert select_worker_gpu(2) == expected
    assert select_worker_gpu(0) == ""

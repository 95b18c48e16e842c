"""`bin/setup` and `bin/get-python`, on a PATH that holds only the Pythons that each test names."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.helpers.files import REPOSITORY_ROOT

TOOLS = ("cat", "cksum", "dirname", "flock", "grep", "mkdir", "rm", "tee", "tr", "uname")
SYSTEM_PYTHON = Path("/usr/bin/python3")
BASE_PYTHON = os.path.realpath(sys._base_executable)


class ScriptOutput(NamedTuple):
    stdout: str
    stderr: str


class Checkout:
    """A copy of the repository under `directory`, whose PATH is only `bin_directory`."""

    def __init__(self, directory):
        self.root = directory / "my clone"
        self.bin_directory = directory / "bin directory"
        for name in ("bin", "apps", "containers"):
            shutil.copytree(REPOSITORY_ROOT / name, self.root / name)
        for name in (".python-version", "pyproject.toml"):
            shutil.copy(REPOSITORY_ROOT / name, self.root)
        self.bin_directory.mkdir()
        for name in TOOLS:
            (self.bin_directory / name).symlink_to(shutil.which(name))
        self.environment = os.environ | {"PATH": str(self.bin_directory), "PYTHON": ""}

    def add_script(self, name, text):
        (self.bin_directory / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.bin_directory / name).chmod(0o755)

    def start_script(self, script):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([self.root / "bin" / script], env=self.environment, **pipes)

    def run_script(self, script, expected_status=0):
        process = self.start_script(script)
        stdout, stderr = process.communicate()
        assert process.returncode == expected_status, stderr
        assert "Traceback" not in stderr
        return ScriptOutput(stdout.strip(), stderr)


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


@pytest.fixture
def checkout_without_required_python(checkout):
    command = [SYSTEM_PYTHON, "-V"]
    if not SYSTEM_PYTHON.exists() or " 3.14." in subprocess.check_output(command, text=True):
        pytest.skip(f"needs {SYSTEM_PYTHON} of another version than 3.14")
    checkout.environment["PYTHON"] = str(SYSTEM_PYTHON)
    return checkout


def test_get_python_failing_shim_and_venv(checkout):
    checkout.add_script("python3", "echo 'pyenv: version not installed' >&2; exit 127")
    checkout.add_script("python3.14", f'exec "{sys.executable}" "$@"')
    assert checkout.run_script("get-python") == (BASE_PYTHON, "")


def test_get_python_shim_failing_in_checkout(checkout):
    checkout.add_script("python3", f'[ ! -e .python-version ] && exec "{sys.executable}" "$@"')
    assert checkout.run_script("get-python").stdout == BASE_PYTHON


def test_setup_missing_python_exits_2(checkout):
    checkout.environment["PYTHON"] = "missing-python"
    stderr = checkout.run_script("setup", 2).stderr
    assert "PYTHON=missing-python gives no working Python" in stderr


def test_get_python_unreachable_index_names_remedy(checkout_without_required_python):
    checkout = checkout_without_required_python
    checkout.environment |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(checkout.bin_directory)}
    assert "set PYTHON to the path of a Python 3.14" in checkout.run_script("get-python", 1).stderr
    assert not list((checkout.root / ".bootstrap").iterdir())


@pytest.mark.programs
def test_get_python_installs_locked_python_once(checkout_without_required_python):
    checkout = checkout_without_required_python
    python = checkout.run_script("get-python").stdout
    assert Path(python).is_relative_to(checkout.root / ".bootstrap")
    script = "import ensurepip, sqlite3, ssl, sys; assert ssl.HAS_PSK; print(sys.version)"
    assert subprocess.check_output([python, "-Ic", script], text=True).startswith("3.14.")
    assert checkout.run_script("get-python") == (python, "")


@pytest.mark.programs
def test_setup_concurrent_calls_replace_stale_environment_once(checkout):
    (checkout.root / "pyproject.toml").write_text(
        'build-system = { requires = ["hatchling"], build-backend = "hatchling.build" }\n'
        'project = { name = "example", version = "1" }\n'
        'tool.hatch.build.packages = ["apps/hepmill"]\n'
    )
    checkout.add_script("python3", f'exec "{sys.executable}" "$@"')
    checkout.add_script("stale", "echo 'pip 23.0.1 from pip (python 3.11)'")
    python = checkout.root / ".venv" / "bin" / "python"
    python.parent.mkdir(parents=True)
    (checkout.bin_directory / "stale").rename(python)
    processes = [checkout.start_script("setup") for _ in range(2)]
    messages = "".join(process.communicate()[1] for process in processes)
    assert [process.returncode for process in processes] == [0, 0], messages
    assert messages.count("Setting up") == 1
    subprocess.run([python, "-Ic", "import hepmill"], check=True)
    (checkout.bin_directory / "python3").unlink()
    assert checkout.run_script("setup") == ("", "")

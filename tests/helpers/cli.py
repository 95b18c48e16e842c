"""Run the hepmill command in a subprocess, and inspect its store and its child processes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from hepmill.paths import get_home_directory
from hepmill.store.store import Store


class CliRunner:
    """The hepmill command, run in `directory` with a separate HEPMILL_HOME."""

    def __init__(self, directory):
        self.directory = directory
        self.home = directory / "home"
        self.environment = os.environ | {"HEPMILL_HOME": str(self.home)}
        self.prefix = []

    def __call__(self, *arguments, status=0, timeout_seconds=400):
        """Run `hepmill *arguments`, and assert the exit `status` and that no traceback shows."""
        with self.start_process(*arguments) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout_seconds)
            finally:
                process.terminate()
        assert process.returncode == status, stderr
        assert "Traceback" not in stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def run_study(self, *arguments, out="out", status=0):
        """Run `hepmill run *arguments --out out`, assert its `status`, and return results.json."""
        self.last_process = self("run", *arguments, "--out", out, status=status)
        return json.loads((self.directory / out / "results.json").read_text())

    def start_process(self, *arguments, **options):
        """Start `hepmill *arguments` with the Popen `options`."""
        return subprocess.Popen(
            [*self.prefix, sys.executable, "-I", "-m", "hepmill", *map(str, arguments)],
            cwd=self.directory,
            env=self.environment,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            **options,
        )

    def write_file(self, name, text):
        """Write `text` to the file `name` in the working directory, and return `name`."""
        (self.directory / name).write_text(text)
        return name

    def use_cluster(self, cluster):
        """Run later commands in the network namespace of `cluster`."""
        self.prefix = cluster.prefix
        self.environment |= cluster.variables
        return self

    def share_toolchains(self, toolchains_directory):
        """Link `toolchains_directory`, and the user's images and package cache, into the home."""
        self.home.mkdir()
        (self.home / "toolchains").symlink_to(toolchains_directory)
        for name in ("images", "packages"):
            (get_home_directory() / name).mkdir(exist_ok=True)
            (self.home / name).symlink_to(get_home_directory() / name)
        return self


def get_executed_stages(runner):
    """Return the names of the stages that ran in the last `run_study` of `runner`."""
    lines = runner.last_process.stderr.splitlines()
    return {line.split()[1] for line in lines if line.startswith("[")}


def list_stage_artifacts(runner, stage_name):
    """Return the artifacts of `stage_name` in the store of `runner`, sorted by label."""
    store = Store(runner.home / "store-v1")
    artifacts = [
        artifact
        for artifact in map(store.get_artifact, store.list_keys())
        if artifact.manifest["stage"]["name"] == stage_name
    ]
    return sorted(artifacts, key=lambda artifact: artifact.manifest["label"])


def list_processes(runner):
    """Return the processes whose working directory is under that of `runner`."""
    return [
        process
        for process in psutil.process_iter(["cwd", "name", "net_connections"])
        if Path(process.info["cwd"] or "/").is_relative_to(runner.directory)
    ]


def list_shower_processes(runner):
    """Return the running shower executables of `runner`."""
    processes = list_processes(runner)
    return [process for process in processes if process.info["name"] == "hepmill-shower"]


def restore_sigint_handler():
    """Restore the default action of SIGINT, which a shell's background job inherits as ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)

"""Kill the processes of a run of the tiny study at random times, and check its results."""

import contextlib
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from hepmill.formats.features import read_features
from hepmill.store.atomic import read_json
from hepmill.store.filenames import LOG_FILE, TASK_FILE
from hepmill.store.store import Store
from hepmill.toolchain.location import get_toolchains_directory
from tests.helpers.tiny_study import TINY_STUDY_DIRECTORY

# From child to parent. A program is any process that the task has started.
PROCESS_ROLES = ("program", "task", "worker", "worker pool", "coordinator")
# With this many retries, only the coordinator's death can end a run.
SITE_TEXT = 'scheduler = "local"\nworkers = 2\nretries = 10\nlost_after_seconds = 5\n'
MAX_KILL_DELAY_SECONDS = 4
EXIT_TIMEOUT_SECONDS = 15
RUN_TIMEOUT_SECONDS = 600


class Kill(NamedTuple):
    """A kill of the process with `role` while a task of `stage` was running."""

    stage: str
    role: str


class Attempt(NamedTuple):
    """The `directory` of a started task of `stage`."""

    directory: Path
    stage: str


class KillableRun:
    """A run whose study, store and scratch space are in `directory`, and which writes `out/`."""

    def __init__(self, directory):
        self.directory = directory
        self.output_directory = directory / "out"
        self.store = Store(directory / "home" / "store-v1")
        if not (directory / "study").exists():
            shutil.copytree(TINY_STUDY_DIRECTORY, directory / "study")
            (directory / "home").mkdir()
            (directory / "home" / "toolchains").symlink_to(get_toolchains_directory())
        (directory / "site.toml").write_text(SITE_TEXT)
        self._log_path = directory / "coordinator.log"
        self._seen_task_files = set()

    def start_coordinator(self):
        """Start or resume the run."""
        arguments = ["run", "study", "--site", "site.toml", "--out", "out"]
        with self._log_path.open("a") as log:
            self.coordinator = psutil.Popen(
                [sys.executable, "-I", "-m", "hepmill", *arguments],
                cwd=self.directory,
                env=os.environ | {"HEPMILL_HOME": "home", "TMPDIR": str(self.directory)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def wait_for_success(self):
        """Raise unless the run succeeds and leaves no process."""
        if self.coordinator.wait(RUN_TIMEOUT_SECONDS):
            raise RuntimeError(f"the run failed; see {self._log_path}")
        self._require_no_process()

    def kill_process(self, stages, stage_seconds, rng):
        """Kill a process of the next task of `stages`, within the task's `stage_seconds`.

        `rng` draws the time and the process. Return the `Kill`, or None if the run ends first.
        """
        while attempt := self._wait_for_attempt(stages):
            time.sleep(rng.uniform(0, min(stage_seconds[attempt.stage], MAX_KILL_DELAY_SECONDS)))
            targets = self._find_kill_targets(attempt.directory)
            if not targets:
                continue
            role = rng.choice([*targets, "coordinator"])  # which thus has twice the probability
            with contextlib.suppress(psutil.NoSuchProcess):
                targets[role].kill()
                if role == "coordinator":
                    self._restart_coordinator()
                return Kill(attempt.stage, role)
        return None

    def _restart_coordinator(self):
        self.coordinator.wait()
        self._require_no_process()
        self._seen_task_files |= self._list_task_files()
        self.start_coordinator()

    def _list_task_files(self):
        return set(self.store.root.glob(f"attempts/*/{TASK_FILE}"))

    def _list_processes(self):
        return [
            process
            for process in psutil.process_iter(["cwd"])
            if Path(process.info["cwd"] or "/").is_relative_to(self.directory)
        ]

    def _require_no_process(self):
        deadline = time.monotonic() + EXIT_TIMEOUT_SECONDS
        while processes := self._list_processes():
            if time.monotonic() > deadline:
                commands = [process.cmdline() for process in processes]
                raise RuntimeError(f"orphaned processes: {commands}")
            time.sleep(0.2)

    def _wait_for_attempt(self, stages):
        """Return the next `Attempt` that starts in `stages`, or None if the run ends first."""
        while self.coordinator.poll() is None:
            for path in self._list_task_files() - self._seen_task_files:
                with contextlib.suppress(FileNotFoundError):
                    stage = read_json(path)["stage"]["name"]
                    self._seen_task_files.add(path)
                    if stage in stages:
                        return Attempt(path.parent, stage)
            time.sleep(0.01)
        return None

    def _find_kill_targets(self, attempt_directory):
        """Return the processes that run `attempt_directory` by role; none if it has ended."""
        processes = self._list_processes()
        for process in processes:
            with contextlib.suppress(OSError, psutil.Error):
                stdout_path = Path(f"/proc/{process.pid}/fd/1").readlink()
                is_session_leader = os.getsid(process.pid) == process.pid
                if stdout_path != attempt_directory / LOG_FILE or not is_session_leader:
                    continue
                # A task whose worker has died is adopted by a process outside the run.
                ancestors = [parent for parent in process.parents()[:2] if parent in processes]
                if len(ancestors) < 2:
                    continue
                chain = [process, *ancestors, self.coordinator]
                targets = dict(zip(PROCESS_ROLES[1:], chain, strict=True))
                programs = process.children(recursive=True)
                return {"program": programs[-1]} | targets if programs else targets
        return {}


def _read_outputs(output_directory):
    feature_bytes = {
        (path.name, name): values.tobytes()
        for path in output_directory.glob("features/*.h5")
        for name, values in read_features(path).items()
    }
    significances = read_json(output_directory / "results.json")["significances"]
    return {"features": feature_bytes, "significances": significances}


def read_stage_seconds(store):
    """Return the wall time of each stage's fastest task in `store`, which most kills then hit."""
    stage_seconds = {}
    for key in store.list_keys():
        manifest = store.get_artifact(key).manifest
        stage = manifest["stage"]["name"]
        seconds = manifest["wall_seconds"]
        stage_seconds[stage] = min(seconds, stage_seconds.get(stage, seconds))
    return stage_seconds


def inject_kills(run, stages, stage_seconds, seed, expected_directory):
    """Execute `run` with up to one kill for each item of `stages`, and return the kills.

    Raise unless its features and significances equal those in `expected_directory`.
    """
    rng = random.Random(seed)
    remaining_stages = list(stages)
    kills = []
    run.start_coordinator()
    try:
        while remaining_stages and (kill := run.kill_process(remaining_stages, stage_seconds, rng)):
            kills.append(kill)
            remaining_stages.remove(kill.stage)
        run.wait_for_success()
    finally:
        if run.coordinator.poll() is None:
            run.coordinator.terminate()
    if _read_outputs(run.output_directory) != _read_outputs(expected_directory):
        raise RuntimeError(f"{run.output_directory} differs from {expected_directory}")
    return kills

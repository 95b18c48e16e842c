"""Measure the CPU time and memory of commands, and run hepmill in this process."""

import subprocess
import sys
from typing import NamedTuple

from hepmill.config.site import Site
from hepmill.store.atomic import read_json, write_json
from hepmill.toolchain.environment import build_clean_variables
from hepmill.toolchain.location import InstallLocation
from hepmill.toolchain.programs import Toolchain
from hepmill.workflow.run import Run

# A child's peak memory starts at its parent's, so a small intermediate process measures it.
METER_SCRIPT = """import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=2).pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status != 0)"""


class ResourceUsage(NamedTuple):
    """The resources of a command and all its children."""

    cpu_seconds: float
    peak_memory_mb: float


def measure_command(command, directory, variables, log_name):
    """Run `command` in `directory` with the environment `variables`, logging to `log_name`."""
    with (directory / log_name).open("w") as log:
        process = subprocess.run(
            [sys.executable, "-IS", "-c", METER_SCRIPT, *command],
            cwd=directory,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
        )
    if process.returncode:
        raise RuntimeError(f"{command[0]} failed; see {directory / log_name}")
    cpu_seconds, peak_memory_kb = map(float, process.stdout.split())
    return ResourceUsage(cpu_seconds, peak_memory_kb / 1024)


def measure_program(environment_name, command, directory, log_name):
    """As `measure_command`, in the default toolchain's environment `environment_name`."""
    scratch_directory = directory / "tmp"
    scratch_directory.mkdir(exist_ok=True)
    environment = Toolchain().build_environment(environment_name, InstallLocation())
    environment.variables.pop("PYTHONDONTWRITEBYTECODE", None)  # it slows MadGraph's start-up
    command = [*environment.build_command_prefix(scratch_directory), *command]
    return measure_command(command, directory, build_clean_variables(scratch_directory), log_name)


def measure_once(cache_path, measure):
    """Return the JSON result of `measure()`, cached in `cache_path` so that benchmarks resume."""
    if not cache_path.exists():
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        write_json(cache_path, measure())
    return read_json(cache_path)


def create_local_run(study, until, worker_count, **options):
    """Return a run of `study` up to `until` on `worker_count` local workers, with `options`."""
    return Run(study, Site(scheduler="local", workers=worker_count), until, **options)


def run_to_features(study, output_directory, worker_count):
    """Simulate `study` into `output_directory` on `worker_count` workers, without bundled events.

    Return the run, and the samples as results.json has them.
    """
    run = create_local_run(study, "features", worker_count, use_bundled_events=False)
    summary = run.execute(output_directory, keep_other_samples=True)
    run.require_success()
    return run, summary.model_dump(mode="json")["samples"]

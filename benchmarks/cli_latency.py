"""The wall time of each command and API call that runs no external program, small and large."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import concatenate_copies, format_table
from hepmill.config.copy import copy_study
from hepmill.paths import find_study
from hepmill.store.filenames import DETECTOR_FILE
from hepmill.workflow.loading import load_study
from tests.helpers.measurement import create_local_run, run_to_features

POINT = "1250_500"
SIGNAL_COPIES = 100
BACKGROUND_COPIES = {"z_jets": 1000, "w_jet": 300}
COMMANDS = (
    "--help",
    "significance --signal 9 --background 9",
    "toolchain install",
    "cancel",
    "init copy --from {study}",
    "check {scan}",
    "run {scan} --dry-run --out dry",
    "run {study} --out out",
    "status",
    "logs",
    "gc",
    "inspect {features}",
    "report out",
    *(f"export out --format {name}" for name in ("parquet", "csv", "pyhf", "hepdata")),
)
API_CALLS = (
    "Study(scan)",
    "Study(study).run('out')",
    "read_features(features)",
    "Results('out').features()",
    "Results('out').significances",
    "Results('out').cutflow",
    "Results('out').classifier(point, 'xgboost').score(read_features(features))",
    "Results('out').figures",
    "(r := Results('out')).draw(r.figures[0])",
)
TIMING_SCRIPT = """import sys, time
from hepmill import Results, Study, read_features
study, scan, features, point = sys.argv[1:]
start_time = time.monotonic()
{call}
print(time.monotonic() - start_time)
"""


def _write_large_scan(directory: Path) -> Path:
    """Write a copy of `monojet` with 2,000 points under `directory`, and return its path."""
    path = copy_study(load_study("monojet"), directory / "scan")
    text = path.read_text().replace(
        "start = 500, stop = 2000, step = 250", "start = 1400, stop = 3395, step = 5"
    )
    path.write_text(re.sub(r"(?m)^points = .*", "", text))
    return path


def _write_large_study(directory: Path, worker_count: int | None) -> Path:
    """Write `monojet` with Delphes files of many copies of one chunk, and return its path."""
    path = directory / "large" / "study.toml"
    if path.exists():
        return path
    study = load_study("monojet", only=(POINT, *BACKGROUND_COPIES))
    run, samples = run_to_features(study, directory / "chunks", worker_count)
    plan = run.create_plan()
    (directory / "files").mkdir(exist_ok=True)
    for name, copy_count in {POINT: SIGNAL_COPIES, **BACKGROUND_COPIES}.items():
        chunk = run.builder.store.get_artifact(plan.samples[name].simulation_tasks[0].key)
        joined_path = directory / "files" / f"{name}.root"
        concatenate_copies(chunk.directory / DETECTOR_FILE, copy_count, joined_path)

    def format_source(name: str, factor: str = "1") -> str:
        cross_section = f"{samples[name]['cross_section_fb']} * {factor}"
        return f'files = "../files/{name}.root"\ncross_section_fb = "{cross_section}"\n'

    text = copy_study(study, path.parent).read_text()
    scan_lines = "\n".join(re.findall(r"(?m)^(?:scan|where|labels) = .*", text))
    tables = [f"[signal]\n{format_source(POINT, '(1250 / MY1)**2')}{scan_lines}\n"]
    tables += [f"[backgrounds.{name}]\n{format_source(name)}" for name in BACKGROUND_COPIES]
    path.write_text(re.sub(r"(?s)\[signal].*(?=\[objects])", "".join(tables), text))
    return path


def _run_python(arguments: list[str], directory: Path) -> bytes:
    return subprocess.check_output(
        [sys.executable, *arguments],
        cwd=directory,
        stdin=subprocess.DEVNULL,
        env=os.environ | {"MPLBACKEND": "agg"},
    )


def _measure_latencies(
    directory: Path, study: Path, scan: Path, worker_count: int | None
) -> list[float]:
    """Return the seconds of `COMMANDS` and `API_CALLS` for `study` and `scan`, in `directory`."""
    run = create_local_run(load_study(study), "report", worker_count)
    summary = run.execute(directory / "out")
    run.require_success()
    features = max(directory.glob("out/features/*"), key=lambda path: path.stat().st_size)
    values = {"study": study, "scan": scan, "features": features, "point": min(summary.points)}
    latencies = []
    for command in COMMANDS:
        argv = [token.format(**values) for token in command.split()]
        start_time = time.monotonic()
        _run_python(["-m", "hepmill", *argv], directory)
        latencies.append(time.monotonic() - start_time)
    for call in API_CALLS:
        script = TIMING_SCRIPT.format(call=call)
        latencies.append(float(_run_python(["-c", script, *map(str, values.values())], directory)))
    shutil.rmtree(directory)
    return latencies


def run_benchmark(work_directory: Path, worker_count: int | None) -> Iterator[str]:
    """Yield the table of latencies, with runs in `work_directory` on `worker_count` workers."""
    directory = work_directory / "cli_latency"
    timing_directory = directory / "timed"
    shutil.rmtree(timing_directory, ignore_errors=True)
    shutil.rmtree(directory / "scan", ignore_errors=True)
    starter = find_study("starter")
    large_study = _write_large_study(directory, worker_count)
    large_scan = _write_large_scan(directory)
    small_seconds = _measure_latencies(timing_directory, starter, starter, worker_count)
    large_seconds = _measure_latencies(timing_directory, large_study, large_scan, worker_count)
    placeholders = {"study": "STUDY", "scan": "SCAN", "features": "FILE"}
    titles = [*(f"hepmill {command.format(**placeholders)}" for command in COMMANDS), *API_CALLS]
    rows = [
        [f"`{title}`", f"{small:.2f}", f"{large:.2f}"]
        for title, small, large in zip(titles, small_seconds, large_seconds, strict=True)
    ]
    yield format_table("Commands and calls", ["", "Small [s]", "Large [s]"], rows)

"""`inspect` and `convert`, compared with naive scripts and with only reading the file."""

import gzip
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyhepmc
import uproot

from benchmarks.common import format_table
from benchmarks.features import STUDY, SignalChunk
from hepmill.formats.leading_events import BEAM_STATUS, FINAL_STATUS
from tests.helpers.measurement import (
    ResourceUsage,
    measure_command,
    measure_program,
)

SMALL_EVENT_COUNT = 100
LARGE_LHE_EVENT_COUNT = 50_000
SMALL_HEPMC_EVENT_COUNT = 10
LARGE_HEPMC_EVENT_COUNT = 2000
INSPECTED_ROOT_EVENT_COUNT = 10**6
CONVERTED_ROOT_EVENT_COUNT = 10**5
# A command is repeated until either limit is reached.
MAX_REPETITIONS = 5
MAX_TOTAL_SECONDS = 2

LOG_NAME = "last.log"
BASELINE_COMMAND = [sys.executable, "-m", "benchmarks.naive_baselines"]
# The commands run in the benchmark's directory, from which `benchmarks` is not importable.
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}


class _Case(NamedTuple):
    """A hepmill command and its files, with two functions of `naive_baselines` to compare it to."""

    command: str
    naive_function: str
    read_only_function: str
    paths: list[Path]  # the first is small, and serves as the warm-up


class _CallResult(NamedTuple):
    event_count: int
    cpu_seconds: float


def run_benchmark(work_directory: Path, worker_count: int | None) -> Iterator[str]:
    """Yield a table with a row for each command and file."""
    chunk = SignalChunk(work_directory, worker_count)
    directory = work_directory / "files"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    rows = [
        _measure_file(case, path, directory)
        for case in _write_cases(chunk, directory)
        for path in case.paths
    ]
    ratios = ("script ÷ hepmill", "hepmill ÷ reading")
    header = ["Command", "File", "MB", "CLI [s]", *ratios, "API [s]", *ratios, "Memory [MB]"]
    yield format_table("Event files", header, rows)
    shutil.rmtree(directory)


def _write_cases(chunk: SignalChunk, directory: Path) -> list[_Case]:
    stock_path = _write_stock_delphes_file(chunk, directory)
    lhe_paths = [
        _write_lhe(chunk.lhe_path, directory / "small.lhe.gz", SMALL_EVENT_COUNT),
        _write_lhe(chunk.lhe_path, directory / "large.lhe.gz", LARGE_LHE_EVENT_COUNT),
    ]
    hepmc_paths = [
        _write_hepmc(stock_path, directory / "small.hepmc", SMALL_HEPMC_EVENT_COUNT),
        _write_hepmc(stock_path, directory / "large.hepmc", LARGE_HEPMC_EVENT_COUNT),
        _write_hepmc(stock_path, directory / "large.hepmc.gz", LARGE_HEPMC_EVENT_COUNT // 10),
    ]
    inspected_paths = [stock_path, chunk.write_copies(INSPECTED_ROOT_EVENT_COUNT).path]
    converted_paths = [stock_path, chunk.write_copies(CONVERTED_ROOT_EVENT_COUNT).path]
    return [
        _Case("inspect", "inspect_lhe", "read_bytes", lhe_paths),
        _Case("inspect", "inspect_hepmc", "read_bytes", hepmc_paths),
        _Case("inspect", "inspect_root", "inspect_root", inspected_paths),
        _Case("convert", "convert_root", "read_leaves", converted_paths),
    ]


def _write_lhe(source: Path, path: Path, event_count: int) -> Path:
    """Write `event_count` events to `path`, by cycling through those of `source`."""
    text = gzip.decompress(source.read_bytes()).partition(b"</LesHouchesEvents>")[0]
    header, *events = text.split(b"<event>")
    open_file = gzip.open if path.suffix == ".gz" else open
    with open_file(path, "wb") as file:
        file.write(header)
        file.writelines(b"<event>" + events[index % len(events)] for index in range(event_count))
        file.write(b"</LesHouchesEvents>\n")
    return path


def _write_stock_delphes_file(chunk: SignalChunk, directory: Path) -> Path:
    """Simulate some events of `chunk` with the stock DelphesPythia8, which stores every leaf."""
    _write_lhe(chunk.lhe_path, directory / "events.lhe", SMALL_EVENT_COUNT)
    settings = ["Beams:frameType = 4", "Beams:LHEF = events.lhe", *chunk.study.shower_card.lines]
    (directory / "pythia.cmnd").write_text("\n".join(settings) + "\n")
    (directory / "delphes.tcl").write_text(chunk.study.detector.text)
    command = ["DelphesPythia8", "delphes.tcl", "pythia.cmnd", "stock.root"]
    measure_program("delphes", command, directory, "delphes.log")
    return directory / "stock.root"


def _write_hepmc(stock_path: Path, path: Path, event_count: int) -> Path:
    """Write `event_count` events with the beams and final particles of those in `stock_path`."""
    leaves = [f"Particle.{name}" for name in ("Px", "Py", "Pz", "E", "Mass", "PID", "Status")]
    events = []
    for particles in uproot.open({stock_path: "Delphes"}).arrays(leaves):
        is_kept = np.isin(particles["Particle.Status"].to_numpy(), (BEAM_STATUS, FINAL_STATUS))
        columns = [particles[leaf].to_numpy()[is_kept] for leaf in leaves]
        parents = [[0, 0]] * 2 + [[1, 2]] * (is_kept.sum() - 2)  # one vertex, from the two beams
        event = pyhepmc.GenEvent()
        event.from_hepevt(0, *columns, parents)
        event.weights = [1.0]
        events.append(event)
    with pyhepmc.open(path, "w") as file:
        for index in range(event_count):
            file.write(events[index % len(events)])
    return path


def _measure_file(case: _Case, path: Path, directory: Path) -> list[str]:
    """Return the table's row for `path`: the whole processes, and then the calls alone."""
    baselines = (case.naive_function, case.read_only_function)
    calls = [
        _time_call(function, path, case.paths[0], directory)
        for function in (f"{case.command}_with_hepmill", *baselines)
    ]
    hepmill_call, naive_call, _ = calls
    if hepmill_call.event_count != naive_call.event_count:
        raise RuntimeError(
            f"{path}: hepmill counts {hepmill_call.event_count} events, but {case.naive_function} "
            f"counts {naive_call.event_count}."
        )
    command = [sys.executable, "-m", "hepmill", case.command, path]
    if case.command == "convert":
        command += ["--study", STUDY, "--output", "out.h5"]
    hepmill_usage = _measure_best_usage(command, directory)
    baseline_seconds = [
        _measure_best_usage([*BASELINE_COMMAND, function, path], directory).cpu_seconds
        for function in baselines
    ]
    return [
        f"`{case.command}`",
        "".join(path.suffixes),
        f"{path.stat().st_size / 1e6:,.1f}",
        *_format_ratios(hepmill_usage.cpu_seconds, *baseline_seconds),
        *_format_ratios(*(call.cpu_seconds for call in calls)),
        f"{hepmill_usage.peak_memory_mb:.0f}",
    ]


def _time_call(function: str, path: Path, warm_up_path: Path, directory: Path) -> _CallResult:
    measure_command(
        [*BASELINE_COMMAND, function, path, warm_up_path], directory, ENVIRONMENT, LOG_NAME
    )
    event_count, cpu_seconds = (directory / LOG_NAME).read_text().split()[-2:]
    return _CallResult(int(event_count), float(cpu_seconds))


def _measure_best_usage(command: Sequence[str | Path], directory: Path) -> ResourceUsage:
    """Return the usage of the fastest of several runs of `command`."""
    usages: list[ResourceUsage] = []
    while len(usages) < MAX_REPETITIONS:
        usages.append(measure_command(command, directory, ENVIRONMENT, LOG_NAME))
        if sum(usage.cpu_seconds for usage in usages) >= MAX_TOTAL_SECONDS:
            break
    return min(usages)


def _format_ratios(hepmill_seconds: float, naive_seconds: float, read_seconds: float) -> list[str]:
    return [
        f"{hepmill_seconds:.3f}",
        f"**{naive_seconds / hepmill_seconds:.1f}**",
        f"{hepmill_seconds / read_seconds:.1f}",
    ]

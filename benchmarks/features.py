"""The CPU time and memory of converting a Delphes file to the features of `dihiggs-met`."""

import functools
import json
import math
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import loops
from benchmarks.common import concatenate_copies, format_table
from benchmarks.simulation import PASS_COUNTS, measure_stock
from hepmill.events.convert import convert_delphes_files
from hepmill.formats.root import open_delphes_tree, summarise_delphes
from hepmill.store.filenames import DETECTOR_FILE, EVENTS_FILE
from hepmill.workflow.loading import load_study
from tests.helpers.measurement import (
    measure_command,
    measure_once,
    run_to_features,
)

STUDY = "dihiggs-met"
POINT = "1250_475"
EVENT_COUNTS = (10**4, 10**5, 10**6, 10**7)
COMPARED_EVENT_COUNT = 10**5

type ReaderTimer = Callable[[Path], dict[str, float]]  # as `loops.time_reader`


class DelphesInput(NamedTuple):
    """A Delphes file and its number of entries."""

    path: Path
    event_count: int


class SignalChunk:
    """One chunk of POINT, which `worker_count` workers simulate under `work_directory`."""

    def __init__(self, work_directory: Path, worker_count: int | None) -> None:
        self.study = load_study(STUDY, only=(POINT,))
        self.directory = work_directory / "features"
        run, samples = run_to_features(self.study, self.directory / "run", worker_count)
        plan = run.create_plan().samples[POINT]
        store = run.builder.store
        self.lhe_path = store.get_artifact(plan.generation_tasks[0].key).directory / EVENTS_FILE
        simulation = store.get_artifact(plan.simulation_tasks[0].key)
        self.delphes_path = simulation.directory / DETECTOR_FILE
        self.event_count = samples[POINT]["showers_simulated"]

    def write_copies(self, min_event_count: int) -> DelphesInput:
        """Concatenate copies of the chunk into a file of at least `min_event_count` events."""
        copy_count = math.ceil(min_event_count / self.event_count)
        path = concatenate_copies(
            self.delphes_path, copy_count, self.directory / f"{min_event_count}.root"
        )
        return DelphesInput(path, copy_count * self.event_count)


class _Comparison(NamedTuple):
    """hepmill and another reader, on one file."""

    input: DelphesInput
    hepmill_label: str
    other_label: str
    time_other: ReaderTimer


def run_benchmark(work_directory: Path, worker_count: int | None) -> Iterator[str]:
    """Yield the comparison with event loops, and the scaling with the size of the file."""
    chunk = SignalChunk(work_directory, worker_count)
    yield _compare_readers(chunk, work_directory)
    yield _measure_scaling(chunk)


def _compare_readers(chunk: SignalChunk, work_directory: Path) -> str:
    rows = []
    for comparison in _list_comparisons(chunk, work_directory):
        timers = {
            comparison.hepmill_label: functools.partial(_time_hepmill, chunk),
            comparison.other_label: comparison.time_other,
        }
        path, event_count = comparison.input
        timings = {
            label: measure_once(chunk.directory / f"{label}.json", functools.partial(timer, path))
            for label, timer in timers.items()
        }
        hepmill_seconds = timings[comparison.hepmill_label]["seconds"]
        for label, timing in timings.items():
            rows.append(
                [
                    label,
                    f"{event_count:,}",
                    f"{timing['selected']:,}",
                    f"{1e6 * timing['seconds'] / event_count:,.1f}",
                    f"**{timing['seconds'] / hepmill_seconds:.1f}**",
                ]
            )
    header = ["Reader", "Events", "Selected", "µs per event", "÷ hepmill"]
    return format_table("Delphes file to features, in Python", header, rows)


def _list_comparisons(chunk: SignalChunk, work_directory: Path) -> Iterator[_Comparison]:
    yield _Comparison(
        chunk.write_copies(COMPARED_EVENT_COUNT),
        "hepmill",
        "An optimised Python loop",
        functools.partial(_time_loop, sys.executable, "python", chunk.delphes_path),
    )
    madminer_python = os.environ.get("MADMINER_PYTHON")
    if not madminer_python:
        return
    # MadMiner reads leaves that hepmill does not store, so it gets the stock chain's files.
    inputs = {}
    for size, sample_name in (("small", POINT), ("large", "zbbjj")):
        stock = measure_stock(STUDY, sample_name, work_directory)
        pass_count = PASS_COUNTS.get(sample_name, 1)
        inputs[size] = DelphesInput(
            stock.chain.get_detector_file(pass_count), stock.simulation["events"] * pass_count
        )
    for size, delphes_input in inputs.items():
        yield _Comparison(
            delphes_input,
            f"hepmill, on a {size} file of the baseline",
            f"MadMiner's reader, on the {size} file",
            functools.partial(_time_loop, madminer_python, "madminer", inputs["small"].path),
        )


def _time_hepmill(chunk: SignalChunk, path: Path) -> dict[str, float]:
    def convert_file(input_path: Path) -> int:
        with open_delphes_tree(input_path):
            summaries = {input_path: summarise_delphes(input_path)}
            output_path = chunk.directory / "out.h5"
            return convert_delphes_files(
                summaries, chunk.study.selection, {}, output_path, None
            ).rows

    return loops.time_reader(convert_file, chunk.delphes_path, path)


def _time_loop(python: str, reader_name: str, warm_up_path: Path, path: Path) -> dict[str, float]:
    command = [python, loops.__file__, reader_name, warm_up_path, path]
    return json.loads(subprocess.check_output(command))


def _measure_scaling(chunk: SignalChunk) -> str:
    rows = []
    for event_count in EVENT_COUNTS:
        measure = functools.partial(_measure_convert, chunk, event_count)
        usage = measure_once(chunk.directory / f"{event_count}.json", measure)
        rows.append([f"{usage['events']:,}", f"{usage['seconds']:.1f}", f"{usage['peak_mb']:.0f}"])
    return format_table(
        "`hepmill convert` by size", ["Events", "CPU [s]", "Peak memory [MB]"], rows
    )


def _measure_convert(chunk: SignalChunk, min_event_count: int) -> dict[str, float]:
    path, event_count = chunk.write_copies(min_event_count)
    options = ["--study", STUDY, "--output", "out.h5", "--force"]
    command = [sys.executable, "-m", "hepmill", "convert", path, *options]
    seconds, peak_mb = measure_command(command, chunk.directory, os.environ, "convert.log")
    return {"events": event_count, "seconds": seconds, "peak_mb": peak_mb}

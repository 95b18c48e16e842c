"""Run one iteration of MadEvent's executable on one integration channel, and parse its output."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hepmill.contracts.generation import CompileResult
from hepmill.errors import ProgramError
from hepmill.generation.fast_lo.channels import Channel
from hepmill.store.artifact import Artifact
from hepmill.store.context import TaskContext
from hepmill.store.process import Shell, extract_error_line
from hepmill.store.seeds import SEED_RANGE, derive_seed

INPUT_GRID_FILE = "ftn25"
OUTPUT_GRID_FILE = "ftn26"
# The values that MadEvent reads from its standard input.
ANY_ACCURACY = 1000
SINGLE_ITERATION = -2  # on a fixed grid; it writes its sums to the file `grid_information`
MULTI_CHANNEL = 1
# MadEvent keeps a point with probability weight / (10 * twgt), and at most MAX_KEPT_EVENTS.
THRESHOLD_FACTOR = 10
MAX_KEPT_EVENTS = 200_000
TWGT_FOR_NO_EVENTS = 1e30
TWGT_LINE_PATTERN = re.compile(r"^ *\S+ +\S+ *\n", re.MULTILINE)
EMPTY_CHANNEL_PATTERN = re.compile(
    "Impossible BW configuration|No points passed cuts|contribution as zero"
)


@dataclass(frozen=True)
class Iteration:
    """Events whose weights sum to an unbiased estimate of a channel's integral, and grid sums.

    The three `bin_*` arrays have the shape (dimensions, bins).
    """

    events: list[str]
    weights_pb: list[float]
    integral_pb: float
    absolute_integral_pb: float
    variance_pb2: float
    point_count: int  # of points that pass the cuts
    effective_point_count: float
    pass_fraction: float
    weight_divisor: int
    bin_edges: np.ndarray
    bin_weights: np.ndarray
    bin_point_counts: np.ndarray
    discrete_grids: str


@dataclass(frozen=True)
class MadEvent:
    """Runs the executables of `build` through `shell`, in the scratch directory of `context`."""

    context: TaskContext
    build: Artifact[CompileResult]
    shell: Shell

    def list_channels(self) -> list[Channel]:
        """Return all channels of the build, without grids."""
        return [
            Channel(subprocess, name)
            for subprocess, names in sorted(self.build.result.channel_names.items())
            for name in names
        ]

    def sample_channel(
        self, channel: Channel, point_count: int, seed: int, threshold_pb: float | None = None
    ) -> Iteration | None:
        """Draw `point_count` points from `channel` with `seed`; None if none passes the cuts.

        A point with a weight below `threshold_pb` is kept at random, with the threshold as its
        weight. Without a threshold, no events are kept.
        """
        directory = self._create_run_directory(channel)
        seed_offset = derive_seed(0, channel.subprocess, channel.name)
        (directory / "randinit").write_text(f"r={1 + (seed + seed_offset) % SEED_RANGE}\n")
        twgt = TWGT_FOR_NO_EVENTS
        if threshold_pb:
            scale = THRESHOLD_FACTOR * channel.weight_divisor * channel.pass_fraction
            twgt = threshold_pb / scale
        if channel.bin_edges:
            edges = "".join(" ".join(map(repr, row)) + "\n" for row in channel.bin_edges)
            # The 0 disables MadEvent's second unweighting pass.
            (directory / INPUT_GRID_FILE).write_text(f"{edges}{twgt!r} 0\n{channel.discrete_grids}")
        input_lines = (
            f"{point_count} 1 1",
            ANY_ACCURACY,
            SINGLE_ITERATION,
            MULTI_CHANNEL,
            self.build.result.helicity_sampling,
            channel.name,
        )
        stdin = "".join(f"{line}\n" for line in input_lines)
        log = self.shell.run_command(self.context.commands["madevent"], directory, stdin)
        if EMPTY_CHANNEL_PATTERN.search(log):
            return None
        ignored_grid = channel.bin_edges and "Grid read from" not in log
        if ignored_grid or not (directory / OUTPUT_GRID_FILE).exists():
            print(log)
            raise ProgramError(
                f"madevent stopped in channel {channel.name} of {channel.subprocess}: "
                f"{extract_error_line(log)}"
            )
        return _read_iteration(directory, log, twgt if threshold_pb else None)

    def _create_run_directory(self, channel: Channel) -> Path:
        """Return an empty directory beside symbolic links, so that the build is never written."""
        parent = self.context.scratch_directory / "channels" / channel.subprocess
        if not parent.exists():
            parent.mkdir(parents=True)
            for path in (self.build.directory / channel.subprocess).iterdir():
                (parent / path.name).symlink_to(path)
        directory = parent / "run"
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        (directory / "Pdfdata").symlink_to(self.build.directory / "Pdfdata")
        return directory


@contextmanager
def open_madevent(context: TaskContext, build: Artifact[CompileResult]) -> Iterator[MadEvent]:
    """Yield a `MadEvent` for `build`, with a persistent shell in the environment of `context`."""
    with context.open_shell() as shell:
        yield MadEvent(context, build, shell)


def _read_iteration(directory: Path, log: str, twgt: float | None) -> Iteration:
    """Parse the files in `directory`, including the events if they were kept with `twgt`."""
    tokens = (directory / "grid_information").read_text().split()
    passed_count, bin_count, dimension_count = map(int, tokens[:3])
    grids_end = 3 + 3 * dimension_count * bin_count
    grids = np.array(tokens[3:grids_end], float).reshape(3, dimension_count, bin_count)
    bin_weights, bin_edges, bin_point_counts = grids
    totals = map(float, tokens[grids_end + 2 * dimension_count :][:6])
    absolute_sum, weight_sum, square_sum, _, trial_count, requested_count = totals
    weight_divisor = int(log.partition("about to integrate")[2].split()[2])
    # Sampling stops at a fixed number of passing points, which biases the plain mean upward.
    stopping_correction = 1.0
    if passed_count >= requested_count:
        stopping_correction = (passed_count - 1) / passed_count * trial_count / (trial_count - 1)
    to_pb = requested_count * weight_divisor * stopping_correction / trial_count
    events, weights_pb = _read_events(directory, twgt, to_pb) if twgt else ([], [])
    output_grid = (directory / OUTPUT_GRID_FILE).read_text()
    return Iteration(
        events=events,
        weights_pb=weights_pb,
        integral_pb=weight_sum * to_pb,
        absolute_integral_pb=absolute_sum * to_pb,
        variance_pb2=max(square_sum - weight_sum**2 / trial_count, 0) * to_pb**2,
        point_count=passed_count,
        effective_point_count=absolute_sum**2 / square_sum,
        pass_fraction=passed_count / trial_count,
        weight_divisor=weight_divisor,
        bin_edges=bin_edges,
        bin_weights=bin_weights,
        bin_point_counts=bin_point_counts,
        discrete_grids=TWGT_LINE_PATTERN.split(output_grid, maxsplit=1)[1],
    )


def _read_events(directory: Path, twgt: float, to_pb: float) -> tuple[list[str], list[float]]:
    """Return the events in `directory`, and their weights in pb."""
    records = (directory / "events.lhe").read_text().split("<event>\n")[1:]
    if len(records) >= MAX_KEPT_EVENTS:
        raise ProgramError(
            f"MadEvent reached its limit of {MAX_KEPT_EVENTS:,} events in one channel. "
            "Lower chunk_events."
        )
    events = []
    weights_pb = []
    for event in records:
        threshold_multiple = float(event.split(None, 3)[2]) / (len(records) * twgt)
        if abs(threshold_multiple) > 0.5:  # a nearly empty file is padded with zero-weight events
            events.append(event)
            weights_pb.append(threshold_multiple * THRESHOLD_FACTOR * twgt * to_pb)
    return events, weights_pb

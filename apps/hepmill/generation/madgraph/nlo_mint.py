"""Run one channel of MINT, the integrator and event generator of MadGraph at NLO."""

import math
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from hepmill.contracts.nlo import ChannelIntegral, NLOCompileResult, NLOIntegrationResult
from hepmill.errors import ProgramError
from hepmill.formats.lhe import parse_float
from hepmill.generation.madgraph.nlo_cards import MINT_EXECUTABLE
from hepmill.generation.madgraph.nlo_compile import HEADER_CARDS, PDF_DIRECTORY
from hepmill.store.artifact import Artifact
from hepmill.store.context import TaskContext
from hepmill.store.process import Shell, extract_error_line

GRID_FILES = ("mint_grids", "grid.MC_integer")
RESULT_FILE = "res.dat"
FOLDING_PATTERN = re.compile(r"^([^#!=\n]*)=\s*folding\b", re.MULTILINE)
NO_FOLDING = "1 1 1"
# MadGraph's own input: automatic points, at most 12 iterations, the parameters of the soft and
# azimuthal damping, multi-channel integration, sampled helicities, and all contributions.
INPUT_TEMPLATE = "-1 12\n{accuracy}\n1 -0.1\n-1 -0.1\n1\n1\n{channel}\n{step}\n{folding}\nall\n"


class MintStep(IntEnum):
    """The values of MINT's `imode`."""

    ADAPT_GRIDS = 0
    COMPUTE_ENVELOPE = 1
    GENERATE_EVENTS = 2


class Channel(NamedTuple):
    """The integration channel `name` of the directory `subprocess`."""

    subprocess: str
    name: str

    @property
    def directory_name(self) -> str:
        """The directory of the channel's grids in an artifact."""
        return f"{self.subprocess}-{self.name}"


class ChannelGrid(NamedTuple):
    """A `channel` with its `integral`, and the `directory` of its `GRID_FILES`."""

    channel: Channel
    integral: ChannelIntegral
    directory: Path


def list_grids(shards: Sequence[Artifact[NLOIntegrationResult]]) -> list[ChannelGrid]:
    """Return the grids of all channels in `shards`."""
    grids = []
    for shard in shards:
        for integral in shard.result.channels:
            channel = Channel(integral.subprocess, integral.name)
            grids.append(ChannelGrid(channel, integral, shard.directory / channel.directory_name))
    return grids


@dataclass(frozen=True)
class Mint:
    """Runs the executables of `build` through `shell`, in the scratch directory of `context`."""

    context: TaskContext
    build: Artifact[NLOCompileResult]
    shell: Shell

    def survey_channel(self, channel: Channel, accuracy: float, seed: int) -> ChannelIntegral:
        """Adapt the grids of `channel` to the relative `accuracy`, and store them."""
        directory = self._prepare_directory(channel, seed)
        self._run_step(channel, directory, MintStep.ADAPT_GRIDS, accuracy)
        return self._store_grids(channel, directory)

    def refine_channel(self, grid: ChannelGrid, accuracy: float, seed: int) -> ChannelIntegral:
        """Integrate on `grid` to the relative `accuracy`, and store it with its upper envelope."""
        directory = self._prepare_directory(grid.channel, seed, grid.directory)
        self._run_step(grid.channel, directory, MintStep.COMPUTE_ENVELOPE, accuracy)
        return self._store_grids(grid.channel, directory)

    def generate_events(self, grid: ChannelGrid, event_count: int, seed: int) -> Path:
        """Return an LHE file of `event_count` events from `grid`, valid until the next call."""
        directory = self._prepare_directory(grid.channel, seed, grid.directory)
        (directory / "nevts").write_text(f"{event_count}\n")
        self._run_step(grid.channel, directory, MintStep.GENERATE_EVENTS, accuracy=1)
        return directory / "events.lhe"

    def _prepare_directory(
        self, channel: Channel, seed: int, grid_directory: Path | None = None
    ) -> Path:
        """Return a new working directory, in a writable copy of the subprocess's directory."""
        parent = self.context.scratch_directory / channel.subprocess
        source = self.build.directory / channel.subprocess
        if not parent.exists():
            for path in source.rglob("*.dat"):
                target = parent / path.relative_to(source)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target)
            (parent / MINT_EXECUTABLE).symlink_to(source / MINT_EXECUTABLE)
        directory = parent / "run"
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        for path in parent.glob("*.dat"):
            (directory / path.name).symlink_to(path)
        if grid_directory:
            for name in GRID_FILES:
                shutil.copyfile(grid_directory / name, directory / name)
        (directory / PDF_DIRECTORY).symlink_to(self.build.directory / PDF_DIRECTORY)
        (directory / "randinit").write_text(f"r={seed}\n")
        return directory

    def _run_step(self, channel: Channel, directory: Path, step: MintStep, accuracy: float) -> None:
        folding = NO_FOLDING if step is MintStep.ADAPT_GRIDS else self._read_folding()
        stdin = INPUT_TEMPLATE.format(
            accuracy=accuracy, channel=channel.name, step=step.value, folding=folding
        )
        log = self.shell.run_command(self.context.commands["mint"], directory, stdin)
        if not (directory / RESULT_FILE).exists():  # Fortran's `stop` exits with status 0
            print(log)
            raise ProgramError(
                f"MadGraph stopped in channel {channel.name} of {channel.subprocess}: "
                f"{extract_error_line(log)}"
            )

    def _read_folding(self) -> str:
        run_card = (self.build.directory / HEADER_CARDS["MGRunCard"]).read_text()
        match = FOLDING_PATTERN.search(run_card)
        return " ".join(re.findall(r"\d+", match[1])) if match else NO_FOLDING

    def _store_grids(self, channel: Channel, directory: Path) -> ChannelIntegral:
        """Return the sums of `channel` in `directory`, and store its grids unless it is empty."""
        values = list(map(parse_float, (directory / RESULT_FILE).read_text().split()[:4]))
        if not all(map(math.isfinite, values)):
            raise ProgramError(
                f"the integral of channel {channel.name} of {channel.subprocess} is not finite. "
                "Check the cuts and the widths."
            )
        absolute_integral_pb, _, integral_pb, error_pb = values
        if absolute_integral_pb:
            target = self.context.output_directory / channel.directory_name
            target.mkdir()
            for name in GRID_FILES:
                shutil.copyfile(directory / name, target / name)
        return ChannelIntegral(
            subprocess=channel.subprocess,
            name=channel.name,
            integral_pb=integral_pb,
            error_pb=error_pb,
            absolute_integral_pb=absolute_integral_pb,
        )


@contextmanager
def open_mint(context: TaskContext, build: Artifact[NLOCompileResult]) -> Iterator[Mint]:
    """Yield a `Mint` for the executables of `build`, in the environment of `context`."""
    with context.open_shell() as shell:
        yield Mint(context, build, shell)

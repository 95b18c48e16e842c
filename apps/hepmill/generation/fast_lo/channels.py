"""An integration channel with its grid, and the file in which `survey` and `refine` store them."""

import gzip
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from hepmill.errors import ProgramError
from hepmill.store.artifact import Artifact

GRIDS_FILE = "grids.json.gz"
# The key of each of `Channel`'s fields in that file.
STORED_NAMES = {
    "subprocess": "folder",
    "name": "name",
    "bin_edges": "edges",
    "discrete_grids": "discrete_grids",
    "point_count": "points",
    "integral_pb": "integral_pb",
    "points_per_effective_event": "points_per_effective",
    "pass_fraction": "pass_fraction",
    "weight_divisor": "weight_divisor",
}


@dataclass(frozen=True)
class Channel:
    """A channel and its grid. Only points that pass the cuts count; the others cost little."""

    subprocess: str  # the name of its directory
    name: str
    bin_edges: list[list[float]] | None = None  # each dimension's upper edges
    discrete_grids: str = ""  # for helicities and subprocesses, as MadEvent wrote them
    point_count: int = 0  # from which the next two fields were estimated
    integral_pb: float = 0.0
    points_per_effective_event: float = 1.0
    pass_fraction: float = 0.0
    weight_divisor: int = 1  # MadEvent plans extra iterations for some topologies


def write_channels(directory: Path, channels: Iterable[Channel]) -> None:
    """Store `channels` in the output `directory` of a shard."""
    records = [
        {key: getattr(channel, field) for field, key in STORED_NAMES.items()}
        for channel in channels
    ]
    (directory / GRIDS_FILE).write_bytes(gzip.compress(json.dumps(records).encode(), 1, mtime=0))


def read_channels(shards: Iterable[Artifact]) -> list[Channel]:
    """Return the channels of all `shards`, sorted by name. Raise a ProgramError if none exists."""
    channels = [
        Channel(**{field: record[key] for field, key in STORED_NAMES.items()})
        for shard in shards
        for record in json.loads(gzip.decompress((shard.directory / GRIDS_FILE).read_bytes()))
    ]
    if not channels:
        raise ProgramError(
            "MadGraph finds a cross section of zero. Check that the cuts leave some phase space, "
            "and that no coupling, and no width of a decaying particle, is zero."
        )
    return sorted(channels, key=lambda channel: (channel.subprocess, channel.name))

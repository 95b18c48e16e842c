"""The `nlo_generate` stage: one chunk of MC@NLO events, from the stored grids."""

import math
import re

import numpy as np

from hepmill.contracts.generation import PartonStatistics
from hepmill.contracts.nlo import NLOCompileResult, NLOGenerateParameters, NLOGridInputs
from hepmill.errors import ProgramError
from hepmill.formats.lhe import LheHeader, parse_float
from hepmill.generation.madgraph.events import (
    EventChunk,
    normalise_signed_weights,
    read_events,
    write_events,
)
from hepmill.generation.madgraph.nlo_compile import HEADER_CARDS
from hepmill.generation.madgraph.nlo_mint import Channel, list_grids, open_mint
from hepmill.store.artifact import Artifact
from hepmill.store.context import TaskContext
from hepmill.store.filenames import EVENTS_FILE

# The executables write a placeholder for the process id, which is in their directory's name.
EVENT_PROCESS_ID_PATTERN = re.compile(r"(<event[^>]*>\s*\S+\s+)\S+")


def generate_chunk(context: TaskContext[NLOGenerateParameters, NLOGridInputs]) -> PartonStatistics:
    """Write the events that `context` requests, with signed weights that average to the integral.

    As in MadGraph, each event's channel is drawn in proportion to its absolute integral.
    """
    parameters = context.parameters
    build = context.inputs.build
    grids = list_grids(context.inputs.grids)
    absolute_integrals_pb = np.array([grid.integral.absolute_integral_pb for grid in grids])
    absolute_total_pb = float(absolute_integrals_pb.sum())
    rng = np.random.default_rng(parameters.seed)
    counts = rng.multinomial(parameters.event_count, absolute_integrals_pb / absolute_total_pb)
    events: list[str] = []
    with open_mint(context, build) as mint:
        for index in np.flatnonzero(counts):
            part = read_events(mint.generate_events(grids[index], counts[index], parameters.seed))
            events += [_set_process_id(event, grids[index].channel) for event in part.events]
    if len(events) != parameters.event_count:
        raise ProgramError(f"MadGraph wrote {len(events)} of {parameters.event_count} events.")
    chunk = EventChunk(
        _build_header(build, part.header), [events[index] for index in rng.permutation(len(events))]
    )
    total_pb = sum(grid.integral.integral_pb for grid in grids)
    return write_events(
        context.output_directory / EVENTS_FILE,
        chunk,
        normalise_signed_weights(np.sign(chunk.parse_weights()), total_pb, absolute_total_pb),
        shared_error_pb=math.hypot(*(grid.integral.error_pb for grid in grids)),
    )


def _set_process_id(event: str, channel: Channel) -> str:
    process_id = channel.subprocess.partition("_")[0].removeprefix("P")
    return EVENT_PROCESS_ID_PATTERN.sub(rf"\g<1>{process_id}", event, count=1)


def _build_header(build: Artifact[NLOCompileResult], channel_header: LheHeader) -> LheHeader:
    """Return a header with the cards of `build`, and the beams of `channel_header`."""
    blocks = {tag: (build.directory / name).read_text() for tag, name in HEADER_CARDS.items()}
    text = "".join(f"<{tag}>\n{block}</{tag}>\n" for tag, block in blocks.items())
    # Pythia cannot read Fortran's exponents.
    beams = [f"{parse_float(token):.10g}" for token in channel_header.beams]
    return LheHeader(f'<LesHouchesEvents version="3.0">\n<header>\n{text}</header>\n', beams, [])

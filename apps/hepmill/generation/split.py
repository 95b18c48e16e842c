"""The `split` stage: divide an external LHE file into chunks."""

import gzip
import itertools
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hepmill.contracts.base import Inputs
from hepmill.contracts.generation import PartonStatistics, SplitParameters, SplitResult
from hepmill.contracts.simulation import EXTERNAL_EVENTS
from hepmill.formats.lhe import EVENT_END, FILE_END, LheHeader, LheReader, parse_float, split_event
from hepmill.formats.summary import open_event_file
from hepmill.store.context import TaskContext

PILOT_PART_NAME = "pilot.lhe.gz"
WEIGHT_DECLARATIONS = re.compile(r"<initrwgt>.*?</initrwgt>", re.DOTALL)
SHOWER_METADATA_LINE = re.compile(r"\s*(<scales|#)")


def format_part_name(index: int) -> str:
    """Return the file name of the part with `index`."""
    return f"{index}.lhe.gz"


def split_file(context: TaskContext[SplitParameters, Inputs]) -> SplitResult:
    """Write the file of `context` as parts of equal size, and its leading events for the pilot."""
    parameters = context.parameters
    path = context.files[EXTERNAL_EVENTS]
    boundaries = np.linspace(0, parameters.event_count, parameters.part_count + 1)
    parts = {}
    with open_event_file(path) as stream:
        reader = LheReader(path, stream)
        events = reader.iterate_events()
        for index, event_count in enumerate(np.diff(boundaries.round().astype(int))):
            chunk = list(itertools.islice(events, event_count))
            events_by_name = {format_part_name(index): chunk}
            if index == 0:
                events_by_name[PILOT_PART_NAME] = chunk[: parameters.pilot_event_count]
            for name, members in events_by_name.items():
                parts[name] = _write_part(context.output_directory / name, reader.header, members)
    return SplitResult(parts=parts)


def _write_part(path: Path, header: LheHeader, events: Iterable[str]) -> PartonStatistics:
    """Write `events` to `path`, with only their nominal weights."""
    event_texts = []
    weights = []
    for event in events:
        fields, particle_lines, trailing_lines = split_event(event)
        opening_tag = event[: event.index(">") + 1]
        record = _convert_exponents("\n".join([" ".join(fields), *particle_lines]))
        metadata = "".join(
            f"{line.strip()}\n" for line in trailing_lines if SHOWER_METADATA_LINE.match(line)
        )
        event_texts.append(f"{opening_tag}\n{record}\n{metadata}{EVENT_END}\n")
        weights.append(parse_float(fields[2]))
    text = f"{_format_header(header, weights)}{''.join(event_texts)}{FILE_END}\n"
    path.write_bytes(gzip.compress(text.encode("latin-1"), 1, mtime=0))
    return PartonStatistics(
        event_count=len(weights),
        weight_sum=sum(weights),
        weight_square_sum=float(np.dot(weights, weights)),
    )


def _format_header(header: LheHeader, weights: list[float]) -> str:
    """Return `header`, with cross sections that sum to the mean magnitude of `weights`.

    The shower executable takes the mean weight from them. With the weighting strategy -4, Pythia
    accepts every event.
    """
    process_weight = np.mean(np.abs(weights)) / len(header.processes)
    beam_line = _convert_exponents(" ".join([*header.beams[:8], "-4", header.beams[9]]))
    process_lines = "".join(
        f"{process_weight:.7e} 0 {process_weight:.7e} {row[3]}\n" for row in header.processes
    )
    preamble = WEIGHT_DECLARATIONS.sub("", header.text[header.text.index("<LesHouchesEvents") :])
    return f"{preamble}<init>\n{beam_line}\n{process_lines}</init>\n"


def _convert_exponents(text: str) -> str:
    """Return `text` with Fortran's `1D3` as `1e3`."""
    return text.lower().replace("d", "e")

"""Read a chunk of LHE events as text, and write it again with new weights."""

import gzip
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hepmill.contracts.generation import PartonStatistics
from hepmill.errors import ProgramError
from hepmill.formats.lhe import FILE_END, LheHeader, LheReader, parse_float
from hepmill.formats.summary import open_event_file

EVENT_HEAD_PATTERN = re.compile(r"<event[^>]*>\s*\S+\s+(?P<process_id>\S+)\s+(?P<weight>\S+)")
BEAM_FIELD_COUNT = 8  # of <init>, before IDWTUP and NPRUP
SIGNED_WEIGHTS_IN_PB = -4  # IDWTUP
COST_FIELDS = {"points_per_event", "matrix_line_count"}  # of `PartonStatistics`


class EventChunk(NamedTuple):
    """The `header` of an LHE file, and the text of each of its `events`."""

    header: LheHeader
    events: list[str]

    def parse_weights(self) -> np.ndarray:
        """Return the weight of each event."""
        return np.array([parse_float(_match_head(event)["weight"]) for event in self.events])


def read_events(path: Path) -> EventChunk:
    """Read the complete LHE file `path`."""
    with open_event_file(path) as stream:
        reader = LheReader(path, stream)
        return EventChunk(reader.header, list(reader.iterate_events()))


def normalise_signed_weights(signs: np.ndarray, total_pb: float, absolute_pb: float) -> np.ndarray:
    """Return weights for unweighted events with `signs`, which average to `total_pb`.

    `absolute_pb` is the integral of the absolute value. Each sign is normalised to its own
    integral, so that a total near zero does not amplify the fluctuation of the signs. Only if the
    events lack the sign of `total_pb` do the weights average to something else.
    """
    is_positive = signs > 0
    positive_fraction = is_positive.mean()
    if positive_fraction in (0, 1):
        return signs * (abs(total_pb) if signs[0] * total_pb > 0 else absolute_pb)
    if absolute_pb <= abs(total_pb):  # the integration did not resolve the rarer sign
        return np.asarray(signs * abs(total_pb) / max(abs(signs.mean()), 0.5))
    positive_pb = (total_pb + absolute_pb) / 2
    negative_pb = (total_pb - absolute_pb) / 2
    return np.where(
        is_positive, positive_pb / positive_fraction, negative_pb / (1 - positive_fraction)
    )


def write_events(
    path: Path,
    chunk: EventChunk,
    weights_pb: np.ndarray,
    *,
    error_pb: float = 0.0,
    shared_error_pb: float = 0.0,
) -> PartonStatistics:
    """Write `chunk` to the gzipped file `path`, and return its totals.

    `weights_pb` replace the events' weights, and average to the cross section. Its independent
    error is `error_pb`, and `shared_error_pb` is common to all chunks of the sample. <init> is
    rebuilt from the weights, because a gridpack with many channels writes a wrong one.
    """
    if not (np.isfinite(weights_pb).all() and weights_pb.any()):
        raise ProgramError("the event weights are all zero, or not finite.")
    heads = [_match_head(event) for event in chunk.events]
    process_ids = np.array([int(head["process_id"]) for head in heads])
    init_lines = _format_init_lines(
        chunk.header.beams, process_ids, weights_pb, math.hypot(error_pb, shared_error_pb)
    )
    event_texts = (
        f"{event[: head.start('weight')]}{weight_pb:.9e}{event[head.end('weight') :]}"
        for event, head, weight_pb in zip(chunk.events, heads, weights_pb, strict=True)
    )
    lines = [f"{chunk.header.text}<init>", *init_lines, "</init>", *event_texts, FILE_END, ""]
    path.write_bytes(gzip.compress("\n".join(lines).encode("latin-1"), 5, mtime=0))
    return PartonStatistics(
        event_count=len(weights_pb),
        weight_sum=float(weights_pb.sum()),
        weight_square_sum=float(weights_pb @ weights_pb),
        cross_section_pb=float(weights_pb.mean()),
        cross_section_error_pb=error_pb,
        shared_error_pb=shared_error_pb,
    )


def _match_head(event: str) -> re.Match[str]:
    if match := EVENT_HEAD_PATTERN.match(event):
        return match
    raise ProgramError(f"an LHE event is corrupt: {event[:80]!r}")


def _format_init_lines(
    beams: Sequence[str], process_ids: np.ndarray, weights_pb: np.ndarray, error_pb: float
) -> list[str]:
    """Return the line of `beams`, and one line for each distinct value in `process_ids`."""
    unique_ids = np.unique(process_ids)
    lines = [f"{' '.join(beams[:BEAM_FIELD_COUNT])} {SIGNED_WEIGHTS_IN_PB} {len(unique_ids)}"]
    magnitudes_pb = np.abs(weights_pb)
    for process_id in unique_ids:
        is_selected = process_ids == process_id
        value_pb = weights_pb[is_selected].sum() / len(weights_pb)
        share = magnitudes_pb[is_selected].sum() / magnitudes_pb.sum()
        lines.append(
            f"{value_pb:.7e} {error_pb * share**0.5:.7e} {magnitudes_pb.max():.7e} {process_id}"
        )
    return lines

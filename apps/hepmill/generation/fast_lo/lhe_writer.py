"""Write MadEvent's events, with new weights, as a standard LHE file."""

import gzip
import math
from pathlib import Path

import numpy as np

from hepmill.contracts.generation import CompileResult
from hepmill.formats.lhe import LheHeader
from hepmill.store.artifact import Artifact

BEAM_FIELDS = ("idbmup", "ebmup", "pdfgup", "pdfsup")


def write_lhe_file(
    path: Path,
    build: Artifact[CompileResult],
    events: list[str],
    weights_pb: np.ndarray,
    error_pb: float,
) -> None:
    """Write `events` to the gzipped file `path`, with the cards of `build` in the header.

    `weights_pb` average to the cross section, whose error is `error_pb`.
    """
    process_ids = []
    event_texts = []
    for event, weight_pb in zip(events, weights_pb, strict=True):
        particle_count, process_id, _, remainder = event.split(None, 3)
        process_ids.append(int(process_id))
        event_texts.append(f"<event>\n{particle_count} {process_id} {weight_pb:.7e} {remainder}")
    run_card = (build.directory / "run_card.dat").read_text()
    if LheHeader(run_card, [], []).matching:  # a chunk may lack the highest jet multiplicity
        run_card += f" {build.result.max_matched_jets} = max_n_matched_jets\n"
    header_lines = [
        '<LesHouchesEvents version="3.0">\n<header>\n<MGRunCard>\n<![CDATA[',
        run_card,
        "]]>\n</MGRunCard>\n<slha>",
        (build.directory / "param_card.dat").read_text(),
        "</slha>\n</header>\n<init>",
        *_format_init_lines(
            _get_beams(build.result, events[0]), np.array(process_ids), weights_pb, error_pb
        ),
        "</init>\n",
    ]
    text = "\n".join(header_lines) + "".join(event_texts) + "</LesHouchesEvents>\n"
    path.write_bytes(gzip.compress(text.encode(), 5, mtime=0))


def _get_beams(build: CompileResult, event: str) -> dict[str, float]:
    """Return the beams of `build`. One without a PDF has no id there, but has it in `event`."""
    beams = dict(build.beams)
    for side, particle_line in enumerate(event.strip().splitlines()[1:3], 1):
        beams[f"idbmup{side}"] = beams[f"idbmup{side}"] or int(particle_line.split()[0])
    return beams


def _format_init_lines(
    beams: dict[str, float], process_ids: np.ndarray, weights_pb: np.ndarray, error_pb: float
) -> list[str]:
    """Return the line of the beams, and one line for each distinct value in `process_ids`."""
    unique_ids = np.unique(process_ids)
    beam_text = " ".join(f"{beams[name + side]:.10g}" for name in BEAM_FIELDS for side in "12")
    lines = [f"{beam_text} -4 {len(unique_ids)}"]
    max_weight_pb = np.abs(weights_pb).max()
    for process_id in unique_ids:
        process_pb = weights_pb[process_ids == process_id].sum() / len(weights_pb)
        process_error_pb = error_pb * math.sqrt(abs(process_pb / weights_pb.mean()))
        lines.append(f"{process_pb:.7e} {process_error_pb:.7e} {max_weight_pb:.7e} {process_id}")
    return lines

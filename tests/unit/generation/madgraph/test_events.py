"""The weights and the <init> block of a rewritten chunk."""

import numpy as np
import pytest

from hepmill.errors import ProgramError
from hepmill.formats.lhe import LheHeader, summarise_lhe
from hepmill.generation.madgraph.events import (
    EventChunk,
    normalise_signed_weights,
    read_events,
    write_events,
)

BEAMS = ["2212", "2212", "6500", "6500", "0", "0", "247000", "247000", "-3", "1"]
HEADER = LheHeader('<LesHouchesEvents version="3.0">\n', BEAMS, [["0.1", "0", "1", "1"]])


def format_event(process_id):
    particle = "23 1 0 0 0 0 0 0 0 91 91 0 9"
    return f'<event npLO=" -1 ">\n 1 {process_id} 1.0D+00 91 0.007 0.1\n{particle}\n</event>'


@pytest.mark.parametrize(
    ("signs", "total_pb", "absolute_pb", "expected"),
    [
        ([1, 1], 3, 3, [3, 3]),
        ([-1, -1], -3, 3.1, [-3, -3]),
        ([1, -1, -1, -1], 0.5, 2, [5, -1, -1, -1]),  # the signs alone suggest a negative total
        ([1, -1], -1, 3, [2, -4]),
    ],
)
def test_normalise_signed_weights_averages_to_total(signs, total_pb, absolute_pb, expected):
    weights_pb = normalise_signed_weights(np.array(signs), total_pb, absolute_pb)
    assert weights_pb == pytest.approx(expected)
    assert weights_pb.mean() == pytest.approx(total_pb)


def test_write_events_rebuilds_init_from_weights(tmp_path):
    path = tmp_path / "events.lhe.gz"
    chunk = EventChunk(HEADER, [format_event(process_id) for process_id in (1, 2, 2, 1)])
    statistics = write_events(path, chunk, np.array([8.0, 4, -4, 8]), shared_error_pb=0.1)
    written = read_events(path)
    assert written.parse_weights().tolist() == [8, 4, -4, 8]
    assert [(float(row[0]), row[3]) for row in written.header.processes] == [(4, "1"), (0, "2")]
    assert (statistics.cross_section_pb, statistics.shared_error_pb) == (4, 0.1)
    assert summarise_lhe(path).cross_section_pb == pytest.approx(4)


def test_write_events_rejects_infinite_weight(tmp_path):
    with pytest.raises(ProgramError, match="not finite"):
        write_events(tmp_path / "out", EventChunk(HEADER, [format_event(1)]), np.array([np.inf]))

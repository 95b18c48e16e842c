"""Summaries of LHE files."""

import gzip

import pytest

from hepmill.formats.files import summarise_file
from hepmill.formats.lhe import summarise_lhe
from tests.helpers.toy_files import (
    ToyLheEvent,
    format_lhe,
    format_particle,
    format_random_lhe,
    write_file,
)

MADEVENT_HEADER = "<MGRunCard>\n</MGRunCard>"
SUM_HEADER = "sum = event_norm\n100 = nevents"
WEIGHT_CONVENTIONS = {
    "average": (format_lhe([2.5] * 100), 2.5, 0),
    "sum": (format_lhe([0.025] * 100), 2.5, 0),
    "unit": (format_lhe([1] * 100, strategy=3), 2.5, 0),
    "unit-declared-in-pb": (format_lhe([1] * 100), 2.5, 0),
    "signed-unit": (format_lhe([1, 1, 1, -1] * 25, strategy=-3), 2.5, 25),
    "signed-average": (format_lhe([5, 5, 5, -5] * 25), 2.5, 25),
    "wrong-init": (format_lhe([2.5] * 100, init_pb=0.2), 2.5, 0),
    "placeholder-init": (format_lhe([2.5] * 100, init_pb=-1), 2.5, 0),
    "fortran-exponent": (format_lhe(["0.25D+01"] * 100), 2.5, 0),
    "sum-with-removed-events": (format_lhe([0.025] * 50, header=SUM_HEADER), 2.5, 0),
    "sum-with-wrong-init": (format_lhe([0.025] * 100, init_pb=0.2, header=SUM_HEADER), 2.5, 0),
    "not-in-pb": (format_lhe([700] * 100, init_pb=1, init_error_pb=1, strategy=3), None, 0),
    "unit-with-placeholder": (format_lhe([1] * 100, init_pb=1, init_error_pb=1), None, 0),
}
ENCODINGS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "bom-crlf": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "attributes-tabs": lambda text: text.replace("<event>", "  <event npLO=' -1 '>").replace(
        " 91 ", "\t91\t"
    ),
    "extra-content": lambda text: (
        text.replace("</init>", "<generator name='x'>y</generator>\n</init>") + "# 1"
    ),
}


@pytest.mark.fault(5)
@pytest.mark.fault(6)
@pytest.mark.parametrize(
    ("text", "cross_section_pb", "negative_count"),
    WEIGHT_CONVENTIONS.values(),
    ids=WEIGHT_CONVENTIONS,
)
def test_cross_section_weight_conventions(tmp_path, text, cross_section_pb, negative_count):
    summary = summarise_lhe(write_file(tmp_path / "events", text))
    assert summary.cross_section_pb == pytest.approx(cross_section_pb)
    assert summary.negative_weight_count == negative_count


@pytest.mark.parametrize(
    ("weights", "init", "header", "value_pb", "error_pb"),
    [
        ([5.0] * 12, (4.6, 0.02), "", 4.6, 0.02),
        ([5.0 / 12] * 12, (4.6, 0.02), "", 4.6, 0.02),
        ([5.0] * 12, (0.5, 0.005), MADEVENT_HEADER, 5, 0.05),
        ([5.0] * 3000, (4.6, 0.046), MADEVENT_HEADER, 5, 0.05),
        ([5.0] * 12, (-1, -1), "", 5, 10 * (2 / 16 * 14 / 16 / 12) ** 0.5),
    ],
    ids=["nlo-average", "nlo-sum", "wrong-init", "wrong-init-large", "nlo-placeholder"],
)
def test_cross_section_error_equal_weights(tmp_path, weights, init, header, value_pb, error_pb):
    init_pb, init_error_pb = init
    text = format_random_lhe(weights, init_pb=init_pb, init_error_pb=init_error_pb, header=header)
    summary = summarise_lhe(write_file(tmp_path / "events", text))
    assert summary.cross_section_pb == pytest.approx(value_pb)
    assert summary.cross_section_error_pb == pytest.approx(error_pb)


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
def test_summary_independent_of_encoding(tmp_path, encode):
    summary = summarise_file(write_file(tmp_path / "é b.dat", encode(format_lhe([2.5] * 7))))
    assert (summary.format, summary.event_count, summary.cross_section_pb) == ("lhe", 7, 2.5)


@pytest.mark.parametrize(
    ("header", "expected"),
    [("1 = ickkw", 2), ("1 = ickkw\n5 = maxjetflavor", 3), ("0 = ickkw", None)],
)
def test_max_matched_jets_counts_matched_light_partons(tmp_path, header, expected):
    gluon = format_particle(21)
    bottom_quark = format_particle(5)
    decay_quark = format_particle(1, mother=3)
    unmatched_scales = '<scales pt_clust_1="13000.0" pt_clust_2="13000.0"></scales>\n'
    events = [
        ToyLheEvent(2.5, [gluon]),
        ToyLheEvent(2.5, [gluon, gluon, bottom_quark, decay_quark]),
        ToyLheEvent(2.5, [gluon] * 3, unmatched_scales),
    ]
    summary = summarise_lhe(write_file(tmp_path / "events", format_lhe(events, header=header)))
    assert summary.max_matched_jets == expected


def test_fingerprint_depends_on_spectrum(tmp_path):
    fingerprints = set()
    for width_gev in (1e-15, 1e-16):
        text = format_random_lhe([2.5] * 5, header=f"<slha>\nDECAY 9000005 {width_gev}\n</slha>")
        fingerprints.add(summarise_lhe(write_file(tmp_path / "events", text)).fingerprint)
    assert len(fingerprints - {""}) == 2

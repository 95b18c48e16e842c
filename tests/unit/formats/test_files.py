"""Format detection, `inspect` and the cache of summaries."""

import gzip
import json

import pytest

from hepmill.errors import InputError
from hepmill.formats.files import load_cached_summary, summarise_file
from tests.helpers.files import require_shared_file
from tests.helpers.toy_files import GLUON_LINE, format_lhe, write_file

INVALID_FILES = {
    "truncated-event": (format_lhe([1] * 9)[:-30], "truncated"),
    "no-closing-tag": (format_lhe([1] * 9).replace("</LesHouchesEvents>", ""), "truncated"),
    "truncated-gzip": (gzip.compress(format_lhe([1] * 900).encode())[:-20], "truncated"),
    "concatenated": (format_lhe([1]) * 2, "concatenation of several files"),
    "nan-weight": (format_lhe(["nan"]), "event 1 is corrupt"),
    "short-particle": (format_lhe([1]).replace(GLUON_LINE, "21 1\n"), "event 1 is corrupt"),
    "short-init": (format_lhe([1]).replace(" -4 1", " -4"), "<init>"),
    "csv": ("pt,eta\n1,2\n", "is not LHE"),
    "empty": (b"", "is empty"),
    "corrupt-root": (b"root" + bytes(300), "cannot be read"),
    "corrupt-hdf5": (b"\x89HDF" + bytes(300), "truncated"),
}


@pytest.mark.fault(20)
@pytest.mark.parametrize(("content", "message"), INVALID_FILES.values(), ids=INVALID_FILES)
def test_summarise_file_error_names_invalid_file(tmp_path, content, message):
    with pytest.raises(InputError, match=f"events: .*{message}"):
        summarise_file(write_file(tmp_path / "events", content))


@pytest.mark.parametrize(
    ("name", "event_count", "cross_section_pb"),
    [
        ("mg358-jj-multiweight.lhe.gz", 1000, 6.9967e8),
        ("sherpa-eejjj.lhe", 100, None),
        ("delphes-jets-only.root", 10, None),
        ("hepmc2-two-weights.hepmc", 1, 507.248),
        ("stock-zbbjj.lhe.gz", 2000, 0.93155),
    ],
)
def test_summarise_file_real_cross_sections(name, event_count, cross_section_pb):
    summary = summarise_file(require_shared_file(f"samples/{name}"))
    assert summary.event_count == event_count
    if cross_section_pb is None:
        assert summary.cross_section_pb is None
    else:
        assert summary.cross_section_pb == pytest.approx(cross_section_pb, rel=1e-4)


@pytest.mark.parametrize("name", ["delphes-jets-only.root", "hepmc2-two-weights.hepmc"])
def test_summarise_file_real_energies(name):
    assert summarise_file(require_shared_file(f"samples/{name}")).energy_gev == pytest.approx(13000)


def test_inspect_flags_matched_file(hepmill):
    name = hepmill.write_file("a.lhe", format_lhe([2.5] * 3, header=" 1 = ickkw ! MLM"))
    summary = json.loads(hepmill("inspect", name, "--json").stdout)
    assert (summary["matching"], summary["before_matching"]) == ("MLM", True)
    assert "before MLM matching" in hepmill("inspect", name).stdout


def test_cached_summary_uses_released_keys(tmp_path, monkeypatch):
    monkeypatch.setenv("HEPMILL_HOME", str(tmp_path))
    path = write_file(tmp_path / "a.lhe", format_lhe([2.5] * 3))
    summary = load_cached_summary(path, None)
    (cache_path,) = (tmp_path / "summaries").iterdir()
    cached = json.loads(cache_path.read_text())
    assert {"events", "negative_weights", "cross_section_from", "nominal_weight"} <= cached.keys()
    assert load_cached_summary(path, None) == summary
    cache_path.write_text(json.dumps(cached | {"events": 99}))
    assert load_cached_summary(path, None).event_count == 99

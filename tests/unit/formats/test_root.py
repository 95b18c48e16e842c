"""Summaries of Delphes files."""

import numpy as np
import pytest
import uproot

from hepmill.formats.root import summarise_delphes
from tests.helpers.toy_files import write_delphes_file


@pytest.mark.fault(19)
def test_summary_reads_latest_cycle_and_ignores_cross_section(tmp_path):
    path = tmp_path / "a.root"
    with uproot.recreate(path) as file:
        for event_count in (3, 5):  # ROOT's autosave leaves an older cycle in the same way
            leaves = {
                "Event.Weight": np.ones(event_count),
                "Event.CrossSection": np.full(event_count, 7.0),
            }
            file.mktree("Delphes", dict.fromkeys(leaves, float)).extend(leaves)
    with uproot.open(path) as file:
        assert file.keys() == ["Delphes;1", "Delphes;2"]
    summary = summarise_delphes(path)
    assert (summary.event_count, summary.cross_section_pb) == (5, None)


def test_summary_sums_weights_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("hepmill.formats.root.WEIGHTS_PER_BATCH", 7)
    write_delphes_file(tmp_path / "a.root", 0, [2.0, 2.0, -1.0] * 10)
    summary = summarise_delphes(tmp_path / "a.root")
    assert (summary.event_count, summary.negative_weight_count) == (30, 10)
    assert (summary.weight_sum, summary.absolute_weight_sum) == (30, 50)
    assert summary.weight_square_sum == 90

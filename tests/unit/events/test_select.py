"""Objects, cuts, regions and features."""

import numpy as np
import pytest
import vector

from hepmill.events.select import apply_selection
from hepmill.workflow.loading import load_study

OVERLAP_REMOVAL_CHANGES = {
    "objects": {
        "leptons": {"collection": ["Electron", "Muon"]},
        "far": {"collection": "Jet", "away_from": {"leptons": 1.5}},
    },
    "cuts": dict.fromkeys(("no lepton", "four b tags")),
    "regions": {"two": {"n": "count(leptons) == 2"}, "soft": {"pt": "not far[0].pt > 40"}},
    "features": {
        "n_far": "count(far)",
        "flavours": "sum(leptons.flavour)",
        "nearest": "min(abs(delta_phi(missing, far)))",
        "ht_far": "ht(far)",
    },
}


def compute_overlap_removal_row(event):
    """Return the row of OVERLAP_REMOVAL_CHANGES for the leaves `event`, or None if it fails."""
    flavour_sum = 11 * len(event["Electron.PT"]) + 13 * len(event["Muon.PT"])
    jets = [
        vector.obj(pt=pt, eta=eta, phi=phi)
        for pt, eta, phi in zip(event["Jet.PT"], event["Jet.Eta"], event["Jet.Phi"], strict=True)
    ]
    if flavour_sum:
        lepton = vector.obj(pt=1, eta=1, phi=1)
        jets = [jet for jet in jets if jet.deltaR(lepton) >= 1.5]
    met = vector.obj(pt=event["MissingET.MET"][0], phi=event["MissingET.Phi"][0])
    regions = {"in_two": flavour_sum == 24, "in_soft": all(jet.pt <= 40 for jet in jets)}
    if met.pt <= 200 or not any(regions.values()):
        return None
    return regions | {
        "n_far": len(jets),
        "flavours": flavour_sum,
        "nearest": min((abs(met.deltaphi(jet)) for jet in jets), default=np.nan),
        "ht_far": sum(jet.pt for jet in jets),
    }


def test_selection_merged_leptons_and_regions_match_event_loop(synthetic_delphes_file):
    selection = load_study("dihiggs-met", changes=OVERLAP_REMOVAL_CHANGES).selection
    batch = synthetic_delphes_file.read_first_batch(selection)
    rows = apply_selection(batch, selection, np.random.default_rng(0))
    events = map(synthetic_delphes_file.get_event, batch.event_index)
    expected_rows = list(filter(None, map(compute_overlap_removal_row, events)))
    for name in expected_rows[0]:
        expected = [float(row[name]) for row in expected_rows]
        np.testing.assert_allclose(rows.features[name], expected, rtol=1e-5, atol=1e-6)
    assert rows.region_cutflows["two"] == pytest.approx(rows.weight @ rows.features["in_two"])


def test_selection_adds_object_conditions_as_numbers(synthetic_delphes_file):
    features = {
        "sum_of_both": "sum((b.pt > 30) + (b.pt > 50))",
        "both_sums": "sum(b.pt > 30) + sum(b.pt > 50)",
    }
    selection = load_study("dihiggs-met", changes={"features": features}).selection
    batch = synthetic_delphes_file.read_first_batch(selection)
    rows = apply_selection(batch, selection, np.random.default_rng(1))
    assert (rows.features["sum_of_both"] == rows.features["both_sums"]).all()
    assert rows.features["sum_of_both"].max() == 8


def test_selection_extended_study_contains_original_features(synthetic_delphes_file):
    original, extended = (
        synthetic_delphes_file.select_columns(load_study(name).selection.with_direct_tagging())
        for name in ("dihiggs-met", "dihiggs-met-plus")
    )
    in_region = extended["in_four_tags"] == 1
    shared_names = original.keys() & extended.keys()
    assert len(shared_names) > 20
    for name in shared_names:
        assert extended[name][in_region] == pytest.approx(original[name], rel=1e-4, abs=1e-4), name
    assert np.isfinite(extended["chi_hh"]).all()
    assert set(extended["n_b"]) >= {3, 4, 5}
    assert np.array_equal(extended["b_4_pt"], extended["pt_b4"], equal_nan=True)


def test_selection_complementary_overlap_cuts_partition_events(synthetic_delphes_file):
    selection = load_study("dihiggs-met-plus").selection.with_direct_tagging()
    total, first, second = (
        synthetic_delphes_file.select_columns(selection.with_overlap_cut(cut))["weight"]
        for cut in (None, "count(other_flavours) == 0", "count(other_flavours) > 0")
    )
    assert min(len(first), len(second)) > 100
    assert first.sum() + second.sum() == pytest.approx(total.sum())

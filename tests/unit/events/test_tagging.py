"""Truth tagging, compared with direct tagging."""

import numpy as np
import pytest

from hepmill.events.select import apply_selection
from hepmill.workflow.loading import load_study
from tests.helpers.agreement import (
    compute_pull,
    compute_total_chi_square,
    count_table_effective_events,
    estimate_yield,
)
from tests.helpers.files import replace_in_file

STUDY_EDITS = {
    "unchanged": ("", ""),
    "compound-cut": ("count(b) == 4", "count(b) >= 4 and met > 250"),
    "tighter-jets": ('"pt > 20", b_tagged = true', '"pt > 30 and abs(eta) < 2", b_tagged = true'),
    "regions": (
        '"four b tags" = "count(b) == 4"',
        '[regions]\nA.n = "count(b) == 4"\nB.n = "count(b) > 4 and met > 400"',
    ),
    "earlier-cut-on-tags": ("[cuts]", '[cuts]\nfirst = "n_j < 2 and b[0].pt > 100"'),
}


@pytest.mark.parametrize(("old_text", "new_text"), STUDY_EDITS.values(), ids=STUDY_EDITS)
def test_truth_tagging_agrees_with_direct_tagging(
    study, synthetic_delphes_file, old_text, new_text
):
    replace_in_file(study / "study.toml", old_text, new_text)
    truth_selection = load_study(str(study)).selection
    tables = []
    for selection in (truth_selection, truth_selection.with_direct_tagging()):
        batch = synthetic_delphes_file.read_first_batch(selection)
        rows = apply_selection(batch, selection, np.random.default_rng(1))
        assert rows.cutflow[-1] == pytest.approx(rows.weight.sum())
        event_id = batch.event_index[rows.entry_index]
        tables.append(rows.features | {"weight": rows.weight, "event_id": event_id})
    truth, direct = tables
    event_count = len(batch.event_index)
    pull = compute_pull(estimate_yield(truth, event_count), estimate_yield(direct, event_count))
    assert abs(pull) < 3
    chi_square = compute_total_chi_square(truth, direct)
    assert chi_square.value < 1.3 * chi_square.degrees_of_freedom
    assert count_table_effective_events(truth) > 1.5 * count_table_effective_events(direct)


def test_truth_tagging_rare_region_is_unbiased_and_precise(synthetic_delphes_file):
    """Without strata, few events would draw a set of six tags."""

    def select_columns(changes):
        selection = load_study("dihiggs-met", changes=changes).selection
        return synthetic_delphes_file.select_columns(selection)

    regions = {"two": {"tags": "count(b) == 2"}, "six": {"tags": "count(b) == 6"}}
    joint = select_columns({"cuts": {"four b tags": None}, "regions": regions})
    for name, cuts in regions.items():
        separate_weight = select_columns({"cuts": {"four b tags": cuts["tags"]}})["weight"]
        joint_weight = joint["weight"][joint[f"in_{name}"] == 1]
        assert joint_weight.sum() == pytest.approx(separate_weight.sum(), rel=0.004)
        assert joint_weight @ joint_weight < 1.05 * separate_weight @ separate_weight

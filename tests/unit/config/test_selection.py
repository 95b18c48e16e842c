"""Tests of the event selection, its truth tagging and its detector requirements."""

import numpy as np
import pytest

from hepmill.config.expressions import MAX_DEPTH, Scope, parse_expression
from hepmill.config.selection import slim_detector_card
from hepmill.config.selection_builder import MAX_DEFINITION_DEPTH
from hepmill.errors import InputError
from hepmill.workflow.loading import load_study
from tests.helpers.files import replace_in_file
from tests.helpers.studies import DETECTOR_CARD, MINIMAL_STUDY, STUDY_FILE, load_checked_study


def list_slim_modules(changes=None):
    study = load_study("dihiggs-met", changes=changes)
    return {module.name for module in slim_detector_card(study.selection, study.detector).modules}


def test_tag_rates_match_detector_card(study):
    pt = np.array([25.0, 120, 700])
    expected_rates = {
        0: 0.002 + 7.3e-6 * pt,
        4: 0.2 * np.tanh(0.02 * pt) / (1 + 0.0034 * pt),
        5: 12 * np.tanh(0.003 * pt) / (1 + 0.086 * pt),
    }
    replace_in_file(study / DETECTOR_CARD, "24 * tanh", "12 * tanh")
    rates = load_study(study).selection.tag_weights.rates
    for flavour, expected in expected_rates.items():
        terms = (parse_expression(term).evaluate(Scope({"pt": pt})) for term in rates[flavour])
        assert sum(terms) == pytest.approx(expected)


@pytest.mark.programs
@pytest.mark.parametrize("experiment", ["ATLAS", "CMS"])
def test_tag_rates_exist_for_stock_card(experiment):
    changes = {"cards": {"detector": f"delphes_card_{experiment}.tcl"}}
    assert set(load_study("starter", changes=changes).selection.tag_weights.rates) == {0, 4, 5}


def test_direct_tagging_without_count_cut(study):
    replace_in_file(study / STUDY_FILE, "count(b) == 4", "b[3].pt > 20")
    selection = load_study(study).selection
    assert selection.tag_weights is None
    assert "count(b)" in selection.why_tags_are_drawn


def test_direct_tagging_for_untranslatable_rate(study):
    replace_in_file(study / DETECTOR_CARD, "24 * tanh", "24 * TMath::TanH")
    assert "plain formulas" in load_study(study).selection.why_tags_are_drawn


def test_misspelt_rate_is_rejected(study):
    replace_in_file(study / DETECTOR_CARD, "24 * tanh", "24 * tanhh")
    with pytest.raises(InputError, match=r"atlas-3.3.3.tcl.*EfficiencyFormula.*'tanh'\?"):
        load_study(study)


def test_check_rejects_tag_bit_without_tagger(hepmill, study):
    replace_in_file(study / STUDY_FILE, "b_tagged = true", "b_tagged = true, b_tag_bit = 3")
    assert "objects.b.b_tagged: no module of" in hepmill("check", study, status=2).stderr


def test_slim_detector_card_drops_unread_modules():
    modules = list_slim_modules()
    assert {"Calorimeter", "JetFlavour", "BTagging", "PhotonIsolation"} <= modules
    assert not {"GenJets", "TauTagging", "ScalarHT"} & modules


def test_slim_detector_card_keeps_read_modules():
    changes = {"objects": {"taus": {"collection": "GenJet", "where": "tau_tag > 0"}}}
    assert {"GenJets", "VisibleParticles", "TauTagging"} <= list_slim_modules(changes)


def test_definitions_nest_to_maximum_depth(tmp_path):
    (tmp_path / STUDY_FILE).write_text(MINIMAL_STUDY)
    definitions = {"d0": "count(jets)"}
    for level in range(1, MAX_DEFINITION_DEPTH):
        definitions[f"d{level}"] = f"d{level - 1}" + "+1" * (MAX_DEPTH - 2)
    deepest_name = f"d{MAX_DEFINITION_DEPTH - 1}"
    changes = {"cuts": {"positive": f"{deepest_name} > 0"}, "definitions": definitions}
    study = load_checked_study(tmp_path, changes=changes)
    assert len(study.selection.definitions) == MAX_DEFINITION_DEPTH

    definitions["too_deep"] = deepest_name
    with pytest.raises(InputError, match="too_deep: definitions nest over"):
        load_study(tmp_path, changes=changes)

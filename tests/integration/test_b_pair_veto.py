"""`veto_b_pairs_gev`, on the tiny study's background."""

import pytest

from hepmill import Results
from tests.helpers.files import replace_in_file
from tests.helpers.study_variants import copy_with_methods
from tests.helpers.tiny_study import BACKGROUND

VETO_LINE = "veto_b_pairs_gev = 1\n"
TRUE_B_LINE = "true_b = { collection = 'Jet', where = 'flavour == 5' }"


@pytest.mark.programs
def test_b_pair_veto_removes_only_shower_pairs(completed_run):
    path = copy_with_methods(completed_run, "vetoed", "")
    replace_in_file(path, "[features]", "[features]\nn_true = 'count(true_b)'")
    replace_in_file(path, "[objects]", f"[objects]\n{TRUE_B_LINE}")

    def run_background(output_name):
        results = completed_run.run_study("vetoed", "--only", BACKGROUND, out=output_name)
        events = Results(completed_run.directory / output_name).features()
        return results["samples"][BACKGROUND], events.query("n_true > 2").weight.sum()

    replace_in_file(path, "[scales.small]", f"{VETO_LINE}[scales.small]")
    vetoed, vetoed_extra_b_fb = run_background("with-veto")
    replace_in_file(path, VETO_LINE, "")
    inclusive, inclusive_extra_b_fb = run_background("without-veto")

    assert vetoed["cross_section_fb"] == inclusive["cross_section_fb"]
    generated_fb, remaining_fb = (step["cross_section_fb"] for step in vetoed["cutflow"][:2])
    assert 0.7 < remaining_fb / generated_fb < 0.995
    assert vetoed_extra_b_fb < 0.9 * inclusive_extra_b_fb

"""`run --precision`, on the tiny study."""

import shutil

import pytest

from tests.helpers.cli import get_executed_stages
from tests.helpers.study_variants import copy_with_methods
from tests.helpers.tiny_study import BACKGROUND

# With so few events the error from training, which no chunk reduces, is over 10% of Z. So the
# precision applies to fixed cuts, and the classifier only shows that nothing is retrained.
METHODS_TOML = """
[methods.tail]
kind = "count"
cuts = ["met > 300", "m_bb < 150"]
[methods.learned]
kind = "cuts"
features = ["met", "m_bb"]
[statistics]
systematics = [0.15]
folds = 3
final = ["tail"]
"""
ERROR_REDUCTION = 0.6


def get_relative_error(results):
    (row,) = (row for row in results["significances"] if row["method"] == "tail")
    return row["z_error"] / row["z"]


@pytest.mark.programs
def test_run_reaches_precision_within_budget(completed_run, empty_store_cli):
    runner = empty_store_cli  # the added chunks must not enter the store of other tests
    shutil.copytree(completed_run.home / "store-v1", runner.home / "store-v1")
    copy_with_methods(runner, "precise", METHODS_TOML)
    initial = runner.run_study("precise", "--until", "infer", out="initial")
    target_error = ERROR_REDUCTION * get_relative_error(initial)
    arguments = ["precise", "--until", "infer", "--precision", f"{100 * target_error}%"]

    over_budget = runner.run_study(*arguments, "--budget", "1e-6", out="over-budget")
    assert over_budget["significances"] == initial["significances"]
    assert not over_budget["precision"]["is_reached"]
    assert "NOT reached: the budget" in runner.last_process.stdout

    refined = runner.run_study(*arguments, out="refined")
    assert "train" not in get_executed_stages(runner)
    status = runner("status").stdout
    assert status.index("\nsimulate") < status.index("\ncollect") < status.index("\ninfer")
    assert refined["precision"]["is_reached"]
    assert get_relative_error(refined) == pytest.approx(refined["precision"]["largest_error"])
    assert get_relative_error(refined) <= target_error
    before = initial["samples"][BACKGROUND]
    after = refined["samples"][BACKGROUND]
    assert after["generated_events"] == 1000 + 500 * after["added_chunks"]
    assert after["aimed_chunks"] > 0
    assert abs(after["selected_fb"] - before["selected_fb"]) < 3 * before["selected_error_fb"]

    repeated = runner.run_study(*arguments, out="refined")
    assert repeated["tasks"]["ran"] == 0
    assert repeated | {"tasks": None} == refined | {"tasks": None}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--precision", "10"], "as 10% or 0.1"),
        (["--precision", "ten%"], "not a valid number"),
        (["--budget", "2"], "requires precision (--precision)"),
        (["--precision", "10%", "--until", "features"], "requires significances"),
    ],
)
def test_run_rejects_invalid_precision(hepmill, options, message):
    assert message in hepmill("run", "starter", *options, status=2).stderr

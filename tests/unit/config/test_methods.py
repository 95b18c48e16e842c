"""Tests of the validation of a study's methods."""

import pytest

from hepmill.errors import InputError
from tests.helpers.studies import MINIMAL_STUDY, load_checked_study


@pytest.mark.parametrize(
    ("method_keys", "message"),
    [
        ({"kind": "sklearn", "model": "sklearn.svm.SVCC"}, "'SVC'"),
        ({"kind": "sklearn", "model": "sklearn.svm.SVC", "options": {"c": 1}}, "'c'"),
        ({"kind": "sklearn", "model": "sklearn.linear_model.Ridge"}, "gives scores"),
        ({"kind": "keras", "model": "build"}, "no function 'build'"),
        ({"kind": "xgbost"}, "'xgboost'"),
        ({"kind": "xgboost", "regions": "A"}, "no region 'A'"),
    ],
)
def test_method_rejects_invalid_keys(method_keys, message):
    changes = {"methods": {"custom": {"features": ["met"], **method_keys}}}
    with pytest.raises(InputError, match=rf"methods\.custom.*{message}"):
        load_checked_study("starter", changes=changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"methods": {"best": {"among": ["trees", "jet"]}}}, "among.*Did you mean 'jets'"),
        ({"methods": {"best": {"among": ["trees", "dnn"]}}}, "dnn does not fit"),
        ({"methods": {"best": {"among": ["trees", "best"]}}}, "best is not a classifier"),
        ({"methods": {"best": {"among": ["trees", "fitted"]}}}, "differ in regions"),
        ({"methods": {"dnn": {"left_out": ["750_275"]}}}, "needs `parameterised"),
        ({"methods": {"jets": {"left_out": ["750_276"]}}}, "no point '750_276'"),
        ({"methods": {"jets": {"objects": {"lights": 2}}}}, "Did you mean 'light'"),
        ({"methods": {"jets": {"objects": {"missing": 2}}}}, "only one missing ET"),
        ({"methods": {"jets": {"objects": {"b": 40}}}}, "2 to 32 objects"),
        ({"statistics": {"normalisations": {"zbbjj": 0.1}}}, "no background or group 'zbbjj'"),
        ({"statistics": {"final": ["bset"]}}, "final: there is no method"),
        ({"backgrounds": {"ttz": {"keep": "count(jest) > 1"}}}, "ttz.keep.*'jest'"),
    ],
)
def test_study_rejects_inconsistent_references(changes, message):
    with pytest.raises(InputError, match=rf"study\.toml.*{message}"):
        load_checked_study("dihiggs-met-plus", changes=changes)


def test_method_cut_distinguishes_condition_from_number(tmp_path):
    def load_with_cut(cut):
        changes = {
            "features": {"is_hard": "ht > 100"},
            "methods": {"count": {"kind": "count", "cuts": [cut]}},
        }
        return load_checked_study(tmp_path, changes=changes)

    (tmp_path / "study.toml").write_text(MINIMAL_STUDY)
    assert list(load_with_cut("not is_hard and ht > 9").methods) == ["count"]
    with pytest.raises(InputError, match=r"methods\.count\.cuts: `ht` is a number"):
        load_with_cut("ht and is_hard")

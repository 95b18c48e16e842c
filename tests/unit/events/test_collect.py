"""The `collect` stage, in runs of Delphes files."""

import pytest

import hepmill as api
from hepmill.workflow.loading import load_study


@pytest.mark.fault(17)
def test_collect_reports_constant_feature(study, synthetic_delphes_file, tmp_path, monkeypatch):
    monkeypatch.setenv("HEPMILL_HOME", str(tmp_path / "home"))
    settings = load_study(study).settings
    file_background = {
        **dict.fromkeys(("process_card", "run_card", "run")),
        "files": str(synthetic_delphes_file.path),
        "cross_section_fb": 5,
    }
    changes = {
        "backgrounds": dict.fromkeys(settings.backgrounds) | {"zbbjj": file_background},
        "reference": None,
        "features": {"n_b": "count(b)"},
        "scales": dict.fromkeys(settings.scales) | {"all": {"events": {"signal": 1}}},
    }
    summary = api.Study(study, changes=changes).run(tmp_path / "out", only="zbbjj").summary
    assert summary["samples"]["zbbjj"]["constant_features"] == ["n_b"]
    assert any("zbbjj" in remark and "n_b" in remark for remark in summary["remarks"])

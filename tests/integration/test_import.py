"""An imported script, run as it stands with the real programs."""

import h5py
import pytest

pytestmark = [pytest.mark.programs, pytest.mark.long]

SCRIPT = """\
generate e+ e- > z > mu+ mu-
output pole
launch
set lep 91.188
set no_parton_cut
set wz 5
"""


def test_imported_script_runs_without_background(hepmill, toolchains):
    hepmill.share_toolchains(toolchains)
    hepmill("import", hepmill.write_file("pole.mg5", SCRIPT), "--output", "study")
    results = hepmill.run_study("study", "--events", 150, "--workers", 1)

    # On the pole, σ = 12π Γ(ee) Γ(μμ) / (m² Γ²), with a tree-level Γ(ee) of 83.97 MeV.
    expected_fb = 37.699 * (0.08397 / (91.188 * 5)) ** 2 * 3.8938e11
    assert results["samples"]["signal"]["cross_section_fb"] == pytest.approx(expected_fb, rel=0.05)
    assert results["significances"] == []
    with h5py.File(hepmill.directory / "out" / "features" / "signal.h5") as file:
        assert len(file["m_ll"]) == 150
    assert 'id="table-cutflow"' in (hepmill.directory / "out" / "report.html").read_text()

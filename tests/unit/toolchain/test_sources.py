"""The versions of existing installations."""

import pytest

from hepmill.errors import InputError
from hepmill.toolchain.programs import Toolchain


def test_paper_toolchain_rejects_other_version(tmp_path, monkeypatch):
    monkeypatch.setenv("MADGRAPH_DIR", str(tmp_path))
    with pytest.raises(InputError, match="has no VERSION"):
        Toolchain("paper")
    (tmp_path / "VERSION").write_text("version = 2.8.2\ndate = 2020-10-30\n")
    with pytest.raises(InputError, match=r"holds MadGraph 2\.8\.2, .* is for 2\.8\.1"):
        Toolchain("paper")


def test_version_detected_when_omitted(tmp_path):
    (tmp_path / "my delphes").mkdir()
    (tmp_path / "my delphes" / "VERSION").write_text("3.4.2\n")
    toolchain_path = tmp_path / "toolchain.toml"
    toolchain_path.write_text('[delphes]\npath = "my delphes"')
    assert Toolchain(str(toolchain_path)).versions["Delphes"] == "3.4.2"

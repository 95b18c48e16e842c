from pathlib import Path

import numpy as np
import pytest

from hepmill.versions import FormatVersionError, check_format_version


@pytest.mark.parametrize("version", [1, 3, np.int64(2)])
def test_check_format_version_accepts_earlier_and_latest(version):
    assert check_format_version(Path("file.json"), version, 3) == version


@pytest.mark.parametrize("version", [0, 4, None, "x"])
def test_check_format_version_rejects_unknown(version):
    with pytest.raises(FormatVersionError, match=f"file.json: has format version {version}"):
        check_format_version(Path("file.json"), version, 3)

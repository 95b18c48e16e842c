"""Summaries of HepMC files."""

import pytest

from hepmill.errors import InputError
from hepmill.formats.files import summarise_file
from tests.helpers.toy_files import write_hepmc_file, write_two_weight_hepmc_file

each_hepmc_version = pytest.mark.parametrize("file_format", ["hepmc2", "hepmc3"])


@pytest.mark.fault(13)
@each_hepmc_version
def test_nominal_weight_standard_name(tmp_path, file_format):
    path = write_two_weight_hepmc_file(tmp_path / "a.hepmc", file_format, ["MUR=2", "Default"])
    summary = summarise_file(path)
    assert summary.format == file_format
    assert (summary.event_count, summary.negative_weight_count) == (3, 1)
    assert (summary.weight_sum, summary.cross_section_pb) == (2, 5)


@each_hepmc_version
def test_nominal_weight_nonstandard_name_requires_option(tmp_path, file_format):
    path = write_two_weight_hepmc_file(tmp_path / "a.hepmc", file_format, ["up", "down"])
    with pytest.raises(InputError, match="--weight"):
        summarise_file(path)
    assert summarise_file(path, "up").weight_sum == 21


@each_hepmc_version
def test_summary_rejects_truncated_file(tmp_path, file_format):
    path = write_two_weight_hepmc_file(tmp_path / "a.hepmc", file_format, ["MUR=2", "Default"])
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(InputError, match="is truncated"):
        summarise_file(path)


def test_cross_section_error_running_mean_of_signed_weights(tmp_path):
    path = write_hepmc_file(tmp_path / "a.hepmc", "hepmc3", [4.0, 4.0, 4.0, -4.0] * 25)
    assert summarise_file(path).cross_section_error_pb == pytest.approx((12 / 100) ** 0.5, rel=0.02)


def test_nominal_weight_of_madgraph_interface(tmp_path):
    names = ["MUF=2.0_MUR=2.0_PDF=247000_MERGING=0.000", "Weight_MERGING=0.000"]
    path = write_two_weight_hepmc_file(tmp_path / "a.hepmc", "hepmc2", names)
    assert summarise_file(path).weight_sum == 2

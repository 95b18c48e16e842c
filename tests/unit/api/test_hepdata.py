"""HEPData submissions."""

import gzip
import json

from hepmill.api import hepdata
from hepmill.report.data import ReportData
from tests.helpers.files import TESTS_DIRECTORY


def test_submission_large_scan_is_split_by_points(tmp_path, monkeypatch):
    stored_path = TESTS_DIRECTORY / "released" / "report-1.json.gz"
    report = json.loads(gzip.decompress(stored_path.read_bytes()))
    for section in ("points", "samples", "inferred"):
        report[section]["copy"] = report[section]["750_350"]
    (tmp_path / "report.json").write_text(json.dumps(report))
    data = ReportData.from_directory(tmp_path)

    unsplit_tables = hepdata.build_submission(data).tables
    monkeypatch.setattr(hepdata, "MAX_RESULTS_PER_TABLE", 1)
    split_tables = hepdata.build_submission(data).tables

    assert len(split_tables) == len(unsplit_tables) * len(data.points) > len(unsplit_tables)
    first_method_tables = split_tables[1 :: len(unsplit_tables)]
    for index, variable in enumerate(unsplit_tables[1].variables):
        split_values = [table.variables[index].values for table in first_method_tables]
        assert split_values == [[value] for value in variable.values]

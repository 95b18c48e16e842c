"""Report data that needs no run, from the stored `report.json` of format 1."""

import gzip
import json
from dataclasses import replace

from hepmill.report.data import ReportData
from tests.helpers.files import TESTS_DIRECTORY


def read_format_1_json():
    """Return the stored report as JSON."""
    path = TESTS_DIRECTORY / "released" / "report-1.json.gz"
    return json.loads(gzip.decompress(path.read_bytes()))


def load_format_1_report(directory):
    """Write the stored report into `directory`, and return its data."""
    (directory / "report.json").write_text(json.dumps(read_format_1_json()))
    return ReportData.from_directory(directory)


def replace_metadata(data, **fields):
    """Return `data` with these `fields` of its metadata replaced."""
    return replace(data, metadata=data.metadata.model_copy(update=fields))

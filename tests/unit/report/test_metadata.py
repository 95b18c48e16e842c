import json

import numpy as np
import pytest

import hepmill
from hepmill.report.metadata import EARLIER_DEFINITION_REMARK, read_report_json
from hepmill.report.stage import build_tables
from hepmill.versions import FormatVersionError
from tests.helpers.reports import load_format_1_report, read_format_1_json

POINT = "750_350"


def test_format_1_keeps_numbers_and_states_definition(tmp_path):
    data = load_format_1_report(tmp_path)
    assert data.has_earlier_definition
    assert EARLIER_DEFINITION_REMARK in data.metadata.remarks
    stored_row = read_format_1_json()["inferred"][POINT]["xgboost"]["rows"][0]
    row = data.metadata.inferences[POINT]["xgboost"].rows[0]
    assert stored_row.items() <= row.model_dump().items()


def test_format_1_gives_tables_and_figures(tmp_path):
    tables = {table.name: table for table in build_tables(load_format_1_report(tmp_path))}
    stored = read_format_1_json()["inferred"][POINT]["xgboost"]
    assert stored["rows"][0]["z"] in [record["z"] for record in tables["significances"].records]
    cpu_seconds = [record["cpu_seconds"] for record in tables["training"].records]
    assert stored["training_cpu_seconds"] in cpu_seconds
    (tmp_path / "results.json").write_text('{"format": 1}')
    axes = hepmill.Results(tmp_path).draw(f"score/{POINT}/xgboost")
    background_histogram = np.array(stored["scores_fb"][1])
    drawn_values = axes.patches[-len(stored["scores_fb"]) + 1].get_data().values
    assert drawn_values == pytest.approx(background_histogram / background_histogram.sum())


def test_read_report_json_rejects_newer_format(tmp_path):
    path = tmp_path / "report.json"
    path.write_text(json.dumps({"format": 99}))
    with pytest.raises(FormatVersionError, match=r"report\.json: has format version 99"):
        read_report_json(path)

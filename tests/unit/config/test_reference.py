"""Tests of the reader of published reference values."""

import pytest

from hepmill.errors import InputError
from hepmill.workflow.loading import load_study
from tests.helpers.files import replace_in_file


def test_read_reference_accepts_empty_cells_and_bounds():
    values = load_study("dihiggs-met").reference_values
    assert values.cross_sections["750_350"].model_dump() == {"selected_fb": 0.19}
    assert any("zbbbb" in row.bounds for row in values.acceptances)


def test_read_reference_ignores_spreadsheet_formatting(study):
    expected = load_study(study).reference_values
    for path in study.glob("reference/*.csv"):
        text = path.read_text().replace("point,method", "Point,METHOD").replace(",zbbjj", ",Zbbjj")
        path.write_text(text.replace(",", ", ") + ",,\n", encoding="utf-8-sig", newline="\r\n")
    assert load_study(study).reference_values == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.15,3.77", "15,3.77", "line 3: systematic is '15'. Write a fraction"),
        ("0.15,3.77", "0.15,3,77", "line 3: has more cells"),
        ("0.15,3.77", "0.15,", "line 3: z is ''"),
        ("systematic,z", "systematics,z", "Did you mean 'systematics'"),
        ("750_350,xgboost", "750_350,cuts", "line 4: repeats line 3"),
    ],
)
def test_read_reference_rejects_invalid_row(study, old, new, message):
    replace_in_file(study / "reference" / "significances.csv", old, new)
    with pytest.raises(InputError, match=rf"significances\.csv.*{message}"):
        load_study(study)

from operator import itemgetter

import pytest

from hepmill.errors import InputError
from hepmill.report.data import ReportData, group_by


def test_group_by_keeps_order_of_first_appearance():
    rows = [("b", 0.1, 1), ("a", None, 2), ("b", 0.1, 3)]
    groups = group_by(rows, itemgetter(0, 1))
    assert list(groups.items()) == [(("b", 0.1), [rows[0], rows[2]]), (("a", None), [rows[1]])]
    assert group_by([], itemgetter(0)) == {}


def test_from_directory_without_report_raises(tmp_path):
    with pytest.raises(InputError, match=r"has no report\.json"):
        ReportData.from_directory(tmp_path)

import pytest
from matplotlib.figure import Figure

from hepmill.report.pages import list_pages
from hepmill.report.reach import build_reach_table
from tests.helpers.reports import load_format_1_report, replace_metadata

POINT = "750_350"


def create_scan(directory, masses):
    """Return the stored report with its point copied to each of the pairs of `masses`."""
    data = load_format_1_report(directory)
    metadata = data.metadata
    points = {f"{x}_{y}": {"MS1": x, "MS2": y} for x, y in masses}
    return replace_metadata(
        data,
        points=points,
        samples=dict.fromkeys(points, metadata.samples[POINT]),
        inferences=dict.fromkeys(points, metadata.inferences[POINT]),
    )


def draw_panel(data, name):
    panels = {name: draw for page in list_pages(data) for name, draw in page.panels.items()}
    axes = Figure().add_subplot()
    panels[name](axes)
    return axes


@pytest.fixture
def plane(tmp_path):
    return create_scan(tmp_path, [(750, 275), (750, 350), (1000, 275), (1000, 350)])


def test_method_contours_label_each_point(plane):
    z = plane.metadata.inferences[POINT]["xgboost"].rows[0].z
    axes = draw_panel(plane, "contours/xgboost/0")
    assert [text.get_text() for text in axes.texts] == [f"{z:.1f}"] * 4


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("contours/0", "0% systematic, cross-validated"),
        ("paper-protocol-contours/0", "0% systematic, test-split"),
    ],
)
def test_overlaid_contours_name_protocol(plane, name, title):
    assert draw_panel(plane, name).get_title() == title


def test_reach_table_displays_term_and_stores_value(plane):
    table = build_reach_table(plane)
    assert {row[1] for row in table.rows} == {"cross-validated", "test-split"}
    assert {record["protocol"] for record in table.records} == {"blind", "paper"}


def test_line_scan_draws_z_against_parameter(tmp_path):
    data = create_scan(tmp_path, [(1000, 350), (750, 350)])
    curve = draw_panel(data, "significances/0").lines[0]
    assert curve.get_xdata().tolist() == [750, 1000]
    assert curve.get_ydata().tolist() == [data.rows[0].z] * 2

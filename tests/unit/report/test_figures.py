import warnings
from io import BytesIO

from matplotlib.figure import Figure

from hepmill.report.figures import escape_label, use_report_style


def test_escape_label_replaces_missing_glyph():
    label = escape_label("Z→ττ 背")
    assert label == "Z→ττ (U+80CC)"
    with use_report_style(), warnings.catch_warnings(action="error", category=UserWarning):
        figure = Figure()
        figure.text(0, 0, label)
        figure.savefig(BytesIO(), format="pdf")

import pytest

from hepmill.report.latex import escape_latex


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Z→ττ", r"Z$\to$$\tau$$\tau$"),
        ("tt\u0304 \u03bd\u0304", r"t\={t} $\bar{\nu}$"),
        ("χ₁⁰", r"$\chi$\textsubscript{1}\textsuperscript{0}"),
        ("\u00b5⁻", r"$\mu$\textsuperscript{$-$}"),
        ("Größe", r"Gr\"{o}\ss{}e"),
        ("背景", "(U+80CC)(U+666F)"),
    ],
)
def test_escape_latex_transliterates(text, expected):
    assert escape_latex(text) == expected

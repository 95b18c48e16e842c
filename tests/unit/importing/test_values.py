"""Numbers and scans in `set` commands."""

import pytest

from hepmill.errors import InputError
from hepmill.importing.values import Scan, parse_number, parse_scan


@pytest.mark.parametrize(
    ("text", "expected"), [("1.5d2", 150), ("10k", 1e4), ("2M", 2e6), ("13*1000/2", 6500)]
)
def test_number_notations(text, expected):
    assert parse_number(text) == expected


@pytest.mark.parametrize("text", ["", "${MASS}", "1/0", "nan", "1,5"])
def test_number_invalid_rejected(text):
    with pytest.raises(InputError, match="is not a number"):
        parse_number(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("scan:[1, 2.5]", Scan("", (1, 2.5))),
        ("scan2 : range(100, 301, 100)", Scan("2", (100, 200, 300))),
        ("scan:[10**-i for i in range(3) if i != 1]", Scan("", (1, 0.01))),
        ("scan:[a + b for a in (10, 20) for b in [1, 2]]", Scan("", (11, 12, 21, 22))),
        ("scan:[1] + list(np.linspace(2, 3, num=3))", Scan("", (1, 2, 2.5, 3))),
        ("scan:[math.sqrt(4)]", Scan("", (2,))),
    ],
)
def test_scan_values(text, expected):
    assert parse_scan(text) == expected


@pytest.mark.parametrize(
    "values",
    [
        "[open('x')]",
        "[(1).real]",
        "[]",
        "5",
        "[1,",
        "range(1000000000000)",
        "[9**9**9]",
        "[0 for a in range(9999) for b in range(9999)]",
    ],
)
def test_scan_unsupported_rejected(values):
    with pytest.raises(InputError, match="Write the values as a list"):
        parse_scan(f"scan:{values}")

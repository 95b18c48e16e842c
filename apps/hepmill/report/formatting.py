"""Numbers and stored values as the report displays them."""

import math

from hepmill.contracts.inference import CROSS_VALIDATED, TEST_SPLIT
from hepmill.report.summary import SignificanceKey, SignificanceSummary

MISSING_VALUE = "–"
MC_STATISTICS_MARK = "†"
PROTOCOL_LABELS = {CROSS_VALIDATED: "cross-validated", TEST_SPLIT: "test-split"}
# The header of the cells that `format_key` returns.
KEY_HEADER = ("Point", "Method", "Systematic")


def format_number(value: float | None, format_spec: str = ".3g") -> str:
    """Format `value` by `format_spec`, or as an integer with separators from 1,000 on."""
    if value is None:
        return MISSING_VALUE
    return f"{value:,.0f}" if abs(value) >= 1000 else format(value, format_spec)


def format_with_error(value: float | None, error: float | None) -> str:
    """Format `value` ± `error`, rounded to two significant digits of `error`."""
    if value is None:
        return MISSING_VALUE
    if not error:
        return f"{value:.4g}"
    decimal_count = max(1 - math.floor(math.log10(error)), 0)
    return f"{value:.{decimal_count}f} ± {error:.{decimal_count}f}"


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage, without trailing zeros."""
    return f"{100 * fraction:g}%"


def format_protocol(protocol: str) -> str:
    """Return the term for the stored value `protocol`."""
    return PROTOCOL_LABELS.get(protocol, protocol)


def format_key(key: SignificanceKey) -> list[str]:
    """Return the table cells of `key`."""
    return [key.point, key.method, format_percent(key.systematic)]


def mark_mc_statistics(text: str, row: SignificanceSummary) -> str:
    """Return `text`, followed by a dagger if MC statistics limit `row`."""
    return f"{text} {MC_STATISTICS_MARK}" if row.limited_by_simulation else text

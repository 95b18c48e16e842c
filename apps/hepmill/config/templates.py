"""`{expression}` fields in run-card and Pythia settings, through which a scan varies them."""

import re
from collections.abc import Callable, Collection, Iterable

from hepmill.config.expressions import parse_expression
from hepmill.errors import InputError

FIELD = re.compile(r"\{([^{}]+)\}")


def _get_scanned_names(field_text: str, scanned_names: Collection[str]) -> set[str]:
    """Return those of `scanned_names` that `field_text` reads; none if it is no expression.

    Braces also delimit Pythia's lists and MadGraph's dictionaries, which stay as they are.
    """
    try:
        return set(parse_expression(field_text).names) & set(scanned_names)
    except InputError:
        return set()


def list_template_names(texts: Iterable[object], scanned_names: Collection[str]) -> set[str]:
    """Return those of `scanned_names` that a field in one of `texts` reads."""
    fields = (field for text in texts for field in FIELD.findall(str(text)))
    return {name for field in fields for name in _get_scanned_names(field, scanned_names)}


def fill_template(
    text: str, scanned_names: Collection[str], evaluate: Callable[[str], float]
) -> str:
    """Return `text`, with the result of `evaluate` for each field that reads `scanned_names`."""

    def replace_field(match: re.Match[str]) -> str:
        if not _get_scanned_names(match[1], scanned_names):
            return match[0]
        return f"{evaluate(match[1]):.12g}"

    return FIELD.sub(replace_field, text)

"""Validated value types for the keys of study, site and pilot files."""

import keyword
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from hepmill.config.expressions import parse_expression
from hepmill.errors import InputError

MAX_FILE_NAME_BYTES = 100


@dataclass(frozen=True)
class TypeLabel:
    """The name of a type in the reference pages, where its validators change what it accepts."""

    text: str


def _normalise_expression(text: str) -> str:
    try:
        return parse_expression(text).text
    except InputError as error:
        raise ValueError(str(error)) from None


def _validate_identifier(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f"{name!r} is not a valid identifier. Use letters, digits and `_`.")
    return name


def _validate_file_name(name: str) -> str:
    is_too_long = len(name.encode(errors="replace")) > MAX_FILE_NAME_BYTES
    if not name.isprintable() or "/" in name or name[:1] in ".-" or is_too_long:
        raise ValueError(
            f"{name!r} cannot name a file. Use up to {MAX_FILE_NAME_BYTES} bytes, with no `/` and "
            "no leading `.` or `-`."
        )
    return name


def _convert_integral_float(value: object) -> object:
    """Convert a float `value` with no fractional part to int, because TOML reads 1e6 as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _convert_number_to_text(value: object) -> object:
    return repr(value) if type(value) in (int, float) else value


def _split_lines(value: object) -> object:
    return value.splitlines() if isinstance(value, str) else value


ExpressionText = Annotated[str, AfterValidator(_normalise_expression), TypeLabel("expression")]
# An expression, or a TOML number in its stead.
Formula = Annotated[
    str,
    BeforeValidator(_convert_number_to_text),
    AfterValidator(_normalise_expression),
    TypeLabel("expression"),
]
NonEmptyFormulas = Annotated[list[Formula], Field(min_length=1)]
Identifier = Annotated[str, AfterValidator(_validate_identifier)]
FileName = Annotated[str, AfterValidator(_validate_file_name)]
Count = Annotated[int, BeforeValidator(_convert_integral_float), Field(gt=0)]
PositiveFloat = Annotated[float, Field(gt=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
# An array of strings, or one string with an element on each line.
Lines = Annotated[list[str], BeforeValidator(_split_lines), TypeLabel("string or array of strings")]
NonEmptyLines = Annotated[Lines, Field(min_length=1)]

"""Fortran in MadGraph's input: numbers in cards, and the source files of `custom_fcts`."""

import re
from pathlib import Path

from hepmill.config.loading import read_text
from hepmill.errors import InputError

# Fortran writes a three-digit exponent with no letter, as in 0.12345678-101.
FORTRAN_NUMBER = re.compile(
    r"(?<![^\s=])([-+]?(?:\d+\.?\d*|\.\d+))(?:[dq]([-+]?\d+)|([-+]\d{3}))(?![^\s#])", re.IGNORECASE
)
ABSOLUTE_INCLUDE = re.compile(r"""^[ \t]+include[ \t]*['"](/[^'"]+)['"].*$""", re.I | re.M)
# MadGraph silently skips a routine whose first line has another form.
ROUTINE_HEADER = re.compile(
    r"^\s+(subroutine|(integer|double precision|logical)\s+function)\s", re.I | re.M
)
OPEN_STATEMENT = re.compile(r"^[ \d][^!\n]*\bopen\s*\(", re.I | re.M)
READ_STATEMENT = re.compile(r"^[ \d][^!\n]*\bread\s*\(", re.I | re.M)


def convert_numbers(text: str) -> str:
    """Rewrite the exponents of Fortran numbers in `text`, such as 1.0d+02, as Python reads them."""
    return FORTRAN_NUMBER.sub(lambda match: f"{match[1]}e{match[2] or match[3]}", text)


def read_source(path: Path, parents: tuple[Path, ...] = ()) -> str:
    """Return the Fortran source at `path`, with the files that it includes by absolute path.

    A relative `include` names one of MadGraph's files. `parents` are the including files.
    """
    if path in parents:
        raise InputError(f"{path}: includes itself. Remove that `include`.")
    text = ABSOLUTE_INCLUDE.sub(
        lambda match: read_source(Path(match[1]), (*parents, path)), read_text(path)
    )
    if OPEN_STATEMENT.search(text) and READ_STATEMENT.search(text):
        raise InputError(
            f"{path}: reads a file at run time, whose changes hepmill cannot track. Put the values "
            "in a DATA statement, there or in a file that it includes by absolute path."
        )
    if not parents and not ROUTINE_HEADER.search(text):
        raise InputError(
            f"{path}: has no routine that MadGraph recognises. Start one with `subroutine`, or "
            "with `logical`, `integer` or `double precision` and `function`."
        )
    return text

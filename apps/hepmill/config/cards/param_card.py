"""Parsing and validation of parameter cards, in the SLHA format."""

from pathlib import Path

from hepmill.config.cards.fortran import convert_numbers
from hepmill.config.cards.run_card import normalise_value
from hepmill.config.loading import add_error_context, read_text
from hepmill.errors import InputError


def read_param_card(path: Path) -> str:
    """Return the card at `path` in lower case and without comments, so neither is in a task key."""
    block_name = ""
    has_block = False
    lines = []
    for line_number, line in enumerate(convert_numbers(read_text(path)).split("\n"), 1):
        tokens = line.partition("#")[0].lower().split()
        if not tokens:
            continue
        location = f"{path}, line {line_number}"
        if any(token.startswith("scan") for token in tokens):
            raise InputError(f"{location}: has a scan. Move it to the signal's `scan`.")
        keyword = tokens[0]
        has_block |= keyword == "block"
        is_heading = keyword in ("block", "decay", "xsection")
        if is_heading:
            block_name = tokens[1] if len(tokens) > 1 else ""
        is_width = keyword == "decay" and not tokens[-1].startswith("auto")
        is_mass = block_name == "mass" and not is_heading
        if is_width or is_mass:
            with add_error_context(location):
                normalise_value("a mass or width", tokens[-1], "float")
        indentation = "" if keyword in ("block", "decay") else " "
        lines.append(f"{indentation}{' '.join(tokens)}\n")
    if not has_block:
        raise InputError(f"{path}: has no `BLOCK`. Use a parameter card in the SLHA format.")
    return "".join(lines)

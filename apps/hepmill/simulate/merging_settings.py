"""Select the merging settings of a shower card that apply to one LHE file."""

import re
from pathlib import Path

from hepmill.config.cards.pythia import TRUE_VALUES
from hepmill.errors import InputError
from hepmill.formats.lhe import LheHeader

MATCHING_PREFIX = "jetmatching:"  # MLM and FxFx
MERGING_PREFIX = "merging:"  # CKKW-L
ALL_PREFIXES: tuple[str, ...] = (MATCHING_PREFIX, MERGING_PREFIX)
ENABLING_LINE = re.compile(
    rf"^(jetmatching:merge|merging:do\w*merging) = (?:{'|'.join(TRUE_VALUES)})$", re.I | re.M
)


def remove_unused_merging_settings(card_text: str, header: LheHeader, path: Path) -> str:
    """Return `card_text` without the settings of schemes that the file `path` does not use.

    Its `header` selects the scheme, so that merged and unmerged samples can share one card.
    """
    has_run_card = header.get_setting("ickkw") is not None
    if not (header.matching or has_run_card) and (match := ENABLING_LINE.search(card_text)):
        raise InputError(
            f"{path}: has no MadGraph run card that selects a merging scheme, but the shower card "
            f"sets {match[1]}. Remove that setting, or shower the file elsewhere."
        )
    unused_prefixes = ALL_PREFIXES
    if header.matching:
        unused_prefixes = (MATCHING_PREFIX,) if header.matching == "CKKW-L" else (MERGING_PREFIX,)
    return remove_merging_settings(card_text, unused_prefixes)


def remove_merging_settings(card_text: str, prefixes: tuple[str, ...] = ALL_PREFIXES) -> str:
    """Return `card_text` without the lines that start with one of `prefixes`."""
    lines = card_text.splitlines(keepends=True)
    return "".join(line for line in lines if not line.startswith(prefixes))

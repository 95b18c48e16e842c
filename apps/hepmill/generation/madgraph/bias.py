"""The files of the run card's `bias_module`, as cards of a task."""

import re
from pathlib import Path
from typing import NamedTuple

from hepmill.config.loading import read_text
from hepmill.config.madgraph_input import MadGraphInput
from hepmill.errors import InputError

BIAS_SETTING = "bias_module"
BUILT_IN_MODULES = ("none", "dummy", "ptj_bias")
COMPILED_SUFFIXES = (".a", ".o", ".so", ".mod")


class BiasCards(NamedTuple):
    """The `cards` of a user's bias module, and the `run_settings` that refer to them."""

    cards: dict[str, str]
    run_settings: dict[str, str]


def build_bias_cards(madgraph_input: MadGraphInput, study_directory: Path) -> BiasCards:
    """Read the bias module of `madgraph_input`, a directory relative to `study_directory`."""
    value = madgraph_input.run_settings.get(BIAS_SETTING, "none").strip("'\"")
    if value.lower() in BUILT_IN_MODULES:
        return BiasCards({}, {})
    directory = study_directory / Path(value).expanduser()
    name = directory.name
    location = madgraph_input.run_setting_locations[BIAS_SETTING]
    if not re.fullmatch(r"\w+", name, re.ASCII) or name.lower() in BUILT_IN_MODULES:
        raise InputError(
            f"{location}: MadGraph cannot use a bias module in a directory called {name!r}. Rename "
            "it, with letters, digits and underscores, and unlike a built-in module."
        )
    for file_name in (f"{name}.f", "makefile"):
        if not (directory / file_name).is_file():
            raise InputError(
                f"{location}: {BIAS_SETTING} is {value}, but {directory / file_name} does not "
                "exist. Name the directory of a bias module, relative to the study, or ptj_bias."
            )
    cards = {
        f"bias/{name}/{path.name}": read_text(path)
        for path in sorted(directory.iterdir())
        if path.is_file() and path.suffix not in COMPILED_SUFFIXES and not path.name.startswith(".")
    }
    return BiasCards(cards, {BIAS_SETTING: name})

"""The names that the locked programs accept. `hepmill toolchain lock` writes their file."""

import functools
import json
from pathlib import Path
from typing import Any, TypedDict

from hepmill.paths import get_data_root


class BuiltInModel(TypedDict):
    """The names in a UFO model that MadGraph includes."""

    parameters: list[str]
    widths: list[str]
    entries: list[str]
    restrictions: list[str]


class KnownKeys(TypedDict):
    """The contents of the file. It is trusted, so it is not validated at each start-up."""

    run_card: dict[str, str]  # the name of each setting's Python type
    run_card_choices: dict[str, list[str]]
    nlo_run_card: dict[str, str]
    nlo_run_card_choices: dict[str, list[str]]
    models: dict[str, BuiltInModel]
    pythia: dict[str, list[Any]]  # each setting's type, then its minimum and maximum if it has any
    delphes_modules: list[str]


def get_known_keys_path() -> Path:
    """Return the path of the JSON file with the accepted names."""
    return get_data_root() / "containers" / "locks" / "vocabulary.json"


@functools.cache
def load_known_keys() -> KnownKeys:
    """Return the accepted names."""
    return json.loads(get_known_keys_path().read_text(encoding="utf-8"))

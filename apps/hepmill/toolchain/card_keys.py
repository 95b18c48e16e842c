"""Record the names that the installed programs accept, so that cards are checked without them."""

import json
import re
from pathlib import Path
from typing import Any

from hepmill.config.cards import ufo
from hepmill.config.cards.known_keys import get_known_keys_path
from hepmill.toolchain.detector import PYTHIA_DATA_DIRECTORY
from hepmill.toolchain.environment import Environment
from hepmill.toolchain.location import InstallLocation
from hepmill.toolchain.programs import Toolchain

BUILT_IN_MODELS = ("sm", "loop_sm", "MSSM_SLHA2", "hgg_plugin", "taudecay_UFO")
LIST_RUN_CARD_SCRIPT = """
import json, sys
sys.path.insert(0, sys.argv[1])
from madgraph.various.banner import RunCardLO, RunCardNLO
print(json.dumps([{
    "kinds": {name.lower(): type(card[name]).__name__ for name in card},
    "choices": {name: [str(value).lower() for value in values]
                for name, values in card.allowed_value.items()
                if "*" not in values and type(card[name]) in (int, str)},
} for card in (RunCardLO(), RunCardNLO())]))
"""
PYTHIA_SETTING_PATTERN = re.compile(
    r"<(flag|mode|parm|word|[fmpw]vec)\w*\s+name\s*=\s*\"([^\"]+)\"([^>]*)>"
)
PYTHIA_LIMIT_PATTERN = re.compile(r'(min|max)="\s*([-+.\deE]+)\s*"')
UNBOUNDED = 1e300  # JSON has no infinity


def regenerate_known_keys() -> None:
    """Query the installed default toolchain, and overwrite the bundled file of known keys."""
    toolchain = Toolchain()
    location = InstallLocation()
    sections = _query_madgraph(toolchain.build_environment("madgraph", location))
    prefix = toolchain.delphes.get_directories(location)["path"]
    sections["pythia"] = _read_pythia_settings(prefix / PYTHIA_DATA_DIRECTORY)
    module_headers = (prefix / "include" / "modules").glob("*.h")
    sections["delphes_modules"] = sorted(header.stem for header in module_headers)
    lines = [
        f"{json.dumps(name)}: {json.dumps(section, sort_keys=True)}"
        for name, section in sections.items()
    ]
    get_known_keys_path().write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def _describe_model(directory: Path) -> dict[str, Any]:
    restriction_cards = directory.glob("restrict_*.dat")
    restrictions = sorted(card.stem.removeprefix("restrict_") for card in restriction_cards)
    return {**vars(ufo.read_model(directory).names), "restrictions": restrictions}


def _query_madgraph(environment: Environment) -> dict[str, Any]:
    prefix = Path(environment.variables["MADGRAPH"])
    stdout_text = environment.run(["python", "-c", LIST_RUN_CARD_SCRIPT, str(prefix)]).stdout
    run_card, nlo_run_card = json.loads(stdout_text.splitlines()[-1])
    return {
        "run_card": run_card["kinds"],
        "run_card_choices": run_card["choices"],
        "nlo_run_card": nlo_run_card["kinds"],
        "nlo_run_card_choices": nlo_run_card["choices"],
        "models": {name: _describe_model(prefix / "models" / name) for name in BUILT_IN_MODELS},
    }


def _read_pythia_settings(xml_directory: Path) -> dict[str, list[str | float]]:
    """Return each setting's type, followed by its minimum and maximum if it has either."""
    settings: dict[str, list[str | float]] = {}
    for page in xml_directory.glob("*.xml"):
        text = page.read_text(encoding="latin-1")
        for type_name, name, attributes in PYTHIA_SETTING_PATTERN.findall(text):
            settings[name.lower()] = [type_name]
            if limits := dict(PYTHIA_LIMIT_PATTERN.findall(attributes)):
                minimum = float(limits.get("min", -UNBOUNDED))
                maximum = float(limits.get("max", UNBOUNDED))
                settings[name.lower()] += [minimum, maximum]
    return settings

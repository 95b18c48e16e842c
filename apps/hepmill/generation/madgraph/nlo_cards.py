"""The cards and commands of the NLO generator's tasks. Their text is hashed into task keys."""

import re
from dataclasses import replace

from hepmill.config.collider import Beams
from hepmill.config.madgraph_input import MadGraphInput
from hepmill.formats.lhe import NLO_RUN_TAG
from hepmill.generation.fast_lo.cards import (
    BUILD_RESULT_FILE,
    PROCESS_DIRECTORY,
    build_process_cards,
    build_settings_cards,
)
from hepmill.generation.madgraph.commands import OUTPUT_COMMANDS

BUILD_COMMANDS = {
    **OUTPUT_COMMANDS,
    "build": [
        *("python", "-O", "scripts/nlo_build.py", PROCESS_DIRECTORY),
        *("cards/settings.json", BUILD_RESULT_FILE),
    ],
}
MINT_EXECUTABLE = "madevent_mintMC"
MINT_COMMANDS = {"mint": [f"../{MINT_EXECUTABLE}"]}
SHOWER_NAME = "PYTHIA8"
# Only nominal weights are kept, so MadGraph need not compute the variations.
FIXED_SETTINGS = {
    "parton_shower": SHOWER_NAME,
    "run_tag": NLO_RUN_TAG,
    "reweight_scale": "False",
    "reweight_pdf": "False",
    "store_rwgt_info": "False",
}
# The settings of job splitting, of fixed-order runs and of variations do not affect the build.
UNUSED_SETTING = re.compile(r"req_acc|nevt_job|.*_fo(_grid)?|rw_.*|pdf_set_.*")


def build_compile_cards(madgraph_input: MadGraphInput, beams: Beams) -> dict[str, str]:
    """Return the cards from which `nlo_build.py` compiles `madgraph_input` for `beams`."""
    run_settings = {
        name: value
        for name, value in madgraph_input.run_settings.items()
        if not UNUSED_SETTING.fullmatch(name)
    }
    nlo_input = replace(madgraph_input, run_settings=run_settings | FIXED_SETTINGS)
    settings_cards = build_settings_cards(nlo_input, beams, use_compiler_flags=False, is_base=False)
    return build_process_cards(madgraph_input.process_card) | settings_cards

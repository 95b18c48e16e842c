"""The cards and commands of the fast LO generator's tasks. Their text is hashed into task keys."""

import json

from hepmill.config.cards.madgraph import ModelImport, ProcessCard
from hepmill.config.collider import Beams
from hepmill.config.madgraph_input import CUSTOM_FUNCTIONS_SETTING, MadGraphInput
from hepmill.toolchain.madgraph import MADGRAPH_OPTIONS

PROCESS_CARD = "process.mg5"
PROCESS_DIRECTORY = "process"
BUILD_RESULT_FILE = "built"
OUTPUT_COMMANDS = {"output": ["mg5_aMC", f"cards/{PROCESS_CARD}"]}
BUILD_COMMANDS = {
    "build": [
        "python",
        "scripts/madgraph_build.py",
        PROCESS_DIRECTORY,
        "cards/settings.json",
        BUILD_RESULT_FILE,
    ]
}
MADEVENT_COMMANDS = {"madevent": ["../madevent"]}
# No -march: the same executable must run, and give the same events, on every node of a cluster.
COMPILER_FLAGS = {"aloha_flag": "-O3 -ffast-math", "matrix_flag": "-fcx-limited-range"}


def build_process_cards(card: ProcessCard) -> dict[str, str]:
    """Return MadGraph's script, with the commands of `card` in order, and its models' files."""
    script = list(MADGRAPH_OPTIONS)
    model_files: dict[str, str] = {}
    for index, command in enumerate([*card.preamble, card.model, *card.lines]):
        if isinstance(command, ModelImport):
            is_superseded = bool(command.files) and index < len(card.preamble)
            directory = f"{command.name}_{index}" if is_superseded else command.name
            model_files |= {f"{directory}/{name}": text for name, text in command.files.items()}
            script.append(_format_import(command, directory))
        else:
            script.append(command)
    script.append(f"output {PROCESS_DIRECTORY} -nojpeg --noeps=True")
    return {PROCESS_CARD: "\n".join(script) + "\n", **model_files}


def _format_import(model: ModelImport, directory: str) -> str:
    command = f"import model ./cards/{directory}"
    if model.restriction:
        command += f"-{model.restriction}"
    if model.keep_names:
        command += " --modelname"
    return command


def build_settings_cards(
    madgraph_input: MadGraphInput, beams: Beams, *, use_compiler_flags: bool, is_base: bool
) -> dict[str, str]:
    """Return the cards from which `madgraph_build.py` applies `madgraph_input` and `beams`.

    With `is_base` they are for the build that all points of a scan start from.
    `use_compiler_flags` adds `COMPILER_FLAGS`.
    """
    run_settings = dict(COMPILER_FLAGS) if use_compiler_flags else {}
    run_settings |= madgraph_input.run_settings | beams.build_run_settings() | {"use_syst": "False"}
    cards = {
        f"{CUSTOM_FUNCTIONS_SETTING}_{index}.f": text
        for index, text in enumerate(madgraph_input.fortran_sources.values())
    }
    if cards:
        run_settings[CUSTOM_FUNCTIONS_SETTING] = ", ".join(f"cards/{name}" for name in cards)
    parameters = madgraph_input.shared_parameters if is_base else madgraph_input.parameters
    settings: dict[str, object] = {
        "run": run_settings,
        "parameters": {name.lower(): value for name, value in parameters.items()},
    }
    if not is_base:
        # The default widths of the built-in models agree with their default parameters.
        is_custom = (
            parameters or madgraph_input.param_card or madgraph_input.process_card.model_files
        )
        if is_custom and madgraph_input.recomputes_widths:
            width_settings = {"check_branching_ratios": not madgraph_input.allows_any_width}
            # A simplified model leaves the other sparticles at their default masses, and the
            # neutralino must not decay to one of those.
            if madgraph_input.is_supersymmetric:
                width_settings["keep_zero_widths"] = True
            settings["widths"] = width_settings
        if madgraph_input.param_card:
            cards["param_card.dat"] = madgraph_input.param_card
    return {"settings.json": json.dumps(settings, indent=1, sort_keys=True) + "\n", **cards}

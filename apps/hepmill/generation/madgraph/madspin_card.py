"""The commands of a user's MadSpin card that hepmill passes on."""

import re
from typing import NamedTuple

from hepmill.errors import InputError

COMMAND_NAMES = ("set", "define", "decay")
# hepmill sets the seed and the directories of each chunk.
RESERVED_OPTIONS = ("seed", "ms_dir", "curr_dir", "use_old_dir", "input_format")
# In the other spin modes, MadSpin generates the decays with MadEvent in every run.
REUSABLE_SPIN_MODES = ("madspin", "full")


class MadSpinCard(NamedTuple):
    """The `commands` before `launch`, and the `spin_mode` that they select."""

    commands: list[str]
    spin_mode: str

    @property
    def text(self) -> str:
        """The commands, one on each line."""
        return "\n".join(self.commands) + "\n"


def parse_madspin_card(text: str, location: str) -> MadSpinCard:
    """Return the commands in the card `text`, or raise an InputError that names `location`."""
    commands = []
    spin_mode = REUSABLE_SPIN_MODES[0]
    is_launched = False
    lines = re.sub(r"#.*", "", text.removeprefix("\ufeff"))
    for line in re.split(r"[;\n]", re.sub(r"\\\s*\n", " ", lines)):
        name, *arguments = line.split() or [""]
        option, *values = " ".join(arguments).lower().replace("=", " ").split() or [""]
        is_event_import = name == "import" and option != "model"
        if not name or is_event_import or (name == "set" and option in RESERVED_OPTIONS):
            continue
        if name in ("launch", "quit", "exit"):
            is_launched = True
        elif name not in COMMAND_NAMES or is_launched:
            raise InputError(
                f"{location}: cannot run `{line.strip()}`. A MadSpin card may have `set`, `define` "
                "and `decay` commands, and then one `launch`."
            )
        else:
            commands.append(" ".join([name, *arguments]))
            if name == "set" and option == "spinmode" and values:
                spin_mode = values[0]
    if not any(command.startswith("decay ") for command in commands):
        raise InputError(f"{location}: has no `decay` command. Add one, or remove the card.")
    return MadSpinCard(commands, spin_mode)

"""The answers to MadGraph's first question at a `launch`: which programs are to run."""

import re

from hepmill.config.cards.madgraph import ProcessOrder
from hepmill.errors import InputError
from hepmill.importing.card_editor import CardEditor
from hepmill.importing.launch import Launch, Line

# In the order of their numbers in the question.
LO_SWITCHES = ("shower", "detector", "analysis", "madspin", "reweight")
NLO_SWITCHES = ("order", "fixed_order", "shower", "madspin", "reweight", "madanalysis")
# The shortcuts that name a program or a mode, and the switch and value that each stands for.
SHORTCUTS = {
    "parton": ("shower", "off"),
    "noshower": ("shower", "off"),
    "pythia": ("shower", "pythia6"),
    "pythia8": ("shower", "pythia8"),
    "pgs": ("detector", "pgs"),
    "delphes": ("detector", "delphes"),
    "lo": ("order", "lo"),
    "amc@lo": ("order", "lo"),
    "nlo": ("fixed_order", "on"),
    "amc@nlo": ("order", "nlo"),
}
OFF_VALUES = ("off", "false", "no")
ON_VALUES = ("on", "true", "yes")
SPIN_MODES = ("full", "madspin", "onshell", "none")


def apply_switch(launch: Launch, line: Line, notes: list[str]) -> bool:
    """Apply `line` to `launch` and extend `notes`, and return whether it is a switch."""
    switches = NLO_SWITCHES if launch.order is ProcessOrder.NLO else LO_SWITCHES
    name, *values = re.split(r"\s*=\s*|\s+", line.text.lower())
    value = " ".join(values)
    if name.isdigit() and 0 < int(name) <= len(switches):
        name = switches[int(name) - 1]
    elif name in SHORTCUTS:
        name, program = SHORTCUTS[name]
        value = "off" if value in OFF_VALUES else program
    if name not in (*LO_SWITCHES, *NLO_SWITCHES):
        return False
    if not value:  # the switch is toggled
        is_on = {"madspin": launch.uses_madspin, "reweight": launch.uses_reweighting}.get(name)
        value = "lo" if name == "order" else "off" if is_on else "on"
    if note := _set_switch(launch, name, value, CardEditor(launch, line.location, notes)):
        notes.append(f"{line.location}: {note}.")
    return True


def _set_switch(launch: Launch, name: str, value: str, editor: CardEditor) -> str:
    """Set the switch `name` of `launch` to `value`, and return any deviation from MadGraph."""
    is_off = value in OFF_VALUES
    match name:
        case "shower" | "detector" if is_off:
            return "hepmill always runs Pythia 8 and Delphes; `run --until generate` stops earlier"
        case "shower" if re.fullmatch(r"(pythia_?|py|p)6(q|pt)?", value):
            return "Pythia 8 replaces Pythia 6"
        case "shower" if value in ON_VALUES or re.fullmatch(r"(pythia_?|py|p)8", value):
            pass
        case "detector" if value in (*ON_VALUES, "delphes"):
            pass
        case "analysis" | "madanalysis":
            return "" if is_off else f"the study's features replace the analysis {value}"
        case "madspin" if is_off:
            launch.uses_madspin = False
        case "madspin" if value in (*ON_VALUES, *SPIN_MODES):
            editor.enable_madspin()
            if value in SPIN_MODES:
                editor.set_spin_mode(value.replace("madspin", "full"))
        case "reweight":
            launch.uses_reweighting = not is_off
        case "fixed_order":
            return "" if is_off else "hepmill generates showered events, not fixed-order histograms"
        case "order" if value == "nlo":
            pass
        case "order" if value == "lo":
            raise InputError("`order=LO` is not supported. Write `[LOonly=QCD]` in the process.")
        case _:
            raise InputError(
                f"hepmill cannot run {name}={value}. Use shower=Pythia8, detector=Delphes, and "
                "madspin=ON or OFF."
            )
    return ""

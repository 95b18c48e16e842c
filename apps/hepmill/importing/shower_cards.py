"""Pythia 8's settings for MadGraph's NLO shower card, and for the switches of a Pythia 6 card."""

import re
from collections.abc import Callable

from hepmill.config.cards.madgraph import BOOLEAN_VALUES
from hepmill.config.loading import add_error_context
from hepmill.errors import InputError
from hepmill.importing.launch import Line
from hepmill.importing.sources import Source
from hepmill.importing.values import parse_number

NLO_FLAGS = {
    "ue_enabled": ["PartonLevel:MPI"],
    "hadronize": ["HadronLevel:all"],
    "primordialkt": ["BeamRemnants:primordialKT"],
    "qed_shower": [
        f"{shower}Shower:QEDshowerBy{particle}" for shower in ("Time", "Space") for particle in "QL"
    ],
    "space_shower_me_corrections": ["SpaceShower:MEcorrections"],
    "time_shower_me_corrections": ["TimeShower:MEcorrections"],
    "time_shower_me_extended": ["TimeShower:MEextended"],
    "time_shower_me_after_first": ["TimeShower:MEafterFirst"],
}
NLO_STABLE_IDS = {
    "b_stable": (511, 521, 531, 541, 553, 5112, 5122, 5132, 5222, 5232, 5332),
    "pi_stable": (111,),
    "z_stable": (23,),
    "h_stable": (25,),
    **dict.fromkeys(("wp_stable", "wm_stable"), (24,)),
    **dict.fromkeys(("tap_stable", "tam_stable"), (15,)),
    **dict.fromkeys(("mup_stable", "mum_stable"), (13,)),
}
# A negative value selects the default.
NLO_NUMBERS = {"qcut": "JetMatching:qCut", "njmax": "JetMatching:nJetMax", "b_mass": "5:m0"}
NLO_UNUSED = re.compile(
    "nevents|nsplit_jobs|combine_td|maxprint|maxerrs|rnd_seed2?|pdfcode|lambda_5|is_4lep|is_bbar|"
    "modbos_.|extralibs|extrapaths|includepaths|analyse"
)
NLO_DECAY = re.compile(r"dm_\d+")
PYTHIA_6_FLAGS = {
    "mstp(61)": "PartonLevel:ISR",
    "mstp(71)": "PartonLevel:FSR",
    "mstp(81)": "PartonLevel:MPI",
    "mstp(111)": "HadronLevel:all",
    "mstj(1)": "HadronLevel:all",
}
PYTHIA_6_UNUSED = re.compile(r"mstu\(\d+\)|mrpy\(1\)|lhaid|lhapath")


def is_nlo_shower_setting(name: str) -> bool:
    """Return whether the lower-case `name` is a setting of the NLO shower card."""
    is_listed = name in NLO_FLAGS or name in NLO_STABLE_IDS or name in NLO_NUMBERS
    return is_listed or bool(NLO_UNUSED.fullmatch(name) or NLO_DECAY.fullmatch(name))


def translate_nlo_setting(name: str, value: str) -> list[str] | None:
    """Return Pythia's settings for `name = value`, or None if `name` is dropped."""
    if NLO_UNUSED.fullmatch(name):
        return None
    if name in NLO_FLAGS:
        state = "on" if _parse_flag(name, value) else "off"
        return [f"{setting} = {state}" for setting in NLO_FLAGS[name]]
    if name in NLO_STABLE_IDS:
        pdg_ids = NLO_STABLE_IDS[name] if _parse_flag(name, value) else ()
        return [f"{pdg_id}:mayDecay = off" for pdg_id in pdg_ids]
    if name in NLO_NUMBERS:
        number = parse_number(value)
        return [f"{NLO_NUMBERS[name]} = {number:g}"] if number >= 0 else []
    if NLO_DECAY.fullmatch(name):
        return [value] if value else []
    if name == "pythia8_options":
        pairs = re.findall(r"""["']([^"']+)["']\s*:\s*["']?([^,"'}]+)""", value)
        if pairs or not value.strip("{} "):
            return [f"{key} = {text}" for key, text in pairs if key != "__type__"]
    raise InputError(f"cannot translate `{name} = {value}`. Give it in a Pythia 8 card instead.")


def translate_pythia_6_setting(name: str, value: str) -> list[str] | None:
    """Return Pythia 8's settings for `name = value`, or None if `name` is dropped."""
    if PYTHIA_6_UNUSED.fullmatch(name):
        return None
    if name in PYTHIA_6_FLAGS:  # the tens of MSTP(81) select the shower model
        return [] if parse_number(value) % 10 else [f"{PYTHIA_6_FLAGS[name]} = off"]
    if name == "qcut":
        return [f"JetMatching:qCut = {parse_number(value):g}"]
    raise InputError(
        f"hepmill showers with Pythia 8, and cannot translate Pythia 6's {name.upper()}. Pass a "
        "Pythia 8 card with the equivalent setting."
    )


def translate_card(
    card: Source, translate: Callable[[str, str], list[str] | None], notes: list[str]
) -> list[Line]:
    """Apply `translate` to each `name = value` in `card`, and add dropped names to `notes`."""
    lines = []
    dropped_names = []
    for line_number, text in enumerate(card.text.split("\n"), 1):
        name, separator, value = map(str.strip, re.split("[#!]", text)[0].partition("="))
        if not separator:
            continue
        location = card.format_location(line_number)
        with add_error_context(location):
            settings = translate(name.lower(), value)
        if settings is None:
            dropped_names.append(name)
        lines += [Line(setting, location) for setting in settings or ()]
    if dropped_names:
        notes.append(f"{card.path}: dropped {', '.join(dict.fromkeys(dropped_names))}.")
    return lines


def _parse_flag(name: str, value: str) -> bool:
    if value.lower().strip(".") not in BOOLEAN_VALUES:
        raise InputError(f"{name} cannot be {value!r}. Write True or False.")
    return BOOLEAN_VALUES[value.lower().strip(".")] == "True"

"""Parsing and validation of MadGraph's run cards."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from hepmill.config.cards.fortran import convert_numbers
from hepmill.config.cards.known_keys import load_known_keys
from hepmill.config.cards.madgraph import BOOLEAN_VALUES, ProcessOrder
from hepmill.config.collider import build_run_card_choices
from hepmill.config.loading import read_text
from hepmill.errors import InputError, suggest_name

# A complete run card has these settings, but the study determines the events and seeds, and only
# nominal weights are kept.
RESERVED_SETTING = re.compile(
    "nevents|iseed|python_seed|run_tag|gridpack|event_norm|use_syst|systematics_.*|sys_.*"
)
# Settings of other versions of MadGraph, for its compilers, vectorisation and jobs.
INERT_SETTINGS = {
    *("vector_size", "nb_warp", "vecsize_memmax", "floating_type", "cudacpp_backend"),
    *("cudacpp_bldall", "cudacpp_helinl", "cudacpp_hrdcod", "global_flag", "iappl"),
}
SI_PREFIXES = {"k": 1e3, "M": 1e6}
TYPE_DESCRIPTIONS = {"bool": "True or False", "float": "a number", "int": "an integer"}


@dataclass(frozen=True)
class RunCard:
    """Normalised `settings` by name, and the `locations` (file and line) that define them."""

    settings: dict[str, str] = field(default_factory=dict)
    locations: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # an error message for each invalid line
    # The value and the error message of each name that MadGraph lacks; `custom_fcts` may read it.
    unknown_settings: dict[str, tuple[str, str]] = field(default_factory=dict)

    def add_setting(self, name: str, value: str, order: ProcessOrder, location: str) -> None:
        """Set `name` to `value` for a process of `order`, or record the problem at `location`."""
        try:
            self.settings.update([parse_run_setting(name, value, order)])
        except InputError as error:
            if name.lower() in get_run_setting_types(order):
                self.problems.append(f"{location}: {error}")
            else:
                self.unknown_settings[name.lower()] = value, f"{location}: {error}"
        self.locations[name.lower()] = location


def read_run_card(path: Path, order: ProcessOrder = ProcessOrder.TREE) -> RunCard:
    """Read the `value = name` lines at `path`, for a process of `order`, except reserved ones.

    As in MadGraph, the last line of a setting applies.
    """
    card = RunCard()
    setting_types = get_run_setting_types(order)
    for line_number, raw_line in enumerate(read_text(path).split("\n"), 1):
        line = re.split("[#!]", raw_line)[0].strip()
        location = f"{path}, line {line_number}"
        value, separator, name = (part.strip() for part in line.rpartition("="))
        name = name.lower()
        if not separator:
            # MadGraph skips such a line, which is a mistake if it ends in a setting's name.
            if line and name.split()[-1] in setting_types:
                message = f"cannot read {line!r:.80}. Write `20 = ptj`, for example."
                card.problems.append(f"{location}: {message}")
        elif name == "event_norm" and value.lower().strip("'\"") == "bias":
            card.problems.append(f"{location}: event_norm = bias is not supported. Remove it.")
        elif not (RESERVED_SETTING.fullmatch(name) or _is_inert(name, value, setting_types)):
            card.add_setting(name, value, order, location)
    return card


def _is_inert(name: str, value: str, setting_types: dict[str, str]) -> bool:
    """Return whether the line `value = name` leaves the events of the locked MadGraph unchanged."""
    if name in setting_types:
        return value.lower() == "auto" and setting_types[name] != "str"  # keeps the default
    if name == "dsqrt_shatmax":
        return value.startswith("-")
    return name in INERT_SETTINGS


def get_run_setting_types(order: ProcessOrder) -> dict[str, str]:
    """Return the name of the Python type of each run-card setting of a process of `order`."""
    return load_known_keys()["nlo_run_card" if order is ProcessOrder.NLO else "run_card"]


def _list_choices(name: str, order: ProcessOrder) -> list[str] | None:
    """Return the values that the setting `name` accepts, or None if it accepts any."""
    section = load_known_keys()[
        "nlo_run_card_choices" if order is ProcessOrder.NLO else "run_card_choices"
    ]
    return build_run_card_choices().get(name) or section.get(name)


def parse_run_setting(
    name: str, value: str, order: ProcessOrder = ProcessOrder.TREE
) -> tuple[str, str]:
    """Validate the setting `name` and its `value` at `order`, and return both normalised."""
    setting_types = get_run_setting_types(order)
    name = name.lower()
    if name not in setting_types:
        if value.lower() in setting_types:
            raise InputError(f"a run card has the value first. Write `{name} = {value}`.")
        if any(name in get_run_setting_types(other_order) for other_order in ProcessOrder):
            raise InputError(
                f"{name} is not a setting for this {order} process, which has another run card. "
                f"{suggest_name(name, setting_types)}"
            )
        raise InputError(f"MadGraph has no setting {name!r}. {suggest_name(name, setting_types)}")
    if RESERVED_SETTING.fullmatch(name):
        raise InputError(f"remove {name}. The study's [scales] and `seed` replace it.")
    value = normalise_value(name, value, setting_types[name])
    choices = _list_choices(name, order)
    if not choices:
        return name, value
    if value.lower() not in choices:
        raise InputError(f"{name} cannot be {value!r}. {suggest_name(value, choices)}")
    return name, value.lower()


def normalise_value(name: str, value: str, type_name: str) -> str:
    """Return the canonical spelling of `value`, so that 20, 20.0 and 2d1 give one task key."""
    try:
        if type_name == "bool":
            return BOOLEAN_VALUES[value.lower().strip(".")]
        if type_name == "float":
            return repr(_parse_number(value))
        if type_name == "int":
            return str(int(repr(_parse_number(value)).removesuffix(".0")))
    except (KeyError, ValueError, ZeroDivisionError):
        expected = TYPE_DESCRIPTIONS[type_name]
        raise InputError(f"{name} cannot be {value!r}. Write {expected}.") from None
    return value.strip("'\"")


def _parse_number(text: str) -> float:
    """Return the value of `text`, which may be a product or quotient such as `91.188/2`."""
    operands = re.split("([*/])", text)
    number = 1.0
    for operator, operand in zip(("*", *operands[1::2]), operands[::2], strict=True):
        operand = operand.strip()
        scale = SI_PREFIXES.get(operand[-1:])
        factor = float(convert_numbers(operand[:-1] if scale else operand)) * (scale or 1)
        number = number * factor if operator == "*" else number / factor
    if not math.isfinite(number):
        raise ValueError(f"{text!r} is not finite")
    return number

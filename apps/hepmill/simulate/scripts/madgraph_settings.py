"""Apply a study's settings to MadGraph's run and parameter cards, and collect the problems.

The build and the check share these rules. An external image may provide Python 3.7.
"""

# MadGraph is importable only when this runs.
# mypy: disable-error-code="import-not-found"

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

# A card with this many settings was written by MadGraph, so its values were not all chosen.
MIN_COMPLETE_SETTING_COUNT = 40
# MadGraph's conversion to SLHA2 reads these blocks, and derives the others from them.
SLHA1_BLOCKS = (
    *("sminputs", "mass", "nmix", "umix", "vmix", "stopmix", "sbotmix", "staumix", "alpha"),
    *("hmix", "msoft", "au", "ad", "ae", "yu", "yd", "ye"),
)
STANDARD_IDS = (*range(1, 7), *range(11, 17), *range(21, 25))  # quarks, leptons, gauge bosons
CONVERTED_CARD = "param_card_baseline.dat"
MAX_LISTED_ENTRIES = 12
CARD_TOLERANCE = 1e-6  # relative; a parameter card has seven digits


class Problem(NamedTuple):
    """A `message` about the `name` of a `kind`: command, setting, parameter or param_card."""

    kind: str
    name: str
    message: str


class Entry(NamedTuple):
    """A line of a parameter card."""

    block: str
    code: tuple[int, ...]

    def __str__(self) -> str:
        return " ".join(map(str, (self.block, *self.code)))

    @property
    def names(self) -> list[str]:
        """Its names by block and id, such as `mass_6`. A width has both of MadGraph's."""
        blocks = ("decay", "width") if self.block == "decay" else (self.block,)
        return ["_".join(map(str, (block, *self.code))) for block in blocks]


class Restriction(NamedTuple):
    """An entry's value is `factor` times that of `source`, or is `factor` if that is None."""

    factor: float
    source: Entry | None


def apply_run_settings(card: Any, settings: dict[str, str]) -> list[Problem]:
    """Set `settings` in the RunCard `card`. Names that MadGraph lacks are for `custom_fcts`."""
    problems = []
    for name, value in settings.items():
        try:
            if name in card:
                card.set(name, value, user=True, raiseerror=True)
            elif settings.get("custom_fcts") and hasattr(card, "add_unknown_entry"):
                card.add_unknown_entry(name, value)
            else:
                message = f"this version of MadGraph has no run-card setting {name}. Remove it"
                problems.append(Problem("setting", name, message))
        except Exception as error:
            problems.append(Problem("setting", name, f"{format_error(error)}. Correct {name}"))
    return problems


def find_overridden_settings(
    card: Any, requested: dict[str, Any], defaults: dict[str, Any]
) -> list[Problem]:
    """Return the `requested` values that the validated `card` changes or would ignore.

    MadGraph only logs those. That is accepted for a complete card, and for its own `defaults`.
    """
    values = dict(card)  # a RunCard's `get` takes no default
    if values.get("ickkw") == 1 and not values.get("xqcut", 1) > 0:
        return [Problem("setting", "ickkw", "ickkw = 1 needs xqcut above 0. Set it, or ickkw = 0")]
    if len(requested) >= MIN_COMPLETE_SETTING_COUNT:
        return []
    messages = {
        name: f"MadGraph changes {name} of the run card from {value} to {card[name]}. Remove it"
        for name, value in requested.items()
        if value not in (card[name], defaults.get(name))
    }
    xqcut = values.get("xqcut", 0)
    # Several jet multiplicities enable both. MadGraph would only log that one was then disabled.
    if xqcut > 0 and not card["ickkw"]:
        messages["xqcut"] = "in the run card, set ickkw = 1 with xqcut above 0, or both to 0"
    for name in requested.keys() & {"ptj", "mmjj"}:
        if 0 < xqcut < card[name]:
            messages[name] = f"with matching, MadGraph ignores {name}. Lower it to xqcut"
    return [Problem("setting", name, message) for name, message in messages.items()]


def format_error(error: BaseException) -> str:
    """Return the message of MadGraph's `error` on one line, without colours or a full stop."""
    text = " ".join(re.sub(r"\x1b\[[0-9;]*m", "", str(error)).split())
    return text.rstrip(".") or type(error).__name__


def read_entries(ident_path: Path) -> dict[str, Entry]:
    """Return the free parameters that MadGraph lists in `ident_path`, by lower-case name."""
    rows = [line.lower().split() for line in ident_path.read_text().splitlines()]
    return {
        re.sub("^mdl_", "", name): Entry(block, tuple(map(int, code)))
        for block, *code, name in (row for row in rows if len(row) > 2 and row[0] != "c")
    }


def list_restrictions(rules: Any) -> dict[Entry, Restriction]:
    """Return the entries that the ParamCardRule `rules` fixes, or ties to another."""
    restrictions = {}
    for value, rows in ((0, rules.zero), (1, rules.one)):
        for block, code, _ in rows:
            restrictions[Entry(block, tuple(code))] = Restriction(value, None)
    for factor, rows in ((1, rules.identical), (-1, rules.opposite)):
        for block, code, source_code, _ in rows:
            source = Entry(block, tuple(source_code))
            restrictions[Entry(block, tuple(code))] = Restriction(factor, source)
    return restrictions


def find_parameter(card: Any, entry: Entry) -> Any:
    """Return the Parameter for `entry` in the ParamCard `card`, or None."""
    parameters = card.get(entry.block, ())
    return next((item for item in parameters if tuple(item.lhacode) == entry.code), None)


def convert_spectrum(path: Path, default_card: Any) -> tuple[Path, list[Problem]]:
    """Return a copy of the card `path`, converted if it is in SLHA1 and `default_card` is not."""
    from internal.check_param_card import ParamCard, convert_to_mg5card

    card = ParamCard(str(path))
    converted_path = Path(CONVERTED_CARD).resolve()
    if "usqmix" in default_card and "usqmix" not in card and "stopmix" in card:
        missing_blocks = [block for block in SLHA1_BLOCKS if not card.get(block)]
        try:
            if not missing_blocks:
                convert_to_mg5card(str(path), str(converted_path))
                return converted_path, []
            cause = f"it lacks the blocks {', '.join(missing_blocks).upper()}"
        except Exception as error:
            cause = format_error(error)
        message = (
            f"MadGraph cannot convert this SLHA1 spectrum to SLHA2: {cause}. Use a complete "
            "spectrum, or remove `param_card` and set single values in `parameters`"
        )
        return path, [Problem("param_card", "", message)]
    if "fralpha" in default_card and "fralpha" not in card and "alpha" in card:
        card.mod_param("alpha", [], "fralpha", [1])
    card.write(str(converted_path))
    return converted_path, []


class ParameterEditor:
    """Edits the ParamCard `card` of a model with the free `entries` and the `restrictions`."""

    def __init__(
        self, card: Any, entries: dict[str, Entry], restrictions: dict[Entry, Restriction]
    ) -> None:
        self.card = card
        self.values: dict[Entry, float | str] = {}
        self._entries = entries
        self._restrictions = restrictions
        self._entries_by_name = {
            name: entry for entry in (*restrictions, *entries.values()) for name in entry.names
        }
        self._entries_by_name.update(entries)

    def find_entry(self, name: str) -> Entry | None:
        """Return the entry of the free parameter `name`, or of any `name` by block and id."""
        return self._entries_by_name.get(name.lower())

    def complete_card(self, default_card: Any) -> list[Problem]:
        """Add what the card may omit from `default_card`, and report the other missing inputs."""
        for entry in self._entries.values():
            # A spectrum generator omits these, and MadGraph then takes the model's defaults.
            is_standard = entry.block in ("mass", "decay") and entry.code[0] in STANDARD_IDS
            default = find_parameter(default_card, entry) if is_standard else None
            if default and not find_parameter(self.card, entry):
                self.card.add_param(entry.block, list(entry.code), default.value, default.comment)
        missing_entries = [
            entry
            for entry in self._entries.values()
            # A tree-level process has no loop block, and MadGraph has a default for other ones.
            if entry.block != "loop"
            and find_parameter(default_card, entry)
            and not find_parameter(self.card, entry)
        ]
        if missing_entries:
            names = sorted(
                {
                    str(entry) if entry.block in self.card else f"block {entry.block}"
                    for entry in missing_entries
                }
            )
            listed_names = names[:MAX_LISTED_ENTRIES] + ["..."] * (len(names) > MAX_LISTED_ENTRIES)
            message = (
                f"the parameter card has no {', '.join(listed_names)}. Use a complete card for "
                "this model, or set single values in `parameters`"
            )
            return [Problem("param_card", "", message)]
        for block in default_card:  # Pythia needs the QNUMBERS blocks of new particles
            if block not in self.card:
                self.card.append(default_card[block])
        return []

    def set_values(self, values: dict[str, float | str]) -> list[Problem]:
        """Set `values`, by name or by block and id, and the entries that are tied to them."""
        messages = {}
        names: dict[Entry, str] = {}
        for name, value in values.items():
            entry = self.find_entry(name)
            if entry is None:
                messages[name] = f"the model's restriction fixes {name}, so it cannot be set"
            elif self.values.setdefault(entry, value) != value:
                messages[name] = f"{names[entry]} and {name} both set {entry}. Remove one"
            else:
                names[entry] = name
        for entry, value in self.values.items():
            if entry not in self._restrictions:
                self._write_value(entry, value)
        for entry, restriction in self._restrictions.items():
            if entry not in self.values and restriction.source not in self.values:
                continue
            required_value = self._get_required_value(restriction)
            if not _are_equal(self.values.get(entry, required_value), required_value):
                messages[names[entry]] = self.describe_restriction(names[entry], entry)
            self._write_value(entry, required_value)
        return [Problem("parameter", name, message) for name, message in messages.items()]

    def find_violations(self) -> list[Problem]:
        """Return the card's values that MadGraph would silently replace by the restricted ones."""
        problems = []
        for entry, restriction in self._restrictions.items():
            parameter = find_parameter(self.card, entry)
            if parameter and not _are_equal(parameter.value, self._get_required_value(restriction)):
                message = self.describe_restriction(f"{entry} (here {parameter.value})", entry)
                problems.append(Problem("param_card", str(entry), message))
        return problems

    def describe_restriction(self, name: str, entry: Entry, source_name: str = "") -> str:
        """Return why `name`, at `entry`, cannot be set. `source_name` is what it is tied to."""
        factor, source = self._restrictions[entry]
        alternative = "or import the model with the suffix `-full` or another restriction"
        if source is None:
            return f"the model's restriction fixes {name} at {factor}. Leave it so, {alternative}"
        source_name = source_name or str(source)
        return (
            f"the model's restriction ties {name} to {'-' * (factor < 0)}{source_name}. Set only "
            f"{source_name}, {alternative}"
        )

    def _get_required_value(self, restriction: Restriction) -> float | str:
        if restriction.source is None:
            return restriction.factor
        value = find_parameter(self.card, restriction.source).value
        return value if isinstance(value, str) else restriction.factor * value

    def _write_value(self, entry: Entry, value: float | str) -> None:
        parameter = find_parameter(self.card, entry)
        if parameter:
            parameter.value = value


def _are_equal(first: float | str, second: float | str) -> bool:
    if isinstance(first, str) or isinstance(second, str):  # an automatic width
        return first == second
    return math.isclose(first, second, rel_tol=CARD_TOLERANCE)

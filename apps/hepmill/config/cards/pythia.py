"""Parsing and validation of Pythia's command files."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from hepmill.config.cards.card_files import CardFile
from hepmill.config.cards.includes import IncludeBudget
from hepmill.config.cards.known_keys import load_known_keys
from hepmill.config.collider import ENERGY_TOLERANCE, Beams
from hepmill.config.loading import add_error_context, read_text
from hepmill.errors import InputError, suggest_name

# These steer a main program, such as MadGraph's interface, whose tasks hepmill takes over.
IGNORED_SETTING = re.compile(
    r"(main|random|hepmcoutput|syscalc|lhefinputs):.*|beams:(frametype|lhef|lhefheader)"
    r"|check:abortifveto|jetmatching:(doveto|dofxfx)|merging:(applyveto|includeweightinxsection)"
)
# With these values, MadGraph derives the setting from the run card and the process.
PLACEHOLDER_PATTERNS = {
    **dict.fromkeys(
        ("jetmatching:qcut", "jetmatching:njetmax", "merging:tms", "merging:njetmax"),
        r"-1(\.0*)?([eE][-+]?0+)?",
    ),
    "merging:process": "<set_by_user>",
}
UNSUPPORTED_MERGING_FLAG = re.compile(r"merging:do(umeps|unlops|nl3|cutbased|user|mg|xsection).*")
PYTHIA_6_SETTING = re.compile(r"[a-z]{4}\([\d,]+\)")
SUBRUN_SETTING = "main:subrun"
COLLISION_ENERGY_SETTING = "beams:ecm"
TRUE_VALUES = ("on", "true", "yes", "ok", "1")
FALSE_VALUES = ("off", "false", "no", "0")
# Flags that enable an internal process, such as `Top:gg2ttbar`, `SUSY:all` or `SoftQCD:elastic`.
PROCESS_FLAG = re.compile(
    r"(?!(\w+level|\w+shower|\w+filter|pdf|phasespace|rescattering|stringpt|zprime):).*:"
    r"(all(?!ow).*|[a-z]+2[a-z].*|.*elastic|.*diffractive.*|3parton|hard[bc]+bar|dijets|monojet)"
)
PARTICLE_PROPERTY = re.compile(r"-?\d+:(\d+:)?(?P<name>[a-z0-9:]+)")
NUMERIC_PROPERTY_NAMES = ("m0", "mwidth", "mmin", "mmax", "tau0", "bratio")
# Those of `ParticleData::readString`, for a particle or for one of its decay channels.
PARTICLE_PROPERTY_NAMES = (
    *NUMERIC_PROPERTY_NAMES,
    *("name", "antiname", "names", "spintype", "chargetype", "coltype", "varwidth", "isresonance"),
    *("maydecay", "taucalc", "doexternaldecay", "isvisible", "doforcewidth", "all", "new"),
    *("onmode", "rescalebr", "onechannel", "addchannel", "memode", "products"),
    *(
        f"{action}if{quantifier}"
        for action in ("off", "on", "onpos", "onneg")
        for quantifier in ("any", "all", "match")
    ),
)
STATEMENT = re.compile(
    r"(?P<name>[^\s=]*?)(?:\s*(?P<operator>\+?=)\s*|\s+|$)(?P<value>.*)", re.DOTALL
)
# By Pythia's name for the type of a setting.
NUMBER_PATTERNS = {
    "mode": r"[-+]?[0-9]+(\.0*)?",
    "parm": r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?",
}
FILE_SETTING = re.compile(
    r"(?P<prefix>(?:slha:file|alpgen:file|dire:mg5card"
    r"|\S+(?:initfile|nucleusfile)) = |pdf:\w+ = (?:lhagrid1:|(?=\S*/)))"
    r"(?!(?:void|none)$)(?P<name>.+)",
    re.IGNORECASE,
)
# Pythia reads one word of a flag or number. A further number, as in `13 000`, is no comment.
TRAILING_COMMENT = re.compile(r" [^\d].*")
INCLUDE_PREFIX = "include = "
MAX_ERRORS = 50


@dataclass(frozen=True)
class ShowerCard:
    """Normalised settings, without comments, and the files that they name."""

    lines: tuple[str, ...] = ()
    data_files: tuple[CardFile, ...] = ()
    included_files: tuple[CardFile, ...] = ()

    def __add__(self, other: Self) -> Self:
        """Return the card in which `other` follows this one."""
        return type(self)(
            self.lines + other.lines,
            self.data_files + other.data_files,
            self.included_files + other.included_files,
        )


def parse_shower_card(
    text: str, source: object, directories: Sequence[Path] = (), *, has_process: bool = False
) -> ShowerCard:
    """Parse the command file `text`, looking up the files that it names in `directories`.

    `source` is its file or study key, for the error message, which lists every invalid line. With
    `has_process`, the card must switch on one of Pythia's own processes; otherwise it must not.
    """
    parser = _ShowerCardParser(tuple(directories), has_process)
    parser.parse_text(text, source, depth=0)
    if parser.errors:
        raise InputError("\n".join(parser.errors))
    if has_process and not any(map(_enables_process, parser.lines)):
        raise InputError(f"{source}: switches on no process. Add one, such as `HardQCD:all = on`.")
    return ShowerCard(tuple(parser.lines), tuple(parser.data_files), tuple(parser.included_files))


def parse_process_settings(text: str, source: object, directory: Path, beams: Beams) -> ShowerCard:
    """Parse `text`, the value of the study key `source`, and append the energies of `beams`.

    It defines one of Pythia's own processes. The files that it names are in `directory`.
    """
    card = parse_shower_card(text, source, [directory], has_process=True)
    energies_gev = beams.build_pythia_settings()
    for name, _, value in (line.partition(" = ") for line in card.lines):
        expected_gev = energies_gev.get(name)
        if expected_gev and not math.isclose(float(value), expected_gev, rel_tol=ENERGY_TOLERANCE):
            raise InputError(
                f"{source}: {name} is {value}, but [collider] gives {expected_gev:g}. Remove it, "
                "or make the two agree."
            )
    beam_lines = [f"{name} = {value!r}" for name, value in energies_gev.items()]
    frame_line = f"beams:frametype = {1 if beams.is_symmetric else 2}"
    return replace(card, lines=(*card.lines, frame_line, *beam_lines))


class _ShowerCardParser:
    """Accumulates the settings of a command file and of the files that it includes."""

    def __init__(self, directories: tuple[Path, ...], has_process: bool) -> None:
        self.lines: list[str] = []
        self.data_files: list[CardFile] = []
        self.included_files: list[CardFile] = []
        self.errors: list[str] = []
        self._directories = directories
        self._has_process = has_process
        self._budget = IncludeBudget("include")
        self._subrun = "0"

    def parse_text(self, text: str, source: object, depth: int) -> None:
        """Add the settings in `text`, which is read from `source` at the include `depth`."""
        self._budget.record_file(source, text, depth)
        for line_number, statement in _split_statements(text, source):
            location = f"{source}, line {line_number}"
            try:
                included_path = self._add_statement(statement, location)
            except InputError as error:
                self.errors.append(str(error))
                if len(self.errors) >= MAX_ERRORS:
                    return
                continue
            if included_path:
                self.parse_text(read_text(included_path), included_path, depth + 1)

    def _add_statement(self, statement: str, location: str) -> Path | None:
        """Add `statement`, which is at `location`. Return the file that it includes, if any."""
        with add_error_context(location):
            line = self._normalise_setting(statement)
        if line.startswith(INCLUDE_PREFIX):
            name = line.removeprefix(INCLUDE_PREFIX)
            file = CardFile(line, "", name, location, self._directories)
            self.included_files.append(file)
            return file.require_path()
        if match := FILE_SETTING.fullmatch(line):
            self._add_file_setting(
                CardFile(line, match["prefix"], match["name"], location, self._directories)
            )
        elif line:
            self.lines.append(line)
        return None

    def _normalise_setting(self, statement: str) -> str:
        """Validate `statement`. Return it as `lowercase:name = value`, or "" if it is ignored."""
        match = STATEMENT.fullmatch(statement)
        assert match
        name = match["name"].replace("::", ":")
        key = name.lower()
        value = " ".join(match["value"].split())
        first_word = value.partition(" ")[0]
        if key == SUBRUN_SETTING:
            self._subrun = first_word
        is_placeholder = key in PLACEHOLDER_PATTERNS and re.fullmatch(
            PLACEHOLDER_PATTERNS[key], first_word
        )
        is_energy_of_events = key == COLLISION_ENERGY_SETTING and not self._has_process
        if IGNORED_SETTING.fullmatch(key) or is_placeholder or is_energy_of_events:
            return ""
        if self._subrun != "0":
            raise InputError(
                f"{name} is in subrun {self._subrun}, but a sample has only subrun 0. Move it to "
                "the `shower` of the sample that it is for."
            )
        value = _read_value(name, value)
        line = f"{key} {match['operator'] or '='} {value}"
        if _enables_process(line) and not self._has_process:
            raise InputError(
                f"remove {name}. Pythia's internal process would replace the sample's. To generate "
                "it, give a sample `pythia_process`."
            )
        _reject_unsupported_setting(name, value)
        return line

    def _add_file_setting(self, file: CardFile) -> None:
        if not file.path and "initfile" in file.line_prefix:  # Pythia creates this file
            self.lines.append(f"{file.line_prefix}initialisation-{len(self.lines)}")
            return
        is_pythia_pdf_grid = file.line.startswith("pdf:") and not file.path and "/" not in file.name
        if not is_pythia_pdf_grid:
            file.require_path()
            self.data_files.append(file)
        self.lines.append(file.line)


def _split_statements(text: str, source: object) -> Iterator[tuple[int, str]]:
    """Yield each statement in `text` with its line number, by the rules of `Pythia::readFile`."""
    comment_line_number = None  # of the open `/*`
    has_commented_setting = False
    statement = ""
    statement_line_number = 0
    for line_number, line in enumerate(map(str.strip, text.split("\n")), 1):
        starts_setting = line[:1].isalnum()  # Pythia reads any other line as a comment
        if line.startswith("/*"):
            comment_line_number = comment_line_number or line_number
        elif line.startswith("*/"):
            comment_line_number = None
            has_commented_setting = False
        elif comment_line_number:
            has_commented_setting |= starts_setting
        elif statement or starts_setting:
            if not statement:
                statement_line_number = line_number
            statement = f"{statement} {re.split('[#!]', line)[0]}".strip()
            is_particle_property = statement[0].isdigit()
            has_open_list = "{" in statement and "}" not in statement
            if is_particle_property or not has_open_list:
                yield statement_line_number, statement
                statement = ""
    if statement:
        raise InputError(
            f"{source}, line {statement_line_number}: this `{{` is never closed. Add `}}`."
        )
    if has_commented_setting:
        raise InputError(
            f"{source}, line {comment_line_number}: Pythia would ignore all settings after this "
            "`/*`. End the comment with `*/` at the start of a separate line."
        )


def _enables_process(line: str) -> bool:
    """Return whether the normalised `line` switches on one of Pythia's own processes."""
    key, _, value = line.partition(" = ")
    is_flag = load_known_keys()["pythia"].get(key) == ["flag"]
    return is_flag and value.lower() in TRUE_VALUES and bool(PROCESS_FLAG.fullmatch(key))


def _read_value(name: str, value: str) -> str:
    """Validate the setting `name`, and return the part of `value` that Pythia reads."""
    key = name.lower()
    if key == "include":
        return value
    if match := PARTICLE_PROPERTY.fullmatch(key):
        if match["name"] not in PARTICLE_PROPERTY_NAMES:
            hint = suggest_name(match["name"], PARTICLE_PROPERTY_NAMES)
            raise InputError(f"Pythia has no particle property {name!r}. {hint}")
        if match["name"] in NUMERIC_PROPERTY_NAMES:  # Pythia would read other text as 0
            _check_value(name, TRAILING_COMMENT.sub("", value), "parm")
        return value
    if PYTHIA_6_SETTING.fullmatch(key):
        raise InputError(f"{name} is a setting of Pythia 6. Use a card for Pythia 8.")
    known_settings = load_known_keys()["pythia"]
    if key not in known_settings:
        raise InputError(f"Pythia has no setting {name!r}. {suggest_name(name, known_settings)}")
    setting_type, *limits = known_settings[key]
    if setting_type == "flag" or setting_type in NUMBER_PATTERNS:
        value = TRAILING_COMMENT.sub("", value)
    _check_value(name, value, setting_type, *limits)
    return value


def _reject_unsupported_setting(name: str, value: str) -> None:
    """Reject a valid `value` of `name` that needs code which the shower executable lacks."""
    key = name.lower()
    if key == "init:plugins" and "/" in value:
        raise InputError(f"remove {name}. A library cannot be tracked or sent to a worker.")
    if key == "powheg:veto" and float(value):
        raise InputError(f"remove {name}. hepmill starts POWHEG's showers at the event's scale.")
    is_alpgen_matching = key == "jetmatching:scheme" and float(value) != 1
    if is_alpgen_matching or (
        UNSUPPORTED_MERGING_FLAG.fullmatch(key) and value.lower() in TRUE_VALUES
    ):
        raise InputError(
            f"remove {name}. hepmill merges by the scheme that MadGraph's run card selects."
        )


def _check_value(
    name: str, value: str, setting_type: str, minimum: float = -math.inf, maximum: float = math.inf
) -> None:
    """Reject a `value` that Pythia would silently read as off, or clamp to the allowed range."""
    if setting_type == "flag" and value.lower() not in TRUE_VALUES + FALSE_VALUES:
        raise InputError(f"{name} cannot be {value!r}. Write on or off.")
    if setting_type in NUMBER_PATTERNS:
        if not re.fullmatch(NUMBER_PATTERNS[setting_type], value):
            expected = "an integer" if setting_type == "mode" else "a number"
            raise InputError(f"{name} cannot be {value!r}. Write {expected}.")
        # A threshold of 0 asks for the lowest one, and Pythia raises it to that.
        is_lowest_threshold = name.lower().endswith("min") and float(value) == 0
        if not (minimum <= float(value) <= maximum or is_lowest_threshold):
            raise InputError(
                f"{name} cannot be {value}. Use a value from {minimum:g} to {maximum:g}."
            )

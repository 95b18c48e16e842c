"""The commands that change the cards at a `launch`, by the rules of MadGraph's `AskforEditCard`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from hepmill.config.cards.run_card import RESERVED_SETTING, get_run_setting_types
from hepmill.config.collider import BEAM_ENERGY_SETTINGS
from hepmill.config.loading import add_error_context
from hepmill.config.madgraph_input import AUTO_TWO_BODY_WIDTH, AUTO_WIDTH
from hepmill.errors import InputError, suggest_name
from hepmill.importing import shower_cards
from hepmill.importing.launch import DEFAULT_EVENT_COUNT, Launch, Line, Value
from hepmill.importing.parameters import ModelParameters
from hepmill.importing.sources import Kind, Source
from hepmill.importing.values import SCAN, Scan, parse_number, parse_scan

KINDS_BY_CARD_NAME = {
    "run_card": Kind.RUN,
    "param_card": Kind.PARAMETER,
    "pythia8_card": Kind.PYTHIA,
    "shower_card": Kind.NLO_SHOWER,
    "delphes_card": Kind.DELPHES,
    "madspin_card": Kind.MADSPIN,
}
UNUSED_CARD_NAME = re.compile(r"(madanalysis5_\w+|rivet|fo|plot|pgs)_card")
DEFAULT = "default"
TWO_BODY_OPTION = "--body_decay=2"
_PROTON_BEAMS = ["lpp1 1", "lpp2 1", "ebeam1 {}*1000/2", "ebeam2 {}*1000/2"]
_LEPTON_BEAMS = ["lpp1 0", "lpp2 0", "ebeam1 {}/2", "ebeam2 {}/2"]
_SIMPLE_SHOWER_FLAGS = (
    "HadronLevel:all PartonLevel:MPI BeamRemnants:primordialKT PartonLevel:Remnants Check:event "
    "TimeShower:QEDshowerByQ TimeShower:QEDshowerByL SpaceShower:QEDshowerByQ "
    "SpaceShower:QEDshowerByL PartonLevel:FSRinResonances ProcessLevel:resonanceDecays"
)
# The `set` commands that a shortcut stands for, with `{}` for its value.
SHORTCUTS = {
    "ebeam": ["ebeam1 {}", "ebeam2 {}"],
    "lpp": ["lpp1 {}", "lpp2 {}"],
    "lhc": _PROTON_BEAMS,
    "lcc": _PROTON_BEAMS,
    "lep": _LEPTON_BEAMS,
    "ilc": _LEPTON_BEAMS,
    "pp": ["lpp1 1", "lpp2 1"]
    + [
        f"{name}{beam} default" for name in ("nb_proton", "nb_neutron", "mass_ion") for beam in "12"
    ],
    "fixed_scale": ["fixed_fac_scale T", "fixed_ren_scale T"]
    + [f"{name} {{}}" for name in ("scale", "dsqrt_q2fact1", "dsqrt_q2fact2")],
    "no_parton_cut": ["run_card nocut T"],
    "mpi": ["PartonLevel:MPI {}"],
    "simplepy8": [f"{name} off" for name in _SIMPLE_SHOWER_FLAGS.split()],
}
CUT_SETTING = re.compile(
    r"(?!.*(4pdg|onium|reco|gamma))(cut_decays|dsqrt_shat|misset(max)?|x?pt.*|e[jbal](max)?|x?eta.*"
    r"|dr.*|mm.*|mll.*|i?ht.*|cutuse|deltaeta|ktdurham|dparameter|xqcut|(e_m..|mxx_min)_pdg)"
)
# The cuts that some default run card enables.
DEFAULT_CUT = re.compile(r"pt[jal]|eta[jal]|dr(jj|ll|aa|aj|jl|al)|xqcut|mll_sf")
# The decays of the card that MadGraph starts from when MadSpin is switched on.
DEFAULT_DECAYS = (
    "t > w+ b, w+ > all all",
    "t~ > w- b~, w- > all all",
    *(f"{boson} > all all" for boson in ("w+", "w-", "z")),
)
EDIT_OPTION = re.compile(r"""--(?P<name>\w+)(?:=(?P<quote>["'])(?P<pattern>.*?)(?P=quote))?\s*""")
SLHA_SCAN = re.compile(rf"(?P<entry>\s*(?:decay\s+)?[-\d\s]*?)(?P<scan>{SCAN.pattern})", re.I)


def iterate_run_card(card: Source) -> Iterator[tuple[int, str, str]]:
    """Yield the line number, the lower-case name and the value of each setting in `card`."""
    for line_number, line in enumerate(card.text.split("\n"), 1):
        value, separator, name = re.split("[#!]", line)[0].rpartition("=")
        if separator:
            yield line_number, name.strip().lower(), value.strip()


class CardEditor:
    """Applies the command at `location` to `launch`, and adds what it drops to `notes`."""

    def __init__(self, launch: Launch, location: str, notes: list[str]) -> None:
        self._launch = launch
        self._location = location
        self._notes = notes
        self._setting_types = get_run_setting_types(launch.order)
        self._model = ModelParameters(launch.process_card)

    def replace_card(self, kind: Kind, card: Source | None) -> None:
        """Make `card`, or else the default, the card of `kind`. This undoes earlier changes."""
        launch = self._launch
        changes = {
            Kind.RUN: launch.run_settings,
            Kind.PARAMETER: launch.parameters,
            Kind.PYTHIA: launch.shower_lines,
        }.get(kind)
        if changes:
            assert isinstance(changes, dict | list)
            self._add_note(f"as in MadGraph, this {kind} replaces the values that were set before")
            changes.clear()
        launch.cards.pop(kind, None)
        if kind is Kind.DELPHES:
            launch.stock_detector = ""
        elif kind is Kind.RUN:
            launch.event_count = DEFAULT_EVENT_COUNT
            card = card and self._extract_run_settings(card)
        elif kind is Kind.PARAMETER:
            card = card and self._extract_scans(card)
        if card:
            launch.cards[kind] = card
            # MadGraph runs these two programs whenever their cards exist.
            launch.uses_madspin |= kind is Kind.MADSPIN
            launch.uses_reweighting |= kind is Kind.REWEIGHT

    def set_value(self, text: str) -> None:
        """Apply the command `set TEXT`."""
        match = re.fullmatch(r"(?:(\w+_card)(?:\.dat)?\s+)?([^\s=]+)\s*=?\s*(.*)", text, re.I)
        if not match:
            raise InputError(f"`set {text}` needs a name and a value. Add them.")
        card_name = (match[1] or "").lower()
        name = match[2].lower()
        value = match[3]
        kind = KINDS_BY_CARD_NAME.get(card_name)
        if UNUSED_CARD_NAME.fullmatch(card_name):
            self._add_note(f"dropped `set {text}`, since hepmill does not run that program")
        elif kind and name == DEFAULT:
            self.replace_card(kind, None)
        elif kind is Kind.DELPHES and name in ("atlas", "cms"):
            self.replace_card(kind, None)
            self._launch.stock_detector = f"delphes_card_{name.upper()}.tcl"
        elif not card_name and name == "nodecay":
            self.edit_card('madspin_card --comment_line="decay"')
        elif not card_name and name == "spinmode":
            self.set_spin_mode(value)
        elif not card_name and name in SHORTCUTS and (value or "{}" not in SHORTCUTS[name][-1]):
            self._expand_shortcut(name, value)
        elif not value:
            raise InputError(f"`set {text}` is not supported, or lacks a value. Correct it.")
        elif (card_name and not kind) or not self._set_card_value(kind, match[2], value):
            known_names = [*self._setting_types, *self._model.names, *SHORTCUTS]
            raise InputError(
                f"`set {text}`: no card has the setting {name!r}, so MadGraph would ignore the "
                f"line. {suggest_name(name, known_names)}"
            )

    def set_spin_mode(self, mode: str) -> None:
        """Set MadSpin's `spinmode` to `mode`."""
        lines = [line for line in self._get_madspin_lines() if "spinmode" not in line.split()[:2]]
        self._set_card_lines(Kind.MADSPIN, [f"set spinmode {mode.lower()}", *lines])

    def set_decay(self, text: str) -> None:
        """Apply `decay TEXT`, which replaces the particle's decays unless it has `--add`."""
        decay, add_count = re.subn(r"\s*--?add\b", "", text)
        particle, separator, _ = decay.partition(">")
        if not separator:
            raise InputError(f"`decay {text}` is not a decay. Write one like `decay t > w+ b`.")
        if not self._launch.uses_madspin:
            self._add_note(f"dropped `decay {text}`, as MadGraph does without `madspin=ON`")
            return
        lines = self._get_madspin_lines()
        if not add_count:
            pattern = re.compile(rf"\s*decay\s+{re.escape(particle.strip())}\s*>", re.IGNORECASE)
            lines = [line for line in lines if not pattern.match(line)]
        index = _find_line(lines, "launch")
        lines.insert(len(lines) if index is None else index, f"decay {decay.strip()}")
        self._set_card_lines(Kind.MADSPIN, lines)

    def enable_madspin(self) -> None:
        """Switch MadSpin on, with MadGraph's default card if there is none."""
        self._launch.uses_madspin = True
        self._set_card_lines(Kind.MADSPIN, self._get_madspin_lines())

    def edit_card(self, text: str) -> None:
        """Apply `add TEXT` or `edit TEXT`, where TEXT is a card's name, options and a line."""
        card_name, _, new_line = text.partition(" ")
        stem = card_name.lower().removesuffix(".dat").removesuffix("_card")
        kind = KINDS_BY_CARD_NAME.get(f"{stem}_card")
        options = {}
        while match := EDIT_OPTION.match(new_line):
            options[match["name"]] = match["pattern"] or ""
            new_line = new_line[match.end() :]
        card = self._launch.cards.get(kind) if kind else None
        if kind is Kind.PYTHIA and not options:
            self._launch.shower_lines.append(Line(new_line, self._location))
        elif kind is Kind.RUN and not options and "=" in new_line:
            value, _, name = new_line.partition("!")[0].rpartition("=")
            self.set_value(f"run_card {name.strip()} {value.strip()}")
        elif kind is Kind.MADSPIN:
            self._set_card_lines(kind, _edit_lines(self._get_madspin_lines(), options, new_line))
        elif card and kind in (Kind.PYTHIA, Kind.DELPHES, Kind.PARAMETER):
            self._set_card_lines(kind, _edit_lines(card.text.split("\n"), options, new_line))
        else:
            raise InputError(
                f"hepmill cannot edit MadGraph's {card_name} in this way. Pass the finished card."
            )

    def compute_widths(self, arguments: list[str]) -> None:
        """Apply `compute_widths ARGUMENTS`, which makes the widths of those particles automatic."""
        options = [argument for argument in arguments if argument.startswith("--")]
        if options not in ([], [TWO_BODY_OPTION]):
            raise InputError(f"`compute_widths` takes only {TWO_BODY_OPTION}. Remove the others.")
        for particle in arguments:
            for key in self._model.find_widths(particle.lower()) if particle not in options else ():
                self._assign_parameter(key, AUTO_TWO_BODY_WIDTH if options else AUTO_WIDTH)

    def _add_note(self, text: str) -> None:
        self._notes.append(f"{self._location}: {text}.")

    def _expand_shortcut(self, name: str, value: str) -> None:
        scan = parse_scan(value)
        if scan and not scan.group:  # the settings of one shortcut vary together
            value = f"scan{10**6 + list(SHORTCUTS).index(name)}:{list(scan.values)}"
        for command in SHORTCUTS[name]:
            self.set_value(command.format(value))

    def _set_card_value(self, kind: Kind | None, spelling: str, value: str) -> bool:
        """Set `spelling` in the card of `kind`, or else in the first that has it, if any does."""
        name = spelling.lower()
        is_reserved = RESERVED_SETTING.fullmatch(name)
        if kind in (None, Kind.RUN) and (name in self._setting_types or is_reserved):
            self._set_run_setting(name, value)
        elif kind is Kind.RUN and name in ("nocut", "no_cut"):
            self._remove_cuts()
        elif kind in (None, Kind.PARAMETER) and self._set_block_entry(name, value):
            pass
        elif kind in (None, Kind.PARAMETER) and name in self._model.names:
            self._set_parameters(self._model.find_by_name(name), value)
        elif kind in (None, Kind.NLO_SHOWER) and shower_cards.is_nlo_shower_setting(name):
            settings = shower_cards.translate_nlo_setting(name, value)
            if settings is None:
                self._add_note(f"dropped the shower card's {name}")
            self._launch.shower_lines += [Line(text, self._location) for text in settings or ()]
        elif kind is Kind.PYTHIA or (kind is None and ":" in name):
            if value == DEFAULT:
                raise InputError(f"`{DEFAULT}` is not supported for {spelling}. Give the value.")
            self._launch.shower_lines.append(Line(f"{spelling} = {value}", self._location))
        else:
            return False
        return True

    def _set_run_setting(self, name: str, text: str) -> None:
        launch = self._launch
        if name == "nevents":
            launch.event_count = DEFAULT_EVENT_COUNT if text == DEFAULT else self._parse_count(text)
        elif name == "parton_shower":
            if text.strip("'\"").upper() != "PYTHIA8":
                self._add_note(f"Pythia 8 replaces {text}, with its own MC@NLO counterterms")
            launch.run_settings[name] = "PYTHIA8"
        elif RESERVED_SETTING.fullmatch(name) and (name, text) != ("event_norm", "bias"):
            self._add_note(f"dropped {name} = {text}")
        elif text == DEFAULT:
            launch.run_settings.pop(name, None)
            if card := launch.cards.get(Kind.RUN):
                line_numbers = {row[0] for row in iterate_run_card(card) if row[1] == name}
                launch.cards[Kind.RUN] = _disable_lines(card, line_numbers)
        elif self._setting_types.get(name) in ("float", "int"):
            launch.run_settings[name] = parse_scan(text) or parse_number(text)
        else:
            launch.run_settings[name] = text

    def _parse_count(self, text: str) -> int:
        if re.fullmatch(r"[A-Za-z_$%{<@].*", text):  # the placeholder of a template
            self._add_note(f"nevents = {text} is no number, so it is {DEFAULT_EVENT_COUNT:,}")
            return DEFAULT_EVENT_COUNT
        return max(round(parse_number(text)), 0) or DEFAULT_EVENT_COUNT

    def _remove_cuts(self) -> None:
        """Give every active cut the value that MadGraph's `remove_all_cut` does."""
        card = self._launch.cards.get(Kind.RUN)
        active_names = {
            *self._launch.run_settings,
            *filter(DEFAULT_CUT.fullmatch, self._setting_types),
        }
        active_names.update(name for _, name, _ in (iterate_run_card(card) if card else ()))
        for name, type_name in self._setting_types.items():
            if name in active_names and CUT_SETTING.fullmatch(name):
                is_upper_limit = "min" not in name and ("max" in name or "eta" in name)
                values = {"dict": "{}", "bool": "False"}
                self._set_run_setting(name, values.get(type_name, "-1" if is_upper_limit else "0"))

    def _set_block_entry(self, block: str, text: str) -> bool:
        """Apply `set BLOCK TEXT`, if `text` is an id, a name or `all`, and then a value."""
        match = re.fullmatch(r"((?:-?\d+\s+)+?|[a-z]\w*\s+)=?\s*(scan.*|\S+)", text, re.IGNORECASE)
        if not match or ":" in block or SCAN.fullmatch(text):
            return False
        block = "decay" if block == "width" else block
        entry = match[1].lower().split()
        if entry[0].isdigit():
            keys = [self._model.find_by_id(block, entry)]
        elif entry[0].startswith("-"):
            self._add_note(f"dropped `set {block} {text}`, as MadGraph does for a negative id")
            keys = []
        elif entry == ["all"]:
            keys = self._model.list_block(block)
        else:
            keys = self._model.find_by_name(entry[0])
        self._set_parameters(keys, match[2])
        return True

    def _set_parameters(self, keys: list[str], text: str) -> None:
        for key in keys:
            if text.lower() == DEFAULT:
                self._assign_parameter(key, self._model.get_default(key))
            elif text.lower() == AUTO_WIDTH:
                self._assign_parameter(key, AUTO_WIDTH)
            else:
                self._assign_parameter(key, parse_scan(text) or parse_number(text))

    def _assign_parameter(self, key: str, value: Value) -> None:
        """Set the parameter `key` to `value`, under the key by which it was first set."""
        parameters = self._launch.parameters
        parameters[next(filter(parameters.__contains__, self._model.list_aliases(key)), key)] = (
            value
        )

    def _extract_run_settings(self, card: Source) -> Source:
        """Move the settings that are study keys out of `card`, and disable what MadGraph skips."""
        rows = {name: (line_number, value) for line_number, name, value in iterate_run_card(card)}
        kept_line_numbers = set()
        dropped_names = []
        for name, (line_number, value) in rows.items():
            if name in (*BEAM_ENERGY_SETTINGS, "nevents", "parton_shower") or SCAN.fullmatch(value):
                location = card.format_location(line_number)
                with add_error_context(location):
                    CardEditor(self._launch, location, self._notes)._set_run_setting(name, value)
                continue
            kept_line_numbers.add(line_number)
            if RESERVED_SETTING.fullmatch(name):
                dropped_names.append(name)
        if dropped_names:
            self._notes.append(f"{card.path}: dropped {', '.join(dropped_names)}.")
        return _disable_lines(card, set(range(1, card.text.count("\n") + 2)) - kept_line_numbers)

    def _extract_scans(self, card: Source) -> Source:
        """Move the scans of the parameter `card` into the parameters, and leave the first value."""
        lines = card.text.split("\n")
        block = ""
        for index, line in enumerate(lines):
            text, separator, comment = line.partition("#")
            tokens = text.lower().split()
            if tokens[:1] == ["block"]:
                block = tokens[-1] if len(tokens) < 2 else tokens[1]
            elif match := SLHA_SCAN.fullmatch(text):
                entry = match["entry"].lower().split()
                with add_error_context(card.format_location(index + 1)):
                    scan = parse_scan(match["scan"])
                    entry_block, *code = entry if "decay" in entry else (block, *entry)
                    key = self._model.find_by_id(entry_block, code)
                assert isinstance(scan, Scan)
                self._launch.parameters[key] = scan
                lines[index] = f"{match['entry']}{scan.values[0]:.10e} {separator}{comment}"
        return replace(card, text="\n".join(lines))

    def _get_madspin_lines(self) -> list[str]:
        if card := self._launch.cards.get(Kind.MADSPIN):
            return card.text.split("\n")
        return [*(f"decay {decay}" for decay in DEFAULT_DECAYS), "launch", ""]

    def _set_card_lines(self, kind: Kind, lines: list[str]) -> None:
        card = self._launch.cards.get(kind) or Source("", Path(kind))
        self._launch.cards[kind] = replace(card, text="\n".join(lines))


def _disable_lines(card: Source, line_numbers: set[int]) -> Source:
    """Return `card` with a `#` before those of `line_numbers` that are not comments already."""
    lines = [
        f"#{line}" if number in line_numbers and re.match(r"\s*[^\s#!]", line) else line
        for number, line in enumerate(card.text.split("\n"), 1)
    ]
    return replace(card, text="\n".join(lines))


def _find_line(lines: list[str], pattern: str) -> int | None:
    """Return the index of the first of `lines` that starts with the regex `pattern`."""
    try:
        matches = (index for index, line in enumerate(lines) if re.match(rf"\s*{pattern}", line))
        return next(matches, None)
    except re.PatternError as error:
        raise InputError(f"{pattern!r} is not a regular expression: {error}. Correct it.") from None


def _edit_lines(lines: list[str], options: dict[str, str], new_line: str) -> list[str]:
    """Return `lines` with `new_line` at the position that the `options` of `add` select."""
    if not options:
        return [*lines, new_line]
    if "clean" in options:
        return [new_line]
    if pattern := options.get("comment_line"):
        return [line if _find_line([line], pattern) is None else f"#{line}" for line in lines]
    for name, pattern in options.items():
        index = _find_line(lines, "(?!#)" if pattern == "banner" else pattern)
        if name == "after_line" and pattern != "banner":
            index = len(lines) if index is None else index + 1
        if index is not None and name in ("replace_line", "before_line", "after_line"):
            return [*lines[:index], new_line, *lines[index + (name == "replace_line") :]]
    raise InputError(
        f"no line of the card matches --{' --'.join(options)}. Pass the finished card."
    )

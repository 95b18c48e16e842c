"""An interpreter of MadGraph's scripts, which records the state of each `launch`."""

import itertools
import re
from enum import Enum, auto
from pathlib import Path

from hepmill.config.cards import madgraph
from hepmill.config.loading import add_error_context
from hepmill.errors import InputError
from hepmill.generation.madgraph_query import query_default_madgraph
from hepmill.importing import sources
from hepmill.importing.card_editor import KINDS_BY_CARD_NAME, CardEditor
from hepmill.importing.files import MAX_INCLUDE_DEPTH, StudyFiles, find_stock_card
from hepmill.importing.launch import Launch, Line
from hepmill.importing.sources import Kind, Source
from hepmill.importing.switches import apply_switch

PROCESS_LABEL = "the imported process"
MACHINE_OPTION = re.compile(
    r".*_(path|compiler(_py\d)?|viewer|editor|browser|opening)|(lhapdf|cluster_|notification_).*"
    "|crash_on_error|low_mem_.*|run_mode|nb_core|timeout|stdout_level|auto_(update|convert_model)"
    "|fastjet|ninja|collier|golem|samurai|emela|output_dependencies"
)
PROCESS_OPTION = re.compile(
    "loop_.*|nlo_.*|include_lepton_.*|max_.*_channel|acknowledged_.*|ewscheme"
)
# These inspect, install or save something, and do not change the events.
IGNORED_COMMANDS = (
    *("check", "convert", "display", "help", "history", "install", "open", "print_results"),
    *("save", "tutorial", "plot", "madanalysis5_parton", "madanalysis5_hadron", "remove"),
)
IGNORED_SHELL_COMMAND = re.compile(r"(!|shell\s)\s*(date|echo|ls|mkdir|pwd|rm|g(un)?zip)\b[^>|&`]*")
OUTPUT_FORMAT = re.compile("-.*|madevent|standalone.*|madweight|matchbox.*|pythia8")
LAUNCH_COMMANDS = ("launch", "generate_events", "multi_run")
NLO_MODES = ("lo", "nlo", "amc@lo", "amc@nlo")


class _Prompt(Enum):
    """The question that the next line answers."""

    NONE = auto()
    SWITCHES = auto()
    CARDS = auto()


class ScriptInterpreter:
    """Follows scripts that start from `cards`. It copies models to `files`, and extends `notes`."""

    def __init__(self, cards: dict[Kind, Source], files: StudyFiles, notes: list[str]) -> None:
        self._cards = cards
        self._files = files
        self._notes = notes
        self._process_lines: list[Line] = []
        self._referrers: dict[Line, Path] = {}  # the script of each `import model`
        self._outputs: dict[str, Launch] = {}
        self._current: Launch | None = None
        self._is_process_changed = False  # since the last `output`
        self._is_launched = False  # whether `_current` is still to be recorded
        self._has_missing_model = False  # whether the last one is left to the model database
        self._is_interactive = False  # whether this is the shell that `launch -i` opens
        self._prompt = _Prompt.NONE
        self._launches: list[Launch] = []
        self._ignored_commands: dict[Path, list[str]] = {}

    def run_script(self, script: Source, depth: int = 0) -> None:
        """Apply the commands of `script`, which is included at `depth`."""
        if depth > MAX_INCLUDE_DEPTH:
            raise InputError(f"{script.path}: includes itself. Remove that line.")
        self._files.source_paths.add(script.path)
        for command in madgraph.split_commands(script.text):
            line = Line(command.text, script.format_location(command.line_number))
            if command.tokens[0] in ("quit", "exit") and self._prompt is _Prompt.NONE:
                self._is_interactive = False
                continue
            try:
                self._run_command(line, script.path, depth)
            except InputError as error:
                message = self._files.restore_locations(str(error))
                is_located = re.match(r"[^\n]*?, line \d+: ", message)
                raise InputError(message if is_located else f"{line.location}: {message}") from None

    def finish(self) -> list[Launch]:
        """Return all launches. A script without any counts as launching its last process."""
        if not (self._launches or self._is_launched):
            self._get_current(allow_stale=False)
            self._is_launched = True
        self._record_launch()
        launched_lines = {launch.process_lines for launch in self._launches}
        self._notes += [
            f"{output.location}: dropped this output, which is not launched."
            for output in self._outputs.values()
            if output.process_lines not in launched_lines
        ]
        if self._is_process_changed:
            self._notes.append(f"{self._process_lines[-1].location}: dropped; no `output` follows.")
        for path, commands in self._ignored_commands.items():
            self._notes.append(f"{path}: dropped {', '.join(dict.fromkeys(commands))}.")
        return self._launches

    def _run_command(self, line: Line, script_path: Path, depth: int) -> None:
        # As in MadGraph, a command's name ends at the first other character: `launch--name=x`.
        name = re.split(r"\W", line.text)[0]
        text = line.text.removeprefix(name).strip()
        match [name, *text.split()]:
            case ["done" | "0" | "quit" | "exit"]:
                is_first_answer = self._prompt is _Prompt.SWITCHES
                self._prompt = _Prompt.CARDS if is_first_answer else _Prompt.NONE
            case ["import", "command", *_]:
                path = self._require_file(text.removeprefix("command").strip(), script_path)
                self.run_script(sources.read_source(path), depth + 1)
            case (
                ["import" | "add", "model", _, *_]
                | ["define" | "generate", _, *_]
                | ["add", "process", *_]
            ):
                self._add_process_line(line, script_path)
            case ["output", *arguments]:
                self._create_output(line.location, arguments)
            case [command, *arguments] if command in LAUNCH_COMMANDS:
                self._start_launch(line, command, arguments, script_path)
            case ["edit_cards", *_]:
                self._record_launch()
                self._prompt = _Prompt.CARDS
            case ["set", *_]:
                self._set_value(line, text, script_path)
            case ["decay", *_]:
                self._open_editor(line).set_decay(text)
            case ["add" | "edit", *_]:
                self._open_editor(line).edit_card(text)
            case ["compute_widths", *arguments]:
                self._open_editor(line).compute_widths(arguments)
            case ["update", subject, *_] if subject != "to_slha1":
                self._open_editor(line)  # hepmill completes and converts the cards itself
            case [command, *_] if command in IGNORED_COMMANDS and "/" not in line.text.split()[0]:
                self._ignored_commands.setdefault(script_path, []).append(f"`{command}`")
            case _ if IGNORED_SHELL_COMMAND.fullmatch(line.text):
                self._ignored_commands.setdefault(script_path, []).append(f"`{line.text}`")
            case _:
                self._answer_prompt(line, script_path)

    def _add_process_line(self, line: Line, script_path: Path) -> None:
        self._record_launch()
        if line.text.startswith(("generate", "import")):  # both discard the earlier processes
            discarded = list(filter(_is_process, self._process_lines))
            if discarded and self._is_process_changed:
                self._notes.append(
                    f"{line.location}: as in MadGraph, this discards `{discarded[0].text}`."
                )
            self._process_lines = [old for old in self._process_lines if old not in discarded]
            self._is_process_changed = False
        self._is_process_changed |= _is_process(line)
        self._process_lines.append(line)
        self._referrers[line] = script_path

    def _set_value(self, line: Line, text: str, script_path: Path) -> None:
        name = re.split(r"[\s=]", text)[0].lower()
        if MACHINE_OPTION.fullmatch(name):
            self._ignored_commands.setdefault(script_path, []).append(f"`set {name}`")
        elif name in madgraph.PHYSICS_OPTIONS or PROCESS_OPTION.fullmatch(name):
            self._process_lines.append(line)
        elif name in KINDS_BY_CARD_NAME and re.fullmatch(r"\S+ \S*/\S+", text):
            self._load_card(line._replace(text=text.split()[1]), script_path)
        else:
            self._open_editor(line).set_value(text)

    def _create_output(self, location: str, arguments: list[str]) -> Launch:
        self._record_launch()
        if not any(map(_is_process, self._process_lines)):
            raise InputError(
                "there is no process. Pass a script or process card with a `generate` line, a "
                "banner, or a process directory."
            )
        lines = self._resolve_models(self._process_lines)
        self._files.register_lines(PROCESS_LABEL, lines)
        text = "\n".join(line.text for line in lines)
        try:
            process_card = madgraph.parse_process_card(text, PROCESS_LABEL, self._files.directory)
        except InputError as error:
            if self._has_missing_model:
                raise InputError(f"{error} To import a copy, pass --model-path.") from None
            raise
        launch = Launch(location, lines, process_card, _determine_order(process_card))
        self._load_cards(launch, self._cards, location)
        names = [Path(name).name for name in arguments if not OUTPUT_FORMAT.fullmatch(name)]
        output_name = names[0] if names else location
        self._outputs.pop(output_name, None)  # the latest output comes last
        self._outputs[output_name] = self._current = launch
        self._is_process_changed = False
        return launch

    def _resolve_models(self, lines: list[Line]) -> tuple[Line, ...]:
        """Return `lines` with the study's copy of each model."""
        import_lines = [line for line in lines if line.text.split()[1:2] == ["model"]]
        resolved_lines = []
        for line in lines:
            if line not in import_lines:
                resolved_lines.append(line)
                continue
            verb, _, *arguments = line.text.split()
            options = [argument for argument in arguments if argument.startswith("-")]
            target = " ".join(name for name in arguments if name not in options).strip("'\"")
            is_last = line == import_lines[-1] or import_lines[-1].text.startswith("add")
            if not is_last and target == madgraph.DEFAULT_MODEL:
                resolved_lines.append(line)
                continue
            model = self._files.finder.find_model(target, self._referrers[line])
            if (
                not model
                and is_last
                and (model := self._files.finder.find_substitute_model(target))
            ):
                self._notes.append(f"{line.location}: {model.path} is taken to be {target}.")
            if model:
                with add_error_context(line.location):
                    target = self._files.add_model(model)
            elif not is_last:
                self._notes.append(f"{line.location}: dropped; a later model replaces {target}.")
                continue
            elif "/" in target.rstrip("/"):
                raise InputError(
                    f"{line.location}: there is no model at {target}. Pass its directory with "
                    "--model-path."
                )
            self._has_missing_model = not model
            text = " ".join([verb, "model", target.rstrip("/"), *options])
            resolved_lines.append(line._replace(text=text))
        return tuple(resolved_lines)

    def _start_launch(
        self, line: Line, command: str, arguments: list[str], script_path: Path
    ) -> None:
        self._record_launch()
        option_values = {
            value for option, value in itertools.pairwise(arguments) if option in ("-n", "--name")
        }
        names = [name for name in arguments if name[0] != "-" and name not in option_values]
        modes = [name for name in names if name.lower() in NLO_MODES]
        names = [name for name in names if name not in modes]
        directory_name = names[0] if names and command == "launch" else ""
        if Path(directory_name).name in self._outputs:
            self._current = self._outputs[Path(directory_name).name]
        elif directory_name and not self._outputs and not self._is_process_changed:
            self._load_process_directory(directory_name, script_path)
        elif len(self._outputs) > 1 and directory_name:
            raise InputError(f"no `output` has the name {directory_name}. Correct it.")
        elif self._outputs and not self._is_interactive:
            self._current = next(reversed(self._outputs.values()))
        launch = self._get_current(allow_stale=bool(self._outputs))
        launch.location = line.location
        for mode in modes:
            apply_switch(launch, line._replace(text=mode), self._notes)
        launch.run_count = 1
        if command == "multi_run" and names and names[0].isdigit():
            launch.run_count = max(int(names[0]), 1)
        if {"-i", "--interactive"} & set(arguments):
            self._is_interactive = True
        else:
            self._is_launched = True
            self._prompt = _Prompt.SWITCHES

    def _load_process_directory(self, name: str, script_path: Path) -> None:
        """Start from the cards of the existing process directory `name`."""
        directory = self._files.finder.find_directory(name, script_path)
        known_kinds = [*self._cards, Kind.COMMANDS]
        cards = sources.read_directory(directory, known_kinds, self._notes) if directory else {}
        if not directory or Kind.SCRIPT not in cards:
            raise InputError(
                f"the process directory {name} is missing. Pass it, or its process card, too."
            )
        self._files.finder.process_directories.append(directory)
        process_script = cards.pop(Kind.SCRIPT)
        self._cards = cards | self._cards
        self.run_script(process_script, depth=1)

    def _record_launch(self) -> None:
        if self._is_launched and self._current:
            self._launches.append(self._current.copy())
        self._is_launched = False
        self._prompt = _Prompt.NONE

    def _get_current(self, *, allow_stale: bool = True) -> Launch:
        """Return the last output. Without `allow_stale`, create one if the process has changed."""
        if self._current and (allow_stale or not self._is_process_changed):
            return self._current
        location = self._process_lines[-1].location if self._process_lines else ""
        return self._create_output(location, [])

    def _open_editor(self, line: Line) -> CardEditor:
        """Return the editor for `line`, which ends the question about the switches."""
        editor = CardEditor(self._get_current(), line.location, self._notes)
        self._prompt = _Prompt.CARDS
        return editor

    def _answer_prompt(self, line: Line, script_path: Path) -> None:
        """Apply `line`, which is a switch, the number of a card to open, or the path of a card."""
        if line.text.isdigit() and self._prompt is _Prompt.CARDS:
            raise InputError("this opens a card in an editor. Pass the finished card instead.")
        is_asked = self._prompt is not _Prompt.NONE
        if is_asked and apply_switch(self._get_current(), line, self._notes):
            return
        is_path = not line.text.startswith(("!", "shell ")) and re.search(r"[./]", line.text)
        if not (self._current and is_path):
            raise InputError(
                f"`{line.text:.80}` is not a MadGraph command that hepmill can follow. Remove it, "
                "and pass any cards that it changes."
            )
        self._load_card(line, script_path)

    def _load_card(self, line: Line, script_path: Path) -> None:
        """Replace cards with the card or banner whose path is `line`."""
        launch = self._get_current()
        self._prompt = _Prompt.CARDS
        name = re.sub(r"(delphes_card_(ATLAS|CMS))\.dat$", r"\1.tcl", line.text)
        path = self._files.finder.find_file(line.text, script_path)
        if not path and name.endswith(".tcl") and (stock_path := find_stock_card(name)):
            self._notes.append(f"{line.location}: is taken to be Delphes's own {stock_path.name}.")
            path = stock_path
        card = sources.read_source(path or self._require_file(line.text, script_path))
        match kind := sources.detect_kind(card):
            case Kind.BANNER:
                cards = sources.split_banner(card, self._notes)
                cards.pop(Kind.SCRIPT, None)
                self._load_cards(launch, cards, line.location)
            case Kind.RESTRICTION:
                self._load_cards(launch, {Kind.PARAMETER: card}, line.location)
            case Kind.UNUSED:
                self._notes.append(f"{line.location}: dropped; hepmill does not run its program.")
            case None | Kind.SCRIPT | Kind.COMMANDS | Kind.FORTRAN:
                if not launch.uses_reweighting:
                    raise InputError(f"{card.path} is not a card. Correct the path.")
            case _:
                self._load_cards(launch, {kind: card}, line.location)

    def _load_cards(self, launch: Launch, cards: dict[Kind, Source], location: str) -> None:
        for kind, card in cards.items():
            CardEditor(launch, location, self._notes).replace_card(kind, card)

    def _require_file(self, name: str, script_path: Path) -> Path:
        if path := self._files.finder.find_file(name, script_path):
            return path
        raise InputError(f"there is no file {name}. Pass a copy with the same name as a PATH too.")


def _determine_order(process_card: madgraph.ProcessCard) -> madgraph.ProcessOrder:
    answer = query_default_madgraph(process_card) if process_card.may_be_loop_induced else None
    is_loop_induced = answer and answer.is_loop_induced
    return madgraph.ProcessOrder.LOOP_INDUCED if is_loop_induced else process_card.order


def _is_process(line: Line) -> bool:
    return line.text.startswith(("generate", "add process"))

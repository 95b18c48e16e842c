"""Parsing and validation of MadGraph's process cards."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

from hepmill.config.cards import model_database, ufo
from hepmill.config.cards.known_keys import load_known_keys
from hepmill.config.loading import add_error_context, locate_file
from hepmill.errors import InputError, suggest_name
from hepmill.paths import get_data_root

DEFAULT_MODEL = "sm"  # MadGraph starts with this model loaded
LOOP_MODEL = "loop_sm"  # MadGraph replaces `DEFAULT_MODEL` with it for a process with loops
ELECTROWEAK_LOOP_MODEL = "loop_qcd_qed_sm"  # the same for `[QED]`; it is not built in
USER_MODEL_NAME = "model"  # the directory of a user's model among a task's cards
LOOP_SPECIFICATION = re.compile(r"\[\s*(?:(?P<mode>\w+)\s*=)?(?P<couplings>[^\]]*)\]")
# MadGraph's options that change a process.
PHYSICS_OPTIONS = (
    "group_subprocesses",
    "ignore_six_quark_processes",
    "gauge",
    "complex_mass_scheme",
    "zerowidth_tchannel",
    "max_t_for_channel",
    "default_unset_couplings",
)
# These change only an NLO process. A saved card lists them, so their defaults are omitted.
NLO_OPTION_DEFAULTS = {
    "acknowledged_v3.1_syntax": "False",
    "nlo_mixed_expansion": "True",
    "include_lepton_initiated_processes": "False",
}
# A card that MadGraph saved also sets these options, which concern only its machine.
MACHINE_OPTION = re.compile(
    ".*(_path|_compiler|_cards?|_type|_opening|_mode|_core|_update|_level|_model|_output|_channel)"
    "|loop_.*|low_mem_.*|nlo_.*|include_lepton_.*|lhapdf.*|cluster_.*|notification_.*|crash_.*"
    "|timeout|web_browser|eps_viewer|text_editor|f2py_.*|output_dependencies"
    "|fastjet|eMELA|golem|samurai|ninja|collier|pjfry|pineappl|applgrid|amcfast"
)
BOOLEAN_VALUES = {
    **dict.fromkeys(("true", "t", "on", "1"), "True"),
    **dict.fromkeys(("false", "f", "off", "0"), "False"),
}


class ProcessOrder(StrEnum):
    """The kind of calculation that a process asks for. Only `NLO` has its own run card."""

    TREE = "tree-level"
    LOOP_INDUCED = "loop-induced"
    NLO = "NLO"


@dataclass(frozen=True)
class ModelImport:
    """An `import model` command. Only a user's model has a `path`; a built-in has no `files`."""

    name: str
    path: str
    restriction: str
    keep_names: bool  # `--modelname`: the particles do not get MadGraph's default names
    files: dict[str, str]
    names: ufo.ModelNames


@dataclass(frozen=True)
class ProcessCard:
    """`preamble` has the commands before the import of `model`, and `lines` those after it."""

    preamble: list[str | ModelImport]
    model: ModelImport
    lines: list[str]
    # The file and line of each command in `lines` and `preamble`, for error messages.
    locations: dict[str, str] = field(default_factory=dict, compare=False)
    model_location: str = field(default="", compare=False)

    @property
    def process_locations(self) -> dict[str, str]:
        """The file and line of each `generate` and `add process` command."""
        return {line: location for line, location in self.locations.items() if _is_process(line)}

    @property
    def may_be_loop_induced(self) -> bool:
        """Whether MadGraph must decide between NLO and loop-induced, as for `[QCD]`."""
        return any(_get_loop_mode(line) == "all" for line in self.process_locations)

    @property
    def order(self) -> ProcessOrder:
        """The highest order among the processes."""
        orders = {get_process_order(line) for line in self.lines if _is_process(line)}
        return max(orders, key=list(ProcessOrder).index)

    @property
    def model_files(self) -> dict[str, str]:
        """The text of each file of the process's model; empty for a built-in model."""
        return self.model.files

    @property
    def imports(self) -> list[ModelImport]:
        """All model imports, in order."""
        return [*(item for item in self.preamble if isinstance(item, ModelImport)), self.model]


@dataclass(frozen=True)
class Command:
    """The `tokens` of a command of a MadGraph script, which ends on the line `line_number`."""

    line_number: int
    tokens: list[str]

    @property
    def text(self) -> str:
        """The command with single spaces."""
        return " ".join(self.tokens)

    @property
    def option_name(self) -> str:
        """The option that a `set` command assigns, and an empty string for other commands."""
        return self.tokens[1] if self.tokens[0] == "set" and len(self.tokens) > 1 else ""


def parse_process_card(text: str, source: object, study_directory: Path) -> ProcessCard:
    """Validate the commands in `text`, and keep their order, on which labels and options depend.

    A user's model is looked up in `study_directory`. `source` is the card's file or study key, for
    error messages.
    """
    preamble: list[str | ModelImport] = []
    lines: list[str] = []
    locations: dict[str, str] = {}
    imported_model = None
    model_location = str(source)
    has_process = False
    for command in _select_commands(text, source):
        location = f"{source}, line {command.line_number}"
        with add_error_context(location):
            if command.tokens[:2] == ["import", "model"] and not has_process:
                if imported_model:
                    preamble.append(imported_model)
                preamble += lines
                lines = []
                imported_model = _import_model(command.tokens[2:], study_directory)
                model_location = location
            else:
                _check_command(command, has_process=has_process)
                lines.append(command.text)
                locations.setdefault(command.text, location)
        has_process |= _is_process(command.text)
    if not has_process:
        raise InputError(f"{source}: has no process. Add a line such as `generate p p > t t~`.")
    model = imported_model or _import_model([DEFAULT_MODEL], study_directory)
    if loop_model_name := _choose_loop_model(model, lines):
        # MadGraph would load or download it by itself, and write into its installation.
        target = f"{loop_model_name}-{model.restriction}".removesuffix("-")
        with add_error_context(source):
            model = replace(_import_model([target], study_directory), keep_names=model.keep_names)
    return ProcessCard(preamble, model, lines, locations, model_location)


def get_process_order(line: str) -> ProcessOrder:
    """Return the order that the `[...]` of the `generate` or `add process` command `line` sets."""
    mode = _get_loop_mode(line)
    if mode == "tree":
        return ProcessOrder.TREE
    return ProcessOrder.LOOP_INDUCED if mode in ("noborn", "sqrvirt") else ProcessOrder.NLO


def _get_loop_mode(line: str) -> str:
    """Return MadGraph's name for the mode in the `[...]` of `line`, such as `all` or `noborn`."""
    match = LOOP_SPECIFICATION.search(line)
    if not match or not (match["mode"] or match["couplings"].strip()):
        return "tree"
    return match["mode"] or ("LOonly" if match["couplings"].strip() == "LOonly" else "all")


def mark_loop_induced(text: str) -> str:
    """Return the commands `text` with each `[QCD]`, or the like, written as `[noborn=QCD]`."""
    return LOOP_SPECIFICATION.sub(
        lambda match: (
            f"[noborn={match['couplings'].strip()}]"
            if _get_loop_mode(match[0]) == "all"
            else match[0]
        ),
        text,
    )


def _choose_loop_model(model: ModelImport, lines: list[str]) -> str | None:
    """Return the model with which MadGraph replaces `model` for the loops in `lines`, if any."""
    couplings = {
        coupling
        for line in filter(_is_process, lines)
        if _get_loop_mode(line) not in ("tree", "real", "LOonly")
        for match in LOOP_SPECIFICATION.finditer(line)
        for coupling in match["couplings"].split()
    }
    if "QED" in couplings and model.name in (DEFAULT_MODEL, LOOP_MODEL):
        return ELECTROWEAK_LOOP_MODEL
    return LOOP_MODEL if couplings and model.name == DEFAULT_MODEL else None


def split_commands(text: str) -> Iterator[Command]:
    """Yield the commands in `text`, without comments and with continuation lines joined."""
    continued_text = ""
    for line_number, physical_line in enumerate(text.split("\n"), 1):
        line = (continued_text + physical_line).rstrip()
        if not line.endswith("\\"):  # MadGraph joins lines first, so a comment can continue too
            line = line.partition("#")[0].rstrip()
        continued_text = line[:-1] if line.endswith("\\") else ""
        if not continued_text:
            parts = filter(str.strip, line.split(";"))
            yield from (Command(line_number, part.split()) for part in parts)


def _select_commands(text: str, source: object) -> list[Command]:
    """Return the commands in `text` that affect its last `output`, or all if there is none."""
    commands = list(split_commands(text))
    last_output_index = max(
        (index for index, command in enumerate(commands) if command.tokens[0] == "output"),
        default=len(commands),
    )
    process_text = " ".join(command.text for command in commands if _is_process(command.text))
    selected_commands = []
    for index, command in enumerate(commands):
        is_after_output = index > last_output_index
        if is_after_output and _is_process(command.text):
            raise InputError(
                f"{source}, line {command.line_number}: MadGraph omits a process that follows the "
                "last `output`. Move the line up, or remove `output`."
            )
        if command.option_name in PHYSICS_OPTIONS:
            is_ignored = is_after_output
        elif default := NLO_OPTION_DEFAULTS.get(command.option_name):
            assignment = command.tokens[:3]
            is_default = BOOLEAN_VALUES.get(assignment[-1].lower()) == default
            is_ignored = is_after_output or is_default or _get_loop_mode(process_text) == "tree"
            command = Command(command.line_number, [*assignment, "--no_save"])
        else:
            is_machine_option = bool(MACHINE_OPTION.fullmatch(command.option_name))
            is_ignored = is_machine_option or command.tokens[0] in ("output", "display")
        if not is_ignored:
            selected_commands.append(command)
    return selected_commands


def _is_process(line: str) -> bool:
    return line.startswith(("generate", "add process"))


def _import_model(arguments: list[str], study_directory: Path) -> ModelImport:
    """Resolve `import model ARGUMENTS`. A path in `study_directory` shadows a built-in model."""
    keep_names = "--modelname" in arguments or "-modelname" in arguments
    target = " ".join(argument for argument in arguments if not argument.startswith("-"))
    target = target.rstrip("/") or target
    is_built_in_name = target.partition("-")[0] in load_known_keys()["models"]
    if is_built_in_name and not (study_directory / target).exists():
        return _import_built_in_model(target, keep_names=keep_names)
    return _import_user_model(target, study_directory, keep_names=keep_names)


def _import_built_in_model(target: str, *, keep_names: bool) -> ModelImport:
    """Resolve `target`, the name of one of MadGraph's models with an optional `-restriction`."""
    name, _, restriction = target.partition("-")
    model = load_known_keys()["models"][name]
    _check_restriction(name, restriction, model["restrictions"])
    names = ufo.ModelNames(model["parameters"], model["widths"], model["entries"])
    return ModelImport(
        name=name, path="", restriction=restriction, keep_names=keep_names, files={}, names=names
    )


def _import_user_model(target: str, study_directory: Path, *, keep_names: bool) -> ModelImport:
    """Resolve `target`, a UFO model's path or database name, with an optional `-restriction`."""
    path, _, restriction = target.rpartition("-")
    if not path or any((root / target).exists() for root in (study_directory, get_data_root())):
        path = target
        restriction = ""
    is_local = any((root / path).exists() for root in (study_directory, get_data_root()))
    is_database_name = bool(model_database.MODEL_NAME.fullmatch(path)) and not is_local
    if is_database_name:
        model = ufo.read_model(_fetch_model(path, study_directory))
    else:
        model = ufo.read_model(locate_file(path, study_directory))
    _check_restriction(path, restriction, model.restrictions)
    return ModelImport(
        name=USER_MODEL_NAME,
        path="" if is_database_name else path,
        restriction=restriction,
        keep_names=keep_names,
        files=model.files,
        names=model.names,
    )


def _fetch_model(name: str, study_directory: Path) -> Path:
    """Return the archive of the model `name`, which is not built in or in `study_directory`."""
    built_in_names = ", ".join(load_known_keys()["models"])
    cause = f"the model {name!r} is not in {study_directory} or built in ({built_in_names})."
    if name == "mssm":
        raise InputError(f"{cause} MadGraph has replaced it with MSSM_SLHA2. Import that.")
    try:
        return model_database.fetch_model(name)
    except InputError as error:
        raise InputError(f"{cause} {error}") from None


def _check_restriction(model_name: str, restriction: str, available: list[str]) -> None:
    if restriction not in ("", "full", *available):
        hint = suggest_name(restriction, available)
        raise InputError(f"the model {model_name} has no restriction {restriction!r}. {hint}")


def _check_command(command: Command, *, has_process: bool) -> None:
    """Reject a `command` that hepmill cannot pass on. MadGraph validates its arguments."""
    match command.tokens:
        case ["generate", *_] if has_process:
            raise InputError("a second `generate` discards the first. Write `add process`.")
        case ["define", _, *_] | ["generate", _, *_] | ["add", "process", _, *_]:
            pass
        case ["set", option, _, *_] if option in (*PHYSICS_OPTIONS, *NLO_OPTION_DEFAULTS):
            pass
        case _:
            raise InputError(
                f"`{command.text}` is not supported. A process card has `import model` and "
                "`define` lines, then `generate` and `add process`. Cuts go in the sample's `run`, "
                "and masses and couplings in its `parameters`."
            )

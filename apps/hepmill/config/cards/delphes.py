"""Delphes cards: their modules, branches and b-tagging rates, and their reduction for a study."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from hepmill.config.cards import tcl
from hepmill.config.cards.card_files import CardFile
from hepmill.config.cards.includes import IncludeBudget
from hepmill.config.cards.known_keys import load_known_keys
from hepmill.config.cards.tag_formula import translate_formula
from hepmill.config.loading import add_error_context, read_text
from hepmill.errors import InputError, suggest_name

READER_MODULE = "Delphes"  # provides the generated particles
TREE_WRITER = "TreeWriter"
TAU_TAGGERS = ("TauTagging", "TrackCountingTauTagging")
JET_FILTERS = ("UniqueObjectFinder",)  # these pass jets on unchanged
DEFAULT_JET_ARRAY = "FastJetFinder/jets"
INPUT_COMMAND = re.compile(r"(set|add) (\w*InputArray|Branch)\b")
ARRAY_REFERENCE = re.compile(r"\b(\w+)/(\w+)\b")
FILE_PARAMETER = re.compile(r"\b(PileUp|Config|BeamLine|\w+Resolution)File\b")
# These must be known without running Tcl, so they cannot be in a loop, a condition or a procedure.
NESTED_STRUCTURE = re.compile(
    r"(?:^|[{;\[])\s*(source|(?:set|add|lappend)\s+(?:::)?"
    r"(?:ExecutionPath|RandomSeed|MaxEvents|SkipEvents))\s",
    re.MULTILINE,
)
# The cards of Delphes 3.5.1 that simulate a detector. Other names cause no download of them.
STOCK_CARD_NAME = re.compile(r"(\w+/)*(\w*card_|FCChh|CMS_PhaseII)\w*\.tcl")
FLAVOUR_LITERAL = re.compile("0|[1-9][0-9]*")


@dataclass(frozen=True)
class ArrayReference:
    """The input `module_name/array_name` that a module reads, on the card's line `line_number`."""

    line_number: int
    module_name: str
    array_name: str


@dataclass(frozen=True)
class Branch:
    """An output branch, which stores `array` (`module/array`) as objects of `class_name`."""

    array: str
    class_name: str


@dataclass(frozen=True)
class DelphesModule:
    """A `module KIND NAME {COMMANDS}` block."""

    kind: str
    name: str
    commands: tuple[tcl.Command, ...]

    @property
    def text(self) -> str:
        """The block in normalised form."""
        body = "".join(f"  {command.text}\n" for command in self.commands)
        return f"module {self.kind} {self.name} {{\n{body}}}"

    @property
    def reads_generator_record(self) -> bool:
        """Whether it may read generated particles other than the stable ones."""
        inputs = self.list_inputs()
        if self.kind in (*TAU_TAGGERS, "JetFlavorAssociation") or not inputs:
            return True  # by Delphes's default inputs
        return any(
            reference.module_name == READER_MODULE and reference.array_name != "stableParticles"
            for reference in inputs
        )

    @property
    def modifies_input(self) -> bool:
        """Whether it annotates the jets that it reads, instead of writing a new array."""
        return self.kind.endswith(("Tagging", "Association"))

    @property
    def jet_source(self) -> str:
        """The name of the module whose jets it reads."""
        arrays = self.get_values("JetInputArray") or [DEFAULT_JET_ARRAY]
        return _get_module_name(arrays[-1])

    def get_values(self, parameter: str) -> list[str]:
        """Return the words that `set` and `add` assign to `parameter`, outside any loop."""
        values: list[str] = []
        for command in self.commands:
            match command.words:
                case ("set" | "add" as verb, name, *words) if name == parameter:
                    if verb == "set":
                        values.clear()
                    values += [tcl.unquote_word(word).strip() for word in words]
        return values

    def get_number(self, parameter: str, default: float, if_computed: float) -> float:
        """Return `parameter`, or `default` if it is unset, or `if_computed` if Tcl computes it."""
        values = self.get_values(parameter)
        try:
            return float(values[-1] if values else default)
        except ValueError:
            return if_computed

    def list_inputs(self) -> list[ArrayReference]:
        """Return the arrays that its commands name as inputs."""
        return [
            ArrayReference(command.line_number, module_name, array_name)
            for command in self.commands
            if INPUT_COMMAND.search(command.text)
            for module_name, array_name in ARRAY_REFERENCE.findall(command.text)
        ]


@dataclass(frozen=True)
class DetectorCard:
    """A Delphes card, with the files that it sources expanded."""

    path: Path
    script: tuple[tcl.Command | DelphesModule, ...]  # all commands and blocks, in the card's order
    modules: tuple[DelphesModule, ...]  # those in `ExecutionPath`, in that order
    sourced_files: tuple[Path, ...] = ()

    @property
    def text(self) -> str:
        """The card without comments, and without modules that neither run nor may set variables."""
        items: list[tcl.Command | DelphesModule]
        if any("$" in item.text for item in self.script):
            # A variable's value depends on the order of the commands.
            items = [item for item in self.script if not _is_tree_writer(item)]
            items += filter(_is_tree_writer, self.modules)
        else:
            items = [*self._global_commands, *self.modules]
        module_names = " ".join(module.name for module in self.modules)
        lines = [f"set ExecutionPath {{{module_names}}}", *(item.text for item in items)]
        return "\n".join(lines) + "\n"

    @property
    def branches(self) -> dict[str, Branch]:
        """The output branches by name."""
        writers = filter(_is_tree_writer, self.modules)
        words = [word for writer in writers for word in writer.get_values("Branch")]
        triples = zip(words[::3], words[1::3], words[2::3], strict=False)
        return {name: Branch(array, class_name) for array, name, class_name in triples}

    @property
    def _global_commands(self) -> tuple[tcl.Command, ...]:
        return tuple(item for item in self.script if isinstance(item, tcl.Command))

    def get_data_files(self, study_directory: Path) -> list[CardFile]:
        """Return the files that running modules open, beside the card or in `study_directory`."""
        directories = (self.path.parent, study_directory)
        files = []
        for module in (DelphesModule("", "", self._global_commands), *self.modules):
            for command in module.commands:
                match = FILE_PARAMETER.search(command.text)
                if not match or module.get_values(f"{match[1]}Formula"):  # a formula has priority
                    continue
                parameter = match[0]
                location = f"{self.path}, line {command.line_number}: {parameter}"
                name = _get_literal_path(command, parameter, location)
                is_final_value = module.get_values(parameter) == [name]
                if is_final_value:
                    prefix = f"set {parameter} "
                    files.append(CardFile(command.text, prefix, name, location, directories))
        return files

    def with_branches(self, branch_names: Collection[str], *, keep_tau_tags: bool) -> Self:
        """Return the card with only `branch_names` and the modules that they depend on.

        Without `keep_tau_tags`, the τ taggers are removed too.
        """
        modules = self._list_upstream_modules(branch_names, keep_tau_tags=keep_tau_tags)
        # The dependencies of a module that relies on its default inputs are unknown.
        if not all(module.list_inputs() for module in modules):
            modules = [module for module in self.modules if not _is_tree_writer(module)]
        commands = tuple(
            tcl.Command(0, ("add", "Branch", branch.array, name, branch.class_name))
            for name, branch in self.branches.items()
            if name in branch_names
        )
        return replace(self, modules=(*modules, DelphesModule(TREE_WRITER, TREE_WRITER, commands)))

    def find_taggers(
        self, branch_name: str, bit: int, *, is_tau_tag: bool = False
    ) -> list[DelphesModule]:
        """Return the modules that may set `bit` of the b tag, or the τ tag, of `branch_name`.

        A module whose bit number is computed in Tcl may set any.
        """
        return [
            module
            for module in self._list_upstream_modules([branch_name], keep_tau_tags=True)
            if (module.kind in TAU_TAGGERS if is_tau_tag else "BTagging" in module.kind)
            and module.get_number("BitNumber", default=0, if_computed=bit) == bit
        ]

    def get_b_tag_rates(self, branch_name: str, bit: int) -> dict[int, list[str]] | None:
        """Return the efficiency of `bit` for `branch_name` by flavour, as the terms of a sum.

        The terms are expressions of the stored jet. Returns None unless they are certain to equal
        what Delphes computes.
        """
        taggers = self.find_taggers(branch_name, bit)
        if len(taggers) != 1:
            return None
        tagger = taggers[0]
        if not (
            self._is_literal_tagger(tagger, bit)
            and self._has_stored_jets_as_input(tagger, branch_name)
        ):
            return None
        words = tagger.get_values("EfficiencyFormula")
        flavours = words[::2]
        formulas = words[1::2]
        if not words or len(words) % 2 or not all(map(FLAVOUR_LITERAL.fullmatch, flavours)):
            return None
        rates = {0: ["0.0"]}
        for flavour, formula in zip(flavours, formulas, strict=True):
            with add_error_context(f"{self.path}: module {tagger.name}, EfficiencyFormula"):
                terms = translate_formula(formula)
            if terms is None:
                return None
            rates[int(flavour)] = terms
        return rates

    def _list_upstream_modules(
        self, branch_names: Collection[str], *, keep_tau_tags: bool
    ) -> list[DelphesModule]:
        """Return the modules that produce or annotate `branch_names`, directly or indirectly."""
        required_names = {_get_module_name(self.branches[name].array) for name in branch_names}
        while True:
            modules = [
                module
                for module in self.modules
                if module.name in required_names
                or (
                    module.modifies_input
                    and (keep_tau_tags or module.kind not in TAU_TAGGERS)
                    and module.jet_source in required_names
                )
            ]
            input_names = {
                reference.module_name for module in modules for reference in module.list_inputs()
            }
            if input_names <= required_names:
                return modules
            required_names |= input_names

    def _is_literal_tagger(self, tagger: DelphesModule, bit: int) -> bool:
        """Return whether `tagger` is a `BTagging` of `bit` whose block has all its parameters."""
        name = re.escape(tagger.name)
        external_assignment = re.compile(rf"{name}::|eval\s+{name}\b")
        return (
            tagger.kind == "BTagging"
            and tagger.get_number("BitNumber", default=0, if_computed=-1) == bit
            and all(command.words[0] in ("set", "add") for command in tagger.commands)
            and not any(external_assignment.search(item.text) for item in self.script)
        )

    def _has_stored_jets_as_input(self, tagger: DelphesModule, branch_name: str) -> bool:
        """Return whether the jets of `branch_name` have the momenta and flavours `tagger` read."""
        modules_by_name = {module.name: module for module in self.modules}
        array = self.branches[branch_name].array
        for _ in self.modules:  # a chain of filters cannot be longer
            module_name, _, array_name = array.partition("/")
            if module_name == tagger.jet_source:
                later_modules = self.modules[self.modules.index(tagger) :]
                return not any(
                    module.kind == "JetFlavorAssociation" and module in later_modules
                    for module in self._list_upstream_modules([branch_name], keep_tau_tags=False)
                )
            source = modules_by_name.get(module_name)
            if source is None or source.kind not in JET_FILTERS:
                break
            words = source.get_values("InputArray")
            inputs_by_output = dict(zip(words[1::2], words[::2], strict=False))
            array = inputs_by_output.get(array_name, "")
        return False


def find_stock_card(name: str, directory: Path) -> str:
    """Return the path of the card `name` in `directory` or a subdirectory, or else `name`."""
    if (directory / name).exists():
        return name
    paths = sorted(directory.rglob(name))
    return str(paths[0].relative_to(directory)) if paths else name


def read_detector_card(path: Path) -> DetectorCard:
    """Read and validate the Delphes card at `path`."""
    expander = _SourceExpander(path.parent)
    script: list[tcl.Command | DelphesModule] = []
    execution_path: list[str] = []
    for command in expander.expand_script(read_text(path), 1, path):
        match command.words:
            case ("set" | "add" as verb, "ExecutionPath", *words):
                if verb == "set":
                    execution_path.clear()
                execution_path += [
                    name for word in words for name in tcl.unquote_word(word).split()
                ]
            case ("module", kind, name, *body) if len(body) < 2:
                _check_module_kind(kind, f"{path}, line {command.line_number}")
                body_text = tcl.unquote_word("".join(body))
                commands = tuple(expander.expand_script(body_text, command.line_number, path))
                for module_command in commands:
                    _reject_nested_structure(module_command, path)
                script.append(DelphesModule(kind, name, commands))
            case ("set", "RandomSeed" | "MaxEvents" | "SkipEvents", *_):
                pass  # the study determines the seeds and the events
            case _:
                _reject_nested_structure(command, path)
                script.append(command)
    definitions = _merge_module_blocks(script)
    for name in execution_path:
        if name not in definitions:
            raise InputError(
                f"{path}: ExecutionPath lists {name!r}, which no `module` defines. "
                f"{suggest_name(name, definitions)}"
            )
    modules = tuple(definitions[name] for name in execution_path)
    card = DetectorCard(path, tuple(script), modules, tuple(expander.sourced_files))
    if not card.branches:
        raise InputError(f"{path}: writes no branch. Add a TreeWriter to its ExecutionPath.")
    _check_module_order(card)
    return card


class _SourceExpander:
    """Expands `source`: relative to `top_directory` as in Delphes, or else to the sourcing file."""

    def __init__(self, top_directory: Path) -> None:
        self.sourced_files: dict[Path, None] = {}  # an ordered set of those with relative names
        self._top_directory = top_directory
        self._budget = IncludeBudget("source")

    def expand_script(
        self, script: str, first_line_number: int, path: Path, depth: int = 0
    ) -> Iterator[tcl.Command]:
        """Yield the commands of `script`, from the file `path`, with each `source` expanded."""
        with add_error_context(path):
            commands = tcl.split_commands(script, first_line_number)
        for command in commands:
            if command.words[0] != "source" or len(command.words) != 2:
                yield command
                continue
            name = tcl.unquote_word(command.words[1])
            sourced_path = self._top_directory / name
            if not sourced_path.exists() and (path.parent / name).exists():
                sourced_path = path.parent / name
            if not Path(name).is_absolute():
                self.sourced_files[sourced_path] = None
            text = read_text(sourced_path)
            self._budget.record_file(sourced_path, text, depth + 1)
            yield from self.expand_script(text, 1, sourced_path, depth + 1)


def _get_module_name(array: str) -> str:
    return array.partition("/")[0]


def _is_tree_writer(item: tcl.Command | DelphesModule) -> bool:
    return isinstance(item, DelphesModule) and item.kind == TREE_WRITER


def _get_literal_path(command: tcl.Command, parameter: str, location: str) -> str:
    """Return the path in `command`, which must be `set PARAMETER PATH` with no substitution."""
    match command.words:
        case ("set", name, word) if name == parameter and "$" not in word and "[" not in word:
            return tcl.unquote_word(word).strip()
    raise InputError(
        f"{location} is computed, so the file cannot be tracked. Write `set {parameter} PATH` in "
        "its module."
    )


def _merge_module_blocks(script: list[tcl.Command | DelphesModule]) -> dict[str, DelphesModule]:
    """Return the modules in `script` by name. As in Delphes, a repeated block extends the first."""
    modules: dict[str, DelphesModule] = {}
    for block in script:
        if isinstance(block, DelphesModule):
            earlier_commands = modules[block.name].commands if block.name in modules else ()
            modules[block.name] = replace(block, commands=earlier_commands + block.commands)
    return modules


def _check_module_kind(kind: str, location: str) -> None:
    known_kinds = load_known_keys()["delphes_modules"]
    if kind not in known_kinds:
        raise InputError(
            f"{location}: Delphes has no module {kind!r}. {suggest_name(kind, known_kinds)}"
        )


def _reject_nested_structure(command: tcl.Command, path: Path) -> None:
    if match := NESTED_STRUCTURE.search(command.text, 1):
        raise InputError(
            f"{path}, line {command.line_number}: `{match[1]}` is nested in `{command.words[0]}`, "
            "where it cannot be tracked. Write it as a separate command."
        )


def _check_module_order(card: DetectorCard) -> None:
    """Require that each module of `card` reads only arrays of the modules that run before it."""
    earlier_names = {READER_MODULE}
    for module in card.modules:
        for reference in module.list_inputs():
            source = reference.module_name
            if source not in earlier_names:
                raise InputError(
                    f"{card.path}, line {reference.line_number}: {module.name} reads "
                    f"{source}/{reference.array_name}, but no module {source!r} runs before it. "
                    f"{suggest_name(source, earlier_names)}"
                )
        earlier_names.add(module.name)

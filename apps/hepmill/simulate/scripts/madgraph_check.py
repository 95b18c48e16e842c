"""Ask MadGraph what it understands of a sample's input, without writing or compiling a process.

This runs in MadGraph's interpreter, as `madgraph_check.py DIRECTORY...`. Each directory has a
`request.json` and `cards/`, and gets an `answer.json`. An external image may provide Python 3.7.
"""

# The sibling scripts and MadGraph are importable only when this runs.
# mypy: disable-error-code="import-not-found"

from __future__ import annotations

import importlib
import json
import logging
import os
import re
import shutil
import signal
import sys
import time
import traceback
import types
from pathlib import Path
from typing import Any

from madgraph_settings import (
    Entry,
    ParameterEditor,
    Problem,
    apply_run_settings,
    convert_spectrum,
    find_overridden_settings,
    format_error,
    list_restrictions,
)

# CPU time for the diagrams of one sample. MadGraph parses a command long before it is used up.
DIAGRAM_TIMEOUT_SECONDS = 2.0
MIN_COMMAND_SECONDS = 0.3
MODEL_IMPORT = re.compile(r"import model \./cards/(\w+)")
UNKNOWN_PARTICLE = re.compile(r"No particle (\S+) in model")
NO_BORN_NOTICE = "No Born diagrams found"
# Without coupling orders, MadGraph 3 fails with this before it looks for a Born diagram.
NO_ORDERS_ERROR = "negative constraints"
MAX_MESSAGE_LENGTH = 400
# By a phrase in MadGraph's message.
REMEDIES = {
    "No amplitudes": "Check the charges, the coupling orders and the model's restriction",
    NO_ORDERS_ERROR: "Give the coupling orders",
}


class DiagramTimeout(BaseException):
    """Interrupts the generation of diagrams. MadGraph's `except Exception` does not catch it."""


class MessageRecorder(logging.Handler):
    """Keeps the text of MadGraph's log records in `messages`."""

    def __init__(self) -> None:
        super().__init__()
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        """Keep `record`, without its arguments, among which MadGraph puts colours."""
        self.messages.append(str(record.msg))


class Interpreter:
    """MadGraph's command interpreter, and the `problems` of the commands that it has run."""

    def __init__(self) -> None:
        from madgraph.interface.master_interface import MasterCmd

        self.problems: list[Problem] = []
        self.unknown_particles: list[tuple[str, str]] = []  # each with its command
        self.unfinished_commands: list[str] = []
        self._remaining_seconds = DIAGRAM_TIMEOUT_SECONDS
        self._recorder = MessageRecorder()
        logging.getLogger().addHandler(self._recorder)
        logging.getLogger().setLevel(logging.INFO)
        self._interface = MasterCmd()
        self._interface.use_rawinput = False
        self._interface.ask = lambda _question, default, *_, **__: default
        self._execute("import model sm")  # as at the start of a session

    @property
    def model(self) -> Any:
        """The current model."""
        return self._interface._curr_model

    @property
    def labels(self) -> list[str]:
        """The multiparticle labels, without the placeholders for unknown particles."""
        placeholders = {name for name, _ in self.unknown_particles}
        return sorted(set(self._interface._multiparticles) - placeholders)

    @property
    def is_loop_induced(self) -> bool:
        """Whether MadGraph has found no Born diagram for an NLO process."""
        return any(NO_BORN_NOTICE in message for message in self._recorder.messages)

    def run_commands(self, commands: list[str]) -> bool:
        """Run `commands`, and return whether their models could be imported."""
        for command in commands:
            match = MODEL_IMPORT.match(command)
            if match:
                copy_built_in_model(match[1])
            if not self._run_command(command) and match:
                return False
        return True

    def _run_command(self, command: str) -> bool:
        try:
            if command.startswith(("generate", "add process")):
                self._execute_with_timeout(command)
            else:
                self._execute(command)
        except Exception as error:
            traceback.print_exc()
            match = UNKNOWN_PARTICLE.search(str(error))
            if match and (match[1], command) not in self.unknown_particles:
                # A placeholder lets MadGraph go on to the command's other names.
                self.unknown_particles.append((match[1], command))
                self._interface._multiparticles[match[1].lower()] = [21]
                self._run_command(command)
            elif NO_ORDERS_ERROR in str(error) and self._lacks_born(command):
                self._recorder.messages.append(NO_BORN_NOTICE)
            elif not (match or self.unknown_particles):  # else it may be due to a placeholder
                remedies = (text for phrase, text in REMEDIES.items() if phrase in str(error))
                subject = "the model" if MODEL_IMPORT.match(command) else f"`{command}`"
                remedy = next(remedies, f"Correct {subject}")
                message = f"MadGraph: {format_error(error)[:MAX_MESSAGE_LENGTH]}. {remedy}"
                self.problems.append(Problem("command", command, message))
            return False
        return True

    def _lacks_born(self, command: str) -> bool:
        """Return whether the process of the NLO `command` has no tree-level diagram."""
        from madgraph.core.diagram_generation import NoDiagramException

        process = re.sub(r"^(generate|add process)|\[.*?\]", "", command)
        try:
            self._execute_with_timeout(f"generate {process}")
        except NoDiagramException:
            return True
        return False

    def _execute(self, command: str) -> None:
        self._interface.exec_cmd(command, printcmd=False, precmd=True, postcmd=False)

    def _execute_with_timeout(self, command: str) -> None:
        def interrupt(*_: object) -> None:
            raise DiagramTimeout

        signal.signal(signal.SIGVTALRM, interrupt)
        start_seconds = time.process_time()
        timeout_seconds = max(self._remaining_seconds, MIN_COMMAND_SECONDS)
        try:
            try:
                # The signal repeats, since MadGraph also has bare `except` clauses.
                signal.setitimer(signal.ITIMER_VIRTUAL, timeout_seconds, MIN_COMMAND_SECONDS)
                self._execute(command)
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
                self._remaining_seconds -= time.process_time() - start_seconds
        except DiagramTimeout:
            self.unfinished_commands.append(command)


def copy_built_in_model(name: str) -> None:
    """Copy MadGraph's model `name` to `cards/`, unless it is there: an import writes a cache."""
    target = Path("cards", name)
    if not target.exists():
        source = Path(os.environ["MADGRAPH"], "models", name)
        ignore = shutil.ignore_patterns("*.pkl", "__pycache__")
        shutil.copytree(source, target, ignore=ignore, copy_function=shutil.copyfile)
        for directory, _, _ in os.walk(target):
            Path(directory).chmod(0o755)


def check_run_card(settings: dict[str, str], *, is_nlo: bool) -> list[Problem]:
    """Return what MadGraph's LO or NLO run card rejects or overrides among `settings`."""
    from madgraph.various.banner import RunCardLO, RunCardNLO

    card = RunCardNLO() if is_nlo else RunCardLO()
    defaults = dict(card)
    # The process determines the defaults of the beams and the matching. The build checks those.
    if not {"lpp1", "lpp2"} <= settings.keys():
        settings = {name: value for name, value in settings.items() if "pdlabel" not in name}
    if not is_nlo and settings.get("ickkw") == "1" and "xqcut" not in settings:
        card["xqcut"] = 30.0
    if not is_nlo and float(settings.get("xqcut", 0)) > 0 and "ickkw" not in settings:
        card["ickkw"] = 1
    problems = apply_run_settings(card, settings)
    requested = {name: card[name] for name in settings if name in card}
    try:
        card.check_validity()
    except Exception as error:
        message = format_error(error)
        name = next((word for word in re.findall(r"\w+", message) if word in settings), "")
        return [*problems, Problem("setting", name, f"MadGraph: {message}. Correct the run card")]
    return problems if is_nlo else problems + find_overridden_settings(card, requested, defaults)


def list_entries(parameters: list[Any]) -> dict[str, Entry]:
    """Return the card entries of the external ones among `parameters`, by name."""
    return {
        re.sub("^mdl_", "", item.name): Entry(item.lhablock.lower(), tuple(item.lhacode))
        for item in parameters
        if getattr(item, "lhablock", None)
    }


def check_parameters(model: Any, ufo: Any, values: dict[str, float | str]) -> list[Problem]:
    """Return the problems of `cards/param_card.dat` and of `values`, for `model` from `ufo`."""
    from madgraph.iolibs.export_v4 import UFO_model_to_mg4
    from models.check_param_card import ParamCard, ParamCardRule

    path = Path("param_card_default.dat")
    UFO_model_to_mg4.create_param_card_static(model, str(path))
    default_card = ParamCard(str(path))
    entries = list_entries(model["parameters"][("external",)])
    entries = {name.lower(): entry for name, entry in entries.items()}
    restrictions = list_restrictions(getattr(model, "rule_card", ParamCardRule()))
    editor = ParameterEditor(ParamCard(str(path)), entries, restrictions)
    problems: list[Problem] = []
    has_user_card = False
    user_path = Path("cards/param_card.dat")
    if user_path.exists():
        try:
            user_path, problems = convert_spectrum(user_path, default_card)
            user_editor = ParameterEditor(ParamCard(str(user_path)), entries, restrictions)
            problems = problems or user_editor.complete_card(default_card)
        except Exception as error:
            problems = [Problem("param_card", "", f"MadGraph: {format_error(error)}. Correct it")]
        if not problems:
            editor = user_editor
            has_user_card = True
    ufo_entries = list_entries(ufo.all_parameters)
    ufo_names = {entry: name for name, entry in ufo_entries.items()}
    entries_by_name = {name.lower(): entry for name, entry in ufo_entries.items()}
    for problem in editor.set_values(values):
        entry = entries_by_name.get(problem.name)
        message = problem.message
        if entry in restrictions and not editor.find_entry(problem.name):
            source_name = ufo_names.get(restrictions[entry].source, "")
            message = editor.describe_restriction(ufo_names[entry], entry, source_name)
        problems.append(problem._replace(message=message))
    return problems + (editor.find_violations() if has_user_card else [])


def answer_request(request: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of an `Answer` for `request`."""
    from models import load_model

    interpreter = Interpreter()
    has_model = interpreter.run_commands(request["commands"])
    is_loop_induced = interpreter.is_loop_induced
    problems = interpreter.problems + check_run_card(request["run"], is_nlo=request["is_nlo"])
    answer: dict[str, Any] = {}
    if has_model:
        model = interpreter.model
        ufo = load_model(model.get("modelpath"))
        problems += check_parameters(model, ufo, request["parameters"])
        particle_ids = {}
        for particle in model["particles"]:
            particle_ids[particle["antiname"].lower()] = -particle["pdg_code"]
            particle_ids[particle["name"].lower()] = particle["pdg_code"]
        free_parameters = model["parameters"][("external",)]
        answer = {
            "particle_ids": particle_ids,
            "ufo_particle_ids": {item.name.lower(): item.pdg_code for item in ufo.all_particles},
            "labels": interpreter.labels,
            "free_parameters": [
                [name, entry.block, entry.code, complex(item.value).real]
                for (name, entry), item in zip(
                    list_entries(free_parameters).items(), free_parameters
                )
            ],
        }
    return {
        **answer,
        "problems": problems,
        "unknown_particles": interpreter.unknown_particles,
        "unfinished_commands": interpreter.unfinished_commands,
        "is_loop_induced": is_loop_induced,
    }


def import_madgraph() -> None:
    """Import MadGraph, without its downloads and pauses, and as a process directory names it."""
    sys.path.insert(0, os.environ["MADGRAPH"])
    importlib.import_module("madgraph.interface.master_interface")
    vars(sys.modules["models.import_ufo"])["import_model_from_db"] = lambda *_, **__: False
    vars(time)["sleep"] = lambda _: None
    sys.modules["internal"] = types.ModuleType("internal")
    sys.modules["internal.check_param_card"] = importlib.import_module("models.check_param_card")


def main() -> None:
    """Answer each request in a child process, since a model changes MadGraph's global state."""
    import_madgraph()
    for directory in sys.argv[1:]:
        if os.fork():
            os.wait()
            continue
        os.chdir(directory)
        answer = answer_request(json.loads(Path("request.json").read_text()))
        Path("answer.json").write_text(json.dumps(answer))
        return


if __name__ == "__main__":
    main()

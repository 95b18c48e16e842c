"""Run a stock Delphes that reads HepMC from its standard input."""

import gzip
import shutil
import signal
from dataclasses import replace

import numpy as np

from hepmill.errors import ProgramError
from hepmill.simulate.cards import (
    DELPHES_CARD,
    NO_EVENT_FILE,
    ShowerCommand,
    parse_detector_requirements,
)
from hepmill.simulate.root_output import write_slim_file
from hepmill.store.context import CommandOutcome, TaskContext
from hepmill.store.process import (
    DISK_FULL_PATTERN,
    extract_error_line,
    get_termination_signal,
    require_success,
)
from hepmill.toolchain.detector import SHOWER_EXECUTABLE
from hepmill.toolchain.sources import parse_version

DELPHES_COMMAND_NAME = "delphes"
SEEDED_CARD = "seeded.tcl"
FULL_OUTPUT_FILE = "whole.root"
COMPLETION_MESSAGE = "** Exiting..."


def build_delphes_command(version: str) -> dict[str, list[str]]:
    """Return the `Task.commands` entry that runs the Delphes of `version`."""
    program = "DelphesHepMC2" if parse_version(version) >= (3, 5) else "DelphesHepMC"
    # "-" is the standard input. From a named pipe, Delphes would read no events, and not fail.
    return {DELPHES_COMMAND_NAME: [program, SEEDED_CARD, FULL_OUTPUT_FILE, "-"]}


def prepare_delphes(context: TaskContext, seed: int) -> list[str]:
    """Write the Delphes card of `context` with `seed`, and return the command that reads it."""
    card_text = f"set RandomSeed {seed}\n{context.read_card(DELPHES_CARD)}"
    (context.scratch_directory / SEEDED_CARD).write_text(card_text, encoding="utf-8")
    (context.scratch_directory / FULL_OUTPUT_FILE).unlink(missing_ok=True)
    return context.commands[DELPHES_COMMAND_NAME]


def require_completion(program: str, outcome: CommandOutcome) -> None:
    """Raise a ProgramError unless the `outcome` of `program` shows that it wrote its output.

    The exit status does not decide, because some builds of 3.3.3 crash after writing.
    """
    if COMPLETION_MESSAGE not in outcome.output or DISK_FULL_PATTERN.search(outcome.output):
        require_success(program, outcome.status, outcome.output)
        raise ProgramError(f"{program} ended early: {extract_error_line(outcome.output)}")


def run_piped_shower(context: TaskContext, command: ShowerCommand) -> str:
    """Produce the output of `command` by piping HepMC to Delphes, and return the shower's log."""
    directory = context.scratch_directory
    piped_command = replace(command, output_path="showers.bin")
    if command.events_path != NO_EVENT_FILE:
        piped_command = replace(piped_command, events_path="events.lhe")
        with (
            gzip.open(directory / command.events_path) as source,
            (directory / piped_command.events_path).open("wb") as target,
        ):
            shutil.copyfileobj(source, target)  # Pythia may have been built without zlib
    delphes_command = prepare_delphes(context, command.detector_seed)
    shower_outcome, delphes_outcome = context.run_pipeline(piped_command.to_argv(), delphes_command)
    if get_termination_signal(shower_outcome.status) != signal.SIGPIPE:
        require_success(SHOWER_EXECUTABLE, shower_outcome.status, shower_outcome.output)
    require_completion(delphes_command[0], delphes_outcome)
    shower_values = np.fromfile(directory / piped_command.output_path, np.float32).reshape(-1, 2)
    keep_probabilities, parton_weights = shower_values.T
    requirements = parse_detector_requirements((directory / command.plan_card_path).read_text())
    write_slim_file(
        directory / FULL_OUTPUT_FILE,
        directory / command.output_path,
        requirements.stored_leaves,
        keep_probabilities,
        parton_weights,
    )
    return shower_outcome.output

"""The `simulate` and `pythia` stages, which run the shower executable in `scripts/shower/`."""

import json
import math
from typing import Any

from hepmill.config.cards.card_files import FILE_NAME_PREFIX
from hepmill.contracts.base import Inputs
from hepmill.contracts.generation import PartonStatistics, read_parton_statistics
from hepmill.contracts.simulation import (
    DetectorResult,
    PythiaParameters,
    SimulateInputs,
    SimulateParameters,
)
from hepmill.errors import ProgramError
from hepmill.formats.lhe import read_header
from hepmill.simulate.beams import build_beam_settings
from hepmill.simulate.card_files import link_card_files
from hepmill.simulate.cards import PYTHIA_CARD, ShowerCommand
from hepmill.simulate.delphes_pipe import DELPHES_COMMAND_NAME, run_piped_shower
from hepmill.simulate.matching import build_pythia_settings
from hepmill.simulate.merging_settings import (
    remove_merging_settings,
    remove_unused_merging_settings,
)
from hepmill.simulate.particles import get_configured_ids, get_undecayed_ids, read_spectrum
from hepmill.store.context import TaskContext
from hepmill.store.process import extract_error_line
from hepmill.toolchain.detector import SHOWER_EXECUTABLE

SHOWER_COMMAND_NAME = "shower"
MAX_LOST_FRACTION = 0.01
TOTALS_PREFIX = f"{SHOWER_EXECUTABLE} done:"


def simulate_chunk(context: TaskContext[SimulateParameters, SimulateInputs]) -> DetectorResult:
    """Shower the parton-level events of `context`, and simulate the detector."""
    parameters = context.parameters
    statistics = read_parton_statistics(context.inputs.events, parameters.part_name)
    command = ShowerCommand.from_argv(context.commands[SHOWER_COMMAND_NAME])
    return ShowerRunner(context).run_command(command, statistics, parameters.max_matched_jets)


def generate_pythia_chunk(context: TaskContext[PythiaParameters, Inputs]) -> DetectorResult:
    """Generate the events of `context` with Pythia alone, and simulate the detector."""
    command = ShowerCommand.from_argv(context.commands[SHOWER_COMMAND_NAME])
    return ShowerRunner(context).generate_events(command, context.parameters.event_count)


class ShowerRunner:
    """Runs the shower executable in the scratch directory of `context`, which it prepares."""

    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self._card_text = context.read_card(PYTHIA_CARD)
        link_card_files(context)

    def run_command(
        self,
        command: ShowerCommand,
        statistics: PartonStatistics,
        max_matched_jets: int | None = None,
    ) -> DetectorResult:
        """Run `command` on the LHE file with `statistics`, and validate its totals.

        `max_matched_jets` applies if the file's header lacks that setting.
        """
        directory = self._context.scratch_directory
        events_path = directory / command.events_path
        header = read_spectrum(read_header(events_path), self._card_text, directory)
        card_text = remove_unused_merging_settings(self._card_text, header, events_path)
        settings = build_pythia_settings(header, events_path, card_text, max_matched_jets)
        log, totals = self._run_executable(command, [*build_beam_settings(header), *settings])
        totals["undecayed"] = get_undecayed_ids(header, totals.pop("final_ids"))
        result = DetectorResult.model_validate(statistics.model_dump() | totals)
        _validate_counts(result, statistics.event_count, log)
        _validate_decays(result, self._card_text)
        return result

    def generate_events(self, command: ShowerCommand, event_count: int) -> DetectorResult:
        """Run `command`, which has no LHE file, for `event_count` events of the card's process."""
        settings = remove_merging_settings(self._card_text).splitlines()
        _, totals = self._run_executable(
            command, [*settings, f"Main:numberOfEvents = {event_count}"]
        )
        del totals["final_ids"]
        return DetectorResult.model_validate(totals)

    def _run_executable(
        self, command: ShowerCommand, settings: list[str]
    ) -> tuple[str, dict[str, Any]]:
        """Run `command` with Pythia's `settings`, and return its log and its totals."""
        context = self._context
        directory = context.scratch_directory
        # Pythia would search its data directory for a PDF grid with a relative path.
        text = "\n".join(settings).replace(FILE_NAME_PREFIX, f"{directory}/{FILE_NAME_PREFIX}")
        (directory / command.pythia_card_path).write_text(text + "\n", encoding="utf-8")
        if DELPHES_COMMAND_NAME in context.commands:
            log = run_piped_shower(context, command)
        else:
            log = context.run_command(command.to_argv())
        if TOTALS_PREFIX not in log:
            raise ProgramError(f"{SHOWER_EXECUTABLE} ended early: {extract_error_line(log)}")
        return log, json.loads(log.rpartition(TOTALS_PREFIX)[2])


def _validate_counts(result: DetectorResult, expected_event_count: int, log: str) -> None:
    if result.event_count != expected_event_count:
        raise ProgramError(
            f"Pythia read {result.event_count} of {expected_event_count} events: "
            f"{extract_error_line(log)}"
        )
    lost_count = result.lost_shower_count
    if lost_count > math.ceil(MAX_LOST_FRACTION * result.stored_shower_count):
        raise ProgramError(
            f"Pythia failed on {lost_count} of {lost_count + result.stored_shower_count} showers: "
            f"{extract_error_line(log)}"
        )


def _validate_decays(result: DetectorResult, card_text: str) -> None:
    """Raise a ProgramError for an undecayed particle that `card_text` does not configure."""
    if pdg_ids := sorted(set(result.undecayed_ids) - get_configured_ids(card_text)):
        raise ProgramError(
            f"nothing decayed the particles with ids {pdg_ids}, which have a width. Decay them in "
            'the process, or set their width to "auto" or 0. To keep them stable, add '
            f"`{pdg_ids[0]}:mayDecay = off` to the sample's `shower`."
        )

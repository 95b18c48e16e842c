"""The stages `collier`, `output`, `gridpack` and `gridrun`: MadEvent's own event generation."""

import math
import re
import shutil
from dataclasses import replace

import numpy as np

from hepmill.contracts.base import Inputs, Parameters
from hepmill.contracts.generation import PartonStatistics
from hepmill.contracts.madgraph import (
    CollierResult,
    GridpackInputs,
    GridpackParameters,
    GridpackResult,
    GridrunInputs,
    GridrunParameters,
    OutputInputs,
    OutputResult,
)
from hepmill.errors import ProgramError
from hepmill.formats.lhe import parse_float
from hepmill.generation.fast_lo.cards import PROCESS_DIRECTORY
from hepmill.generation.fast_lo.compile import generate_sources
from hepmill.generation.fast_lo.generate import validate_missing_energy_cut
from hepmill.generation.madgraph.archive import restore_directory, store_directory
from hepmill.generation.madgraph.commands import INTEGRALS_FILE
from hepmill.generation.madgraph.events import (
    COST_FIELDS,
    EventChunk,
    normalise_signed_weights,
    read_events,
    write_events,
)
from hepmill.store.atomic import read_json
from hepmill.store.context import TaskContext
from hepmill.store.filenames import EVENTS_FILE
from hepmill.store.seeds import derive_seed

MAX_ROUNDS = 20
# A gridpack reaches its target only roughly, so a further round asks for more than is missing.
TOP_UP_FACTOR = 1.5
MIN_ROUND_EVENT_COUNT = 50
BIAS_WEIGHT_PATTERN = re.compile(r"""[ \t]*<wgt id=['"]bias['"]>\s*(\S+?)\s*</wgt>\n?""")


def build_collier(context: TaskContext[Parameters, Inputs]) -> CollierResult:
    """Compile COLLIER for `context`. All loop-induced samples of a store share it."""
    context.run_command(context.commands["compile"])
    return CollierResult()


def export_process(context: TaskContext[Parameters, OutputInputs]) -> OutputResult:
    """Run MadGraph's `output` for the process of `context`, and store the directory."""
    directory = context.scratch_directory
    generate_sources(context, directory / PROCESS_DIRECTORY)
    # This card enters every LHE header, which must not depend on the scratch directory.
    card_path = directory / PROCESS_DIRECTORY / "Cards" / "proc_card_mg5.dat"
    text = card_path.read_text(encoding="utf-8").replace("\\\n", "")
    card_path.write_text(text.replace(f"{directory.resolve()}/", "./"), encoding="utf-8")
    store_directory(context, PROCESS_DIRECTORY)
    return OutputResult()


def build_gridpack(context: TaskContext[GridpackParameters, GridpackInputs]) -> GridpackResult:
    """Compile and integrate the process of `context`, and store it with its grids."""
    directory = context.scratch_directory
    restore_directory(context.inputs.sources, directory)
    arguments = map(str, (context.parameters.event_count, context.parameters.seed))
    context.run_command([*context.commands["integrate"], *arguments])
    result = GridpackResult.model_validate(read_json(directory / INTEGRALS_FILE))
    if not 0 < abs(result.cross_section_pb) < math.inf:
        raise ProgramError(
            f"MadGraph finds a cross section of {result.cross_section_pb:g} pb. Check that the "
            "cuts leave some phase space, and that no coupling, and no width of a decaying "
            "particle, is zero."
        )
    store_directory(context, PROCESS_DIRECTORY)
    for card_name in ("param_card.dat", "run_card.dat"):
        shutil.copy(directory / PROCESS_DIRECTORY / "Cards" / card_name, context.output_directory)
    return result


def run_gridpack(context: TaskContext[GridrunParameters, GridrunInputs]) -> PartonStatistics:
    """Write the events that `context` requests, normalised to the gridpack's cross section."""
    integrals = context.inputs.gridpack.result
    header, events = _collect_events(context)
    validate_missing_energy_cut(context.inputs.gridpack, events)
    weights_pb = normalise_signed_weights(
        np.sign(EventChunk(header, events).parse_weights()),
        integrals.cross_section_pb,
        integrals.absolute_cross_section_pb,
    )
    relative_error = integrals.cross_section_error_pb / abs(integrals.cross_section_pb)
    error_pb = 0.0
    biases = [BIAS_WEIGHT_PATTERN.search(event) for event in events]
    if any(biases):
        weights_pb /= [parse_float(bias[1]) if bias else 1 for bias in biases]
        error_pb = float(weights_pb.std() / math.sqrt(len(events)))
        events = [BIAS_WEIGHT_PATTERN.sub("", event) for event in events]
    if header.matching:  # a chunk may lack the highest jet multiplicity
        note = f"<matching>\n{integrals.max_matched_jets} = max_n_matched_jets\n</matching>\n"
        header = replace(header, text=header.text.replace("</header>", f"{note}</header>"))
    statistics = write_events(
        context.output_directory / EVENTS_FILE,
        EventChunk(header, events),
        weights_pb,
        error_pb=error_pb,
        shared_error_pb=relative_error * abs(float(weights_pb.mean())),
    )
    return statistics.model_copy(update=integrals.model_dump(include=COST_FIELDS))


def _collect_events(context: TaskContext[GridrunParameters, GridrunInputs]) -> EventChunk:
    """Run the gridpack, with a new seed each time, until it has given the events of `context`."""
    directory = context.scratch_directory
    event_count = context.parameters.event_count
    events: list[str] = []
    for round_index in range(MAX_ROUNDS):
        restore_directory(context.inputs.gridpack, directory)  # a run overwrites the integrals
        missing_count = math.ceil((event_count - len(events)) * (TOP_UP_FACTOR if events else 1))
        seed = derive_seed(round_index, "", "round", context.parameters.seed)
        arguments = map(str, (max(missing_count, MIN_ROUND_EVENT_COUNT), seed))
        context.run_command([*context.commands["generate"], *arguments])
        chunk = read_events(directory / EVENTS_FILE)
        events += chunk.events  # MadEvent has shuffled them, so any leading part is unbiased
        if len(events) >= event_count:
            return EventChunk(chunk.header, events[:event_count])
        shutil.rmtree(directory / PROCESS_DIRECTORY)
    raise ProgramError(
        f"MadEvent gave {len(events)} of {event_count} events in {MAX_ROUNDS} runs. Check that the "
        "cuts remove every singularity, or change `sde_strategy` or `hard_survey` in the run card."
    )

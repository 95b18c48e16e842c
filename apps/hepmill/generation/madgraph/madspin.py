"""The stages `madspin` and `decay`: compile the decays once, and apply them to each chunk."""

import math
import re
from dataclasses import replace

from hepmill.contracts.generation import PartonStatistics
from hepmill.contracts.madgraph import DecayInputs, DecayParameters, MadSpinResult
from hepmill.errors import ProgramError
from hepmill.formats.lhe import PROCESS_CARD_PATTERN
from hepmill.generation.fast_lo.cards import PROCESS_CARD
from hepmill.generation.fast_lo.compile import COPY_MODEL_SCRIPT, MODEL_IMPORT_PATTERN
from hepmill.generation.madgraph.archive import restore_directory, store_directory
from hepmill.generation.madgraph.events import COST_FIELDS, EventChunk, read_events, write_events
from hepmill.store.context import TaskContext
from hepmill.store.filenames import EVENTS_FILE
from hepmill.store.process import extract_error_line

MADSPIN_CARD = "madspin_card.dat"
MADSPIN_DIRECTORY = "madspin"
PRODUCTION_FILE = "production.lhe.gz"
DECAYED_FILE_PATTERN = "production_decayed.lhe*"  # compressed or not, by the spin mode
MADSPIN_COMMANDS = {
    "decay": ["python", "-O", "scripts/stock_madspin.py", f"cards/{MADSPIN_CARD}", PRODUCTION_FILE]
}
UNREAD_PARAMETER_PATTERN = re.compile(r"Warning: parameter mdl_(\w+)\s+not found")
IMPORT_COMMAND_PATTERN = re.compile(r"^import model .*\n", re.MULTILINE)


def prepare_madspin(context: TaskContext[DecayParameters, DecayInputs]) -> MadSpinResult:
    """Compile the decays of `context`, and estimate their maximum weights from its events."""
    _run_madspin(context, MADSPIN_DIRECTORY)
    store_directory(context, MADSPIN_DIRECTORY)
    return MadSpinResult()


def decay_chunk(context: TaskContext[DecayParameters, DecayInputs]) -> PartonStatistics:
    """Decay the events of `context`. The cross section then includes the branching ratio."""
    if prepared := context.inputs.madspin:
        restore_directory(prepared, context.scratch_directory)
    decayed = _run_madspin(context, MADSPIN_DIRECTORY if prepared else "")
    production = context.inputs.events.result
    # Where subprocesses differ in their branching ratios, MadSpin discards events at random.
    kept_fraction = len(decayed.events) / production.event_count
    weights_pb = decayed.parse_weights() * kept_fraction
    cross_section_pb = float(weights_pb.mean())
    ratio = abs(cross_section_pb * production.event_count / production.weight_sum)
    binomial_error_pb = cross_section_pb * math.sqrt((1 - kept_fraction) / len(weights_pb))
    statistics = write_events(
        context.output_directory / EVENTS_FILE,
        decayed,
        weights_pb,
        error_pb=math.hypot(ratio * (production.cross_section_error_pb or 0), binomial_error_pb),
        shared_error_pb=ratio * production.shared_error_pb,
    )
    return statistics.model_copy(update={name: getattr(production, name) for name in COST_FIELDS})


def _run_madspin(
    context: TaskContext[DecayParameters, DecayInputs], directory_name: str
) -> EventChunk:
    """Return the decayed events of `context`, with the header that they had before.

    MadSpin keeps its executables in `directory_name`, unless that is empty.
    """
    directory = context.scratch_directory
    process_text = context.read_card(PROCESS_CARD)
    for model_name in MODEL_IMPORT_PATTERN.findall(process_text):
        if not (directory / "cards" / model_name).exists():
            context.run_command(["sh", "-c", COPY_MODEL_SCRIPT, "sh", model_name])
    production = read_events(context.inputs.events.directory / EVENTS_FILE)
    header = replace(production.header, text=_relocate_model(production.header.text, process_text))
    write_events(
        directory / PRODUCTION_FILE,
        EventChunk(header, production.events),
        production.parse_weights(),
    )
    arguments = [str(context.parameters.seed), directory_name]
    log = context.run_command([*context.commands["decay"], *arguments])
    if "Nothing to decay" in log:
        raise ProgramError(
            "the process has no final-state particle that the MadSpin card decays. Correct its "
            "`decay` commands, or remove `madspin_card`."
        )
    if match := UNREAD_PARAMETER_PATTERN.search(log):
        raise ProgramError(f"MadSpin did not read {match[1]} from the parameter card.")
    decayed_path = max(directory.glob(DECAYED_FILE_PATTERN), default=None)
    if not decayed_path:
        raise ProgramError(f"MadSpin wrote no events: {extract_error_line(log)}")
    events = read_events(decayed_path).events
    if not events:
        raise ProgramError("MadSpin discarded every event. Check its card, or raise chunk_events.")
    return EventChunk(production.header, events)


def _relocate_model(header_text: str, process_text: str) -> str:
    """Return `header_text` with the model of `process_text`: its own path was another task's."""
    card = PROCESS_CARD_PATTERN.search(header_text)
    if not card:
        raise ProgramError("MadSpin needs MadGraph's process card in the events' header.")
    import_command = IMPORT_COMMAND_PATTERN.findall(process_text)[-1]
    commands = IMPORT_COMMAND_PATTERN.sub(lambda _: import_command, card[1].replace("\\\n", ""))
    return header_text[: card.start(1)] + commands + header_text[card.end(1) :]

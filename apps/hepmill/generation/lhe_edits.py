"""The `edit` stage: a plug-in function changes each parton-level event before the shower."""

import gzip
import math
from dataclasses import astuple, dataclass, fields

import numpy as np

from hepmill.config.plugin import Plugin
from hepmill.contracts.generation import PartonStatistics, read_parton_statistics
from hepmill.contracts.madgraph import EditInputs, EditParameters
from hepmill.errors import InputError
from hepmill.formats.lhe import EVENT_END, FILE_END, parse_float, split_event
from hepmill.generation.madgraph.events import read_events
from hepmill.store.context import TaskContext
from hepmill.store.filenames import EVENTS_FILE

PLUGIN_CARD = "plugin.json"
INTEGER_FIELD_COUNT = 6


@dataclass(slots=True)
class Particle:
    """One line of an LHE event. Momenta and masses are in GeV, and mothers count from 1."""

    pdg_id: int
    status: int  # -1 incoming, 1 outgoing, 2 intermediate
    first_mother: int
    last_mother: int
    colour: int
    anticolour: int
    px: float
    py: float
    pz: float
    energy: float
    mass: float
    lifetime_mm: float  # the proper decay length
    helicity: float  # 9 if unknown


@dataclass(slots=True)
class Event:
    """The editable parts of an LHE event: its `particles`, and the shower's starting scale."""

    particles: list[Particle]
    scale_gev: float


def edit_chunk(context: TaskContext[EditParameters, EditInputs]) -> PartonStatistics:
    """Write the events of `context`, after the plug-in's function has changed each in place."""
    parameters = context.parameters
    source = context.inputs.events
    plugin = Plugin.from_card(context.read_card(PLUGIN_CARD))
    rng = np.random.default_rng(parameters.seed)
    header, events = read_events(source.directory / (parameters.part_name or EVENTS_FILE))
    lines = [f"{header.text}<init>", *map(" ".join, (header.beams, *header.processes)), "</init>"]
    lines += [edit_event(text, plugin, parameters.function_name, rng) for text in events]
    contents = "\n".join([*lines, FILE_END, ""]).encode("latin-1")
    (context.output_directory / EVENTS_FILE).write_bytes(gzip.compress(contents, 5, mtime=0))
    return read_parton_statistics(source, parameters.part_name)


def edit_event(text: str, plugin: Plugin, function_name: str, rng: np.random.Generator) -> str:
    """Return the <event> block `text`, edited by `function_name` of `plugin` with `rng`."""
    tokens, particle_lines, trailing_lines = split_event(text)
    event = Event(list(map(_parse_particle, particle_lines)), parse_float(tokens[3]))
    returned = plugin.call_function(function_name, event, rng)
    try:
        if returned is not None and returned is not event:
            raise ValueError(f"it returned {returned!r}")
        particle_lines = [_format_particle(item, len(event.particles)) for item in event.particles]
        tokens[0], tokens[3] = str(len(particle_lines)), _format_float(event.scale_gev)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{plugin.name}: {function_name} gave an invalid event: {error}. It must change "
            "`event.particles` or `event.scale_gev` in place."
        ) from None
    opening_tag = text[: text.index(">") + 1]
    return "\n".join([opening_tag, " ".join(tokens), *particle_lines, *trailing_lines, EVENT_END])


def _parse_particle(line: str) -> Particle:
    tokens = line.split()[: len(fields(Particle))]
    integers = map(int, tokens[:INTEGER_FIELD_COUNT])
    return Particle(*integers, *map(parse_float, tokens[INTEGER_FIELD_COUNT:]))


def _format_particle(particle: Particle, particle_count: int) -> str:
    values = astuple(particle)
    integers = values[:INTEGER_FIELD_COUNT]
    if any(value != int(value) for value in integers):
        raise ValueError(f"{particle} has a fraction in an integer field")
    mothers = (particle.first_mother, particle.last_mother)
    if not all(0 <= mother <= particle_count for mother in mothers):
        raise ValueError(f"the mothers {mothers} are not among its {particle_count} particles")
    floats = map(_format_float, values[INTEGER_FIELD_COUNT:])
    return " ".join([*(str(int(value)) for value in integers), *floats])


def _format_float(value: float) -> str:
    if not math.isfinite(value):
        raise ValueError(f"a value is {value}")
    return repr(float(value))

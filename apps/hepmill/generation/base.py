"""The `EventGenerator` protocol, and the chunks of events that a generator plans."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from pydantic import JsonValue

    from hepmill.config.samples import Sample
    from hepmill.config.study import ResolvedStudy
    from hepmill.formats.summary import FileSummary
    from hepmill.store.task import ExternalFiles, Task
    from hepmill.toolchain.programs import Toolchain

PILOT_ROUND_COUNT = 3


@dataclass(frozen=True)
class Capabilities:
    """The stages that a generator's events still need, and whether it can produce more."""

    needs_shower: bool = True  # parton-level events, to which pilots and repeated showers apply
    needs_detector: bool = True  # false for Delphes files, whose stored tags are used
    can_add_chunks: bool = True  # whether `plan_chunks` accepts indices from `chunk_count` on


@dataclass(frozen=True)
class EventFile:
    """An external event file, with the `get_file_signature` that it had when it was summarised."""

    path: Path
    signature: list[int]
    summary: FileSummary

    def to_task_files(self, name: str) -> ExternalFiles:
        """Return the `Task.files` through which a task reads this file as `name`."""
        return {name: (str(self.path), self.signature)}


@dataclass(frozen=True)
class PartonChunk:
    """About `event_count` LHE events, which `task` writes.

    They are in its file `part_name`, with a `SplitResult`, or else in `EVENTS_FILE`, with a
    `PartonStatistics` result.
    """

    task: Task
    event_count: int
    part_name: str | None = None
    weight_scale: float | None = None  # makes the weights of a sample's chunks comparable
    max_matched_jets: int | None = None  # for MLM matching, if the header may lack it


@dataclass(frozen=True)
class HepMCChunk:
    """An external `file` of showered events, whose weights are multiplied by `weight_scale`."""

    file: EventFile
    weight_scale: float


@dataclass(frozen=True)
class DelphesChunk:
    """An external `file` of Delphes events, whose weights are multiplied by `weight_scale`."""

    file: EventFile
    weight_scale: float


@dataclass(frozen=True)
class PythiaChunk:
    """`event_count` events of one of Pythia's own processes."""

    event_count: int
    weight_scale: None = None  # Pythia's weights are comparable between chunks


type Chunk = PartonChunk | PythiaChunk | HepMCChunk | DelphesChunk


class EventGenerator(Protocol):
    """Plans the tasks that produce one sample's events. `generation.registry` lists them.

    A subclass inherits the defaults of `name`, `event_files` and `cross_section_fb`.
    """

    name: str = ""  # the sample's `generator` in results.json
    capabilities: Capabilities
    chunk_count: int  # at the study's scale
    event_files: Sequence[EventFile] = ()
    # The sample's cross section and its error; None if each chunk's result has an estimate.
    cross_section_fb: tuple[float, float] | None = None

    def __init__(self, study: ResolvedStudy, sample: Sample, toolchain: Toolchain) -> None:
        """Prepare to plan `sample` of `study`, or raise an InputError if its input is invalid."""

    @staticmethod
    def accepts_sample(sample: Sample) -> bool:
        """Return whether this generator is responsible for `sample`."""
        ...

    @staticmethod
    def validate_cards(sample: Sample) -> None:
        """Raise an InputError if the cards of `sample` use a feature that this generator lacks.

        It is called whenever a study is loaded, so it must run no program and read no events.
        """
        ...

    def plan_chunks(
        self, indices: Iterable[int], get_seed: Callable[[int], int]
    ) -> Sequence[Chunk]:
        """Return the chunks with `indices`. `get_seed` maps an index to its generator seed."""
        ...

    def plan_pilot_chunk(self, seed: int) -> PartonChunk:
        """Return `get_pilot_event_count` events for a pilot round, generated with `seed`.

        It is called only if `capabilities.needs_shower` is set.
        """
        ...

    def get_provenance(self) -> dict[str, JsonValue]:
        """Return the description of the events that is stored in the sample's feature file."""
        ...


def get_pilot_event_count(study: ResolvedStudy, sample: Sample) -> int:
    """Return the number of parton-level events in one pilot round of `sample` in `study`."""
    return (sample.pilot_showers or study.settings.pilot_showers) // PILOT_ROUND_COUNT


def format_chunk_label(index: int, chunk_count: int) -> str:
    """Return the `Task.detail` of chunk `index`, in a sample with `chunk_count` at its scale."""
    return f"{index + 1}/{chunk_count}" if index < chunk_count else f"{index + 1} (added)"

"""The state of a MadGraph process directory at one `launch`."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from hepmill.config.cards.madgraph import ProcessCard, ProcessOrder
from hepmill.importing.sources import Kind, Source
from hepmill.importing.values import Scan

DEFAULT_EVENT_COUNT = 10_000  # as in MadGraph's run cards

type Value = float | str | Scan


class Line(NamedTuple):
    """A command or setting, with the file and line that it came from."""

    text: str
    location: str


@dataclass
class Launch:
    """A process and its `cards`, with the changes that the script has made to them so far."""

    location: str
    process_lines: tuple[Line, ...]
    process_card: ProcessCard
    order: ProcessOrder  # unlike that of `process_card`, it knows a loop-induced `[QCD]`
    cards: dict[Kind, Source] = field(default_factory=dict)
    run_settings: dict[str, Value] = field(default_factory=dict)
    parameters: dict[str, Value] = field(default_factory=dict)  # by the keys of `ModelParameters`
    shower_lines: list[Line] = field(default_factory=list)
    stock_detector: str = ""  # the name of a card of Delphes; `cards` has priority
    uses_madspin: bool = False
    uses_reweighting: bool = False
    event_count: int = DEFAULT_EVENT_COUNT
    run_count: int = 1  # of `multi_run`

    def copy(self) -> Self:
        """Return a snapshot, which later commands do not change."""
        return replace(
            self,
            cards=dict(self.cards),
            run_settings=dict(self.run_settings),
            parameters=dict(self.parameters),
            shower_lines=list(self.shower_lines),
        )

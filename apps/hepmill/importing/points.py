"""The signal points of launches, grouped into the fewest studies."""

import itertools
import math
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

from hepmill.config.collider import BEAM_ENERGY_SETTINGS
from hepmill.config.scan import format_parameter
from hepmill.config.schema import MAX_POINTS
from hepmill.errors import InputError
from hepmill.importing.card_editor import DEFAULT, CardEditor
from hepmill.importing.launch import Launch
from hepmill.importing.sources import Kind
from hepmill.importing.values import Scan

RUN_PREFIX = "run."  # tells a run-card setting from a model parameter

type Values = dict[str, float | str]


@dataclass
class Signal:
    """Points that differ only in numbers. They share the process and the cards of `launch`."""

    launch: Launch
    names: tuple[str, ...]
    event_counts: dict[tuple[float | str, ...], int] = field(default_factory=dict)  # by values

    @property
    def fixed_values(self) -> Values:
        """The parameters and settings that all points share."""
        columns = zip(self.names, zip(*self.event_counts, strict=True), strict=True)
        return {name: column[0] for name, column in columns if len(set(column)) == 1}

    @property
    def scanned_names(self) -> list[str]:
        """The parameters and settings that differ between the points."""
        fixed_values = self.fixed_values
        return [name for name in self.names if name not in fixed_values]

    def without_settings(self, setting_names: Collection[str]) -> Self:
        """Return a copy that leaves the run-card settings `setting_names` at their defaults."""
        dropped_names = {RUN_PREFIX + name for name in setting_names}
        is_kept = [name not in dropped_names for name in self.names]
        launch = self.launch.copy()
        for name in setting_names:
            CardEditor(launch, launch.location, []).set_value(f"run_card {name} {DEFAULT}")
        event_counts = {
            tuple(itertools.compress(row, is_kept)): count
            for row, count in self.event_counts.items()
        }
        return type(self)(launch, tuple(itertools.compress(self.names, is_kept)), event_counts)

    def list_points(self) -> list[tuple[float, ...]]:
        """Return the values of `scanned_names` at each point."""
        indices = list(map(self.names.index, self.scanned_names))
        return [tuple(float(row[index]) for index in indices) for row in self.event_counts]


def group_launches(launches: Sequence[Launch]) -> list[Signal]:
    """Return the signals of `launches`. Launches of one point add up their events."""
    signals: dict[Hashable, Signal] = {}
    for launch in launches:
        for values in _expand_scans(launch):
            signal = signals.setdefault(_build_key(launch, values), Signal(launch, tuple(values)))
            row = tuple(values[name] for name in signal.names)
            event_count = launch.event_count * launch.run_count
            signal.event_counts[row] = signal.event_counts.get(row, 0) + event_count
    return list(signals.values())


def _build_key(launch: Launch, values: Values) -> Hashable:
    """Return all of `launch` and its `values` that cannot vary within a study."""
    return (
        tuple(line.text for line in launch.process_lines),
        tuple(line.text for line in launch.shower_lines),
        frozenset(
            (kind, card.text)
            for kind, card in launch.cards.items()
            if kind is not Kind.MADSPIN or launch.uses_madspin
        ),
        launch.stock_detector,
        launch.uses_reweighting,
        frozenset(
            (name, value if isinstance(value, str) or _is_beam_setting(name) else None)
            for name, value in values.items()
        ),
    )


def _is_beam_setting(name: str) -> bool:
    return name.removeprefix(RUN_PREFIX) in (*BEAM_ENERGY_SETTINGS, "lpp1", "lpp2")


def _expand_scans(launch: Launch) -> Iterator[Values]:
    """Yield the parameters and run settings of each point of `launch`."""
    values = launch.parameters | {
        RUN_PREFIX + name: value for name, value in launch.run_settings.items()
    }
    groups: dict[str, dict[str, Scan]] = {}
    for name, value in values.items():
        if isinstance(value, Scan):
            groups.setdefault(value.group or name, {})[name] = value
    axes = []
    for group, scans in groups.items():
        if len({len(scan.values) for scan in scans.values()}) > 1:
            raise InputError(
                f"{launch.location}: {' and '.join(scans)} share scan{group}, but differ in their "
                "numbers of values. Give each the same number."
            )
        rows = zip(*(scan.values for scan in scans.values()), strict=True)
        axes.append([dict(zip(scans, map(_round_value, row), strict=True)) for row in rows])
    if math.prod(map(len, axes)) > MAX_POINTS:
        raise InputError(f"{launch.location}: the scan has over {MAX_POINTS:,} points. Reduce it.")
    for combination in itertools.product(*axes):
        scanned_values = {name: value for row in combination for name, value in row.items()}
        yield {
            name: scanned_values[name] if isinstance(value, Scan) else value
            for name, value in values.items()
        }


def _round_value(value: float) -> float:
    """Return `value` at the precision of point names, so that 3 * 0.1 equals 0.3."""
    return float(format_parameter(value))

"""Keep widths and decay tables consistent with the masses and couplings that a study changes.

The baseline is the study's parameter card, or else the model's default one. Only particles that
the process propagates, or that the shower can reach from its final state, are considered.
"""

# The sibling scripts and MadGraph are importable only when this runs.
# mypy: disable-error-code="import-not-found"

from __future__ import annotations

import math
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from madgraph_decays import DecayCalculator, PartialWidths, read_decay_table
from madgraph_diagrams import ProcessDiagrams

MAX_STANDARD_ID = 25
FOURTH_GENERATION_IDS = (7, 8, 17, 18)
STANDARD_RESONANCE_IDS = (6, 23, 24, 25)
CHANGE_TOLERANCE = 1e-4  # relative, for one partial width
MAX_BRANCHING_RATIO = 1.02  # allows for rounding and for the integration's error
ESTIMATE_MARGIN = 10  # a factor; MadGraph's estimates of many-body widths are that rough
# Higher orders and running masses separate a calculated width from the tree-level one by less.
MAX_WIDTH_RATIO = 3
# A calculated decay table omits less of the two-body width, and misassigns less of the total.
MAX_OMITTED_FRACTION = 0.1
MAX_TABLE_DISTANCE = 0.5


class Decay(NamedTuple):
    """A particle's total width and decay table."""

    width_gev: float
    branching_ratios: PartialWidths


def is_standard(pdg_id: int) -> bool:
    """Return whether `pdg_id` is an elementary particle of the Standard Model."""
    return pdg_id <= MAX_STANDARD_ID and pdg_id not in FOURTH_GENERATION_IDS


def merge_conjugates(widths: PartialWidths) -> PartialWidths:
    """Sum `widths` over modes with the same absolute ids."""
    merged: PartialWidths = defaultdict(float)
    for mode, width in widths.items():
        merged[tuple(sorted(map(abs, mode)))] += width
    return dict(merged)


def are_widths_close(first: PartialWidths, second: PartialWidths) -> bool:
    """Return whether `first` and `second` have the same modes, within `CHANGE_TOLERANCE`."""
    return first.keys() == second.keys() and all(
        math.isclose(first[mode], second[mode], rel_tol=CHANGE_TOLERANCE) for mode in first
    )


def write_decays(card_path: Path, decays: dict[int, Decay]) -> None:
    """Replace the widths and decay tables of `decays` in the parameter card at `card_path`."""
    from models.check_param_card import Block, ParamCard, Parameter

    if not decays:
        return
    card = ParamCard(str(card_path))
    for pdg_id, decay in decays.items():
        if (pdg_id,) not in card["decay"].keys():  # noqa: SIM118
            card["decay"].append(Parameter(block="decay", lhacode=(pdg_id,), comment=""))
        card["decay"].get(pdg_id).value = decay.width_gev
        card["decay"].decay_table.pop(pdg_id, None)
        for mode, ratio in sorted(decay.branching_ratios.items(), key=lambda row: -row[1]):
            row = Parameter()
            row.load_decay(" ".join(map(str, (ratio, len(mode), *mode))))
            table = card["decay"].decay_table.setdefault(pdg_id, Block(f"decay_table_{pdg_id}"))
            table.append(row)
    card.write(str(card_path))


class WidthUpdater:
    """Compares the card in `process_directory` with `baseline_path`, for the particles of `model`.

    `explicit_ids` have a numeric width in the study's `parameters`, and `automatic_ids` `auto`.
    """

    def __init__(
        self,
        model: Any,
        process_directory: Path,
        baseline_path: Path,
        explicit_ids: set[int],
        automatic_ids: set[int],
        *,
        keeps_zero_widths: bool,
    ) -> None:
        from models.check_param_card import ParamCard

        self.model = model
        self.explicit_ids = explicit_ids
        self.automatic_ids = automatic_ids
        self.keeps_zero_widths = keeps_zero_widths
        self.diagrams = ProcessDiagrams(process_directory)
        card_directory = process_directory / "Cards"
        self.has_user_card = baseline_path.parent != card_directory
        self.default_card = ParamCard(str(card_directory / "param_card_default.dat"))
        self.card = ParamCard(str(card_directory / "param_card.dat"))
        baseline_card = ParamCard(str(baseline_path))
        for entry in baseline_card["decay"]:
            if isinstance(entry.value, str):  # auto
                entry.value = self.card["decay"].get(entry.lhacode).value
        # The renormalisation scale of an NLO model affects no tree-level width, and may be absent.
        external_parameters = [
            item for item in model["parameters"][("external",)] if item.lhablock.lower() != "loop"
        ]
        entries = (self.card[item.lhablock].get(item.lhacode) for item in external_parameters)
        self.is_card_changed = any(
            entry.value != baseline_card[entry.lhablock].get(entry.lhacode).value
            for entry in entries
        )
        self.external_ids = {
            parameter.lhacode[0]
            for parameter in external_parameters
            if parameter.lhablock.lower() == "decay"
        }
        self.propagator_ids = {
            particle["pdg_code"]
            for particle in model["particles"]
            if particle["pdg_code"] in self.diagrams.decay_modes
            or particle["width"].lower() in self.diagrams.symbols - {"zero"}
        }
        primary_ids = self.propagator_ids | self.diagrams.final_ids
        self.current = self._create_calculator(self.card, "current.dat", primary_ids)
        self.baseline = self._create_calculator(baseline_card, "baseline.dat", primary_ids)

    def _create_calculator(
        self, card: Any, file_name: str, primary_ids: set[int]
    ) -> DecayCalculator:
        card.write(file_name)
        return DecayCalculator(self.model, Path(file_name).resolve(), primary_ids)

    @contextmanager
    def _explain_failure(self, pdg_id: int) -> Iterator[None]:
        """Some models' vertices, such as Fortran form factors, cannot be evaluated in Python."""
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            if pdg_id not in self.explicit_ids | self.automatic_ids:
                sys.exit(
                    f"Error: cannot compute the width of {self._get_name(pdg_id)}: {error!r:.150}. "
                    'Set it in `parameters`, to a number or "auto"'
                )

    def _has_zero_width(self, pdg_id: int) -> bool:
        return self.model.get_particle(pdg_id)["width"].lower() == "zero"

    def _is_relevant(self, pdg_id: int) -> bool:
        """Pythia has built-in widths and tables for Standard Model particles."""
        if not self.model.get_particle(pdg_id):
            return False
        if not is_standard(pdg_id):
            return True
        if pdg_id in self.propagator_ids:
            return pdg_id in self.external_ids
        return pdg_id in STANDARD_RESONANCE_IDS and bool(read_decay_table(self.card, pdg_id))

    def _list_modes(self, calculator: DecayCalculator, pdg_id: int) -> list[tuple[int, ...]]:
        return [
            *calculator.compute_two_body_widths(pdg_id),
            *calculator.estimate_many_body_widths(pdg_id),
        ]

    def _is_changed(self, pdg_id: int) -> bool:
        """Whether the study's parameters change any tree-level partial width of `pdg_id`."""
        return self.is_card_changed and not all(
            are_widths_close(compute(self.current, pdg_id), compute(self.baseline, pdg_id))
            for compute in (
                DecayCalculator.compute_two_body_widths,
                DecayCalculator.estimate_many_body_widths,
            )
        )

    def _is_overridden(self, pdg_id: int) -> bool:
        """Whether the study's card departs from the model, as for a chosen lifetime or decay."""
        if not self.has_user_card:
            return False
        width = self.baseline.get_width(pdg_id)
        table = read_decay_table(self.card, pdg_id)
        default_width = self.default_card["decay"].get(pdg_id, default=0.0).value
        is_default = math.isclose(width, abs(default_width), rel_tol=CHANGE_TOLERANCE)
        if is_default and not table:
            return False
        widths = merge_conjugates(self.baseline.compute_partial_widths(pdg_id))
        total = sum(widths.values())
        if not is_default and not total / MAX_WIDTH_RATIO <= width <= total * MAX_WIDTH_RATIO:
            return True
        if not (table and total):
            return bool(table and width)
        table = merge_conjugates(table)
        omitted = sum(widths[mode] for mode in widths if len(mode) == 2 and mode not in table)
        overlap = sum(min(ratio, widths.get(mode, 0) / total) for mode, ratio in table.items())
        return omitted > MAX_OMITTED_FRACTION * total or 1 - overlap > MAX_TABLE_DISTANCE

    def _compute_used_width(self, pdg_id: int, width_gev: float) -> float:
        """Sum the partial widths of the modes in the process's diagrams.

        Many-body modes are integrated only if they could bring the sum above `width_gev`.
        """
        modes = self.diagrams.decay_modes.get(pdg_id, set())

        def sum_used_widths(widths: PartialWidths) -> float:
            return sum(width for mode, width in merge_conjugates(widths).items() if mode in modes)

        used_gev = sum_used_widths(self.current.compute_two_body_widths(pdg_id)) if modes else 0.0
        if any(len(mode) > 2 for mode in modes):
            estimate_gev = sum_used_widths(self.current.estimate_many_body_widths(pdg_id))
            if estimate_gev and used_gev + ESTIMATE_MARGIN * estimate_gev > width_gev:
                return sum_used_widths(self.current.compute_partial_widths(pdg_id))
        return used_gev

    def _is_too_narrow(self, pdg_id: int) -> bool:
        width_gev = self.current.get_width(pdg_id)
        return self._compute_used_width(pdg_id, width_gev) > MAX_BRANCHING_RATIO * width_gev

    def _becomes_unstable(self, pdg_id: int) -> bool:
        """Whether a decay opens with fewer products than any that the baseline's zero neglects."""
        old_count, new_count = (
            min(map(len, self._list_modes(calculator, pdg_id)), default=math.inf)
            for calculator in (self.baseline, self.current)
        )
        return new_count < old_count

    def _is_stale(self, pdg_id: int) -> bool:
        """Whether the width or the decay table of `pdg_id` must be recomputed."""
        if pdg_id in self.automatic_ids:  # MadGraph discards a coloured particle's narrow modes
            if self.model.get_particle(pdg_id)["color"] == 1:
                return False
            width_gev = self.current.get_width(pdg_id)
            two_body_gev = sum(self.current.compute_two_body_widths(pdg_id).values())
            return not width_gev or two_body_gev > MAX_BRANCHING_RATIO * width_gev
        if self._has_zero_width(pdg_id):
            if self.keeps_zero_widths:
                return False
            return self._is_changed(pdg_id) and self._becomes_unstable(pdg_id)
        is_fixed = pdg_id in self.explicit_ids or pdg_id not in self.external_ids
        if is_fixed and not read_decay_table(self.card, pdg_id):
            return False
        if self._is_changed(pdg_id):
            return not self._is_overridden(pdg_id)
        # Many models' default widths are placeholders.
        return not (is_fixed or self.has_user_card) and self._is_too_narrow(pdg_id)

    def _find_stale_ids(self) -> list[int]:
        stale_ids = set()
        for pdg_id in sorted(filter(self._is_relevant, self.propagator_ids)):
            with self._explain_failure(pdg_id):
                if self._is_stale(pdg_id):
                    stale_ids.add(pdg_id)
        pending = set(self.diagrams.final_ids)
        visited = set()
        while pending:
            pdg_id = min(pending)
            visited.add(pdg_id)
            modes = list(read_decay_table(self.card, pdg_id))
            with self._explain_failure(pdg_id):
                is_relevant = self._is_relevant(pdg_id)
                is_stale = is_relevant and self._is_stale(pdg_id)
                if is_stale:
                    stale_ids.add(pdg_id)
                # With no table, Pythia derives the decays of supersymmetric particles itself.
                is_stable = is_relevant and self.keeps_zero_widths and self._has_zero_width(pdg_id)
                if (
                    is_relevant
                    and self.is_card_changed
                    and not is_stable
                    and (is_stale or not modes)
                ):
                    modes += self._list_modes(self.current, pdg_id)
            pending.update(abs(product) for mode in modes for product in mode)
            pending -= visited
        return sorted(stale_ids)

    def _compute_standard_width(self, pdg_id: int) -> float:
        """Return the tree-level width, plus the baseline's excess over its tree-level width.

        That excess holds loop-induced modes and higher orders. It falls with the tree-level width.
        """
        old_gev, new_gev = (
            sum(calculator.compute_partial_widths(pdg_id).values())
            for calculator in (self.baseline, self.current)
        )
        width_gev = self.baseline.get_width(pdg_id)
        if not old_gev < width_gev < MAX_WIDTH_RATIO * old_gev:  # no excess, or a placeholder
            return new_gev
        return new_gev + (width_gev - old_gev) * min(new_gev / old_gev, 1)

    def _compute_decay(self, pdg_id: int) -> Decay:
        table = read_decay_table(self.card, pdg_id)
        if is_standard(pdg_id) and not table:  # a tree-level table would remove h → γγ, for example
            return Decay(self._compute_standard_width(pdg_id), {})
        widths = self.current.compute_partial_widths(pdg_id)
        old_gev = self.baseline.get_width(pdg_id)
        scale_gev = min(sum(widths.values()), old_gev) or old_gev
        tree_modes = self.current.list_two_body_modes(pdg_id)
        for mode, ratio in table.items():  # loop-induced modes, for which the model has no vertex
            if len(mode) == 2 and mode not in tree_modes and self.current.is_open(pdg_id, mode):
                widths[mode] = ratio * scale_gev
        total_gev = sum(widths.values())
        is_fixed = pdg_id in self.explicit_ids or pdg_id not in self.external_ids
        keeps_width = is_fixed and not self._has_zero_width(pdg_id)
        return Decay(
            self.current.get_width(pdg_id) if keeps_width else total_gev,
            {mode: width / total_gev for mode, width in widths.items()},
        )

    def _complete_cascades(self, decays: dict[int, Decay]) -> dict[int, Decay]:
        """Return a table for each product of `decays` that has a width but none, keeping the width.

        Pythia derives such tables only for a spectrum with a MODSEL block.
        """
        added: dict[int, Decay] = {}
        if "modsel" in self.card:
            return added
        pending = {
            abs(product)
            for decay in decays.values()
            for mode in decay.branching_ratios
            for product in mode
        }
        visited = set(decays)
        while pending - visited:
            pdg_id = min(pending - visited)
            visited.add(pdg_id)
            if is_standard(pdg_id) or not self.model.get_particle(pdg_id):
                continue
            table = read_decay_table(self.card, pdg_id)
            width_gev = self.current.get_width(pdg_id)
            if width_gev and not table:
                with self._explain_failure(pdg_id):
                    table = self._compute_decay(pdg_id).branching_ratios
                if table:
                    added[pdg_id] = Decay(width_gev, table)
            pending.update(abs(product) for mode in table for product in mode)
        return added

    def compute_decays(self) -> dict[int, Decay]:
        """Return the new width and decay table of every particle whose current ones are stale."""
        decays = {}
        for pdg_id in self._find_stale_ids():
            with self._explain_failure(pdg_id):
                decays[pdg_id] = self._compute_decay(pdg_id)
        decays.update(self._complete_cascades(decays))
        for pdg_id, decay in decays.items():
            print(f"The width of {self._get_name(pdg_id)} is now {decay.width_gev:.4g} GeV")
            if decay.width_gev and self._has_zero_width(pdg_id) and pdg_id in self.propagator_ids:
                sys.exit(
                    f"Error: {self._get_name(pdg_id)} has a width of {decay.width_gev:.4g} GeV at "
                    "these parameters, but the model or its restriction fixes it at 0. Use a "
                    "model or restriction in which that width is a parameter"
                )
        return decays

    def _get_name(self, pdg_id: int) -> str:
        return f"{self.model.get_particle(pdg_id)['name']} ({pdg_id})"

    def check_branching_ratios(self, decays: dict[int, Decay]) -> None:
        """Exit if a width that `decays` keeps is below the partial width in the process."""
        recomputed_ids = (decays.keys() & self.external_ids) - self.explicit_ids
        for pdg_id in sorted(self.propagator_ids - recomputed_ids - self.automatic_ids):
            with self._explain_failure(pdg_id):
                if not (self._is_relevant(pdg_id) and self._is_too_narrow(pdg_id)):
                    continue
                width_gev = self.current.get_width(pdg_id)
                name = self.model.get_particle(pdg_id)["width"].replace("mdl_", "", 1)
                is_external = pdg_id in self.external_ids
                hint = (
                    f'Set {name} = "auto" in `parameters`' if is_external else "Correct the model"
                )
                sys.exit(
                    f"Error: the width of {self._get_name(pdg_id)} is {width_gev:.4g} GeV, below "
                    f"the {self._compute_used_width(pdg_id, width_gev):.4g} GeV of its decays in "
                    "the process, so their branching ratio exceeds 1. "
                    f"{hint}, or give the sample's `cross_section_fb`"
                )

"""Tree-level partial widths of a UFO model's particles, from MadGraph's matrix elements.

MadGraph's `compute_widths` compiles MadEvent, which takes a minute per point, and discards
a coloured particle's modes below 0.1 GeV. Here the same diagrams are evaluated in Python.
"""

# The sibling scripts and MadGraph are importable only when this runs.
# mypy: disable-error-code="import-not-found"

from __future__ import annotations

import functools
import itertools
from pathlib import Path
from typing import Any, Dict, Tuple

from decay_phase_space import integrate_width, sample_decay

# Widths in GeV, by the sorted signed PDG ids of the products.
PartialWidths = Dict[Tuple[int, ...], float]

# Modes with more products are omitted below these fractions of the width. The search for them is
# slow, so the coarse one applies to four-body modes, and to particles further down a cascade.
FINE_TOLERANCE = 0.01
COARSE_TOLERANCE = 0.1
MIN_BRANCHING_RATIO = 0.0005  # of a many-body mode; as in compute_widths


def read_decay_table(card: Any, pdg_id: int) -> PartialWidths:
    """Return the branching ratios that the ParamCard `card` lists for `pdg_id`."""
    rows = card["decay"].decay_table.get(pdg_id, ())
    return {tuple(row.lhacode[1:]): row.value for row in rows if row.value > 0}


class DecayCalculator:
    """The decays of `model` at the parameters in `card_path`, which holds no `auto`.

    `primary_ids` are the particles in the process itself.
    """

    def __init__(self, model: Any, card_path: Path, primary_ids: set[int]) -> None:
        from madgraph.various.process_checks import MatrixElementEvaluator

        self.model = model
        self.card_path = card_path
        self.primary_ids = primary_ids
        self._evaluator = MatrixElementEvaluator(model, str(card_path), reuse=False)
        self._parameters = dict(self._evaluator.full_model["parameter_dict"])
        self._decay_model: Any = None
        self._two_body_widths: dict[int, PartialWidths] = {}
        self._amplitudes: dict[int, list[Any]] = {}
        self._many_body_widths: dict[int, PartialWidths] = {}

    def get_mass(self, pdg_id: int) -> float:
        """Return the magnitude of the mass of `pdg_id`, in GeV."""
        return abs(self._parameters[self.model.get_particle(pdg_id)["mass"]].real)

    def get_width(self, pdg_id: int) -> float:
        """Return the width that the card gives `pdg_id`, in GeV."""
        return abs(self._parameters[self.model.get_particle(pdg_id)["width"]].real)

    def list_two_body_modes(self, pdg_id: int) -> list[tuple[int, ...]]:
        """Return the products of every three-point vertex of `pdg_id`, open or closed."""
        incoming_id = self.model.get_particle(pdg_id).get_anti_pdg_code()
        modes = set()
        for vertex in self.model["interactions"]:
            ids = [particle.get_pdg_code() for particle in vertex["particles"]]
            is_physical = not any(
                particle.get("ghost") or particle.get("goldstone")
                for particle in vertex["particles"]
            )
            if len(ids) == 3 and incoming_id in ids and is_physical and vertex["type"] == "base":
                ids.remove(incoming_id)
                modes.add(tuple(sorted(ids)))
        return sorted(modes)

    def is_open(self, pdg_id: int, mode: tuple[int, ...]) -> bool:
        """Return whether the products in `mode` are lighter in total than `pdg_id`."""
        masses = (self.get_mass(product) for product in mode if self.model.get_particle(product))
        return sum(masses) < self.get_mass(pdg_id)

    def compute_two_body_widths(self, pdg_id: int) -> PartialWidths:
        """Return the partial widths of the open two-body modes of `pdg_id`."""
        from madgraph.core.base_objects import Leg, LegList, Process
        from madgraph.core.diagram_generation import Amplitude

        if pdg_id not in self._two_body_widths:
            amplitudes = []
            for mode in self.list_two_body_modes(pdg_id):
                if self.is_open(pdg_id, mode):
                    legs = [Leg({"id": pdg_id, "state": False})]
                    legs += [Leg({"id": product, "state": True}) for product in mode]
                    process = Process({"legs": LegList(legs), "model": self.model})
                    amplitudes.append(Amplitude(process))
            self._two_body_widths[pdg_id] = self._integrate_amplitudes(pdg_id, amplitudes, 0.0)
        return self._two_body_widths[pdg_id]

    def estimate_many_body_widths(self, pdg_id: int) -> PartialWidths:
        """Return MadGraph's order-of-magnitude estimates for the many-body modes of `pdg_id`."""
        if pdg_id not in self._amplitudes:
            tolerance = FINE_TOLERANCE if pdg_id in self.primary_ids else COARSE_TOLERANCE
            amplitudes = self._find_amplitudes(pdg_id, tolerance)
            estimate = sum(abs(amplitude["apx_decaywidth"]) for amplitude in amplitudes)
            threshold = tolerance * sum(self.compute_two_body_widths(pdg_id).values())
            self._amplitudes[pdg_id] = amplitudes if estimate > threshold else []
        return {
            tuple(sorted(amplitude["process"].get_final_ids())): abs(amplitude["apx_decaywidth"])
            for amplitude in self._amplitudes[pdg_id]
        }

    def _find_amplitudes(self, pdg_id: int, tolerance: float) -> list[Any]:
        """Follow MadGraph's `decay_diagram`, which omits diagrams with on-shell propagators."""
        from mg5decay.decay_objects import DecayModel

        is_new = self._decay_model is None
        if is_new:
            self._decay_model = DecayModel(self.model, True)
        model = self._decay_model
        model.read_param_card(str(self.card_path))  # into globals, which other instances overwrite
        if is_new:
            model.find_all_channels(2)
        particle = model.get_particle(pdg_id)
        amplitudes: list[Any] = []
        model.running_externals(self.get_mass(pdg_id))
        model.running_internals()
        for product_count, threshold in ((3, tolerance), (4, COARSE_TOLERANCE)):
            if particle.get("apx_decaywidth_err").real <= threshold:
                break
            particle.find_channels_nextlevel(model, MIN_BRANCHING_RATIO)
            amplitudes += particle.get_amplitudes(product_count) or []
            particle.update_decay_attributes(False, True, True, model)
        return amplitudes

    def compute_partial_widths(self, pdg_id: int) -> PartialWidths:
        """Return the widths of the two-body and the significant many-body modes of `pdg_id`."""
        if pdg_id not in self._many_body_widths:
            estimates = self.estimate_many_body_widths(pdg_id)
            total_gev = sum(self.compute_two_body_widths(pdg_id).values()) + sum(estimates.values())
            tolerance_gev = MIN_BRANCHING_RATIO * total_gev
            self._many_body_widths[pdg_id] = self._integrate_amplitudes(
                pdg_id, self._amplitudes[pdg_id], tolerance_gev
            )
        return {**self.compute_two_body_widths(pdg_id), **self._many_body_widths[pdg_id]}

    def _integrate_amplitudes(
        self, pdg_id: int, amplitudes: list[Any], tolerance_gev: float
    ) -> PartialWidths:
        from madgraph.core.helas_objects import HelasMatrixElement
        from madgraph.various import process_checks

        mass = self.get_mass(pdg_id)
        reader = self._evaluator.full_model
        if amplitudes:  # the strong coupling runs to the particle's mass
            reader.set_parameters_and_couplings(str(self.card_path), scale=mass)
        elements = []
        element_widths = []
        widths = {}
        for amplitude in amplitudes:
            element = HelasMatrixElement(amplitude, gen_color=False)
            process = amplitude["process"]
            masses = [self.get_mass(product) for product in process.get_final_ids()]
            if element not in elements:  # flavours often share one
                momenta, _ = sample_decay(mass, masses, itertools.repeat(0.3))
                # This defines a class, whose smatrix averages over the parent's states.
                self._evaluator.evaluate_matrix_element(element, p=[[mass, 0, 0, 0], *momenta])
                matrix = getattr(process_checks, f"Matrix_{process.shell_string()}")()
                compute_squared = functools.partial(matrix.smatrix, model=reader)
                elements.append(HelasMatrixElement(amplitude, gen_color=False))
                element_widths.append(integrate_width(compute_squared, mass, masses, tolerance_gev))
                element = elements[-1]
            widths[tuple(sorted(process.get_final_ids()))] = element_widths[elements.index(element)]
        return {mode: width for mode, width in widths.items() if width > 0}

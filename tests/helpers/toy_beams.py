"""LHE files of a two-body process, for any pair of beams."""

import math
import random
from dataclasses import dataclass

EVENT_COUNT = 20


@dataclass(frozen=True)
class ToyCollision:
    """The beams `beam_ids` provide `incoming_ids`, with momentum fractions in `fraction_ranges`."""

    beam_ids: tuple[int, int]
    incoming_ids: tuple[int, int]
    run_settings: dict[str, object]
    fraction_ranges: tuple[tuple[float, float], ...] = ((0.2, 0.6), (0.2, 0.6))
    outgoing_ids: tuple[int, int] = (13, -13)
    energies_gev: tuple[float, float] = (250, 250)

    def format_lhe(self):
        rng = random.Random(repr(self))
        run_card = "".join(
            f" {value} = {name}\n" for name, value in {"ickkw": 0, **self.run_settings}.items()
        )
        beams = " ".join(map(str, (*self.beam_ids, *self.energies_gev)))
        events = "".join(self._format_event(rng) for _ in range(EVENT_COUNT))
        return (
            f'<LesHouchesEvents version="3.0">\n<header>\n<MGRunCard>\n{run_card}</MGRunCard>\n'
            f"</header>\n<init>\n{beams} 0 0 0 0 -4 1\n1.5 0.01 1.5 1\n</init>\n"
            f"{events}</LesHouchesEvents>\n"
        )

    def _format_event(self, rng):
        first_gev, second_gev = (
            energy_gev * rng.uniform(*bounds)
            for energy_gev, bounds in zip(self.energies_gev, self.fraction_ranges, strict=True)
        )
        share = rng.uniform(0.3, 0.7)  # of the first beam's light-cone momentum
        pt_gev = 2 * math.sqrt(first_gev * second_gev * share * (1 - share))
        momenta = [
            (0, first_gev),
            (0, -second_gev),
            (pt_gev, share * first_gev - (1 - share) * second_gev),
            (-pt_gev, (1 - share) * first_gev - share * second_gev),
        ]
        lines = []
        pdg_ids = (*self.incoming_ids, *self.outgoing_ids)
        for index, (pdg_id, (px, pz)) in enumerate(zip(pdg_ids, momenta, strict=True)):
            origin = "-1 0 0" if index < len(self.incoming_ids) else "1 1 2"
            colours = "0 0" if abs(pdg_id) > 5 else "501 0" if pdg_id > 0 else "0 501"
            momentum = f"{px:.11e} 0 {pz:.11e} {math.hypot(px, pz):.11e}"
            lines.append(f"{pdg_id} {origin} {colours} {momentum} 0 0 9\n")
        return f"<event>\n4 1 1.5 {pt_gev:.6e} 0.0078 0.11\n{''.join(lines)}</event>\n"


FIXED = (1.0, 1.0)
PARTON = (0.2, 0.6)
COLLISIONS = {
    "radiation": ToyCollision(
        (-11, 11),
        (-11, 11),
        {"lpp1": -3, "lpp2": 3, "pdlabel": "isronlyll"},
        ((1.000001, 1.00001), (0.9, 1.0)),  # MadEvent can exceed the beam energy
    ),
    "muons": ToyCollision((-13, 13), (-13, 13), {"lpp1": 0, "lpp2": 0}, (FIXED, FIXED)),
    "unequal": ToyCollision(
        (-11, 11), (-11, 11), {"lpp1": 0, "lpp2": 0}, (FIXED, FIXED), energies_gev=(125, 500)
    ),
    "photons": ToyCollision((22, 22), (22, 22), {"lpp1": 0, "lpp2": 0}, (FIXED, FIXED)),
    "photon_muon": ToyCollision(
        (22, 13), (22, 13), {"lpp1": 0, "lpp2": 0}, (FIXED, FIXED), (22, 13)
    ),
    "photon_proton": ToyCollision(
        (22, 2212), (22, 2), {"lpp1": 0, "lpp2": 1}, (FIXED, PARTON), (22, 2)
    ),
    "elastic": ToyCollision((2212, 2212), (22, 22), {"lpp1": 2, "lpp2": 2, "pdlabel": "iww"}),
    "half_elastic": ToyCollision(
        (2212, 2212), (22, 2), {"lpp1": 2, "lpp2": 1, "pdlabel1": "iww"}, outgoing_ids=(22, 2)
    ),
    "lepton_photons": ToyCollision((-11, 11), (22, 22), {"lpp1": -3, "lpp2": 3, "pdlabel": "iww"}),
    "muon_photons": ToyCollision(
        (-13, 13), (22, 22), {"lpp1": -4, "lpp2": 4, "pdlabel": "iww"}, outgoing_ids=(2, -2)
    ),
    "photon_lepton": ToyCollision(
        (-13, 13), (22, 13), {"lpp1": -4, "lpp2": 0, "pdlabel1": "iww"}, (PARTON, FIXED), (22, 13)
    ),
    "photoproduction": ToyCollision(
        (11, 2212), (22, 2), {"lpp1": 3, "lpp2": 1, "pdlabel1": "iww"}, outgoing_ids=(22, 2)
    ),
    "weak_bosons": ToyCollision(
        (-13, 13), (24, -24), {"lpp1": -4, "lpp2": 4, "pdlabel": "eva"}, outgoing_ids=(2, -2)
    ),
    "proton_photoproduction": ToyCollision(
        (2212, 11), (2, 22), {"lpp1": 1, "lpp2": 3, "pdlabel2": "iww"}, outgoing_ids=(2, 22)
    ),
    "neutrino": ToyCollision((12, 13), (12, 13), {"lpp1": 0, "lpp2": 0}, (FIXED, FIXED), (12, 13)),
    "lepton_proton": ToyCollision(
        (13, 2212), (13, 2), {"lpp1": 0, "lpp2": 1}, (FIXED, PARTON), (13, 2), (62.5, 1000)
    ),
}

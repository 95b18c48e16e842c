"""The colliding beams and the parton distribution functions (PDFs) that hepmill supports."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from hepmill.errors import InputError

BEAM_ENERGY_SETTINGS = ("ebeam1", "ebeam2")
BEAM_PARTICLE_SETTINGS = ("lpp1", "lpp2")
PDF_SETTINGS = ("pdlabel", "pdlabel1", "pdlabel2")
# The toolchain has no LHAPDF, so only the sets that MadGraph includes are available.
PROTON_PDF_LABELS = ("nn23lo1", "nn23lo", "nn23nlo", "cteq6l1", "cteq6_l", "cteq6_m")
# Initial-state radiation, alone or with the beamstrahlung of one collider.
ELECTRON_PDF_LABELS = ("isronlyll", "cepc240ll", "clic3000ll", "fcce240ll", "fcce365ll", "ilc500ll")
BOSON_PDF_LABELS = ("iww", "eva", "edff", "chff")  # fluxes of photons and weak bosons
ENERGY_TOLERANCE = 1e-3  # relative; allows for a rounded centre-of-mass energy


class BeamType(IntEnum):
    """A beam's `lpp` code in MadGraph's run card. The negative code is its antiparticle."""

    FIXED_ENERGY = 0  # the incoming particle of the process is the beam
    PROTON = 1
    ELASTIC_PHOTON = 2  # from a proton that stays intact
    ELECTRON = 3
    MUON = 4


def compute_collision_energy(first_gev: float, second_gev: float) -> float:
    """Return √s of two massless head-on beams with the energies `first_gev` and `second_gev`."""
    return 2 * math.sqrt(first_gev * second_gev)


@dataclass(frozen=True)
class Beams:
    """Two beams that collide head-on at the centre-of-mass energy `energy_gev`."""

    energy_gev: float
    explicit_energies_gev: tuple[float, ...] = ()  # of each beam; empty for half of `energy_gev`

    @property
    def energies_gev(self) -> tuple[float, ...]:
        """The energies of beam 1, which travels along +z, and of beam 2."""
        return self.explicit_energies_gev or (self.energy_gev / 2,) * 2

    @property
    def is_symmetric(self) -> bool:
        """Whether the two energies are equal."""
        return self.energies_gev[0] == self.energies_gev[1]

    def build_run_settings(self) -> dict[str, str]:
        """Return the run-card settings for the beam energies."""
        return dict(zip(BEAM_ENERGY_SETTINGS, map(repr, self.energies_gev), strict=True))

    def build_pythia_settings(self) -> dict[str, float]:
        """Return the energies by the names of Pythia's settings for them."""
        first_gev, second_gev = self.energies_gev
        return {"beams:ecm": self.energy_gev, "beams:ea": first_gev, "beams:eb": second_gev}

    def strip_run_settings(self, run_settings: Mapping[str, str]) -> dict[str, str]:
        """Return `run_settings` without the beam energies, which must equal `energies_gev`."""
        for name, energy_gev in zip(BEAM_ENERGY_SETTINGS, self.energies_gev, strict=True):
            if name in run_settings and float(run_settings[name]) != energy_gev:
                origin = (
                    f"collider.energy_gev = {self.energy_gev:g} gives {energy_gev:g} per beam"
                    if self.is_symmetric
                    else f"collider.beam_energies_gev gives {energy_gev:g}"
                )
                raise InputError(
                    f"{name} is {run_settings[name]}, but {origin}. Remove {name}, or make the two "
                    "agree."
                )
        return {
            name: value for name, value in run_settings.items() if name not in BEAM_ENERGY_SETTINGS
        }


def build_run_card_choices() -> dict[str, list[str]]:
    """Return the supported values of the run-card settings that select beam particles and PDFs."""
    codes = [str(code) for code in range(-max(BeamType), max(BeamType) + 1)]
    labels = [*PROTON_PDF_LABELS, *ELECTRON_PDF_LABELS, *BOSON_PDF_LABELS, "none", "mixed"]
    return {
        **dict.fromkeys(BEAM_PARTICLE_SETTINGS, codes),
        **dict.fromkeys(PDF_SETTINGS, labels),
    }

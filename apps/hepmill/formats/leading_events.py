"""A file's collision energy and fingerprint, from its first events."""

import math
from collections.abc import Sequence

from hepmill.store.hashing import hash_json

LEADING_EVENT_COUNT = 3
ENERGY_TOLERANCE = 1e-3  # relative
FINAL_STATUS = 1
BEAM_STATUS = 4
TOP_QUARK_ID = 6
GLUON_ID = 21


def compute_fingerprint(events: Sequence[Sequence[float]]) -> str:
    """Return a digest of `events`, each a weight followed by momenta, to six significant digits.

    A new header, compression or truncation leaves it unchanged. It is "" unless enough events
    differ from each other, since only random momenta identify a file.
    """
    rounded = [[f"{value:.5e}" for value in event] for event in events]
    distinct_count = len({tuple(event[1:]) for event in rounded})
    return hash_json(rounded) if distinct_count >= LEADING_EVENT_COUNT else ""


def compute_collision_energy(beam_energies_gev: Sequence[Sequence[float]]) -> float | None:
    """Return √s in GeV if each event has two `beam_energies_gev` and all agree, else None."""
    if not beam_energies_gev or any(len(beams) != 2 for beams in beam_energies_gev):
        return None
    first, *others = (2 * math.sqrt(abs(math.prod(beams))) for beams in beam_energies_gev)
    is_constant = all(math.isclose(other, first, rel_tol=ENERGY_TOLERANCE) for other in others)
    return first if is_constant and 0 < first < math.inf else None


def is_beam_particle(status: float, pdg_id: int) -> bool:
    """Test for a beam by `status` and `pdg_id`: a parton-level record may flag partons as beams."""
    is_parton = abs(pdg_id) <= TOP_QUARK_ID or pdg_id == GLUON_ID
    return status == BEAM_STATUS and not is_parton

"""Functions for the expressions in study.toml. Each argument holds many events at once."""

import numpy as np

_PAIRINGS = [(0, 1, 2, 3), (0, 2, 1, 3), (0, 3, 1, 2)]


def distance_from_higgs_pair(first, second, m_h):
    """chi_hh: how far two candidates' masses are from m_h, at a resolution of 10%."""
    return np.hypot(*((h.mass - m_h) / (0.1 * h.mass) for h in (first, second)))


def pair_higgs(b1, b2, b3, b4, m_h):
    """The two candidates of the pairing with the least chi_hh, the one with more pT first."""
    jets = [jet.to_xyzt() for jet in (b1, b2, b3, b4)]
    pairings = [(jets[i] + jets[j], jets[k] + jets[m]) for i, j, k, m in _PAIRINGS]
    best = np.argmin([distance_from_higgs_pair(*pairing, m_h) for pairing in pairings], axis=0)
    harder, softer = (candidate.copy() for candidate in pairings[0])
    for number, (first, second) in enumerate(pairings):
        in_order = first.pt >= second.pt
        for rows, h1, h2 in ((in_order, first, second), (~in_order, second, first)):
            chosen = rows & (best == number)
            harder[chosen], softer[chosen] = h1[chosen], h2[chosen]
    return harder, softer

"""Functions for the expressions in study.toml. Each argument holds many events at once."""

import itertools

import awkward as ak
import numpy as np
import vector

_TAGGED, _UNTAGGED = 5, 3  # the jets of each kind that are tried, by falling pT


def _padded(jets, most):
    """[place, (px, py, pz, E), event], with NaN where an event has no such jet."""
    jets = ak.pad_none(jets, most, clip=True)
    parts = [ak.fill_none(getattr(jets, name), np.nan) for name in ("px", "py", "pz", "energy")]
    return np.array([ak.to_numpy(part).reshape(-1, most) for part in parts]).transpose(2, 0, 1)


def _jets(tagged, untagged):
    return np.concatenate([_padded(tagged, _TAGGED), _padded(untagged, _UNTAGGED)])


def _mass(p):
    return np.sqrt(np.maximum(p[3] ** 2 - p[0] ** 2 - p[1] ** 2 - p[2] ** 2, 1e-6))


def _chi(masses, target):
    return np.hypot(*((mass - target) / (0.1 * mass) for mass in masses))


def _ways(tags):
    """Two candidates of one or two jets each. They use all tags, up to four, and one other jet at
    most, so that four tags are paired as in the paper.
    """
    others = range(_TAGGED, _TAGGED + _UNTAGGED)
    single = [(i,) for i in range(tags)]
    candidates = [*single, *itertools.combinations(range(tags), 2)]
    candidates += itertools.product(range(tags), others)
    for first, second in itertools.combinations(candidates, 2):
        used = first + second
        tagged = sum(place < _TAGGED for place in used)
        if len(set(used)) == len(used) <= tagged + 1 and tagged == min(tags, 4):
            yield list(first), list(second)


def distance_from_higgs_pair(first, second, m_h):
    """chi_hh: how far two candidates' masses are from m_h, at a resolution of 10%."""
    return _chi((first.mass, second.mass), m_h)


def higgs_pair(tagged, untagged, m_h):
    """The two candidates with the least chi_hh, the one with more pT first."""
    jets, tags = _jets(tagged, untagged), np.minimum(ak.to_numpy(ak.num(tagged)), _TAGGED)
    best = np.full((2, 4, len(tags)), np.nan)
    for count in range(2, _TAGGED + 1):
        own = jets[:, :, tags == count]
        ways = np.array([[own[places].sum(0) for places in way] for way in _ways(count)])
        chi = np.array([_chi(map(_mass, way), m_h) for way in ways])
        chosen = np.nan_to_num(chi, nan=np.inf).argmin(0)
        best[:, :, tags == count] = np.take_along_axis(ways, chosen[None, None, None], 0)[0]
    in_order = np.hypot(*best[0, :2]) >= np.hypot(*best[1, :2])
    pair = np.where(in_order, best, best[::-1])
    return tuple(vector.array(dict(zip(("px", "py", "pz", "E"), h, strict=True))) for h in pair)


def distance_from_top(tagged, untagged):
    """How far the likeliest tagged jet and two others are from t > b W, at a resolution of 10%."""
    jets = _jets(tagged, untagged)
    least = np.full(jets.shape[2], np.nan)
    for i, j in itertools.combinations(range(len(jets)), 2):
        boson = jets[i] + jets[j]
        from_w = 1 - 80.4 / _mass(boson)
        for b in set(range(_TAGGED)) - {i, j}:
            least = np.fmin(least, np.hypot(from_w, 1 - 173 / _mass(boson + jets[b])) / 0.1)
    return least


def joint_mass(jets):
    """Of all of them."""
    return _mass([ak.to_numpy(ak.sum(getattr(jets, n), axis=1)) for n in ("px", "py", "pz", "E")])

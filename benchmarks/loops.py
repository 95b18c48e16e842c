"""Event-by-event readers of a Delphes file: `python loops.py READER WARM_UP.root FILE.root`.

It does not import hepmill, so that it can run in the older environment that MadMiner needs.
"""

import json
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import vector

PAIRINGS = ((0, 1, 2, 3), (0, 2, 1, 3), (0, 3, 1, 2))
HIGGS_MASS_GEV = 125.09
MIN_JET_PT_GEV = 20
MIN_MET_GEV = 200
JET_LEAVES = [f"Jet.{leaf}" for leaf in ("PT", "Eta", "Phi", "Mass", "BTag")]
LEAVES = [*JET_LEAVES, "Electron.PT", "Muon.PT", "MissingET.MET", "MissingET.Phi"]


def _compute_chi_hh(higgs_pair: tuple[Any, Any]) -> float:
    return math.hypot(*((higgs.mass - HIGGS_MASS_GEV) / (0.1 * higgs.mass) for higgs in higgs_pair))


def compute_event_features(b_jets: list[Any], light_jet_count: int, met: Any) -> list[float]:
    """Return the features of `dihiggs-met`, for four `b_jets`, `light_jet_count` and `met`."""
    pairs = ((b_jets[i] + b_jets[j], b_jets[k] + b_jets[m]) for i, j, k, m in PAIRINGS)
    best_pair = min(pairs, key=_compute_chi_hh)
    h1, h2 = sorted(best_pair, key=lambda higgs: -higgs.pt)
    features = [
        light_jet_count,
        met.pt,
        met.phi,
        _compute_chi_hh(best_pair),
        (h1 + h2).mass,
        h1.eta - h2.eta,
        h1.deltaphi(h2),
        h1.deltaR(h2),
        met.pt / math.sqrt(sum(jet.pt for jet in b_jets)),
    ]
    for momentum in (*b_jets, h1, h2):
        features += [momentum.pt, momentum.eta, momentum.phi, met.deltaphi(momentum)]
    return features


def read_with_python_loop(path: Path) -> int:
    """Compute the features of `path` in a Python loop, and return the number of selected events.

    The loop is optimised: it reads whole columns, and cuts before it builds any four-vector.
    """
    import uproot

    rows = []
    for arrays in uproot.iterate({path: "Delphes"}, LEAVES, step_size=25_000):
        events = zip(*(arrays[name].tolist() for name in LEAVES), strict=True)
        for *jet_columns, electrons, muons, met_pt, met_phi in events:
            if electrons or muons or met_pt[0] <= MIN_MET_GEV:
                continue
            all_jets = zip(*jet_columns, strict=True)
            jets = sorted((jet for jet in all_jets if jet[0] > MIN_JET_PT_GEV), reverse=True)
            tagged_jets = [jet for jet in jets if jet[4] & 1]
            if len(tagged_jets) == 4:
                b_jets = [
                    vector.obj(pt=pt, eta=eta, phi=phi, mass=mass)
                    for pt, eta, phi, mass, _ in tagged_jets
                ]
                met = vector.obj(pt=met_pt[0], phi=met_phi[0])
                rows.append(compute_event_features(b_jets, len(jets) - 4, met))
    return len(rows)


def read_with_madminer(path: Path) -> int:
    """Read `path` with MadMiner, and return the number of selected events.

    A single observable computes all features of a selected event.
    """
    from madminer.models import Cut, Observable
    from madminer.utils.interfaces.delphes_root import parse_delphes_root_file

    def count_features(leptons: list[Any], photons: list[Any], jets: list[Any], met: Any) -> float:
        b_jets = [jet for jet in jets if jet.b_tag]
        if leptons or met.pt <= MIN_MET_GEV or len(b_jets) != 4:
            return 0
        return len(compute_event_features(b_jets, len(jets) - 4, met))

    values, _, _ = parse_delphes_root_file(
        str(path),
        {"feature_count": Observable("feature_count", count_features, 0)},
        [Cut("selected", "feature_count > 0")],
        acceptance_pt_min_j=MIN_JET_PT_GEV,
        acceptance_pt_min_e=0,
        acceptance_pt_min_mu=0,
    )
    return len(values["feature_count"])


def time_reader(reader: Callable[[Path], int], warm_up_path: Path, path: Path) -> dict[str, float]:
    """Return the CPU `seconds` and `selected` events of `reader` on `path`, after a warm-up."""
    reader(warm_up_path)
    start_seconds = time.process_time()
    selected_count = reader(path)
    return {"seconds": time.process_time() - start_seconds, "selected": selected_count}


READERS = {"python": read_with_python_loop, "madminer": read_with_madminer}

if __name__ == "__main__":
    reader_name, warm_up_name, file_name = sys.argv[1:]
    print(json.dumps(time_reader(READERS[reader_name], Path(warm_up_name), Path(file_name))))

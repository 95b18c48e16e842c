"""The objects and features that an imported study starts with."""

from typing import Any

from hepmill.config.cards.delphes import DetectorCard
from hepmill.errors import InputError

# By name: the class of the Delphes branch, its usual name, and the requirement on each object.
OBJECTS = {
    "jets": ("Jet", "Jet", "pt > 20"),
    "fat_jets": ("Jet", "FatJet", None),
    "electrons": ("Electron", "Electron", None),
    "muons": ("Muon", "Muon", None),
    "photons": ("Photon", "Photon", None),
    "missing": ("MissingET", "MissingET", None),
}
# The prefix of the features of each collection, and the number of its objects that have any.
LEADING_OBJECTS = {
    "jets": ("jet", 2),
    "fat_jets": ("fat_jet", 1),
    "leptons": ("lepton", 2),
    "photons": ("photon", 1),
}
PAIR_MASSES = {"jets": "m_jj", "b_jets": "m_bb", "leptons": "m_ll", "photons": "m_aa"}


def build_analysis(detector: DetectorCard) -> dict[str, dict[str, Any]]:
    """Return the tables `objects`, `features` and `units` for the branches of `detector`."""
    objects = _build_objects(detector)
    features = {f"n_{name}": f"count({name})" for name in objects if name != "missing"}
    energies = {}
    if "missing" in objects:
        energies["met"] = "missing.pt"
    if "jets" in objects:
        energies["ht"] = "ht(jets)"
    for name, feature in PAIR_MASSES.items():
        if name in objects:
            energies[feature] = f"({name}[0] + {name}[1]).mass"
    angles = {}
    for name, (prefix, count) in LEADING_OBJECTS.items():
        for index in range(count if name in objects else 0):
            energies[f"{prefix}{index + 1}_pt"] = f"{name}[{index}].pt"
            angles[f"{prefix}{index + 1}_eta"] = f"{name}[{index}].eta"
    return {
        "objects": objects,
        "features": features | energies | angles,
        "units": dict.fromkeys(energies, "GeV"),
    }


def _build_objects(detector: DetectorCard) -> dict[str, dict[str, Any]]:
    objects: dict[str, dict[str, Any]] = {}
    for name, (class_name, default_branch, condition) in OBJECTS.items():
        branches = [
            branch_name
            for branch_name, branch in detector.branches.items()
            if branch.class_name == class_name
        ]
        if default_branch not in branches and default_branch != class_name:
            continue
        branches.sort(key=lambda branch: (branch != default_branch, branch.startswith("Gen")))
        if branches:
            objects[name] = {
                "collection": branches[0],
                **({"where": condition} if condition else {}),
            }
    if not objects:
        raise InputError(
            f"{detector.path}: writes no jets, leptons, photons or missing ET. Add such a branch."
        )
    if jets := objects.get("jets"):
        if detector.find_taggers(jets["collection"], 0):
            objects["b_jets"] = jets | {"b_tagged": True}
        if detector.find_taggers(jets["collection"], 0, is_tau_tag=True):
            objects["taus"] = jets | {"tau_tagged": True}
    if branches := [
        objects[name]["collection"] for name in ("electrons", "muons") if name in objects
    ]:
        objects["leptons"] = {"collection": branches}
    return objects

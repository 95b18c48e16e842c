"""Synthetic detector output, for which a Python loop can compute the expected features."""

from dataclasses import dataclass
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

from hepmill.events.delphes import read_batches
from hepmill.events.select import apply_selection
from tests.helpers.toy_files import write_delphes_tree

EVENT_COUNT = 30_000


@dataclass(frozen=True)
class SyntheticDelphesFile:
    """A Delphes file, and the values of each of its leaves as a list per event."""

    path: Path
    leaves: dict[str, list[list[float]]]
    event_count: int = EVENT_COUNT

    @property
    def weight_sum(self):
        return np.sum(self.leaves["Event.Weight"])

    def get_event(self, index):
        """Return the values of each leaf in event `index`."""
        return {name: values[index] for name, values in self.leaves.items()}

    def read_first_batch(self, selection):
        """Return the first batch of the file, with the leaves that `selection` reads."""
        return next(read_batches(self.path, selection))

    def select_columns(self, selection):
        """Return the features and `weight` of all rows that pass `selection`."""
        tables = []
        for batch in read_batches(self.path, selection):
            rows = apply_selection(batch, selection, np.random.default_rng(0))
            tables.append(rows.features | {"weight": rows.weight})
        return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def generate_jets(rng):
    """Return the leaves of unsorted jets, tagged with the rates of the bundled detector card."""
    counts = rng.integers(0, 9, EVENT_COUNT)
    jet_count = counts.sum()
    pt = 15 + rng.exponential(80, jet_count)
    flavour = rng.choice([5, 4, 21, 0], jet_count, p=[0.7, 0.1, 0.1, 0.1])
    tag_rates = np.select(
        [flavour == 5, flavour == 4],
        [24 * np.tanh(0.003 * pt) / (1 + 0.086 * pt), 0.2 * np.tanh(0.02 * pt) / (1 + 0.0034 * pt)],
        0.002 + 7.3e-6 * pt,
    )
    other_tag_bits = 2 * rng.integers(0, 32, jet_count)
    fields = {
        "PT": pt,
        "Eta": rng.normal(0, 1.5, jet_count),
        "Phi": rng.uniform(-np.pi, np.pi, jet_count),
        "Mass": 0.1 * pt,
        "Flavor": flavour,
        "BTag": (rng.random(jet_count) < tag_rates) + other_tag_bits,
    }
    return {f"Jet.{name}": ak.unflatten(values, counts) for name, values in fields.items()}


@pytest.fixture(scope="session")
def synthetic_delphes_file(tmp_path_factory):
    """Events with signed weights. 5% have each lepton, with pT = η = φ = 1."""
    rng = np.random.default_rng(0)
    leaves = generate_jets(rng)
    for lepton in ("Electron", "Muon"):
        counts = (rng.random(EVENT_COUNT) < 0.05).astype(int)
        for name in ("PT", "Eta", "Phi"):
            leaves[f"{lepton}.{name}"] = ak.unflatten(np.ones(counts.sum()), counts)
    per_event = {
        "MissingET.MET": rng.exponential(600, EVENT_COUNT),
        "MissingET.Phi": rng.uniform(-3, 3, EVENT_COUNT),
        "Event.Weight": rng.choice([2.0, -1.0], EVENT_COUNT, p=[0.9, 0.1]),
    }
    for name, values in per_event.items():
        leaves[name] = ak.unflatten(values, np.ones(EVENT_COUNT, int))
    path = tmp_path_factory.mktemp("events") / "synthetic events: é.root"
    write_delphes_tree(path, leaves)
    return SyntheticDelphesFile(path, {name: values.tolist() for name, values in leaves.items()})

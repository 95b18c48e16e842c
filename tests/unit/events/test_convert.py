"""`convert` on Delphes files."""

import json

import awkward as ak
import h5py
import numpy as np
import pytest
import vector

import hepmill as api
from hepmill.formats.features import read_features
from tests.helpers.files import require_shared_file
from tests.helpers.toy_files import write_delphes_tree


def compute_chi_hh(higgs_pair):
    return sum(((higgs.mass - 125.09) / (0.1 * higgs.mass)) ** 2 for higgs in higgs_pair) ** 0.5


def compute_expected_row(event):
    """Return the features of `dihiggs-met` for the leaves `event`, or None if it fails the cuts."""
    columns = (event[f"Jet.{name}"] for name in ("PT", "Eta", "Phi", "Mass", "BTag"))
    jets = sorted((jet for jet in zip(*columns, strict=True) if jet[0] > 20), reverse=True)
    b = [
        vector.obj(pt=pt, eta=eta, phi=phi, mass=mass)
        for pt, eta, phi, mass, tag_bits in jets
        if tag_bits % 2
    ]
    met = vector.obj(pt=event["MissingET.MET"][0], phi=event["MissingET.Phi"][0])
    if len(b) != 4 or met.pt <= 200 or event["Electron.PT"] or event["Muon.PT"]:
        return None
    pairings = [(b[0] + b[1], b[2] + b[3]), (b[0] + b[2], b[1] + b[3]), (b[0] + b[3], b[1] + b[2])]
    h1, h2 = sorted(min(pairings, key=compute_chi_hh), key=lambda higgs: -higgs.pt)
    row = {
        "n_j": len(jets) - 4,
        "met": met.pt,
        "phi_met": met.phi,
        "chi_hh": compute_chi_hh((h1, h2)),
        "m_hh": (h1 + h2).mass,
        "deta_hh": h1.eta - h2.eta,
        "dphi_hh": h1.deltaphi(h2),
        "dr_hh": h1.deltaR(h2),
        "met_sig": met.pt / sum(jet.pt for jet in b) ** 0.5,
    }
    for name, momentum in zip(("b1", "b2", "b3", "b4", "h1", "h2"), (*b, h1, h2), strict=True):
        row[f"pt_{name}"] = momentum.pt
        row[f"eta_{name}"] = momentum.eta
        row[f"phi_{name}"] = momentum.phi
        row[f"dphi_met_{name}"] = met.deltaphi(momentum)
    return row


def run_convert(hepmill, *arguments, status=0):
    options = ("--study", "dihiggs-met", "--output", "out.h5")
    return hepmill("convert", *arguments, *options, status=status)


@pytest.mark.fault(16)
def test_convert_matches_event_loop(hepmill, synthetic_delphes_file):
    run_convert(hepmill, synthetic_delphes_file.path, "--cross-section-fb", 7)
    weight_to_fb = 7 / synthetic_delphes_file.weight_sum
    expected_rows = []
    for index in range(synthetic_delphes_file.event_count):
        event = synthetic_delphes_file.get_event(index)
        if row := compute_expected_row(event):
            weight_fb = weight_to_fb * event["Event.Weight"][0]
            expected_rows.append(row | {"event_id": index, "weight": weight_fb})
    columns = read_features(hepmill.directory / "out.h5")
    assert columns.keys() == expected_rows[0].keys()
    for name, values in columns.items():
        expected = [row[name] for row in expected_rows]
        assert values == pytest.approx(expected, rel=1e-5, abs=1e-6), name


def test_convert_without_cross_section_writes_fractions(hepmill, synthetic_delphes_file):
    leaves = synthetic_delphes_file.leaves
    reversed_leaves = {name: ak.Array(values[::-1]) for name, values in leaves.items()}
    write_delphes_tree(hepmill.directory / "second.root", reversed_leaves)
    run_convert(hepmill, synthetic_delphes_file.path, "second.root")
    with h5py.File(hepmill.directory / "out.h5") as file:
        weights = file["weight"][:]
        assert (np.diff(file["event_id"][:]) > 0).all()
        assert "fraction" in json.loads(file.attrs["units"])["weight"]
        assert json.loads(file.attrs["cutflow"])[-1]["fraction"] == pytest.approx(weights.sum())
    # The largest weight is 2, and the two files have twice the total of one.
    assert weights.max() == pytest.approx(1 / synthetic_delphes_file.weight_sum)


@pytest.mark.parametrize("end_byte", [0, 50, 100_000, -200])
def test_convert_truncated_file_leaves_no_output(hepmill, synthetic_delphes_file, end_byte):
    path = synthetic_delphes_file.path
    (hepmill.directory / "truncated.root").write_bytes(path.read_bytes()[:end_byte])
    assert "truncated.root" in run_convert(hepmill, path, "truncated.root", status=2).stderr
    assert [child.name for child in hepmill.directory.iterdir()] == ["truncated.root"]


@pytest.mark.fault(17)
def test_convert_missing_collection_lists_stored_ones(hepmill):
    path = require_shared_file("samples/delphes-jets-only.root")
    message = run_convert(hepmill, path, status=2).stderr
    assert "has no Electron, Muon, MissingET" in message
    assert "Jet" in message


def test_api_convert_totals_match_files(tmp_path, synthetic_delphes_file):
    summary = api.inspect(str(synthetic_delphes_file.path))
    assert summary["events"] == synthetic_delphes_file.event_count
    assert summary["cross_section_pb"] is None
    assert summary["weight_sum"] == pytest.approx(synthetic_delphes_file.weight_sum)
    output_path = tmp_path / "out.h5"
    study = api.Study("dihiggs-met")
    result = study.convert(synthetic_delphes_file.path, output_path, cross_section_fb=7)
    rows = api.read_features(output_path)
    assert (result.events, result.rows) == (summary["events"], len(rows))
    assert result.weight == pytest.approx(rows.weight.sum())
    assert api.inspect(output_path)["cross_section_pb"] == pytest.approx(result.weight / 1000)


def test_api_convert_rejects_empty_file_list(tmp_path):
    with pytest.raises(api.InputError, match="files is empty"):
        api.Study("dihiggs-met").convert([], tmp_path / "out.h5")

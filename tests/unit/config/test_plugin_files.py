"""Tests of the snapshot of a plug-in's data files and sibling modules."""

import sys

import h5py
import pytest

from hepmill.config.copy import copy_study
from hepmill.config.plugin import Plugin
from hepmill.errors import InputError
from hepmill.workflow.loading import load_study
from tests.helpers.files import replace_in_file
from tests.helpers.studies import MINIMAL_STUDY, load_checked_study

STUDY_HEADER = 'plugin = "code/plugin.py"\n{declaration}'
PLUGIN_TEMPLATE = """
import glob, os, sys
from pathlib import Path
import h5py
import numpy as np
{preamble}
def scale(values):
    {guard}
    return values * {factor}
"""
SKIP_TRIAL = "if not np.size(values): return values"


def write_study(root, factor, preamble="", guard="", declaration=""):
    """Write a study whose plug-in multiplies by the Python expression `factor`.

    `ROOT` in the plug-in's source stands for the directory `root`.
    """
    (root / "study" / "code").mkdir(parents=True, exist_ok=True)
    sections = MINIMAL_STUDY.replace('"ht(jets)"', '"scale(ht(jets))"')
    study_text = STUDY_HEADER.format(declaration=declaration) + sections
    (root / "study" / "study.toml").write_text(study_text)
    source = PLUGIN_TEMPLATE.format(factor=factor, preamble=preamble, guard=guard)
    (root / "study" / "code" / "plugin.py").write_text(source.replace("ROOT", str(root)))
    return root / "study"


def write_value(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["factor"] = value
    else:
        path.write_text(f"FACTOR = {value}" if path.suffix == ".py" else str(value))


def call_scale(study):
    return Plugin.from_card(study.selection.plugin_card).call_function("scale", 1.0)


@pytest.mark.parametrize(
    ("file_name", "factor", "preamble"),
    [
        ("data/f.txt", 'float(np.loadtxt("ROOT/data/f.txt"))', ""),
        ("data/f.txt", 'float(open(BASE + "/data/" + "F.TXT".lower()).read())', 'BASE = "ROOT"'),
        ("data/f2.txt", 'float(open(f"ROOT/data/f{1 + 1}.txt").read())', ""),
        ("data/f.txt", 'float(open(os.path.expanduser("~/data/f.txt")).read())', ""),
        ("data/f.txt", 'float(open("../data/" + "F.TXT".lower()).read())', ""),
        ("data/f.h5", 'h5py.File("ROOT/data/f.h5")["factor"][()]', ""),
        ("data/f2.txt", 'float(open("ROOT/data/f{}.txt".format(2)).read())', ""),
        ("data/f.txt", 'float(open(glob.glob("ROOT/data/*.txt")[0]).read())', ""),
        ("study/code/f.txt", "F", 'F = float(Path(__file__).with_name("f.txt").read_text())'),
        ("study/maps/f.txt", 'sum(float(open(f).read()) for f in glob.glob("maps/*"))', ""),
        ("study/code/sibling.py", "FACTOR", "from sibling import FACTOR"),
        ("study/code/package/part.py", "FACTOR", "from package.part import FACTOR"),
        ("lib/far.py", "far.FACTOR", 'sys.path.insert(0, "ROOT/lib")\nimport far'),
    ],
)
def test_snapshot_contains_read_file(tmp_path, monkeypatch, file_name, factor, preamble):
    monkeypatch.setenv("HOME", str(tmp_path))
    directory = write_study(tmp_path, factor, preamble)
    search_path = sys.path[:]
    studies = []
    for value in (3, 5):
        write_value(tmp_path / file_name, value)
        studies.append(load_study(directory))
    (tmp_path / file_name).unlink()
    assert studies[0].selection.card != studies[1].selection.card
    assert list(map(call_scale, studies)) == [3, 5]
    assert sys.path == search_path


@pytest.mark.parametrize(
    "factor",
    [
        'float(open("ROOT/data/" + "F.TXT".lower()).read())',
        'float(Path("/", *"ROOT"[1:].split("/"), "data", "F.TXT".lower()).read_text())',
        'h5py.File("ROOT/data/" + "F.H5".lower())["factor"][()]',
        '3 * len(glob.glob("*.toml"))',
    ],
)
def test_snapshot_requires_declaration_of_undetected_read(tmp_path, factor):
    factor = factor.replace('"ROOT"[1:]', repr(str(tmp_path)[1:]))
    for name in ("f.txt", "f.h5"):
        write_value(tmp_path / "data" / name, 3)
    directory = write_study(tmp_path, factor, guard=SKIP_TRIAL)
    with pytest.raises(InputError, match=r"plugin\.py.*`plugin_files`"):
        call_scale(load_study(directory))
    declaration = 'plugin_files = ["../data", "*.toml"]'
    write_study(tmp_path, factor, guard=SKIP_TRIAL, declaration=declaration)
    assert call_scale(load_study(directory)) == 3


def test_snapshot_ignores_study_location(tmp_path):
    directory = write_study(
        tmp_path, 'FACTOR * float(open("f.txt").read())', "from a import FACTOR"
    )
    write_value(directory / "f.txt", 3)
    write_value(directory / "code" / "a.py", 5)
    original = load_study(directory)
    copy = load_study(copy_study(original, tmp_path / "copy"))
    assert copy.selection.card == original.selection.card
    assert call_scale(copy) == 15


def test_snapshot_follows_path_in_data_file(tmp_path):
    directory = write_study(tmp_path, 'h5py.File(open("path.txt").read())["factor"][()]')
    write_value(directory / "path.txt", tmp_path / "f.h5")
    cards = set()
    for value in (3, 5):
        write_value(tmp_path / "f.h5", value)
        cards.add(load_study(directory).selection.card)
    assert len(cards) == 2


def test_plugin_rejects_subprocess(tmp_path):
    directory = write_study(tmp_path, 'float(os.popen("echo 3").read())')
    with pytest.raises(InputError, match="started a program"):
        load_checked_study(directory)


def test_snapshot_excludes_written_log(tmp_path):
    directory = write_study(tmp_path, 'Path("ROOT/log.txt").open("a").write("x")')
    study = load_study(directory)
    size_bytes = (tmp_path / "log.txt").stat().st_size
    assert call_scale(study) == 1
    assert (tmp_path / "log.txt").stat().st_size == size_bytes + 1
    assert study.selection.plugin_files.contents == {}


def test_snapshot_dump_replaces_contents_with_digests(tmp_path):
    directory = write_study(tmp_path, 'float(open("f.txt").read())')
    write_value(directory / "f.txt", "0" * 5000 + "3")
    provenance = load_study(directory).selection.model_dump(mode="json")
    assert len(provenance["plugin_files"]["contents"]["f.txt"]) == 64


def test_sibling_module_provides_functions_and_fields(tmp_path):
    directory = write_study(tmp_path, "1", "from sibling import count_charm")
    (directory / "code" / "sibling.py").write_text(
        "import awkward as ak\ndef count_charm(jets): return ak.sum(jets.flavour == 4, axis=1)"
    )
    replace_in_file(directory / "study.toml", "scale(ht(jets))", "count_charm(jets)")
    study = load_checked_study(directory)
    assert study.selection.reads_field("flavour")


def test_snapshot_is_none_for_self_contained_plugin():
    assert load_study("dihiggs-met").selection.plugin_files is None

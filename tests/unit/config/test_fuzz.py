"""Fuzz tests: a corrupt input is either accepted, or rejected with an error that names its file.

HEPMILL_FUZZ sets the number of examples per test, as in `HEPMILL_FUZZ=5000`.
"""

import io
import os
import random
import re
import shutil
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hepmill.config.cards import delphes, madgraph, pythia, ufo
from hepmill.config.cards.param_card import read_param_card
from hepmill.config.cards.run_card import read_run_card
from hepmill.config.loading import read_text
from hepmill.config.pilots import read_pilots
from hepmill.config.site import load_site
from hepmill.errors import InputError
from hepmill.formats.files import summarise_file
from hepmill.formats.lhe import read_header
from hepmill.simulate.matching import build_pythia_settings
from hepmill.workflow.loading import load_study
from tests.helpers.files import REPOSITORY_ROOT
from tests.helpers.studies import DETECTOR_CARD, RUN_CARD, STUDY_FILE, load_checked_study
from tests.helpers.tiny_study import TINY_STUDY_DIRECTORY
from tests.helpers.toy_files import format_lhe, write_two_weight_hepmc_file

PUNCTUATION = ["", *' \n\0{}[]"\\;#=,.-~é']
NUMBERS = ["0", "-1", "nan", "inf", "1e999", "9" * 30, "²"]
KEYWORDS = ["define", "set", "module", "source", "<event>", "</event>", "<init>", "E", "W", "N"]
TOML_VALUES = ["true", "[]", "{}"]
MATCHED_LHE_HEADER = (
    "1 = ickkw\n30 = xqcut\n4 = maxjetflavor\nDECAY 52 0.1\n 1 2 5 -5\n0 = ktdurham"
)
PARAM_CARD_TEXT = "BLOCK MASS\n 25 125 # h\nDECAY 25 0.004\n"
SHOWER_CARD_TEXT = "PartonLevel:MPI = on\nTune:pp = 14\nJetMatching:qCut = 30\n25:onMode = off\n"
MUTATED_PREFIX_LENGTH = 3000  # of a long file, so that mutations often hit its header

fuzz_settings = settings(
    max_examples=int(os.environ.get("HEPMILL_FUZZ", 25)),
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@dataclass(frozen=True)
class Mutation:
    """Replaces the token that `seed` selects with `replacement`; None truncates the text there."""

    seed: int
    replacement: str | None


REPLACEMENTS = st.sampled_from([*PUNCTUATION, *NUMBERS, *KEYWORDS, *TOML_VALUES, None])
MUTATIONS = st.lists(st.builds(Mutation, st.integers(), REPLACEMENTS), min_size=1, max_size=3)


def mutate_text(text, mutations):
    tokens = re.findall(r"[\w.+-]+|\s+|.", text)
    for mutation in mutations:
        index = random.Random(mutation.seed).randrange(len(tokens) or 1)
        if mutation.replacement is None:
            del tokens[index:]
        else:
            tokens[index : index + 1] = [mutation.replacement]
    return "".join(tokens)


def read_lhe_file(path):
    if summarise_file(path).format == "lhe":
        build_pythia_settings(read_header(path), path)


def read_process_card(path):
    madgraph.parse_process_card(read_text(path), path, path.parent)


def read_shower_card(path):
    pythia.parse_shower_card(read_text(path), path)


def read_tag_rates(path):
    card = delphes.read_detector_card(path)
    if "Jet" in card.branches:  # a study checks its branches first
        card.get_b_tag_rates("Jet", 0)


def create_text_writer(text):
    return lambda path: path.write_text(text)


def create_file_copier(name):
    return lambda path: shutil.copyfile(REPOSITORY_ROOT / name, path)


def create_hepmc_writer(file_format):
    return lambda path: write_two_weight_hepmc_file(path, file_format, ["a", "Weight"])


@dataclass(frozen=True)
class FuzzTarget:
    """`write_file` writes a valid input to a path, and `read_file` parses it."""

    write_file: Callable[[Path], object]
    read_file: Callable[[Path], object]


TARGETS = {
    "lhe": FuzzTarget(
        create_text_writer(format_lhe([2.5, -1], header=MATCHED_LHE_HEADER)), read_lhe_file
    ),
    "hepmc2": FuzzTarget(create_hepmc_writer("hepmc2"), summarise_file),
    "hepmc3": FuzzTarget(create_hepmc_writer("hepmc3"), summarise_file),
    "process": FuzzTarget(
        create_file_copier("madgraph_cards/processes/wbbjj.dat"), read_process_card
    ),
    "run": FuzzTarget(create_file_copier(RUN_CARD), read_run_card),
    "param": FuzzTarget(create_text_writer(PARAM_CARD_TEXT), read_param_card),
    "shower": FuzzTarget(create_text_writer(SHOWER_CARD_TEXT), read_shower_card),
    "detector": FuzzTarget(create_file_copier(DETECTOR_CARD), read_tag_rates),
    "site": FuzzTarget(
        create_file_copier("sites/slurm-gpu.toml"), lambda path: load_site(str(path))
    ),
    "study": FuzzTarget(create_file_copier(TINY_STUDY_DIRECTORY / STUDY_FILE), load_checked_study),
}


@pytest.mark.parametrize("target", TARGETS.values(), ids=list(TARGETS))
@fuzz_settings
@given(mutations=MUTATIONS)
def test_corrupt_file_error_names_file(tmp_path, target, mutations):
    for name in ("shower.cmnd", "zbb.dat"):  # the tiny study's cards
        shutil.copyfile(TINY_STUDY_DIRECTORY / name, tmp_path / name)
    path = tmp_path / "input"
    target.write_file(path)
    path.write_text(mutate_text(path.read_text(), mutations))
    try:
        target.read_file(path)
    except InputError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize(
    ("file_name", "read_study_files"),
    [("ggf-14tev.csv", load_study), ("acceptances.csv", load_study), ("pilots.json", read_pilots)],
)
@fuzz_settings
@given(mutations=MUTATIONS)
def test_corrupt_study_dependency_error_names_file(study, file_name, read_study_files, mutations):
    path = next(study.rglob(file_name))
    text = path.read_text()
    mutated_prefix = mutate_text(text[:MUTATED_PREFIX_LENGTH], mutations)
    path.write_text(mutated_prefix + text[MUTATED_PREFIX_LENGTH:])
    try:
        read_study_files(study / STUDY_FILE)
    except InputError as error:
        assert str(path) in str(error)
    finally:
        path.write_text(text)  # all examples share the fixture


@fuzz_settings
@given(st.lists(st.sampled_from(["..", "model", "", ".", "Fortran", "x.py", "y.f"]), min_size=1))
def test_archive_member_names_stay_inside_model(tmp_path, path_parts):
    member_names = [f"model/{name}" for name in ufo.REQUIRED_FILES]
    member_names.append("/".join(path_parts) or "x")
    with tarfile.open(tmp_path / "model.tar", "w") as archive:
        for name in member_names:
            archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    for name in ufo.read_model(tmp_path / "model.tar").files:
        assert (tmp_path / name).resolve().is_relative_to(tmp_path)

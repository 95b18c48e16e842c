"""Samples of external files, as `check`, `convert` and `run` validate and normalise them."""

import gzip
import shutil

import numpy as np
import pytest
import uproot

import hepmill as api
from hepmill.generation.files import read_event_files, reject_duplicate_files
from hepmill.workflow.loading import load_study
from tests.helpers.toy_files import (
    STUDY,
    format_random_lhe,
    write_delphes_file,
    write_hepmc_file,
    write_study,
)


def format_sample_section(name, pattern, *lines):
    table = "signal" if name == "signal" else f"backgrounds.{name}"
    return "\n".join([f"[{table}]", f'files = "{pattern}"', "cross_section_fb = 1", *lines, ""])


def check_samples(directory, samples, only=()):
    """Load the study and its files as `check` does, and return each sample's file names."""
    if "[backgrounds" not in samples:
        write_delphes_file(directory / "background.root", 99)
        samples += format_sample_section("background", "background.root")
    (directory / "study.toml").write_text(STUDY + samples)
    study = load_study(directory, only=only)
    files = {name: read_event_files(study, sample) for name, sample in study.samples.items()}
    reject_duplicate_files(study, files)
    return {name: [file.path.name for file in files[name]] for name in files}


def test_convert_and_run_weights_are_equal(tmp_path, monkeypatch):
    monkeypatch.setenv("HEPMILL_HOME", str(tmp_path / "home"))
    study = api.Study(write_study(tmp_path))
    first_pt = write_delphes_file(tmp_path / "part1.root", 5, [0.002] * 300)
    second_pt = write_delphes_file(tmp_path / "part2.root", 6, [-7.0] * 20 + [7.0] * 80)
    signs = np.repeat([1, -1, 1], [300, 20, 80])
    expected = (10 * signs / signs.sum())[np.concatenate([first_pt, second_pt]) > 40]

    study.convert(sorted(tmp_path.glob("part*")), tmp_path / "a.h5", cross_section_fb=10)
    assert api.read_features(tmp_path / "a.h5").weight.tolist() == pytest.approx(expected)

    study = api.Study(tmp_path, changes={"backgrounds": {"top": {"files": "part*.root"}}})
    results = study.run(tmp_path / "out", only="top")
    assert results.features().weight.tolist() == pytest.approx(expected)


@pytest.mark.parametrize("file_format", ["lhe", "hepmc2", "hepmc3", "hepmc3-mev", "delphes"])
def test_check_and_convert_reject_other_energy(tmp_path, file_format):
    path = tmp_path / "events"
    if file_format == "lhe":
        path.write_text(format_random_lhe([2.5] * 4, beam_gev=7000))
    elif file_format == "delphes":
        write_delphes_file(path, 0, beam_gev=7000.0)
    elif file_format == "hepmc3-mev":
        write_hepmc_file(path, "hepmc3", beam_gev=7000, unit="MEV")
    else:
        write_hepmc_file(path, file_format, beam_gev=7000)
    with pytest.raises(api.InputError, match="14000 GeV"):
        check_samples(tmp_path, format_sample_section("signal", "events"))
    with pytest.raises(api.InputError, match="14000 GeV"):
        api.Study(tmp_path).convert(path, tmp_path / "a.h5")


def write_duplicate_files(first_path, second_path, difference):
    """Write the same events to `first_path` and `second_path`, with a superficial `difference`."""
    text = format_random_lhe([2.5] * 5)
    match difference:
        case "gzip":
            first_path.write_text(text)
            second_path.write_bytes(gzip.compress(text.encode()))
        case "header":
            first_path.write_text(text)
            second_path.write_text(text.replace("<header>", "<header>\nrun_02"))
        case "hepmc-version":
            write_hepmc_file(first_path, "hepmc2")
            write_hepmc_file(second_path, "hepmc3", unit="MEV")
        case "root-path":
            write_delphes_file(first_path, 0)
            shutil.copy(first_path, second_path)
        case "root-compression":
            write_delphes_file(first_path, 0)
            write_delphes_file(second_path, 0, compression=uproot.ZLIB(9))


@pytest.mark.parametrize(
    "difference", ["gzip", "header", "hepmc-version", "root-path", "root-compression"]
)
def test_check_and_convert_reject_duplicate_events(tmp_path, difference):
    paths = [tmp_path / "a1", tmp_path / "a2"]
    write_duplicate_files(*paths, difference)
    one_sample = format_sample_section("signal", "a*")
    two_samples = format_sample_section("signal", "a1") + format_sample_section("top", "a2")
    for samples in (one_sample, two_samples):
        with pytest.raises(api.InputError, match="same events"):
            check_samples(tmp_path, samples)
    with pytest.raises(api.InputError, match="same events"):
        api.Study(write_study(tmp_path)).convert(paths, tmp_path / "a.h5")


@pytest.fixture
def scan_directory(tmp_path):
    for seed, name in enumerate(("m5_a", "m50_a", "m5.5_a", "top")):
        (tmp_path / f"{name}.lhe").write_text(format_random_lhe([2.5] * 4, seed))
    return tmp_path


@pytest.mark.parametrize(
    ("sections", "only", "message"),
    [
        ([("signal", "m{m}*.lhe", "scan = {m = [5]}")], (), "also matches m50_a"),
        ([("signal", "*{m}_a.lhe", "scan = {m = [0]}")], (), "also matches m50_a"),
        ([("signal", "m{m}[._]*.lhe", "scan = {m = [5, 5.5]}")], (), "would feed both"),
        ([("signal", "m{m}[._]*.lhe", "scan = {m = [5, 5.5]}")], ("5",), "would feed both"),
        ([("signal", "m5_a.lhe"), ("top", "*.lhe")], ("top",), "would feed both"),
        ([("signal", "m5_a.lhe"), ("top", "top.lhe"), ("w", "./top.lhe")], (), "`keep`"),
    ],
)
def test_check_rejects_accidentally_shared_file(scan_directory, sections, only, message):
    samples = "".join(format_sample_section(*section) for section in sections)
    with pytest.raises(api.InputError, match=message):
        check_samples(scan_directory, samples, only)


def test_check_accepts_deliberately_shared_file(scan_directory):
    samples = format_sample_section("signal", "m{m}_*.lhe", "scan = {m = [5, 50], g = [1, 2]}")
    samples += format_sample_section("low", "to*.lhe", 'keep = "pt < 90"')
    samples += format_sample_section("high", "to*.lhe", 'keep = "pt >= 90"')
    assert check_samples(scan_directory, samples) == {
        "5_1": ["m5_a.lhe"],
        "5_2": ["m5_a.lhe"],
        "50_1": ["m50_a.lhe"],
        "50_2": ["m50_a.lhe"],
        "low": ["top.lhe"],
        "high": ["top.lhe"],
    }


def test_check_rejects_averaging_different_processes(tmp_path):
    for seed, process in enumerate(("p p > e+ e-", "p  p > E+ e-  @1 # again", "p p > mu+ mu-")):
        header = f"<MG5ProcCard>\ngenerate p p > z\ngenerate {process}\noutput\n</MG5ProcCard>"
        (tmp_path / f"{seed}.lhe").write_text(format_random_lhe([2.5] * 4, seed, header=header))
    check_samples(tmp_path, '[signal]\nfiles = "[01].lhe"\n')
    check_samples(tmp_path, format_sample_section("signal", "*.lhe"))
    with pytest.raises(api.InputError, match=r"2\.lhe: has the process p p > mu"):
        check_samples(tmp_path, '[signal]\nfiles = "*.lhe"\n')

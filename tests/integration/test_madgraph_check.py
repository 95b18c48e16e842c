"""Tests of `check` and `run` on input that the installed MadGraph must judge."""

import pytest

from hepmill.config.cards.madgraph import ProcessOrder
from hepmill.workflow.loading import load_study
from tests.helpers.generation import write_generated_study

INVALID_SAMPLE = '''
process = """
define heavy = t tt~
generate p p > heavy zz
"""
run = { ptjj = 20, tmin_for_channel = 0 }
parameters = { MTT = 170, ymc = 1.2, mass_4 = 0 }
[backgrounds.charge]
process = "generate u u~ > e+ e+"
'''


def write_study(directory, background):
    path = write_generated_study(directory, background)
    if "[backgrounds.charge]" in background:
        path.write_text(path.read_text().replace("top = 300", "top = 300, charge = 100"))
    return path


@pytest.fixture
def cli(hepmill, toolchains):
    """The hepmill command, with the programs and an empty cache."""
    return hepmill.share_toolchains(toolchains)


def test_check_lists_all_problems_and_caches_them(cli):
    path = write_study(cli.directory, INVALID_SAMPLE)
    stderr = cli("check", path, status=2).stderr
    fragments = [
        "top.run: MadGraph has no setting 'ptjj'",
        "top.parameters: the model has no parameter 'MTT'",
        "top.process, line 1: MadGraph: No particle tt~ in model. Did you mean 't~'?",
        "top.process, line 2: MadGraph: No particle zz in model. Did you mean 'z'?",
        "top.run: MadGraph: tmin_for_channel can not be set to 0",
        "top.parameters: the model's restriction fixes ymc at 0",
        "charge.process, line 1: MadGraph: No amplitudes generated",
    ]
    assert len(stderr.splitlines()) == len(fragments)
    assert [fragment for fragment in fragments if fragment not in stderr] == []
    cache_times = {path: path.stat().st_mtime_ns for path in cli.home.glob("checks/*")}
    assert cli("check", path, status=2).stderr == stderr
    assert len(cache_times) == 3
    assert cache_times == {path: path.stat().st_mtime_ns for path in cli.home.glob("checks/*")}


def test_check_uses_madgraph_names_and_restrictions(cli):
    (cli.directory / "spectrum.slha").write_text("BLOCK MASS\n 6 173\nBLOCK STOPMIX\n 1 1 1.0\n")
    background = '''
process = """
import model MSSM_SLHA2
generate g g > t1 t1~
add process g g > sd3 b1~
"""
param_card = "spectrum.slha"
parameters = { Msu1 = 900, Msu2 = 900, mass_1000011 = 300, mass_1000013 = 300 }
'''
    stderr = cli("check", write_study(cli.directory, background), status=2).stderr
    particle_line, card_line, parameter_line = stderr.splitlines()
    assert (
        "line 3: MadGraph: No particle sd3 in model. MadGraph renames it to 'b1'" in particle_line
    )
    assert "SLHA1 spectrum to SLHA2: it lacks the blocks SMINPUTS, NMIX" in card_line
    assert "ties Msu2 to Msu1" in parameter_line


def test_check_without_madgraph_names_unchecked_input(cli):
    (cli.home / "toolchains").unlink()
    path = write_study(cli.directory, 'process = "generate p p > zz"\nrun = { ptjj = 1 }')
    path.write_text(path.read_text() + '[cards]\ndetector = "delphes_cards/atlas-3.3.3.tcl"\n')
    process = cli("check", path, status=2)
    assert "Not checked, since MadGraph is not installed: the particles" in process.stdout
    assert "ptjj" in process.stderr


def test_run_rejects_process_before_any_task(cli):
    path = write_study(cli.directory, 'process = "generate p p > zz"')
    stderr = cli("run", path, "--only", "top", "--until", "generate", status=2).stderr
    assert "top.process, line 1: MadGraph: No particle zz in model" in stderr
    assert not list(cli.home.glob("store-v1/tasks/*/*"))


def test_load_study_marks_process_without_born_as_loop_induced(cli, monkeypatch):
    monkeypatch.setenv("HEPMILL_HOME", str(cli.home))
    cli.write_file("loop.mg5", "generate g g > h h [QCD]\n")
    path = write_study(cli.directory, 'process_card = "loop.mg5"\nrun = { dsqrt_shat = 10 }')
    study = load_study(path)
    madgraph_input = study.samples["top"].madgraph_input
    assert madgraph_input.order is ProcessOrder.LOOP_INDUCED
    assert madgraph_input.process_card.lines == ["generate g g > h h [noborn=QCD]"]
    assert study.settings.backgrounds["top"].process_card == "loop.mg5"

"""The studies that `hepmill import` writes for scripts, banners, cards and directories."""

import gzip
import shutil
import tomllib
from pathlib import Path

import pytest

from hepmill.errors import InputError
from hepmill.paths import get_data_root
from hepmill.toolchain.detector import fetch_stock_cards
from hepmill.workflow.import_setup import import_setup
from tests.helpers.files import replace_in_file

pytestmark = pytest.mark.programs
TOP_SCRIPT = "generate p p > t t~\noutput top\nlaunch\n"
RUN_CARD = "500 = nevents\n7 = iseed\n4000 = ebeam1\n4000 = ebeam2\n25 = ptj\n15 = ptl ! leptons\n"
Z_PRIME = get_data_root() / "madgraph_cards" / "models" / "z_prime"


@pytest.fixture(autouse=True)
def _enter_directory(tmp_path, monkeypatch, toolchains):
    """Work in a home that has Delphes's cards but no MadGraph, whose check takes a second."""
    cards = fetch_stock_cards().parent
    (tmp_path / "home" / "toolchains").mkdir(parents=True)
    (tmp_path / "home" / "toolchains" / cards.name).symlink_to(cards)
    monkeypatch.setenv("HEPMILL_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HEPMILL_MODEL_DATABASE", "off")
    (tmp_path / "a" / "b" / "work").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a" / "b" / "work")


@pytest.fixture
def _install_madgraph(tmp_path, toolchains):
    shutil.rmtree(tmp_path / "home" / "toolchains")
    (tmp_path / "home" / "toolchains").symlink_to(toolchains)


def write_file(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def import_paths(*paths, model_paths=()):
    """Return the tables of each imported study, and the notes as one text."""
    result = import_setup(paths, Path("study"), model_paths)
    return [tomllib.loads(path.read_text()) for path in result.study_paths], "\n".join(result.notes)


def import_script(text, *paths, **options):
    [study], notes = import_paths(write_file("run.mg5", text), *paths, **options)
    return study, notes


def list_card_lines(name):
    lines = Path("study", name).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def test_script_settings_reach_their_cards():
    study, notes = import_script(
        "set nb_core 4\ngenerate p p > t \\\nt~ ; output top\nlaunch--name=a\nshower = Pythia8\n"
        "done\nset lhc 14\nset nevents=2k\nset iseed 5\nset PTJ = 3d1 # GeV\nset MT 175\n"
        "set param_card yukawa 6 175\nset width 6 Auto\nset mpi off\ndone\n"
    )
    signal = study["signal"]
    assert signal["process"] == ["generate p p > t t~"]
    assert signal["run"] == {"lpp1": 1, "lpp2": 1, "ptj": 30}
    assert signal["parameters"] == {"mt": 175, "yukawa_6": 175, "decay_6": "auto"}
    assert signal["shower"] == ["PartonLevel:MPI = off"]
    assert signal["recompute_widths"] is False
    assert study["collider"]["energy_gev"] == 14000
    assert study["scales"]["imported"]["events"] == {"signal": 2000}
    assert "iseed" in notes
    assert "nb_core" in notes


def test_parameter_aliases_keep_last_value():
    study, _ = import_script(f"{TOP_SCRIPT}set mass 6 170\nset mt 171\nset mass 6 172")
    assert study["signal"]["parameters"] == {"mass_6": 172}


def test_scan_groups_vary_together():
    study, _ = import_script(
        f"{TOP_SCRIPT}set mt scan1:[170, 175]\nset ymt scan1:[1, 2]\nset mh scan:[120, 130]"
    )
    assert study["signal"]["scan"] == ["mt", "ymt", "mh"]
    assert study["signal"]["points"] == [[170, 1, 120], [170, 1, 130], [175, 2, 120], [175, 2, 130]]


def test_launches_become_points_or_studies():
    script = f"{TOP_SCRIPT}set mt 170\nset ptj 10\nlaunch\nset mt 175\nlaunch\nset ebeam 7000\n"
    (first, second), notes = import_paths(write_file("run.mg5", script))
    assert first["signal"]["scan"] == {"mt": [170, 175]}
    assert first["signal"]["run"] == {"ptj": 10}
    assert second["signal"]["parameters"] == {"mt": 175}
    assert [study["collider"]["energy_gev"] for study in (first, second)] == [13000, 14000]
    assert "line 8: is in study-2.toml" in notes


def test_run_setting_scan():
    study, _ = import_script(f"{TOP_SCRIPT}set ptj 10\nlaunch\nset ptj 20\n")
    assert study["signal"]["run"] == {"ptj": "{run_ptj}"}
    assert study["signal"]["scan"] == {"run_ptj": [10, 20]}


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        ("generate e+ e- > z h", {"energy_gev": 1000}),
        ("define x = mu+\ngenerate x mu- > z h", {"energy_gev": 1000}),
        (f"{TOP_SCRIPT}set ebeam2 4000", {"beam_energies_gev": [6500, 4000]}),
    ],
)
def test_beam_energies_default_as_in_madgraph(commands, expected):
    study, _ = import_script(commands)
    assert study["collider"] == expected | {"luminosity_ifb": 300}


def test_card_path_replaces_earlier_settings():
    write_file("cards/mine.dat", f"{RUN_CARD}35 = ptj\n")
    study, notes = import_script(f"{TOP_SCRIPT}set ptb 5\n/home/x/cards/mine.dat\nset etaj 3\n")
    assert study["signal"]["run"] == {"etaj": 3}
    assert list_card_lines("run_card.dat") == ["7 = iseed", "15 = ptl ! leptons", "35 = ptj"]
    assert study["collider"]["energy_gev"] == 8000
    assert "replaces the values that were set before" in notes


def test_no_parton_cut_clears_default_and_card_cuts():
    card = write_file("run_card.dat", "50 = mmll\n2 = etab\n12 = bwcutoff\n")
    study, _ = import_script(f"{TOP_SCRIPT}set no_parton_cut\nset ptj 5", card)
    expected = {"mmll": 0, "etab": -1, "ptl": 0, "etal": -1, "drll": 0, "ptj": 5}
    assert expected.items() <= study["signal"]["run"].items()
    assert "bwcutoff" not in study["signal"]["run"]


@pytest.mark.parametrize("switch", ["madspin=ON", "4"])
def test_decay_replaces_default_of_its_particle(switch):
    import_script(f"{TOP_SCRIPT}{switch}\n0\ndecay t > w+ b, w+ > e+ ve\nset spinmode onshell\n")
    lines = list_card_lines("madspin_card.dat")
    assert [line for line in lines if line.startswith("decay t")] == [
        "decay t~ > w- b~, w- > all all",
        "decay t > w+ b, w+ > e+ ve",
    ]
    assert (lines[0], lines[-1]) == ("set spinmode onshell", "launch")


def test_madspin_card_path_enables_madspin():
    write_file("decays.dat", "decay t > w+ b\nlaunch\n")
    study, _ = import_script(f"{TOP_SCRIPT}./decays.dat\nset pt_min_pdg {{6: 100}}\n")
    assert list_card_lines(study["signal"]["madspin_card"]) == ["decay t > w+ b", "launch"]
    assert study["signal"]["run"] == {"pt_min_pdg": "{6: 100}"}


def test_lhe_header_gives_cards_and_named_card_overrides():
    header = (
        "<LesHouchesEvents version='3.0'>\n<header>\n<MG5ProcCard>\n<![CDATA[\n"
        "generate p p > z\ngenerate p p > t t~\noutput x\n]]>\n</MG5ProcCard>\n"
        f"<MGRunCard>\n<![CDATA[\n{RUN_CARD}]]>\n</MGRunCard>\n"
        "<MGPythiaCard>\n MSTP(81)=20\n</MGPythiaCard>\n</header>\n<init>\n"
    )
    Path("events.lhe.gz").write_bytes(gzip.compress(header.encode()))
    [study], notes = import_paths(Path("events.lhe.gz"))
    assert study["signal"]["process"] == ["generate p p > t t~"]
    assert study["signal"]["shower"] == ["PartonLevel:MPI = off"]
    assert study["collider"]["energy_gev"] == 8000
    assert "Pythia 8 replaces Pythia 6" in notes
    shutil.rmtree("study")
    import_paths(Path("events.lhe.gz"), write_file("other.dat", "99 = ptj\n"))
    assert list_card_lines("run_card.dat") == ["99 = ptj"]


def test_process_directory_skips_templates():
    write_file("proc/Cards/proc_card_mg5.dat", "generate p p > t t~\noutput proc\n")
    write_file("proc/Cards/run_card.dat", RUN_CARD)
    write_file("proc/Cards/madspin_card_default.dat", "decay t > w+ b\nlaunch\n")
    write_file("proc/Cards/pythia8_card.dat", "Main:numberOfEvents = -1\ninclude = /x/tune.cmnd\n")
    write_file("proc/Cards/tune.cmnd", "Tune:pp = 21\n")
    [study], notes = import_paths(Path("proc"))
    assert "madspin_card" not in study["signal"]
    assert "include = tune.cmnd" in list_card_lines(study["cards"]["shower"])
    assert list_card_lines("tune.cmnd") == ["Tune:pp = 21"]
    assert "Main:numberOfEvents" in notes


def test_launch_of_existing_directory_reads_its_cards():
    write_file("proc/Cards/proc_card_mg5.dat", "generate p p > t t~\noutput proc\n")
    write_file("proc/Cards/run_card.dat", RUN_CARD)
    study, _ = import_script("launch /scratch/proc\nset mt 170\n")
    assert study["signal"]["parameters"] == {"mt": 170}
    assert study["collider"]["energy_gev"] == 8000


def test_nlo_shower_card_translated():
    card = write_file("shower_card.dat", "ue_enabled = F\nh_stable = T\nQcut = -1\nrnd_seed = 0\n")
    study, notes = import_script(
        "generate p p > t t~ [QCD]\nlaunch\nset parton_shower HERWIG6", card
    )
    assert study["signal"]["shower"] == ["PartonLevel:MPI = off", "25:mayDecay = off"]
    assert study["signal"]["run"] == {"parton_shower": "PYTHIA8"}
    assert "Pythia 8 replaces HERWIG6" in notes


@pytest.mark.parametrize("target", ["/home/x/MG5/models/Zp-v2/", "Zp-v2"])
def test_model_path_supplies_missing_model(target, tmp_path):
    script = f"import model {target}\ngenerate p p > e+ e-\n"
    with pytest.raises(InputError, match=r"run.mg5, line 1: .*--model-path"):
        import_script(script)
    shutil.copytree(Z_PRIME, tmp_path / "ufo" / "Zp-v2")
    study, _ = import_script(script, model_paths=[tmp_path / "ufo"])
    assert study["signal"]["process"][0] == "import model models/Zp-v2"
    assert Path("study/models/Zp-v2/vertices.py").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("set ptjj 20", "run.mg5, line 4: .*Did you mean 'ptj'"),
        ("set mt heavy", "run.mg5, line 4: 'heavy' is not a number"),
        ("set mass 99 1", "run.mg5, line 4: .*mass 99"),
        ("set pythia8_card Tune:p 1", "run.mg5, line 4: Pythia has no setting"),
        ("shower=Herwig7", "run.mg5, line 4: .*herwig7"),
        ("reweight=ON", "cannot reweight"),
        ("!cp cuts.f top/SubProcesses", "run.mg5, line 4: .*cuts.f"),
        ("/home/x/param_card.dat", "run.mg5, line 4: there is no file"),
        ("set mt scan1:[1]\nset mh scan1:[1, 2]", "differ in their numbers of values"),
    ],
)
def test_unsupported_line_rejected_without_output(line, message):
    with pytest.raises(InputError, match=message):
        import_script(TOP_SCRIPT + line)
    assert not Path("study").exists()


def test_card_error_names_original_line():
    card = write_file("mine.dat", "20 = ptj\nmany = ptl\n")
    with pytest.raises(InputError, match=r"^mine.dat, line 2: ptl cannot be 'many'"):
        import_script(TOP_SCRIPT, card)


def test_existing_study_kept():
    write_file("study/study.toml", "mine")
    with pytest.raises(InputError, match=r"study\.toml"):
        import_script(TOP_SCRIPT)
    assert Path("study/study.toml").read_text() == "mine"


@pytest.mark.usefixtures("_install_madgraph")
def test_madgraph_error_names_original_line():
    with pytest.raises(InputError, match=r"^run.mg5, line 3: .*No particle top"):
        import_script("# A comment\nset nb_core 2\ngenerate p p > top t~\n")


@pytest.mark.usefixtures("_install_madgraph")
def test_cut_that_matching_resets_dropped():
    study, notes = import_script(
        "generate u u~ > z\nadd process u u~ > z g\nlaunch\nset ptj 25\nset xqcut 15\n"
    )
    assert study["signal"]["run"] == {"xqcut": 15}
    assert "dropped ptj" in notes


def test_restriction_card_joins_model():
    write_file("cards/proc_card.dat", "import model z_prime-mine\ngenerate p p > e+ e-\n")
    card = write_file("cards/restrict_mine.dat", "block mass\n 6 170\n")
    [study], _ = import_paths(Path("cards"), model_paths=[Z_PRIME])
    assert "param_card" not in study["signal"]
    assert Path("study/models/z_prime/restrict_mine.dat").read_text() == card.read_text()


@pytest.mark.usefixtures("_install_madgraph")
def test_edited_fortran_imported_or_rejected(toolchains):
    [template, *_] = toolchains.glob("madgraph-*/MG5_aMC/Template/LO")
    write_file("proc/Cards/proc_card_mg5.dat", "generate u u~ > z\noutput proc\n")
    write_file("proc/MGMEVersion.txt", "3.5.7\n")
    for name in ("cuts.f", "dummy_fct.f"):
        write_file(f"proc/SubProcesses/{name}", (template / "SubProcesses" / name).read_text())
    replace_in_file(
        Path("proc/SubProcesses/dummy_fct.f"), "dummy_cuts=.true.", "dummy_cuts=.false."
    )
    [study], _ = import_paths(Path("proc"))
    assert study["signal"]["run"] == {"custom_fcts": "dummy_fct.f"}
    write_file("proc/SubProcesses/cuts.f", "c edited\n")
    with pytest.raises(InputError, match=r"cuts\.f: differs from MadGraph's"):
        import_paths(Path("proc"))


@pytest.mark.usefixtures("_install_madgraph")
def test_block_wildcard_and_particle_names_resolved_by_madgraph():
    commands = "set yukawa all 1\ncompute_widths t --body_decay=2\nset mt 1\nset mt default\n"
    study, _ = import_script(TOP_SCRIPT + commands)
    # The default restriction fixes the Yukawa couplings of the light fermions.
    expected = {"ymb": 1, "ymt": 1, "ymtau": 1, "decay_6": "auto_two_body", "mt": 173}
    assert study["signal"]["parameters"] == expected

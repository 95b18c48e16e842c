"""The commands that need no external program."""

import subprocess
import sys

import pytest

from tests.helpers.files import replace_in_file


@pytest.mark.parametrize("module", ["hepmill.cli.main", "hepmill.cli.status"])
def test_import_loads_no_slow_library(module):
    slow_libraries = {"numpy", "pydantic", "parsl", "rich"}
    script = f"import sys, {module}; print({slow_libraries} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_significance_with_systematic(hepmill):
    process = hepmill("significance", "--signal", 22.5, "--background", 16.9, "--systematic", 0.15)
    assert float(process.stdout) == pytest.approx(3.782, abs=5e-4)


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("significance --signal 1 --background 0", "--background"),
        ("significance --signal nan --background 1", "--signal"),
        ("significance --signal 1 --background 1 --systematic 15", "--systematic"),
        ("run dihiggs", "'dihiggs-met'?"),
        ("run dihiggs-met --scale lapto", "'laptop'?"),
        ("run dihiggs-met --site lapto", "'laptop'?"),
        ("run dihiggs-met --only zbbj", "'zbbjj'?"),
        ("run dihiggs-met --out /dev/null/x", "--out"),
        ("status", "hepmill run"),
    ],
)
def test_invalid_arguments_exit_2_without_writing(hepmill, arguments, expected_text):
    assert expected_text in hepmill(*arguments.split(), status=2).stderr
    assert not list(hepmill.directory.iterdir())


def test_run_rejects_invalid_card_before_installation(hepmill, study):
    replace_in_file(study / "madgraph_cards/run/background.dat", "= misset", "= missett")
    assert "background.dat, line 7" in hepmill("run", study, status=2).stderr
    assert not hepmill.home.exists()


def test_check_reports_missing_toolchain(hepmill):
    assert "MadGraph 3.5.7: not installed" in hepmill("check", "dihiggs-met").stdout


def test_dry_run_writes_only_cards_and_scripts(hepmill):
    process = hepmill("run", "dihiggs-met", "--dry-run", "--scale", "laptop", "--out", "out")
    assert "Nothing was run" in process.stdout
    assert not hepmill.home.exists()
    assert [path.name for path in (hepmill.directory / "out").iterdir()] == ["dry-run"]
    expected_texts = {
        "zbbjj/compile/cards/process.mg5": "z b b~ j j",
        "1500_725/compile/cards/settings.json": '"ms2": 725.0',
        "zbbjj/simulate/cards/delphes.tcl": "ParameterR 0.6",
        "zbbjj/simulate/commands.sh": "hepmill-shower",
        "batch-jobs/cpu.sh": "-a 127.0.0.1",
    }
    for name, text in expected_texts.items():
        assert text in (hepmill.directory / "out" / "dry-run" / name).read_text()


def test_init_writes_valid_study_and_rejects_overwrite(hepmill):
    hepmill("init", "search")
    assert "study.toml: valid" in hepmill("check", "search").stdout
    assert len((hepmill.directory / "search" / "study.toml").read_text().splitlines()) < 80
    assert "already exists" in hepmill("init", "search", status=2).stderr


def test_toolchain_install_rejects_home_with_space(hepmill):
    hepmill.environment["HEPMILL_HOME"] = str(hepmill.directory / "my home")
    assert "Set HEPMILL_HOME" in hepmill("toolchain", "install", status=2).stderr

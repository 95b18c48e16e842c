"""Every command that writes outside the store keeps the user's files."""

import json
import shutil
import time

import pytest

import hepmill as api
from hepmill.report.file_names import list_report_files
from hepmill.store import gc_roots
from hepmill.store.atomic import write_json
from hepmill.store.output_record import RECORD_FILE
from hepmill.workflow.migration import UNVERSIONED_LIST
from tests.helpers.cli import CliRunner
from tests.helpers.files import replace_in_file
from tests.helpers.toy_files import write_study

USER_TEXT = "written by the user"


@pytest.fixture(scope="module")
def toy_run(tmp_path_factory):
    """A CliRunner that has run the toy study of Delphes files into `out`."""
    runner = CliRunner(tmp_path_factory.mktemp("outputs"))
    write_study(runner.directory)
    runner.run_study(".")
    return runner


@pytest.fixture
def project(toy_run, hepmill, monkeypatch):
    """A copy of the toy run's study, store and `out`, as the working directory."""
    shutil.copytree(toy_run.directory, hepmill.directory, symlinks=True, dirs_exist_ok=True)
    monkeypatch.setenv("HEPMILL_HOME", str(hepmill.home))
    monkeypatch.chdir(hepmill.directory)
    return hepmill


def read_files(directory):
    names = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {str(name): (directory / name).read_bytes() for name in names if name.name[0] != "."}


def write_user_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(USER_TEXT)
    return path


def test_list_report_files_covers_drawn_report(toy_run):
    written_names = read_files(toy_run.directory / "out").keys()
    unlisted_names = written_names - list_report_files(["signal"], ["count"], {}, 1)
    assert unlisted_names == {"results.json", "features/signal.h5", "features/top.h5"}


@pytest.mark.parametrize(
    "name", ["report.html", "results.json", "tables/yields.tex", "features/top.h5"]
)
def test_run_rejects_foreign_file_before_any_task(tmp_path, monkeypatch, name):
    monkeypatch.setenv("HEPMILL_HOME", str(tmp_path / "home"))
    path = write_user_file(tmp_path / "paper" / name)
    with pytest.raises(api.InputError, match=rf"(?s){name}: .*--force"):
        api.Study(write_study(tmp_path)).run(tmp_path / "paper")
    assert path.read_text() == USER_TEXT
    assert not (tmp_path / "home").exists()


def test_run_keeps_unrelated_files_and_requires_force_for_edits(project):
    output_directory = project.directory / "out"
    figure = write_user_file(output_directory / "figures/user.pdf")
    report = write_user_file(output_directory / "report.html")
    for mode in ([], ["--detach"]):
        message = project("run", ".", "--out", "out", "--until", "features", *mode, status=2).stderr
        assert "report.html: has changed since it was written, and would be deleted" in message
    assert report.read_text() == USER_TEXT
    api.Study(".").run(output_directory, until="features", force=True)
    assert not report.exists()
    assert figure.read_text() == USER_TEXT


def test_failed_run_keeps_earlier_results_and_reports_into_new_directory(project):
    earlier_files = read_files(project.directory / "out")
    project.write_file("plugin.py", "def fail(x):\n    return x + (1 // 0 if len(x) else 0)\n")
    study_path = project.directory / "study.toml"
    replace_in_file(study_path, "\n[collider]", 'plugin = "plugin.py"\n[collider]')
    replace_in_file(study_path, '"top.root"', '"top.root"\nkeep = "fail(pt) > 0"')
    stdout = project("run", ".", "--out", "out", status=1).stdout
    assert "1 failed" in stdout
    assert "left unchanged" in stdout
    assert read_files(project.directory / "out") == earlier_files
    results = project.run_study(".", out="new", status=1)
    assert results["tasks"]["failed"] == 1
    assert list(results["samples"]) == ["signal"]


def test_only_keeps_other_features_only_while_current(project):
    output_directory = project.directory / "out"
    api.Study(".").run(output_directory, only="top")
    assert read_files(output_directory).keys() == {
        "results.json",
        "features/signal.h5",
        "features/top.h5",
    }
    api.Results(output_directory).export(output_directory / "export", "csv")
    api.Study(".", changes={"cuts": {"pt": "pt > 60"}}).run(output_directory, only="top")
    assert read_files(output_directory).keys() == {"results.json", "features/top.h5"}


def convert_to_unversioned(output_directory):
    """Write `output_directory` as 0.4.0 did: files, their list, results.json, then the GC root."""
    names = sorted(read_files(output_directory).keys() - {"results.json"})
    (output_directory / RECORD_FILE).unlink()
    write_json(output_directory / UNVERSIONED_LIST, names)
    write_json(
        output_directory / "results.json",
        json.loads((output_directory / "results.json").read_text()),
    )
    gc_roots.write_keys(output_directory, gc_roots.read_keys(output_directory))
    time.sleep(0.02)  # file times have the resolution of a clock tick


@pytest.mark.parametrize("is_copy", [False, True])
@pytest.mark.parametrize("edited_name", [None, "results.json", "tables/yields.csv"])
def test_unversioned_directory_is_migrated_unless_edited(project, is_copy, edited_name):
    output_directory = project.directory / "out"
    convert_to_unversioned(output_directory)
    if edited_name:
        (output_directory / edited_name).write_bytes(
            (output_directory / edited_name).read_bytes() + b"\n"
        )
    if is_copy:
        output_directory = shutil.copytree(output_directory, project.directory / "copy")
    if not edited_name:
        api.Study(".").run(output_directory, until="features")
        assert not (output_directory / "report.html").exists()
        return
    for _ in range(2):
        with pytest.raises(api.InputError, match=f"{edited_name}: may have changed") as error:
            api.Study(".").run(output_directory, until="features")
        assert str(error.value).count("would be") == 1


def test_dry_run_and_estimate_keep_user_files(project):
    output_directory = project.directory / "out"
    script = write_user_file(output_directory / "dry-run/batch-jobs/user.sh")
    project("run", ".", "--dry-run", "--site", "slurm", "--out", "out")
    assert script.read_text() == USER_TEXT
    assert not any(
        b".hepmill-new" in text for text in read_files(output_directory / "dry-run").values()
    )
    for mode, name in (
        ("--dry-run", "dry-run/top/select/task.json"),
        ("--estimate", "estimate.json"),
    ):
        path = write_user_file(output_directory / name)
        assert name in project("run", ".", mode, "--out", "out", status=2).stderr
        assert path.read_text() == USER_TEXT


def test_report_requires_force_for_edited_table(project):
    output_directory = project.directory / "out"
    earlier_files = read_files(output_directory)
    write_user_file(output_directory / "tables/yields.tex")
    assert "yields.tex" in project("report", "out", status=2).stderr
    project("report", "out", "--force")
    assert read_files(output_directory) == earlier_files


def test_convert_replaces_only_earlier_conversion(project):
    study = api.Study(".")
    for name in ("top.root", "signal.root"):
        study.convert(name, "a.h5")
    user_path = write_user_file(project.directory / "other.root")
    with pytest.raises(api.InputError, match="--force"):
        study.convert("top.root", user_path)
    for name in ("study.toml", "top.root"):
        with pytest.raises(api.InputError, match="input files"):
            study.convert("top.root", name, force=True)
    assert study.convert("top.root", user_path, force=True).rows == len(
        api.read_features(user_path)
    )


def test_export_appends_suffix_to_dotted_name(project):
    neighbour = write_user_file(project.directory / "top_13.csv")
    project("export", "out/features/top.h5", "--format", "csv", "--output", "top_13.6TeV")
    assert (project.directory / "top_13.6TeV.csv").exists()
    project("export", "out/features/top.h5", "--output", "top_13.csv", status=2)
    assert neighbour.read_text() == USER_TEXT


@pytest.mark.parametrize("export_format", ["parquet", "csv", "pyhf", "hepdata"])
def test_export_requires_force_for_edited_file(project, export_format):
    results = api.Results("out")
    path = write_user_file(results.export("exported", export_format)[-1])
    with pytest.raises(api.InputError, match="has changed"):
        results.export("exported", export_format)
    assert path in results.export("exported", export_format, force=True)
    assert path.read_bytes() != USER_TEXT.encode()


def test_init_force_replaces_copy_but_not_source(project):
    path = write_user_file(project.directory / "copy" / "study.toml")
    assert "--force" in project("init", "copy", "--from", ".", status=2).stderr
    project("init", "copy", "--from", ".", "--force")
    assert path.read_text() == (project.directory / "study.toml").read_text()
    assert "input files" in project("init", ".", "--from", ".", "--force", status=2).stderr


def test_ship_rejects_foreign_index(project):
    path = write_user_file(project.directory / "shipped" / "manifests.json")
    assert "manifests.json" in project("ship", ".", status=2).stderr
    assert path.read_text() == USER_TEXT

"""Tests of the reader of UFO models."""

import io
import shutil
import tarfile
import zipfile

import pytest

from hepmill.config.cards.ufo import read_model
from hepmill.errors import InputError
from tests.helpers.files import replace_in_file
from tests.helpers.studies import MODELS_DIRECTORY

BUNDLED_MODEL = MODELS_DIRECTORY / "dark_mediator"


@pytest.fixture
def model_directory(tmp_path):
    return shutil.copytree(BUNDLED_MODEL, tmp_path / "models" / "Model_UFO")


def append_line(path, line):
    path.write_text(f"{path.read_text()}\n{line}\n")


@pytest.mark.parametrize("archive_format", ["zip", "gztar"])
def test_read_model_archive_equals_directory(model_directory, tmp_path, archive_format):
    archive_name = shutil.make_archive(
        tmp_path / "my model", archive_format, model_directory.parent
    )
    archive_path = tmp_path / archive_name
    assert read_model(archive_path) == read_model(BUNDLED_MODEL)
    (tmp_path / "truncated").write_bytes(archive_path.read_bytes()[:900])
    with pytest.raises(InputError, match="truncated: is not a directory or a complete"):
        read_model(tmp_path / "truncated")


def test_read_model_ignores_members_outside_model(tmp_path):
    with tarfile.open(tmp_path / "model.tar", "w", dereference=True) as archive:
        archive.add(BUNDLED_MODEL, "model")
        for name in ("model/../../x.py", "/y.py", "model/Fortran/../../z.f"):
            archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    assert read_model(tmp_path / "model.tar") == read_model(BUNDLED_MODEL)


def test_read_model_rejects_archive_without_model(tmp_path):
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("README", "")
    with pytest.raises(InputError, match=r"has no particles\.py"):
        read_model(tmp_path / "other.zip")


@pytest.mark.fault(8)
def test_read_model_converts_python_2_in_memory(model_directory):
    path = model_directory / "particles.py"
    replace_in_file(path, "\n", '\nprint "loading"\n')
    original_bytes = path.read_bytes()
    assert 'print("loading")' in read_model(model_directory).files["particles.py"]
    assert path.read_bytes() == original_bytes


def test_read_model_includes_only_reachable_files(model_directory):
    (model_directory / "tables" / "old").mkdir(parents=True)
    (model_directory / "tables" / "old" / "mass.txt").write_text("900")
    (model_directory / "tables" / "masses.py").write_text("MASS = 900")
    original_files = read_model(BUNDLED_MODEL).files
    assert read_model(model_directory).files == original_files

    append_line(model_directory / "parameters.py", "from .tables import masses")
    assert read_model(model_directory).files.keys() - original_files.keys() == {"tables/masses.py"}

    append_line(model_directory / "tables" / "masses.py", "open(__file__[:-9] + 'old/mass.txt')")
    assert read_model(model_directory).files["tables/old/mass.txt"] == "900"


def test_read_model_rejects_external_file(model_directory, tmp_path):
    (tmp_path / "mass.txt").write_text("900")
    append_line(model_directory / "parameters.py", f"open('{tmp_path}/mass.txt')")
    with pytest.raises(InputError, match=r"parameters\.py: reads .*mass\.txt"):
        read_model(model_directory)

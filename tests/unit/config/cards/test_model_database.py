"""Tests of the download of models, from a server on the loopback interface."""

import functools
import http.server
import shutil
import threading

import pytest

from hepmill.config.cards.madgraph import parse_process_card
from hepmill.config.cards.model_database import DATABASE_VARIABLE, DISABLED
from hepmill.errors import InputError

MODEL_FILES = {
    "__init__.py": "",
    "particles.py": "",
    "vertices.py": "",
    "parameters.py": "MX = Parameter(name='MX', lhablock='MASS', lhacode=[55])\n",
    "restrict_light.dat": "BLOCK MASS\n 55 1.0\n",
}


@pytest.fixture
def served_directory(tmp_path, monkeypatch):
    """The directory of a running model database, which lists `toy` and three invalid models."""
    directory = tmp_path / "served"
    (directory / "toy").mkdir(parents=True)
    for name, text in MODEL_FILES.items():
        (directory / "toy" / name).write_text(text)
    shutil.make_archive(directory / "toy", "gztar", directory, "toy")
    (directory / "page.tgz").write_text("<html>Moved</html>")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=directory)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        (directory / "models_db.dat").write_text(
            f"toy {url}/toy.tar.gz\n\npage {url}/page.tgz\ngone {url}/gone.tgz\n"
            f"local file://{directory}/toy.tar.gz\n"
        )
        monkeypatch.setenv(DATABASE_VARIABLE, f"{url}/models_db.dat")
        monkeypatch.setenv("HEPMILL_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield directory
        server.shutdown()
        thread.join()


def import_model(target, directory):
    return parse_process_card(f"import model {target}\ngenerate g g > x", "card", directory).model


def test_fetch_model_downloads_once(served_directory, tmp_path, monkeypatch):
    model = import_model("toy-light", tmp_path)
    assert (model.restriction, model.names.entries, model.path) == ("light", ["mass_55"], "")
    monkeypatch.setenv(DATABASE_VARIABLE, DISABLED)
    assert import_model("toy", tmp_path).files == model.files


def test_fetch_model_is_skipped_for_local_model(served_directory, tmp_path):
    assert import_model("toy", served_directory).path == "toy"
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("toys", "database has no 'toys' either. Did you mean 'toy'"),
        ("page", "not a UFO model's archive"),
        ("gone", "404"),
        ("local", "must start with http"),
    ],
)
def test_fetch_model_rejects_invalid_model(served_directory, tmp_path, name, message):
    with pytest.raises(InputError, match=f"card, line 1: the model '{name}' .*{message}"):
        import_model(name, tmp_path)
    assert not list(tmp_path.glob("home/models/*"))


def test_fetch_model_gives_instruction_without_index(served_directory, tmp_path):
    (served_directory / "models_db.dat").unlink()
    with pytest.raises(InputError, match=r"could not be read .* next to the study file as `toy`"):
        import_model("toy", tmp_path)

"""UFO models by name, downloaded once from MadGraph's model database."""

import logging
import os
import re
import tempfile
from pathlib import Path

from hepmill.config.cards import ufo
from hepmill.errors import InputError, suggest_name
from hepmill.paths import get_home_directory

DATABASE_VARIABLE = "HEPMILL_MODEL_DATABASE"  # the URL of an index, or `DISABLED`
DISABLED = "off"
# MadGraph's own mirrors of the index, whose lines are a model's name and its archive's URL.
DEFAULT_INDEX_URLS = (
    "https://madgraph.mi.infn.it/models_db.dat",
    "http://madgraph.phys.ucl.ac.be/models_db.dat",
)
MODEL_NAME = re.compile(r"\w[\w.+]*", re.ASCII)
MODELS_DIRECTORY = "models"
TIMEOUT_SECONDS = 8  # for each connection and each read

logger = logging.getLogger(__name__)


def fetch_model(name: str) -> Path:
    """Return the archive of the model `name`, which is downloaded unless it was before."""
    path = get_home_directory() / MODELS_DIRECTORY / name
    if path.exists():
        return path
    archive_url = _find_archive_url(name)
    logger.info("Downloading the model %s from %s", name, archive_url)
    try:
        content = _download(archive_url)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as directory:
            partial_path = Path(directory) / name
            partial_path.write_bytes(content)
            ufo.read_model(partial_path)  # so that an error page is not kept as the model
            partial_path.replace(path)
    except (OSError, InputError) as error:
        cause = "it is not a UFO model's archive" if isinstance(error, InputError) else error
        raise InputError(
            f"It could not be fetched from {archive_url} ({cause}). {_format_hint(name)}"
        ) from None
    return path


def _find_archive_url(name: str) -> str:
    """Return the URL of the model `name` in the first index that can be read."""
    setting = os.environ.get(DATABASE_VARIABLE)
    cause = f"{DATABASE_VARIABLE} is {DISABLED}"
    index_urls = () if setting == DISABLED else (setting,) if setting else DEFAULT_INDEX_URLS
    for index_url in index_urls:
        try:
            text = _download(index_url).decode(errors="replace")
        except OSError as error:
            cause = f"{index_url}: {error}"
            continue
        rows = (line.split() for line in text.splitlines())
        urls = {row[0]: row[1] for row in rows if len(row) > 1 and "://" in row[1]}
        if name in urls:
            return urls[name]
        if urls:
            raise InputError(
                f"MadGraph's model database has no {name!r} either. {suggest_name(name, urls)}"
            )
        cause = f"{index_url} lists no model"
    raise InputError(f"MadGraph's model database could not be read ({cause}). {_format_hint(name)}")


def _format_hint(name: str) -> str:
    return (
        f"Run `hepmill check` once with a network connection, or copy the model's directory or "
        f"archive next to the study file as `{name}`. After `import model {name}`, a MadGraph "
        f"installation has it in `models/{name}`."
    )


def _download(url: str) -> bytes:
    """Return the content of `url`, or raise an OSError."""
    import http.client  # these are slow to import
    import urllib.request

    if not url.startswith(("http://", "https://")):
        raise OSError("the URL must start with http:// or https://")
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            content = response.read(ufo.MAX_MODEL_BYTES + 1)
    except (http.client.HTTPException, ValueError) as error:
        raise OSError(repr(error)) from None
    if len(content) > ufo.MAX_MODEL_BYTES:
        raise OSError(f"it is over {ufo.MAX_MODEL_BYTES // 10**6} MB")
    return content

"""The search for files and models that a script or card names by a path of another machine."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hepmill.config.cards.known_keys import load_known_keys
from hepmill.config.cards.ufo import MARKER_FILE
from hepmill.config.loading import expand_home
from hepmill.errors import InputError

ARCHIVE_SUFFIX = re.compile(r"\.(zip|tgz|tar(\.\w+)?)$")
MAX_ANCESTORS = 2  # of a script's directory, in which its relative paths are tried
MAX_MODEL_DEPTH = 4  # below a --model-path
PROCESS_MODEL_DIRECTORY = "bin/internal/ufomodel"  # MadGraph's copy in a process directory
RENAMED_MODELS = {"mssm": "MSSM_SLHA2"}


class ModelMatch(NamedTuple):
    """A model's `name` and `restriction`. It has no `path` if it is to be imported by name."""

    name: str
    restriction: str
    path: Path | None


class FileFinder:
    """Looks for files near the `input_paths` of an import, and for models in `model_paths` too."""

    def __init__(
        self,
        input_paths: Sequence[Path],
        model_paths: Sequence[Path],
        process_directories: Sequence[Path],
    ) -> None:
        self._input_paths = input_paths
        self.process_directories = list(process_directories)
        self._models: dict[str, Path] = {}
        for root in model_paths:
            paths = list(_list_models(root, MAX_MODEL_DEPTH)) if root.is_dir() else [root]
            if not paths:
                raise InputError(
                    f"--model-path {root}: has no UFO model. Name a directory with a "
                    f"{MARKER_FILE}, or one that contains such directories."
                )
            for path in sorted(paths, key=lambda path: (path.is_file(), len(path.parts))):
                self._models.setdefault(ARCHIVE_SUFFIX.sub("", path.resolve().name), path)

    def find_file(self, name: str, referrer: Path) -> Path | None:
        """Return the file that the file `referrer` calls `name`, or None."""
        return next(filter(os.path.isfile, self._list_candidates(name, referrer)), None)

    def find_directory(self, name: str, referrer: Path) -> Path | None:
        """Return the directory that the file `referrer` calls `name`, or None."""
        return next(filter(os.path.isdir, self._list_candidates(name, referrer)), None)

    def find_model(self, target: str, referrer: Path) -> ModelMatch | None:
        """Return the model of `import model TARGET` in the file `referrer`, or None."""
        readings = _split_restriction(target)
        for path_text, restriction in readings:
            name = Path(path_text).name
            if name in self._models:
                return ModelMatch(name, restriction, self._models[name])
            built_in_name = RENAMED_MODELS.get(name, name)
            is_built_in = built_in_name in load_known_keys()["models"]
            candidates = self._list_candidates(path_text, referrer, exact_only=is_built_in)
            for path in candidates:
                if os.path.isfile(path / MARKER_FILE):  # noqa: PTH113 (never raises)
                    return ModelMatch(name, restriction, path)
            if is_built_in:
                return ModelMatch(built_in_name, restriction, None)
        for directory in self.process_directories:
            if (directory / PROCESS_MODEL_DIRECTORY / MARKER_FILE).exists():
                # MadGraph saves the restriction that it applied as this copy's default one.
                return ModelMatch(Path(target).name, "", directory / PROCESS_MODEL_DIRECTORY)
        return None

    def find_restriction(self, file_name: str) -> Path | None:
        """Return the restriction card `file_name` that is, or is directly in, an input path."""
        paths = (path / file_name if path.is_dir() else path for path in self._input_paths)
        return next((path for path in paths if path.name == file_name and path.is_file()), None)

    def find_substitute_model(self, target: str) -> ModelMatch | None:
        """Return the only model in the model paths, for a `target` that has another name."""
        if len(self._models) != 1:
            return None
        [(name, path)] = self._models.items()
        _, restriction = _split_restriction(target)[-1]
        is_restriction = path.is_file() or (path / f"restrict_{restriction}.dat").exists()
        if restriction and not (is_restriction or restriction == "full"):
            return None
        return ModelMatch(name, restriction, path)

    def _list_candidates(
        self, name: str, referrer: Path, *, exact_only: bool = False
    ) -> Iterator[Path]:
        """Yield `name` as it stands, and then ever shorter tails of it in nearby directories."""
        path = expand_home(os.path.expandvars(name))
        yield from (referrer.parent / path, path)
        if exact_only:
            return
        yield from (other for other in self._input_paths if other.name == path.name)
        directory = referrer.resolve().parent
        directories = [
            directory,
            *directory.parents[:MAX_ANCESTORS],
            *filter(Path.is_dir, self._input_paths),
        ]
        parts = [part for part in path.parts if part not in ("/", "..")]
        for index in range(len(parts)):
            for root in directories:
                yield from (root.joinpath(*parts[index:]), root.joinpath("models", *parts[index:]))


def _split_restriction(target: str) -> list[tuple[str, str]]:
    """Return the readings of `target` as a path and a restriction, in MadGraph's order."""
    target = target.rstrip("/")
    path, _, restriction = target.rpartition("-")
    has_restriction = path and "/" not in restriction
    return [(target, ""), *([(path.rstrip("/"), restriction)] if has_restriction else [])]


def _list_models(directory: Path, depth: int) -> Iterator[Path]:
    """Yield the UFO directories and the archives in `directory`, down to `depth` levels."""
    if (directory / MARKER_FILE).exists():
        yield directory
    elif depth:
        for path in sorted(directory.glob("[!.]*")):
            if path.is_dir():
                yield from _list_models(path, depth - 1)
            elif ARCHIVE_SUFFIX.search(path.name):
                yield path

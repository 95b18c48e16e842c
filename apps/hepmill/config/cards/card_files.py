"""Data files that a Pythia or Delphes card names, such as an SLHA spectrum or pile-up events."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from hepmill.config.loading import expand_home
from hepmill.errors import InputError

# A task's card names each file by this prefix and its digest, so that no path enters a task key.
FILE_NAME_PREFIX = "card-file-"


@dataclass(frozen=True)
class CardFile:
    """The file `name`, as written at `location`, to be looked up in `search_directories`."""

    line: str  # of the normalised card
    line_prefix: str  # the part of `line` before the path
    name: str
    location: str
    search_directories: tuple[Path, ...]

    @functools.cached_property
    def path(self) -> Path | None:
        """The first existing candidate, or None."""
        name = expand_home(self.name)
        candidates = (directory / name for directory in self.search_directories)
        return next(filter(Path.is_file, candidates), None)

    def require_path(self) -> Path:
        """Return `path`, or raise `InputError` if the file does not exist."""
        if not self.path:
            directories = " or ".join(map(str, dict.fromkeys(self.search_directories)))
            searched = "" if Path(self.name).is_absolute() else f" in {directories}"
            raise InputError(
                f"{self.location}: there is no file {self.name!r}{searched}. Put it there, or "
                "correct the path."
            )
        return self.path


def get_relative_paths(files: Iterable[CardFile]) -> list[Path]:
    """Return the paths of those `files` that exist and that their card names by a relative path."""
    return [file.path for file in files if file.path and not expand_home(file.name).is_absolute()]

"""hepmill's version, and the version check of every stored format."""

from pathlib import Path

from hepmill.errors import InputError

HEPMILL_VERSION = "0.6.0"


class FormatVersionError(InputError):
    """A stored file has a format version that this release cannot read."""


def check_format_version(path: Path, version: object, latest_version: int) -> int:
    """Return `version`, which was read from `path`, if it lies between 1 and `latest_version`.

    Every release reads all earlier versions of a format, so the caller migrates those.
    """
    for supported_version in range(1, latest_version + 1):
        if version == supported_version:
            return supported_version
    raise FormatVersionError(
        f"{path}: has format version {version}, and this hepmill reads up to version "
        f"{latest_version}. Upgrade hepmill."
    )

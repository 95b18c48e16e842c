"""The keys of a toolchain file: the version and origin of each simulation program.

`docs/reference/toolchain-keys.md` is generated from the docstrings here.
"""

from pathlib import Path

from hepmill.config.loading import Section, find_config_file, read_toml
from hepmill.errors import InputError


class ProgramConfig(Section):
    """The origin of a program: an existing installation at `path`, or else conda-forge."""

    version: str | None = None
    """Version to install. With `path`, an installation of any other version is rejected.
    Default: the version at `path`, or else that of the default toolchain"""
    path: str | None = None
    """Directory of an existing installation. It may contain environment variables.
    Default: installed from conda-forge"""
    image: str | None = None
    """Container image that contains `path`: a SIF file, a sandbox directory or a URI. It requires
    `version`."""


class LinkedProgramConfig(ProgramConfig):
    """The origin of a compiled program: an existing installation at `path`, or else conda-forge."""

    libraries: list[str] = []
    """Additional directories with shared libraries that the installation at `path` needs."""


class DelphesConfig(LinkedProgramConfig):
    """The origin of Delphes: an existing installation at `path`, or else conda-forge."""

    root: str | None = None
    """Directory of the ROOT installation that the Delphes at `path` was built with."""


class ToolchainConfig(Section):
    """A toolchain file selects the versions of MadGraph, Pythia and Delphes."""

    madgraph: ProgramConfig = ProgramConfig()
    """The matrix-element generator.
    Default: 3.5.7 from conda-forge"""
    pythia: LinkedProgramConfig = LinkedProgramConfig()
    """The parton shower and hadronisation.
    Default: 8.312 from conda-forge"""
    delphes: DelphesConfig = DelphesConfig()
    """The detector simulation.
    Default: 3.5.1 from conda-forge"""


def read_toolchain(name: str) -> tuple[Path, ToolchainConfig]:
    """Return the resolved path and the contents of the toolchain with the path or name `name`."""
    path = find_config_file(name, "containers/toolchains", "toolchain")
    config = read_toml(path, ToolchainConfig)
    for key, program in config:
        path_dependent_keys = program.model_fields_set - {"version"}
        if path_dependent_keys and not program.path:
            raise InputError(
                f"{path}: {key}.{min(path_dependent_keys)}: needs a {key}.path too. Add it."
            )
        if program.image and not program.version:
            raise InputError(f"{path}: {key}.image: needs a {key}.version too. Add it.")
    return path.resolve(), config

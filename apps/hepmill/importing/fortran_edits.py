"""The detection of Fortran that a user has edited in a process directory."""

from pathlib import Path

from hepmill.errors import InputError
from hepmill.toolchain.location import get_toolchains_directory

# `custom_fcts` replaces the functions of the first file, and none of the others'.
HOOK_FILE = "dummy_fct.f"
EDITABLE_FILES = (HOOK_FILE, "cuts.f", "setscales.f")
VERSION_FILE = "MGMEVersion.txt"


def find_edited_hooks(directory: Path, notes: list[str]) -> list[Path]:
    """Return the edited `HOOK_FILE` of the process `directory`, if any, and reject other edits.

    A comparison needs the same version of MadGraph in the toolchain. Otherwise `notes` says so.
    """
    template = _find_template(directory)
    if not template:
        notes.append(
            f"{directory}: edits to {', '.join(EDITABLE_FILES)} are not imported, and cannot be "
            "detected without the MadGraph version that wrote it. Pass such functions as a PATH."
        )
        return []
    paths = [directory / "SubProcesses" / name for name in EDITABLE_FILES]
    edited_paths = [
        path
        for path in paths
        # MadGraph leaves a backup when it writes the run card's `custom_fcts` into a file.
        if path.exists()
        and not path.with_suffix(".f.orig").exists()
        and path.read_bytes().split() != (template / path.name).read_bytes().split()
    ]
    for path in edited_paths:
        if path.name != HOOK_FILE:
            raise InputError(
                f"{path}: differs from MadGraph's. Move the change into a function of {HOOK_FILE} "
                "(dummy_cuts or user_dynamical_scale), and restore this file."
            )
    return edited_paths


def _find_template(directory: Path) -> Path | None:
    """Return the installed `SubProcesses` from which MadGraph would create `directory`."""
    if not (directory / VERSION_FILE).exists():
        return None
    version = (directory / VERSION_FILE).read_text(errors="replace").strip().removeprefix("5.")
    order = "NLO" if (directory / "MCatNLO").exists() else "LO"
    for version_path in get_toolchains_directory().glob("madgraph-*/MG5_aMC/VERSION"):
        if version in version_path.read_text().split():
            return version_path.parent / "Template" / order / "SubProcesses"
    return None

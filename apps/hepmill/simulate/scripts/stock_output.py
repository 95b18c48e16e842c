"""Run a MadGraph script, with loop libraries that need no installation.

This runs in MadGraph's interpreter, as `stock_output.py SCRIPT`. Unlike `mg5_aMC`, it neither
offers to download Ninja and COLLIER nor compiles IREGI in MadGraph's installation. It links the
task's input `collier`, if there is one.
"""

# MadGraph is importable only when this runs.
# mypy: disable-error-code="import-not-found"

from __future__ import annotations

import logging
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

COLLIER_INPUT = Path("inputs/collier")
COLLIER_PREFIX = Path("collier")


def configure_logging() -> None:
    """Send MadGraph's log to standard output."""
    logging.basicConfig(level=logging.INFO, format="%(levelname)s: %(message)s", stream=sys.stdout)
    logging.raiseExceptions = False  # MadGraph passes colour names as surplus arguments


def import_madgraph() -> None:
    """Make MadGraph importable, with its log on standard output and a read-only installation."""
    sys.path.insert(0, os.environ["MADGRAPH"])
    configure_logging()
    from madgraph.interface.common_run_interface import CommonRunCmd
    from madgraph.interface.extended_cmd import Cmd

    installation = Path(os.environ["MADGRAPH"]).resolve()
    write_configuration = Cmd.write_configuration
    update_make_opts = CommonRunCmd.update_make_opts_full

    def write_private_configuration(self: Any, path: str, *arguments: Any) -> None:
        if installation not in Path(path).resolve().parents:
            write_configuration(self, path, *arguments)

    def update_private_make_opts(path: str, *arguments: Any, **options: Any) -> None:
        if installation not in Path(path).resolve().parents:
            update_make_opts(path, *arguments, **options)

    Cmd.write_configuration = write_private_configuration
    CommonRunCmd.update_make_opts_full = staticmethod(update_private_make_opts)


def disable_missing_loop_libraries(madgraph: Any) -> None:
    """Leave the interface `madgraph` with the reduction libraries that are already compiled."""
    for name in ("ninja", "collier"):
        directory = Path(os.environ["MADGRAPH"], madgraph.options[name] or "")
        if not (directory / f"lib{name}.a").exists():
            madgraph.options[name] = None
    if not Path(madgraph._iregi_dir, "libiregi.a").exists():
        madgraph._iregi_dir = None


def copy_linked_libraries(process_directory: Path) -> None:
    """Copy the libraries that `process_directory` links to: another node may lack their paths."""
    for path in process_directory.glob("lib/*"):
        if path.is_file() and process_directory.resolve() not in path.resolve().parents:
            contents = path.read_bytes()
            path.unlink()
            path.write_bytes(contents)


def embed_collier(process_directory: Path) -> None:
    """Move COLLIER into `process_directory`, whose makefiles have its absolute path."""
    library_directory = process_directory / "lib"
    for link in library_directory.glob("collier_*"):
        link.unlink()
    for path in COLLIER_PREFIX.glob("*/*"):
        path.rename(library_directory / path.name)
    makefile = process_directory / "SubProcesses" / "MadLoop_makefile_definitions"
    pattern = rf"{re.escape(str(COLLIER_PREFIX.resolve()))}/(lib|include)/?"
    makefile.write_text(re.sub(pattern, "$(LIBDIR)", makefile.read_text()))


def main() -> None:
    """Run the script that the command line names."""
    import_madgraph()
    from madgraph.interface.master_interface import MasterCmd

    madgraph = MasterCmd()
    disable_missing_loop_libraries(madgraph)
    if COLLIER_INPUT.exists():
        for name, pattern in (("lib", "*.a"), ("include", "*.mod")):
            (COLLIER_PREFIX / name).mkdir(parents=True)
            for path in COLLIER_INPUT.glob(pattern):
                shutil.copyfile(path, COLLIER_PREFIX / name / path.name)
        madgraph.options["collier"] = str((COLLIER_PREFIX / "lib").resolve())
    madgraph.use_rawinput = False
    madgraph.haspiping = False
    madgraph.run_cmd(f"import command {sys.argv[1]}")
    for subprocesses_directory in Path().glob("*/SubProcesses"):
        copy_linked_libraries(subprocesses_directory.parent)
        if COLLIER_INPUT.exists():
            embed_collier(subprocesses_directory.parent)


if __name__ == "__main__":
    main()

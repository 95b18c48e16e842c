"""Compile the copy of COLLIER that MadGraph includes, as a static library.

This runs in MadGraph's interpreter, as `stock_collier.py OUTPUT_DIRECTORY`. It uses the flags of
COLLIER's CMake files, because the toolchain has no CMake.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

COMPILER_COMMAND = (
    *("gfortran", "-c", "-Dcollierdd", "-DSING", "-fPIC", "-ffixed-line-length-132"),
    *("-O2", "-ffast-math", "-w"),
)
UNUSED_SOURCES = ("interfaceAD.F90",)
MODULE_PATTERN = re.compile(r"^\s*module\s+(?!procedure\b)(\w+)", re.MULTILINE)
USE_PATTERN = re.compile(r"^\s*use\s+(\w+)", re.MULTILINE)


def sort_sources(paths: list[Path]) -> list[Path]:
    """Return the Fortran files `paths`, each after those whose modules it uses."""
    texts = {path: path.read_text(errors="replace").lower() for path in paths}
    providers = {name: path for path in paths for name in MODULE_PATTERN.findall(texts[path])}
    ordered: list[Path] = []

    def add_source(path: Path) -> None:
        for name in USE_PATTERN.findall(texts.pop(path)):
            if providers.get(name) in texts:
                add_source(providers[name])
        ordered.append(path)

    while texts:
        add_source(min(texts))
    return ordered


def main() -> None:
    """Write `libcollier.a` and the module files to the directory that the command line names."""
    archive_path = Path(os.environ["MADGRAPH"], "vendor", "collier.tar.gz")
    if not archive_path.exists():
        sys.exit(f"Error: a loop-induced process needs {archive_path}. Use a complete MadGraph")
    with tarfile.open(archive_path) as archive:
        archive.extractall("sources")
    paths = [path for path in Path("sources").glob("*/src/**/*.F*") if path.name[0] != "."]
    for path in sort_sources([path for path in paths if path.name not in UNUSED_SOURCES]):
        subprocess.run([*COMPILER_COMMAND, str(path)], check=True)
    output_directory = Path(sys.argv[1])
    object_names = sorted(path.name for path in Path().glob("*.o"))
    subprocess.run(["ar", "rcsD", output_directory / "libcollier.a", *object_names], check=True)
    for path in Path().glob("*.mod"):
        shutil.copy(path, output_directory)


if __name__ == "__main__":
    main()

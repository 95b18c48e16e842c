"""Mutation testing of one module or package against its unit tests, with mutmut.

For example, `python -m tests.run_mutations physics/tags.py` lists the mutants that survive.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.helpers.files import REPOSITORY_ROOT

DATA_DIRECTORIES = ("containers", "delphes_cards", "madgraph_cards", "sites", "studies", "tests")


def create_project(directory, target):
    """Copy the project into `directory` with the `src/` layout of mutmut, to mutate `target`."""
    shutil.copytree(REPOSITORY_ROOT / "apps", directory / "src")
    for name in DATA_DIRECTORIES:
        shutil.copytree(REPOSITORY_ROOT / name, directory / name)
    pattern = target if target.suffix else target / "*"
    # Tests that start the command in a subprocess would not import the mutants.
    configuration = f"""
[tool.mutmut]
source_paths = ["src"]
only_mutate = ["src/hepmill/{pattern}"]
also_copy = {list(DATA_DIRECTORIES)}
pytest_add_cli_args_test_selection = ["tests/unit/{target.parts[0]}"]
"""
    pyproject = (REPOSITORY_ROOT / "pyproject.toml").read_text()
    (directory / "pyproject.toml").write_text(pyproject + configuration)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", type=Path, help="a path relative to apps/hepmill")
    target = parser.parse_args().target
    if not (REPOSITORY_ROOT / "apps" / "hepmill" / target).exists():
        parser.error(f"target={str(target)!r} is not in apps/hepmill")
    with tempfile.TemporaryDirectory() as directory:
        create_project(Path(directory), target)
        mutmut = [sys.executable, "-m", "mutmut"]
        subprocess.run([*mutmut, "run"], cwd=directory, check=True)
        survivors = subprocess.check_output([*mutmut, "results"], cwd=directory, text=True)
        for line in survivors.splitlines():
            subprocess.run([*mutmut, "show", line.partition(":")[0].strip()], cwd=directory)


if __name__ == "__main__":
    main()

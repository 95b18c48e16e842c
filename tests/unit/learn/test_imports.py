"""The libraries and the Python version that planning and training need."""

import ast
import subprocess
import sys
from pathlib import Path

from hepmill.paths import PACKAGE_DIRECTORY

# GPU vendors' images have Python 3.12, JAX and few other libraries.
TRAINING_LIBRARIES = {
    *("h5py", "hepmill", "keras", "numpy"),
    *("platformdirs", "pydantic", "pydantic_core", "scipy"),
}
TRAINING_MODULES = ("__init__", "workflow/worker", "execution/batch_runner")


def list_top_level_imports(path):
    for node in ast.parse(path.read_text(encoding="utf-8"), feature_version=(3, 12)).body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
            yield node.module


def test_training_modules_need_neither_python_314_nor_tensorflow():
    paths = [PACKAGE_DIRECTORY / f"{module}.py" for module in TRAINING_MODULES]
    paths += (PACKAGE_DIRECTORY / "learn").rglob("*.py")
    libraries = set()
    for path in paths:  # grows with each module's imports
        for name in list_top_level_imports(path):
            libraries.add(name.partition(".")[0])
            imported_path = PACKAGE_DIRECTORY.parent / f"{name.replace('.', '/')}.py"
            if imported_path.exists() and imported_path not in paths:
                paths.append(imported_path)
    assert libraries - sys.stdlib_module_names <= TRAINING_LIBRARIES
    # F821 finds forward references in annotations, which only Python 3.14 evaluates lazily.
    options = ["--isolated", "--no-cache", "--target-version=py312", "--select=F821"]
    subprocess.run([Path(sys.executable).with_name("ruff"), "check", *options, *paths], check=True)


def test_planning_imports_no_training_library():
    script = "import sys, hepmill.planning.graph; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "hepmill.learn.backends.trees" in modules
    assert not modules & {"keras", "tensorflow", "jax", "xgboost", "sklearn", "skops"}

"""Copies of the tiny study with other methods."""

import shutil


def copy_with_methods(runner, name, methods_toml):
    """Copy the study of `runner` to `name`, with `methods_toml` as its methods. Return its file."""
    path = shutil.copytree(runner.directory / "study", runner.directory / name) / "study.toml"
    path.write_text(path.read_text().partition("[methods.cuts]")[0] + methods_toml)
    return path

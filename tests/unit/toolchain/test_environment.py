"""Command prefixes."""

import os
import subprocess

from hepmill.toolchain.environment import Environment


def test_command_prefix_quotes_shell_characters(tmp_path):
    value = "a b'$(touch x)\""
    prefix = Environment({"PATH": [value]}, {"A": value}).build_command_prefix(tmp_path)
    stdout_text = subprocess.check_output([*prefix, "sh", "-c", 'echo "$A|$PATH"'], text=True)
    assert stdout_text == f"{value}|{value}:{os.environ['PATH']}\n"

"""Tests of the examples and links in the manual and the README."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import get_protocol_members

import click
import pytest

from hepmill import Results
from hepmill.cli.main import cli
from hepmill.config.loading import read_toml
from hepmill.config.schema import StudyConfig
from hepmill.config.site import load_site
from hepmill.config.toolchain import ToolchainConfig
from hepmill.contracts.base import get_context_types
from hepmill.infer.analysis import Analysis
from tests.helpers.files import REPOSITORY_ROOT

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
PAGE_PATHS = [
    REPOSITORY_ROOT / "README.md",
    *sorted(path for path in DOCS_DIRECTORY.rglob("*.md") if "_build" not in path.parts),
]
STARTER_STUDY_PATH = REPOSITORY_ROOT / "studies" / "starter" / "study.toml"


@dataclass(frozen=True)
class CodeBlock:
    """A fenced code block, and its page and line number as `location`."""

    location: str
    language: str
    text: str

    @property
    def file_name(self):
        """The file that the comment in the first line of a TOML example names."""
        return self.text.partition("\n")[0].removeprefix("# ")


def read_code_blocks(page_path):
    text = page_path.read_text()
    blocks = []
    for match in re.finditer(r"^```(\S*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        line_number = text.count("\n", 0, match.start()) + 1
        blocks.append(CodeBlock(f"{page_path.name}:{line_number}", *match.groups()))
    return blocks


def list_examples(language):
    blocks = [block for path in PAGE_PATHS for block in read_code_blocks(path)]
    return [block for block in blocks if block.language == language]


def list_hepmill_commands():
    """Return the arguments of every hepmill command in a shell example."""
    lines = [line for block in list_examples("sh") for line in block.text.splitlines()]
    commands = [line for line in lines if line.startswith(("hepmill ", "bin/hepmill "))]
    return [shlex.split(command, comments=True)[1:] for command in commands]


@pytest.mark.parametrize("example", list_examples("toml"), ids=lambda block: block.location)
def test_toml_example_matches_schema(example, tmp_path):
    path = tmp_path / "example.toml"
    path.write_text(example.text)
    match example.file_name:
        case "study.toml":  # an edit to the study that `hepmill init` writes
            config = read_toml(STARTER_STUDY_PATH, StudyConfig, tomllib.loads(example.text))
        case "my-site.toml":
            config = load_site(str(path))
        case "my-toolchain.toml":
            config = read_toml(path, ToolchainConfig)
        case _:
            config = read_toml(path, StudyConfig)
    assert tomllib.loads(example.text).keys() <= config.model_dump(by_alias=True).keys()


def test_shell_examples_use_existing_commands_and_options():
    commands = list_hepmill_commands()
    assert commands
    for arguments in commands:
        command = cli
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), arguments.pop(0))
        assert command, arguments
        known_options = {"--help", *(name for option in command.params for name in option.opts)}
        assert {argument for argument in arguments if argument.startswith("--")} <= known_options


def test_source_paths_exist():
    """The developer's guide names modules relative to the package or to `tests/unit`."""
    roots = [REPOSITORY_ROOT / name for name in (".", "apps/hepmill", "tests/unit")]
    missing_paths = [
        (page_path.name, name)
        for page_path in PAGE_PATHS
        for name in re.findall(r"`([\w-]+/[\w/-]+\.(?:py|cc|h))`", page_path.read_text())
        if not any((root / name).exists() for root in roots)
    ]
    assert missing_paths == []


def test_extension_examples_match_interfaces():
    namespace = {"__name__": __name__}
    for block in read_code_blocks(DOCS_DIRECTORY / "development" / "extending.md"):
        exec(block.text, namespace)

    stage = namespace["YIELD"]
    context_types = get_context_types(namespace["compute_yield"])
    assert context_types == (stage.parameters_type, stage.inputs_type)
    assert get_protocol_members(Analysis) <= set(vars(namespace["InclusiveAnalysis"]))


def test_relative_links_resolve():
    broken_links = [
        (page_path.name, target)
        for page_path in PAGE_PATHS
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page_path.read_text())
        if not (page_path.parent / target).exists()
    ]
    assert broken_links == []


@pytest.mark.programs
def test_tutorial_runs_as_written(hepmill, toolchains):
    directory = hepmill.share_toolchains(toolchains).directory
    environment = hepmill.environment | {
        "HEPMILL": str(REPOSITORY_ROOT),
        "MPLBACKEND": "agg",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{hepmill.environment['PATH']}",
    }
    interpreters = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}
    stdout_text = ""
    for block in read_code_blocks(DOCS_DIRECTORY / "tutorial.md"):
        if block.language == "toml":
            (directory / block.file_name).write_text(block.text)
        elif block.language in interpreters:
            process = subprocess.run(
                [*interpreters[block.language], block.text],
                cwd=directory,
                env=environment,
                capture_output=True,
                text=True,
            )
            assert process.returncode == 0, f"{block.location}: {process.stderr}"
            stdout_text += process.stdout

    assert re.search(r"5 (signal )?points", stdout_text)
    assert "CPU-hours" in stdout_text
    for name in ("first/figures/contours-xgboost.pdf", "contours.png", "first/export/samples.csv"):
        assert (directory / name).stat().st_size > 200
    assert not list((directory / "search" / "my_model").glob("*.pkl"))

    results = Results(directory / "first")
    significances = results.significances.set_index("point").z
    assert significances["800_50"] > 3 > significances["2400_1100"]
    signal = results.samples.loc["800_50"]
    assert signal.selected_fb > 0.3 * signal.cross_section_fb

"""Queries to MadGraph about a sample's input, with a cache of its answers by content."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, Self

import pydantic

from hepmill.config.cards.madgraph import ProcessCard, ProcessOrder
from hepmill.config.collider import Beams
from hepmill.config.madgraph_input import MadGraphInput
from hepmill.errors import ProgramError
from hepmill.generation.fast_lo.cards import PROCESS_CARD, build_process_cards
from hepmill.paths import SCRIPTS_DIRECTORY, get_home_directory
from hepmill.store.atomic import write_text
from hepmill.store.hashing import hash_file, hash_json
from hepmill.store.process import extract_error_line
from hepmill.toolchain.environment import Environment
from hepmill.toolchain.location import InstallLocation
from hepmill.toolchain.madgraph import MADGRAPH_OPTIONS
from hepmill.toolchain.programs import Toolchain

CACHE_DIRECTORY = "checks"
SCRIPT_NAMES = ("madgraph_check.py", "madgraph_settings.py")
REQUEST_FILE = "request.json"
ANSWER_FILE = "answer.json"


class Problem(NamedTuple):
    """A `message` about the command, setting, parameter or card entry `name`."""

    kind: Literal["command", "setting", "parameter", "param_card"]
    name: str
    message: str


class FreeParameter(NamedTuple):
    """A parameter that the model's restriction leaves free, and its default `value`."""

    name: str
    block: str
    code: tuple[int, ...]
    value: float


class Answer(pydantic.BaseModel):
    """What MadGraph understands of a request. The model's fields are empty if its import fails."""

    model_config = pydantic.ConfigDict(frozen=True, defer_build=True)

    problems: list[Problem]
    unknown_particles: list[tuple[str, str]]  # each name, and the command that has it
    unfinished_commands: list[str]  # parsed, but with too many diagrams to generate them all
    is_loop_induced: bool  # whether an NLO process has no Born diagram
    particle_ids: dict[str, int] = {}  # by the lower-case names that commands accept
    ufo_particle_ids: dict[str, int] = {}  # by the names in the model's files
    labels: list[str] = []
    free_parameters: list[FreeParameter] = []


@dataclass(frozen=True)
class Request:
    """A process, and the settings and parameters for it."""

    process_card: ProcessCard
    run_settings: dict[str, str] = field(default_factory=dict)
    parameters: dict[str, float | str] = field(default_factory=dict)
    param_card: str = ""

    @classmethod
    def from_input(cls, madgraph_input: MadGraphInput, beams: Beams) -> Self:
        """Return the request for all of `madgraph_input`, with the energies of `beams`."""
        parameters = {
            name.lower(): "auto" if isinstance(value, str) else value
            for name, value in madgraph_input.parameters.items()
        }
        return cls(
            madgraph_input.process_card,
            madgraph_input.run_settings | beams.build_run_settings(),
            parameters,
            madgraph_input.param_card,
        )

    def build_files(self) -> dict[str, str]:
        """Return the text of each file that `madgraph_check.py` reads, by its relative path."""
        cards = build_process_cards(self.process_card)
        *commands, _output = cards.pop(PROCESS_CARD).splitlines()[len(MADGRAPH_OPTIONS) :]
        if self.param_card:
            cards["param_card.dat"] = self.param_card
        request = {
            "commands": commands,
            "is_nlo": self.process_card.order is ProcessOrder.NLO,
            "run": self.run_settings,
            "parameters": self.parameters,
        }
        files = {f"cards/{name}": text for name, text in cards.items()}
        return files | {REQUEST_FILE: json.dumps(request, sort_keys=True)}


def query_madgraph(
    requests: Sequence[Request], toolchain: Toolchain, environment: Environment
) -> list[Answer]:
    """Return the answer to each of `requests` from the MadGraph of `toolchain`.

    It is started once, in `environment`, and only if an answer is not in the cache.
    """
    script_digests = [hash_file(SCRIPTS_DIRECTORY / name) for name in SCRIPT_NAMES]
    file_sets = [request.build_files() for request in requests]
    keys = [hash_json([files, script_digests, toolchain.generator_versions]) for files in file_sets]
    cache_directory = get_home_directory() / CACHE_DIRECTORY
    answers = {}
    for key in keys:
        with suppress(OSError, pydantic.ValidationError):
            answers[key] = Answer.model_validate_json((cache_directory / key).read_bytes())
    missing = {key: files for key, files in zip(keys, file_sets, strict=True) if key not in answers}
    for key, text in (_run_script(missing, environment) if missing else {}).items():
        answers[key] = Answer.model_validate_json(text)
        with suppress(OSError):  # a read-only home directory only loses the cache
            cache_directory.mkdir(parents=True, exist_ok=True)
            write_text(cache_directory / key, text)
    return [answers[key] for key in keys]


def query_default_madgraph(process_card: ProcessCard) -> Answer | None:
    """Return the locked MadGraph's answer about `process_card`, or None if it is not installed."""
    toolchain = Toolchain()
    location = InstallLocation()
    if not all(item.is_installed(location) for item in toolchain.list_components(["madgraph"])):
        return None
    environment = toolchain.build_environment("madgraph", location)
    return query_madgraph([Request(process_card)], toolchain, environment)[0]


def _run_script(file_sets: dict[str, dict[str, str]], environment: Environment) -> dict[str, str]:
    """Return the JSON answer for each of `file_sets`, by the same key."""
    with tempfile.TemporaryDirectory(prefix="hepmill-") as temporary_name:
        directory = Path(temporary_name).resolve()
        for name in SCRIPT_NAMES:
            shutil.copy(SCRIPTS_DIRECTORY / name, directory)
        for key, files in file_sets.items():
            for name, text in files.items():
                path = directory / key / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8")
        process = environment.run_in_directory(["python", SCRIPT_NAMES[0], *file_sets], directory)
        try:
            return {key: (directory / key / ANSWER_FILE).read_text() for key in file_sets}
        except FileNotFoundError:
            raise ProgramError(
                f"MadGraph could not check the cards: {extract_error_line(process.stdout)}"
            ) from None

"""The argument of a stage's function: its parameters, inputs, directories and programs."""

import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from typing import IO, Any, NamedTuple, TextIO, cast

from hepmill.store.process import Shell, echo_text, require_success

READER_LOG_FILE = "reader.log"


class CommandOutcome(NamedTuple):
    """A finished command's exit status and diagnostic output."""

    status: int
    output: str


@dataclass(frozen=True)
class TaskContext[P, I]:
    """A running task, with parameters of type `P` and inputs of type `I`.

    Commands run in `scratch_directory`, which holds `cards/`, `inputs/`, `scripts/` and `output/`.
    `command_prefixes` has the argv prefix that enters each of the task's environments.
    """

    parameters: P
    commands: Mapping[str, list[str]]
    versions: Mapping[str, str]
    inputs: I
    files: Mapping[str, Path]
    output_directory: Path
    scratch_directory: Path
    command_prefixes: Sequence[list[str]]
    environment_variables: Mapping[str, str]
    device: str  # "cpu", "gpu", or "auto" for the GPU if it works
    thread_count: int = 1  # above 1 only for a task that holds a GPU

    def read_card(self, name: str) -> str:
        """Return the text of the task's card `name`."""
        return (self.scratch_directory / "cards" / name).read_text(encoding="utf-8")

    def run_command(self, command: Sequence[str], environment_index: int = 0) -> str:
        """Run `command` in environment `environment_index`, and log and return its output."""
        print("$", *command, flush=True)
        with self._start_process(command, environment_index) as process:
            output = "".join(map(echo_text, process.stdout or ()))
        require_success(command[0], process.returncode, output)
        return output

    def run_pipeline(
        self, writer_command: Sequence[str], reader_command: Sequence[str]
    ) -> list[CommandOutcome]:
        """Run `writer_command | reader_command`, in environments 0 and 1 respectively."""
        print("$", *writer_command, "|", *reader_command, flush=True)
        with (
            (self.scratch_directory / READER_LOG_FILE).open("w") as log,
            self._start_process(writer_command, stderr=PIPE) as writer,
        ):
            assert writer.stdout
            with self._start_process(reader_command, 1, stdin=writer.stdout, stdout=log) as reader:
                writer.stdout.close()  # so that the writer gets SIGPIPE if the reader exits
                writer_output = "".join(map(echo_text, writer.stderr or ()))
        return [
            CommandOutcome(writer.returncode, writer_output),
            CommandOutcome(reader.returncode, self._echo_reader_log()),
        ]

    def feed_command(
        self, command: Sequence[str], write_input: Callable[[IO[bytes]], None]
    ) -> CommandOutcome:
        """Run `command`, and call `write_input` with its standard input."""
        print("$", *command, flush=True)
        with (
            suppress(BrokenPipeError),  # the log has the reason for an early exit
            (self.scratch_directory / READER_LOG_FILE).open("w") as log,
            self._start_process(command, stdin=PIPE, stdout=log) as reader,
        ):
            write_input(cast(TextIO, reader.stdin).buffer)
        return CommandOutcome(reader.wait(), self._echo_reader_log())

    @contextmanager
    def open_shell(self) -> Iterator[Shell]:
        """Yield a persistent shell in environment 0."""
        with self._start_process(["sh"], stdin=PIPE) as process:
            yield Shell(process)

    def _echo_reader_log(self) -> str:
        path = self.scratch_directory / READER_LOG_FILE
        return echo_text(path.read_text(encoding="utf-8", errors="replace"))

    def _start_process(
        self, command: Sequence[str], environment_index: int = 0, **streams: Any
    ) -> subprocess.Popen:
        streams = {"stdin": DEVNULL, "stdout": PIPE, "stderr": STDOUT} | streams
        return subprocess.Popen(
            [*self.command_prefixes[environment_index], *command],
            cwd=self.scratch_directory,
            env=self.environment_variables,
            encoding="utf-8",
            errors="replace",
            **streams,
        )

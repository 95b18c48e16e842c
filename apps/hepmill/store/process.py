"""Interpret external programs' exit statuses and output, and run short commands in one shell."""

import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hepmill.errors import ProgramError

ERROR_PATTERN = re.compile(
    r"error|abort|fatal|exception|invalid|interrupted|no space", re.IGNORECASE
)
FORTRAN_STOP_PATTERN = re.compile(r"(ERROR )?STOP \d+")
STOP_CONTEXT_LINE_COUNT = 2
# MadEvent has no grid in its first iteration, and gfortran lists the flags at every STOP.
HARMLESS_PATTERN = re.compile("Error opening grid|Note: The following floating-point exceptions")
ANSI_COLOUR_PATTERN = re.compile(r"\x1b\[[0-9;]*m")
DISK_FULL_PATTERN = re.compile("No space left on device|Disk quota exceeded")
DISK_FULL_HINT = "Free disk space in the store and the scratch directory; `hepmill gc` may help."
EXEC_FAILURE_STATUSES = (126, 127)
MAX_ERROR_LINE_LENGTH = 400
EXIT_MARKER = "hepmill-exit-status"


class KilledError(ProgramError):
    """A program was terminated from outside, so a retry may succeed."""


@dataclass(frozen=True)
class Shell:
    """A persistent `sh` process, for commands that take less time than starting a container."""

    process: subprocess.Popen

    def run_command(self, command: Sequence[str], directory: Path, stdin: str) -> str:
        """Run `command` in `directory` on the text `stdin`, and return its output.

        The output goes to the task's log only if the command fails.
        """
        assert self.process.stdin
        (directory / "stdin").write_text(stdin)
        script = f"cd {shlex.quote(str(directory))} && {shlex.join(command)} <stdin >stdout 2>&1"
        print(f"{script}; echo {EXIT_MARKER} $?", file=self.process.stdin, flush=True)
        status = self._read_exit_status()
        output = (directory / "stdout").read_text(encoding="utf-8", errors="replace")
        if status:
            print(output)
        require_success(command[0], status, output)
        return output

    def _read_exit_status(self) -> int:
        assert self.process.stdout
        line = ""
        for line in self.process.stdout:
            if line.startswith(EXIT_MARKER):
                return int(line.split()[1])
            echo_text(line)
        raise _create_error("sh", self.process.wait() or 1, line)


def echo_text(text: str) -> str:
    """Write `text` to the task's log, and return it."""
    sys.stdout.write(text)
    return text


def get_termination_signal(status: int) -> int:
    """Return the number of the signal that caused the exit `status`, or 0.

    Shells and containers add 128 to the number. ROOT exits with 129 by itself.
    """
    if status < 0:
        return -status
    return status - 128 if 129 < status < 128 + signal.NSIG else 0


def extract_error_line(output: str) -> str:
    """Return the last line of a program's `output` that reports an error, or else its last line.

    After a Fortran STOP, the lines beside it have the cause.
    """
    lines = ANSI_COLOUR_PATTERN.sub("", output).splitlines()
    lines = [line.strip() for line in lines if line.strip()]
    lines = [line for line in lines if not HARMLESS_PATTERN.match(line)] or lines
    for index, line in reversed(list(enumerate(lines))):
        if FORTRAN_STOP_PATTERN.fullmatch(line):
            start = max(index - STOP_CONTEXT_LINE_COUNT, 0)
            return " ".join(" ".join(lines[start : index + 1]).split())[-MAX_ERROR_LINE_LENGTH:]
    error_lines = [line for line in lines if ERROR_PATTERN.search(line) and "*---" not in line]
    return (error_lines or lines or ["no output"])[-1][:MAX_ERROR_LINE_LENGTH]


def require_success(program: str, status: int, output: str) -> None:
    """Raise a ProgramError if the exit `status` or the `output` of `program` shows a failure."""
    if status or DISK_FULL_PATTERN.search(output):  # ROOT exits with 0 on a full disk
        raise _create_error(program, status, output)


def _create_error(program: str, status: int, output: str) -> ProgramError:
    if match := DISK_FULL_PATTERN.search(output):
        return ProgramError(f"{program} could not write: {match[0]}. {DISK_FULL_HINT}")
    signal_number = get_termination_signal(status)
    if signal_number in (signal.SIGKILL, signal.SIGTERM):
        return KilledError(f"{program} was killed, perhaps for lack of memory.")
    cause = extract_error_line(output)
    if signal_number:
        return ProgramError(f"{program} crashed ({signal.strsignal(signal_number)}): {cause}")
    if status in EXEC_FAILURE_STATUSES:
        return ProgramError(
            f"could not start {program}: {cause} Check that the node can read the toolchain, "
            "or repair it with `hepmill toolchain install --force`."
        )
    return ProgramError(f"{program} exited with status {status}: {cause}")

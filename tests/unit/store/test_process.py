import signal
import subprocess

import pytest

from hepmill.errors import ProgramError
from hepmill.store.process import KilledError, Shell, extract_error_line, require_success


@pytest.mark.parametrize(
    ("status", "output", "error_type", "message"),
    [
        (0, "write: No space left on device", ProgramError, "could not write"),
        (-signal.SIGKILL, "", KilledError, "was killed"),
        (128 + signal.SIGTERM, "", KilledError, "was killed"),
        (128 + signal.SIGSEGV, "last line", ProgramError, "crashed .*: last line"),
        (129, "last line", ProgramError, "exited with status 129"),
        (127, "not found", ProgramError, "could not start program: not found"),
    ],
)
def test_require_success_classifies_failure(status, output, error_type, message):
    with pytest.raises(ProgramError, match=message) as raised:
        require_success("program", status, output)
    assert raised.type is error_type


def test_extract_error_line_prefers_last_error_without_colour():
    output = "Error: first\n\x1b[1;31mFatal: second\x1b[0m\n*--- Error statistics ---*\ndone\n"
    assert extract_error_line(output) == "Fatal: second"


def test_shell_survives_failed_command(tmp_path):
    with subprocess.Popen(
        "sh", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        shell = Shell(process)
        with pytest.raises(ProgramError, match="status 3"):
            shell.run_command(["sh", "-c", "exit 3"], tmp_path, "")
        assert shell.run_command(["cat"], tmp_path, "$(text)") == "$(text)"


def test_extract_error_line_prefers_cause_of_fortran_stop():
    output = " scale set to 0\n define it\nNote: The following floating-point exceptions\nSTOP 1\n"
    expected = "scale set to 0 define it STOP 1"
    assert extract_error_line(f"Error opening grid\n{output}Error opening grid\n") == expected

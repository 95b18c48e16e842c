"""Notices and progress on standard error."""

import logging
import re

import pytest

from hepmill.execution.dispatch import TaskFailure
from hepmill.execution.progress import install_log_handler, show_progress
from tests.helpers.stand_in_stages import create_task, write_value

pytestmark = pytest.mark.usefixtures("package_logger")
TASKS = [create_task(write_value, value, detail=str(value)) for value in range(2)]
FAILURE_TEXT = "write_value sample 1 failed: cause\nThe tasks that do not depend on it continue.\n"


def report_progress():
    with show_progress(TASKS, 4) as observer:
        logging.getLogger("hepmill.module").info("a [bold]notice")
        observer.on_success(TASKS[0])
        observer.on_failure(TaskFailure(TASKS[1], "cause"))


def test_progress_without_terminal_prints_each_line_once(capsys):
    install_log_handler()
    install_log_handler()
    report_progress()
    captured = capsys.readouterr()
    assert captured.out == ""
    assert re.sub(r"about \d+ s", "about T", captured.err) == (
        "Running 2 tasks, up to 4 at a time\na [bold]notice\n"
        f"[1/2] write_value sample 0 done, about T left\n{FAILURE_TEXT}"
    )


def test_progress_on_terminal_draws_bars_below_notices(capsys, monkeypatch):
    monkeypatch.setattr("rich.console.Console.is_terminal", True)
    install_log_handler()
    report_progress()
    _, notice, text_below = capsys.readouterr().err.partition("a [bold]notice\n")
    assert notice
    assert "1/2" in text_below
    assert "done, about" not in text_below


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_at_warning_level_prints_only_failures(
    package_logger, capsys, monkeypatch, is_terminal
):
    monkeypatch.setattr("rich.console.Console.is_terminal", is_terminal)
    package_logger.setLevel(logging.WARNING)
    install_log_handler()
    report_progress()
    assert capsys.readouterr().err == FAILURE_TEXT


def test_progress_reports_long_wait_at_growing_intervals(capsys, monkeypatch):
    install_log_handler()
    clock_seconds = [0.0]
    monkeypatch.setattr("hepmill.execution.progress.time.monotonic", lambda: clock_seconds[0])
    with show_progress(TASKS, 1) as observer:
        for seconds in (59, 60, 119, 120):
            clock_seconds[0] = seconds
            observer.on_wait()
    waits = re.findall(r"\[0/2\] still running, (.*) since", capsys.readouterr().err)
    assert waits == ["60 s", "2 min"]

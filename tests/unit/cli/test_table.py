import sys

import pytest

from hepmill.cli.table import print_table

HEADER = ("Sample", "Selected [fb]")
MARKUP_NAME = "[bold]{0}:smile:[/x]"


@pytest.mark.parametrize("is_terminal", [False, True])
def test_print_table_aligns_columns_and_ignores_markup(capsys, monkeypatch, is_terminal):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    monkeypatch.setenv("TTY_COMPATIBLE", "0")  # no escape codes
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    print_table(HEADER, [(MARKUP_NAME, 1.5), ("top", 20)])
    assert capsys.readouterr().out.splitlines() == [
        "Sample                Selected [fb]",
        "[bold]{0}:smile:[/x]            1.5",
        "top                              20",
        "",
    ]


def test_print_table_keeps_long_row_on_one_line_in_pipe(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    print_table(HEADER, [("x" * 300, 1)])
    assert capsys.readouterr().out.splitlines()[1].split() == ["x" * 300, "1"]


def test_print_table_folds_long_cell_on_terminal(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_table(HEADER, [("x" * 300, 1)])
    stdout = capsys.readouterr().out
    assert stdout.count("x") == 300
    assert max(map(len, stdout.splitlines())) <= 40

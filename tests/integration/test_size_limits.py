"""Tests of the commands on studies at the documented size limits."""

import pytest

from tests.helpers.studies import MINIMAL_STUDY


@pytest.mark.parametrize(
    ("command", "event_count", "exit_status", "message"),
    [
        ("check", 3.9e9, 0, "valid"),
        ("run", 3.9e9, 2, "more than this process may use"),
        ("check", 4.1e9, 2, "more than 1,000,000 chunks"),
    ],
)
def test_largest_study_under_memory_limit(hepmill, command, event_count, exit_status, message):
    study_text = MINIMAL_STUDY.replace("b = 1 }", f"b = {event_count} }}")
    study_name = hepmill.write_file("study.toml", study_text)
    hepmill.prefix = ["sh", "-c", 'ulimit -v 2000000; exec "$@"', "sh"]
    process = hepmill(command, study_name, status=exit_status)
    assert message in process.stdout + process.stderr

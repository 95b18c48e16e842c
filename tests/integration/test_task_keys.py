"""A changed task key makes every user recompute that task, so each change must be deliberate."""

import pytest

from tests.generate_task_keys import SNAPSHOT_DIRECTORY, STUDY_NAMES, format_snapshot


@pytest.mark.programs
@pytest.mark.parametrize("study_name", STUDY_NAMES)
def test_bundled_study_keys_match_snapshot(study_name):
    expected = (SNAPSHOT_DIRECTORY / f"{study_name}.txt").read_text().splitlines()
    differing_lines = set(expected) ^ set(format_snapshot(study_name).splitlines())
    changed_stages = sorted({line.split()[1] for line in differing_lines})
    assert not changed_stages, (
        f"The keys of {', '.join(changed_stages)} have changed. If their results change too, run "
        "`python -m tests.generate_task_keys` and list the stages in CHANGELOG.md."
    )


def test_snapshot_covers_all_bundled_studies():
    assert sorted(path.stem for path in SNAPSHOT_DIRECTORY.iterdir()) == STUDY_NAMES

"""Running the members of a batch in one process."""

import pytest

from hepmill.execution.batch_runner import collect_members, create_batch_task
from hepmill.store.filenames import LOG_FILE
from hepmill.store.task import Batching
from tests.helpers.stand_in_stages import StandInResult, create_task, write_value, write_values
from tests.helpers.tasks import run_in_process


def create_members(batch_function, values):
    batching = Batching(f"{batch_function.__module__}:{batch_function.__name__}", "group", 6)
    return [create_task(write_value, value, batching=batching) for value in values]


def finish_first_then_exit(contexts):
    yield 0, StandInResult(value=len(contexts))
    raise SystemExit


def test_run_batch_interrupted_keeps_finished_members_and_resumes(store):
    members = create_members(finish_first_then_exit, range(3))
    batch = create_batch_task(members, embed_members=False)
    for _ in range(2):
        with pytest.raises(SystemExit):
            run_in_process(batch, store)
    first, second, third = (store.get_artifact(member.key) for member in members)
    assert [first.result["value"], second.result["value"]] == [3, 2]
    assert not third.is_intact()
    assert not (first.directory / LOG_FILE).is_symlink()


def test_collect_members_publishes_embedded_artifacts(store):
    members = create_members(write_values, [1, -1, 2])
    batch = create_batch_task(members, embed_members=True)
    run_in_process(batch, store)
    assert store.list_keys() == {batch.key}
    assert collect_members(batch, members, store) == members[1:]
    assert store.list_keys() == {members[0].key}

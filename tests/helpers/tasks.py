"""Run tasks without a worker pool, and replace the programs that they call."""

from hepmill.contracts.base import parse_context
from hepmill.execution import task_runner
from hepmill.execution.task_file import TaskFile, TaskRuntime
from hepmill.store.filenames import TASK_FILE


def snapshot_cards(task, store):
    """Put the cards of `task` into `store`, as the coordinator does before it submits."""
    for text in task.cards.values():
        store.snapshot_card(text)


def run_in_process(task, store, runtime=None):
    """Run `task` in this process with `runtime`, if given, and return its artifact."""
    snapshot_cards(task, store)
    task_file_path = store.create_attempt(task.key) / TASK_FILE
    TaskFile.from_task(task, runtime or TaskRuntime()).write(task_file_path)
    task_runner.run_task(task_file_path)
    return store.get_artifact(task.key)


def create_context(task, store, directory):
    """Return the typed context of `task`, with `directory` as its output and its scratch."""
    snapshot_cards(task, store)
    inputs = {name: store.get_artifact(source.key) for name, source in task.inputs.items()}
    task_file = TaskFile.from_task(task, TaskRuntime())
    context = task_runner.prepare_context(task_file, store, inputs, directory, directory)
    return parse_context(context, task_runner.import_function(task.stage.function))


def install_fake_program(monkeypatch, directory, name, script):
    """Put an executable `name` with the shell text `script` in `directory`, first on the PATH."""
    path = directory / name
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    monkeypatch.setenv("PATH", str(directory), prepend=":")

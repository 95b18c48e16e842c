"""`--dry-run`: write the cards, commands and batch scripts of a run, and execute nothing."""

import os
import shlex
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from hepmill.execution.builder import ArtifactBuilder
from hepmill.execution.launcher import build_python_command, build_task_command
from hepmill.execution.pools.manager import write_job_script
from hepmill.execution.task_file import TaskFile
from hepmill.execution.task_runner import WORKER_MODULE, build_command_prefixes
from hepmill.simulate.delphes_pipe import DELPHES_COMMAND_NAME
from hepmill.store.atomic import write_text
from hepmill.store.filenames import TASK_FILE
from hepmill.store.output_directory import OutputDirectory, supersede_all
from hepmill.store.task import Task, walk_graph
from hepmill.workflow.input_files import list_input_files
from hepmill.workflow.run import Run

DRY_RUN_DIRECTORY = "dry-run"
JOBS_DIRECTORY = "batch-jobs"
MAX_POINTS_WRITTEN = 50  # each takes 25 files, and clusters limit the number of files
# Placeholders for the directories that a worker creates.
ATTEMPT_DIRECTORY = Path("ATTEMPT")
SCRATCH_DIRECTORY = Path("SCRATCH")


@dataclass(frozen=True)
class TaskGroup:
    """The tasks of one sample and stage."""

    sample_name: str
    stage_name: str
    input_stage_names: list[str]
    task_count: int
    done_count: int
    pending_count: int  # the other unfinished tasks lead only to finished ones


def write_dry_run(run: Run, output_directory: Path) -> list[TaskGroup]:
    """Write one task of each group of `run` under `output_directory`, and return the groups."""
    output = OutputDirectory(
        output_directory / DRY_RUN_DIRECTORY,
        DRY_RUN_DIRECTORY,
        force=run.force,
        inputs=list_input_files(run.study, run.site),
        supersedes=supersede_all,
    )
    with output.stage_files() as staging_directory:
        targets = run.list_targets()
        tasks = walk_graph(targets)
        grouped_tasks: dict[tuple[str, str], list[Task]] = defaultdict(list)
        for task in tasks:
            grouped_tasks[task.sample, task.stage.name].append(task)
        skipped_points = set(run.study.point_names[MAX_POINTS_WRITTEN:])
        for (sample_name, stage_name), group in grouped_tasks.items():
            if sample_name not in skipped_points:
                example = next((task for task in group if task.can_use_gpu), group[0])
                _write_task(example, run.builder, staging_directory / sample_name / stage_name)
        _write_job_scripts(tasks, run.builder, staging_directory)
    pending_keys = {task.key for task in run.builder.list_pending(targets)}
    return [_summarise_group(group, pending_keys, run.builder) for group in grouped_tasks.values()]


def _summarise_group(
    tasks: list[Task], pending_keys: set[str], builder: ArtifactBuilder
) -> TaskGroup:
    input_stage_names = (item.stage.name for task in tasks for item in task.inputs.values())
    return TaskGroup(
        sample_name=tasks[0].sample,
        stage_name=tasks[0].stage.name,
        input_stage_names=list(dict.fromkeys(input_stage_names)),
        task_count=len(tasks),
        done_count=sum(map(builder.is_done, tasks)),
        pending_count=sum(task.key in pending_keys for task in tasks),
    )


def _write_task(task: Task, builder: ArtifactBuilder, directory: Path) -> None:
    task_file = builder.placement.create_task_file(task)
    task_file.write(directory / TASK_FILE)
    write_text(directory / "commands.sh", _format_commands(task, task_file, builder))
    for name, text in task.cards.items():
        write_text(directory / "cards" / name, text)


def _format_commands(task: Task, task_file: TaskFile, builder: ArtifactBuilder) -> str:
    """Return a shell script that shows how a worker starts `task`, and what that runs."""
    store = builder.store
    runner_command = build_task_command(task_file, store, ATTEMPT_DIRECTORY, SCRATCH_DIRECTORY)
    if not runner_command:
        task_path = ATTEMPT_DIRECTORY / TASK_FILE
        runner_command = build_python_command("-m", WORKER_MODULE, str(task_path))
    lines = [
        "#!/bin/sh",
        f"# A worker of the pool {builder.placement.get_pool_name(task)} starts this task as:",
        shlex.join(runner_command),
    ]
    if task.commands:
        input_paths = [store.get_artifact(item.key).directory for item in task.inputs.values()]
        prefixes = build_command_prefixes(
            task_file.runtime, input_paths, ATTEMPT_DIRECTORY, SCRATCH_DIRECTORY
        )
        lines.append("# The task runs:")
        for name, command in task.commands.items():
            prefix = prefixes[-1] if name == DELPHES_COMMAND_NAME else prefixes[0]
            lines.append(shlex.join([*prefix, *command]))
    return "\n".join(lines) + "\n"


def _write_job_scripts(
    tasks: list[Task], builder: ArtifactBuilder, staging_directory: Path
) -> None:
    directory = staging_directory / JOBS_DIRECTORY
    directory.mkdir(parents=True)
    for name, pool in builder.placement.select_pools(tasks).items():
        write_job_script(name, pool, builder.site, directory)
    # A script contains its directory's path, from which publication removes this component.
    staging_component = os.fsencode(f"{staging_directory.name}/")
    for script in filter(Path.is_file, directory.iterdir()):
        script.write_bytes(script.read_bytes().replace(staging_component, b""))

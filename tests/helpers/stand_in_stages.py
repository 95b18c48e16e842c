"""Stages that do no physics, for testing the execution of tasks."""

import os
import shlex
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from hepmill.config.site import LOOPBACK_ADDRESS, PoolConfig, Site
from hepmill.contracts.base import Inputs, Parameters, Result, StageSpec, StoredAs
from hepmill.store.artifact import Artifact
from hepmill.store.context import TaskContext
from tests.helpers.files import REPOSITORY_ROOT


class StandInParameters(Parameters):
    value: Any = None
    part: str | None = None


@dataclass(frozen=True)
class StandInInputs(Inputs):
    artifacts: Annotated[dict[str, Artifact[Any]], StoredAs("")]


class StandInResult(Result):
    value: Any = None


StandInContext = TaskContext[StandInParameters, StandInInputs]


def create_task(function, value=None, *, part=None, inputs=None, **options):
    """Return a task of the stage `function` with the parameters `value` and `part`."""
    stage = StageSpec(
        function.__name__,
        1,
        f"{function.__module__}:{function.__name__}",
        "features",
        parameters_type=StandInParameters,
        inputs_type=StandInInputs,
        result_type=StandInResult,
    )
    return stage.create_task("sample", StandInParameters(value=value, part=part), inputs, **options)


def create_local_site(directory, **pool_keys):
    """Return a site with one local worker that can import this module; it writes in `directory`."""
    python = Path(directory, "python")
    python.write_text(
        "#!/bin/sh\nshift  # -I\n"
        f'PYTHONPATH={shlex.quote(str(REPOSITORY_ROOT))} exec {shlex.quote(sys.executable)} "$@"\n'
    )
    python.chmod(0o755)
    pool = PoolConfig(cores=1, python=str(python), **pool_keys)
    return Site(scheduler="local", address=LOOPBACK_ADDRESS, device="cpu", pools={"cpu": pool})


def write_value(context: StandInContext):
    """Write and return the parameter `value`. Fail if it is negative."""
    value = context.parameters.value
    print(f"value is {value}")
    if value < 0:
        raise ValueError(f"value={value} is negative")
    (context.output_directory / "value.txt").write_text(str(value))
    return StandInResult(value=value)


def write_values(contexts):
    """The batch function of `write_value`."""
    for index, context in enumerate(contexts):
        yield index, write_value(context)


def write_parts(context: StandInContext):
    """Write the executable file `a` and the plain file `b`."""
    for name in ("a", "b"):
        (context.output_directory / name).write_text(f"part {name}")
    (context.output_directory / "a").chmod(0o755)
    return StandInResult()


def describe_inputs(context: StandInContext):
    """Return the card, the files, and whether each file of the input `parts` is executable."""
    part_paths = context.inputs.artifacts["parts"].directory.glob("[ab]")
    description = {
        "card": context.read_card("card"),
        "files": {path.name: path.read_text() for path in context.files.values()},
        "parts": {path.name: os.access(path, os.X_OK) for path in part_paths},
    }
    return StandInResult(value=description)


def run_program(context: StandInContext):
    """Run the argv in the parameter `value`, and return its output and the task's variables."""
    output = replace(context, command_prefixes=[[]]).run_command(context.parameters.value)
    return StandInResult(value={"output": output, "variables": dict(os.environ)})

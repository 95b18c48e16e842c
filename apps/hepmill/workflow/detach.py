"""Runs that continue without a terminal, and the cancellation of any run from another shell."""

import os
import shlex
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from hepmill.config.site import Site
from hepmill.errors import HepmillError
from hepmill.execution.launcher import build_python_command
from hepmill.execution.records import ACTIVE_STATES, RunRecord, RunState
from hepmill.paths import get_home_directory, require_shell_safe_path

RECORD_OPTION = "--record"
COORDINATOR_MEMORY_GB = 4
CANCEL_TIMEOUT_SECONDS = 90
POLL_INTERVAL_SECONDS = 0.2


def detach_run(argv: Sequence[str], record: RunRecord, site: Site) -> str:
    """Start `hepmill *argv` as the coordinator of `record` on `site`, and return its identifier."""
    subcommand, *options = argv
    arguments = ["-m", "hepmill", subcommand, RECORD_OPTION, str(record.directory), *options]
    if site.driver:
        return f"batch job {_submit_coordinator(arguments, record, site, site.driver)}"
    return f"process {_start_coordinator(arguments, record)}"


def cancel_run(record: RunRecord) -> bool:
    """Stop the run of `record` and all its batch jobs, and return whether it was active."""
    was_alive = record.is_alive
    if was_alive:
        record.request_cancellation()
    deadline = time.monotonic() + CANCEL_TIMEOUT_SECONDS
    record.reload()
    while record.is_alive:
        if time.monotonic() > deadline:
            record.cancel_jobs()
            raise HepmillError(
                f"The batch jobs are cancelled, but the coordinator, process {record.metadata.pid} "
                f"on {record.metadata.host}, has not stopped after {CANCEL_TIMEOUT_SECONDS} s. "
                "End it with `kill -9`; no finished task is lost."
            )
        time.sleep(POLL_INTERVAL_SECONDS)
        record.reload()
    record.cancel_jobs()
    if was_alive and record.metadata.state in ACTIVE_STATES:
        record.set_state(RunState.CANCELLED)
    return was_alive


def _start_coordinator(arguments: list[str], record: RunRecord) -> int:
    """Start Python with `arguments` in a new session, and return its process id."""
    record.mark_queued(None)
    with record.log_path.open("w") as log:
        process = subprocess.Popen(
            build_python_command(*arguments),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    record.set_process(process.pid)
    assert process.stdin
    process.stdin.close()  # the coordinator waits for this before it writes to the record
    return process.pid


def _submit_coordinator(arguments: list[str], record: RunRecord, site: Site, pool_name: str) -> str:
    """Submit Python with `arguments` to the pool `pool_name`, and return the job id."""
    from hepmill.execution.schedulers.submit import submit_job  # Parsl is slow to import

    require_shell_safe_path(record.directory, "Set HEPMILL_HOME to another directory.", "Parsl")
    configured_pool = site.pools[pool_name]
    resources = {
        "cores": configured_pool.cores or 1,
        "memory_gb": configured_pool.memory_gb or COORDINATOR_MEMORY_GB,
    }
    pool = site.resolve_pool(configured_pool.model_copy(update=resources))
    command = shlex.join(build_python_command(*arguments, python=pool.python))
    script_lines = (
        f"cd {shlex.quote(str(Path.cwd()))} || exit 1",
        f"export HEPMILL_HOME={shlex.quote(str(get_home_directory()))}",
        f"exec {command} </dev/null >{shlex.quote(str(record.log_path))} 2>&1",
    )
    record.mark_queued(pool.scheduler)
    script = os.linesep.join(script_lines)
    return submit_job(pool, record.coordinator_job_name, script, record.directory)

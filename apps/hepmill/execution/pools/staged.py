"""A pool whose nodes do not mount the store: each task's files pass through a file server."""

import shlex
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

import parsl

from hepmill.config.site import PoolConfig, Site
from hepmill.contracts.events import COLLECT
from hepmill.contracts.training import TRAIN
from hepmill.errors import HepmillError
from hepmill.execution.launcher import TaskError
from hepmill.execution.pools.file_server import FileServer
from hepmill.execution.pools.htex import HtexPool
from hepmill.execution.pools.staging import JOB_DIRECTORY_VARIABLE, StagingPlan, launch_staged
from hepmill.execution.task_file import TaskFile
from hepmill.store.store import Store
from hepmill.store.task import Task

# Shell expressions, which a job's script evaluates.
JOB_DIRECTORY = f'"${JOB_DIRECTORY_VARIABLE}"'
CERTIFICATE_DIRECTORY = f"{JOB_DIRECTORY}/certificates"
# Many tasks read each artifact of these stages, as they do those of the set-up stages.
CACHED_STAGE_NAMES = (COLLECT.name, TRAIN.name)


def build_job_preamble(client_certificate: str, server_certificate: str) -> str:
    """Return the shell lines that create a job's directory and write both certificates into it.

    `printf` is built into the shell, so no key appears in a process's arguments.
    """
    certificates = {
        "client": client_certificate,
        # Parsl's client reads the server's public key from a file that must also have a secret key.
        "server": f'{server_certificate}    secret-key = "-"\n',
    }
    lines = [
        f'{JOB_DIRECTORY_VARIABLE}=$(mktemp -d "${{TMPDIR:-/tmp}}/hepmill-XXXXXX") || exit 1',
        f"export {JOB_DIRECTORY_VARIABLE}",
        f"trap 'rm -rf {JOB_DIRECTORY}' EXIT",
        f"mkdir -m 700 {CERTIFICATE_DIRECTORY} || exit 1",
    ]
    for name, text in certificates.items():
        lines.append(f"printf %s {shlex.quote(text)} >{CERTIFICATE_DIRECTORY}/{name}.key_secret")
    return "\n".join(lines) + "\n"


class StagedPool(HtexPool):
    """The `WorkerPool` for `shared_filesystem = false`."""

    def __init__(
        self, name: str, config: PoolConfig, site: Site, address: str, job_name: str
    ) -> None:
        super().__init__(name, config, site, address, job_name)
        self._server: FileServer | None = None
        template = self._executor.launch_cmd.replace("{cert_dir}", CERTIFICATE_DIRECTORY)
        self._executor.launch_cmd = template.replace("{logdir}", f"{JOB_DIRECTORY}/logs")

    @staticmethod
    def supports_config(config: PoolConfig) -> bool:
        """Return whether the nodes of `config` lack access to the store."""
        return not config.shared_filesystem

    def build_example_command(self) -> str:
        """Return a job's shell command, with placeholders. The pool cannot be started after it."""
        preamble = build_job_preamble("CLIENT_KEYS", "SERVER_PUBLIC_KEY\n")
        return preamble + super().build_example_command()

    def start(self, kernel: parsl.DataFlowKernel) -> None:
        """Start the executor in `kernel` and the file server, each on one of the site's `ports`."""
        self._start_executor(kernel, launch_staged)
        certificate_directory = Path(self._executor.cert_dir)
        self._executor.provider.worker_init += "\n" + build_job_preamble(
            (certificate_directory / "client.key_secret").read_text(),
            (certificate_directory / "server.key").read_text(),
        )
        self._server = FileServer(self._site, self._address, Store.open_default())

    def submit(self, task: Task, task_file: TaskFile, store: Store, priority: float) -> Future:
        """Serve `task`'s files, and queue `task_file`. A higher `priority` starts earlier."""
        assert self._server
        image_paths = [
            environment.image
            for environment in task_file.runtime.environments
            if Path(environment.image).is_file()
        ]
        self._server.external_paths.update(image_paths)
        self._server.external_paths.update(file.path for file in task_file.files.values())
        cached_keys = [
            input_task.key
            for input_task in task.inputs.values()
            if input_task.stage.is_setup or input_task.stage.name in CACHED_STAGE_NAMES
        ]
        plan = StagingPlan(self._server.client, image_paths, cached_keys)
        return self._app(task_file, plan, parsl_resource_specification={"priority": -priority})

    def receive(self, task: Task, store: Store, future: Future) -> None:
        """Raise the error of `future`, if any, after discarding `task`'s corrupt inputs."""
        try:
            future.result()
        except TaskError:
            for input_task in task.inputs.values():  # the node has discarded only its copy
                with suppress(HepmillError):
                    store.get_verified_artifact(input_task.key)
            raise

    def close(self) -> None:
        """Stop submitting jobs, and close the file server."""
        super().close()
        if self._server:
            self._server.close()

"""The environment in which a program runs: its variables, and optionally a container image."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hepmill.errors import InputError, ProgramError

SYSTEM_PATH = "/usr/bin:/bin"
THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
MAX_QUOTED_OUTPUT_CHARACTERS = 3000


def build_task_variables(scratch_directory: Path) -> dict[str, str]:
    """Return the variables that confine a task to one core and to `scratch_directory`."""
    return {
        "LC_ALL": "C.UTF-8",
        "HOME": str(scratch_directory),
        "TMPDIR": str(scratch_directory),
        **dict.fromkeys(THREAD_COUNT_VARIABLES, "1"),
    }


def build_clean_variables(scratch_directory: Path) -> dict[str, str]:
    """Return all variables of a task in `scratch_directory`; none is from the user's shell."""
    return {"PATH": SYSTEM_PATH, **build_task_variables(scratch_directory)}


def build_runtime_variables(runtime: str) -> dict[str, str]:
    """Return the PATH on which `runtime` finds its helper programs and `nvidia-container-cli`."""
    executable = shutil.which(runtime) if runtime else None
    if not executable:
        return {}
    return {"PATH": f"{SYSTEM_PATH}:/usr/sbin:/sbin:{Path(executable).parent}"}


def format_bind_mount(
    source: Path | str, target: Path | str | None = None, *, writable: bool = False
) -> str:
    """Return the `--bind` value that mounts `source` at `target`, read-only unless `writable`."""
    for path in (source, target):
        if {":", ","} & set(str(path)):
            raise InputError(f"{path}: a container cannot bind a path with `:` or `,`. Rename it.")
    return f"{source}:{target or source}:{'rw' if writable else 'ro'}"


def _allows_network_namespaces() -> bool:
    """Apptainer advises clusters to disable them."""
    limit_path = Path("/proc/sys/user/max_net_namespaces")
    return not limit_path.exists() or int(limit_path.read_text()) > 0


@dataclass(frozen=True)
class Environment:
    """How to start a program. Task files store it, under these field names."""

    search_paths: dict[str, list[str]] = field(default_factory=dict)  # prepended to the variables
    variables: dict[str, str] = field(default_factory=dict)
    image: str = ""
    runtime: str = ""  # Apptainer's or Singularity's executable
    binds: list[str] = field(default_factory=list)

    def build_command_prefix(
        self,
        scratch_directory: Path,
        binds: Iterable[str] = (),
        *,
        gpu: bool = False,
        workdir: str = "",
    ) -> list[str]:
        """Return the argv prefix that enters this environment from `build_clean_variables`.

        A container starts in `scratch_directory`, with the further `binds` and, if `gpu`, the GPU.
        Concurrent containers each need a different `workdir`, a subdirectory of
        `scratch_directory`: they race to create their mount points in it.
        """
        variables = build_task_variables(scratch_directory) | self.variables
        exports = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
        exports += [
            f'{name}={shlex.quote(":".join(directories))}"${{{name}:+:${name}}}"'
            for name, directories in self.search_paths.items()
        ]
        shell_prefix = ["/bin/sh", "-c", f'export {" ".join(exports)}; exec "$@"', "sh"]
        if not self.image:
            return shell_prefix

        argv = [self.runtime, "--silent", "exec", "--containall", "--cleanenv", "--no-home"]
        if _allows_network_namespaces():
            argv += ["--net", "--network", "none"]
        argv += ["--pwd", str(scratch_directory), "--workdir", str(scratch_directory / workdir)]
        if os.getuid() == 0:
            argv.append("--no-privs")
        if gpu:
            argv.append("--nv")
        for mount in (*self.binds, *binds, format_bind_mount(scratch_directory, writable=True)):
            argv += ["--bind", mount]
        return [*argv, self.image, *shell_prefix]

    def run(self, command: Sequence[str]) -> subprocess.CompletedProcess[str]:
        """Run `command` in an empty directory, for an installation or a check; merge its output."""
        with tempfile.TemporaryDirectory(prefix="hepmill-") as name:
            return self.run_in_directory(command, Path(name))

    def run_in_directory(
        self, command: Sequence[str], directory: Path
    ) -> subprocess.CompletedProcess[str]:
        """Run `command` in `directory`, which is also its home, and merge its output."""
        return subprocess.run(
            [*self.build_command_prefix(directory), *command],
            cwd=directory,
            env=build_clean_variables(directory) | build_runtime_variables(self.runtime),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )

    def run_install_script(self, action: str, script: str, *arguments: str) -> None:
        """Run the shell `script` with `arguments`; on failure, raise an error naming `action`."""
        process = self.run(["sh", "-c", script, "sh", *arguments])
        if process.returncode:
            raise ProgramError(
                f"Could not {action}:\n{process.stdout[-MAX_QUOTED_OUTPUT_CHARACTERS:]}\n"
                "Check the free disk space, then run `hepmill toolchain install --force`."
            )

"""A node's side of file staging: run a task in a temporary store that holds only its inputs."""

import functools
import os
import platform
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from hepmill.execution.launcher import TaskError, launch_task
from hepmill.execution.pools.node_cache import NodeCache
from hepmill.execution.pools.transfer import (
    PAYLOAD_NAME,
    ArtifactRequest,
    CardsRequest,
    FileClient,
    FileRequest,
    RejectedError,
)
from hepmill.execution.task_file import ExternalFile, TaskFile
from hepmill.paths import PACKAGE_DIRECTORY
from hepmill.store.filenames import LOG_FILE
from hepmill.store.hashing import hash_json
from hepmill.store.store import Store
from hepmill.toolchain.environment import Environment
from hepmill.versions import HEPMILL_VERSION

# A job's script creates this directory, and removes it when the job ends.
JOB_DIRECTORY_VARIABLE = "HEPMILL_JOB_DIRECTORY"


@dataclass(frozen=True)
class StagingPlan:
    """What a node needs from the coordinator besides the task file."""

    client: FileClient
    image_paths: Sequence[str]  # those to download; a sandbox directory is used at its path
    cached_keys: Sequence[str]  # input artifacts to keep in the node's cache
    version: str = HEPMILL_VERSION
    package_path: str = str(PACKAGE_DIRECTORY)


class StagingArea:
    """A temporary store in `directory`, filled from `plan`'s file server and from `cache`."""

    def __init__(self, plan: StagingPlan, directory: Path, cache: NodeCache) -> None:
        self._plan = plan
        self._directory = directory
        self._cache = cache
        self._fetched_names: set[str] = set()
        self.store = Store(directory / "store")
        self.store.root.mkdir()

    def stage_inputs(self, task_file: TaskFile) -> TaskFile:
        """Fetch everything that `task_file` reads, and return a copy with this node's paths."""
        if digests := list(task_file.cards.values()):
            cards_directory = self.store.get_card_path(digests[0]).parent
            self._plan.client.download(CardsRequest(digests), cards_directory)
        for key in task_file.inputs.values():
            self._fetch_payload(
                ArtifactRequest(key, task_file.input_file_name),
                self.store.get_artifact(key).directory,
                use_cache=key in self._plan.cached_keys,
            )
        # The server checks each signature, since a copy's modification time is less precise.
        files = {
            name: ExternalFile(self._fetch_file(FileRequest(file.path, file.signature)))
            for name, file in task_file.files.items()
        }
        environments = tuple(map(self._localise_environment, task_file.runtime.environments))
        self._cache.evict_items(self._fetched_names)
        runtime = replace(task_file.runtime, environments=environments)
        return replace(task_file, files=files, runtime=runtime)

    def _fetch_payload(
        self, request: ArtifactRequest | FileRequest, destination: Path, *, use_cache: bool
    ) -> None:
        """Put the payload of `request` at `destination`, unless it was fetched already."""
        name = hash_json(asdict(request))
        if name in self._fetched_names:
            return
        download = functools.partial(self._plan.client.download, request)
        download_directory = self._directory / name
        if use_cache:
            self._cache.link_item(name, download, download_directory)
        else:
            download(download_directory)
        destination.parent.mkdir(parents=True, exist_ok=True)
        (download_directory / PAYLOAD_NAME).rename(destination)
        self._fetched_names.add(name)

    def _fetch_file(self, request: FileRequest) -> str:
        """Fetch the file of `request`, and return its path on this node."""
        parent = self._directory / "files" / hash_json(asdict(request))[:12]
        destination = parent / Path(request.path).name
        self._fetch_payload(request, destination, use_cache=True)
        return str(destination)

    def _localise_environment(self, environment: Environment) -> Environment:
        """Return `environment` with this node's copies of its image and of the hepmill package."""
        binds = []
        for bind in environment.binds:
            source, _, target = bind.partition(":")
            is_package = source == self._plan.package_path
            binds.append(f"{PACKAGE_DIRECTORY}:{target}" if is_package else bind)
        image = environment.image
        if image in self._plan.image_paths:
            image = self._fetch_file(FileRequest(image))
        return replace(environment, image=image, binds=binds)


@contextmanager
def _convert_transfer_errors(client: FileClient) -> Iterator[None]:
    try:
        yield
    except RejectedError as error:
        raise TaskError(str(error)) from None
    except (OSError, tarfile.TarError) as error:
        cause = (
            f"{platform.node()} could not exchange files with the coordinator at "
            f"{client.address}, port {client.port}: {error}. Check that all of the site's `ports` "
            "are open, and that the node's TMPDIR and the store have free space."
        )
        raise TaskError(cause, is_retryable=True) from None


def launch_staged(
    task_file: TaskFile, plan: StagingPlan, parsl_resource_specification: object
) -> None:
    """Download `task_file`'s inputs by `plan`, run it, and upload its artifact or its attempt."""
    if plan.version != HEPMILL_VERSION:
        raise TaskError(
            f"{platform.node()} has hepmill {HEPMILL_VERSION}, and the coordinator {plan.version}. "
            "Set the pool's `python` to one with the coordinator's version."
        )
    job_directory = Path(os.environ[JOB_DIRECTORY_VARIABLE]).resolve()
    with (
        _convert_transfer_errors(plan.client),
        tempfile.TemporaryDirectory(dir=job_directory, ignore_cleanup_errors=True) as directory,
    ):
        area = StagingArea(plan, Path(directory), NodeCache(job_directory / "cache"))
        try:
            launch_task(area.stage_inputs(task_file), area.store)
        except TaskError as error:
            log_path = None
            if error.log_path:
                attempt_directory = plan.client.upload(task_file.key, Path(error.log_path).parent)
                log_path = str(attempt_directory / LOG_FILE)
            raise TaskError(error.cause, log_path, error.is_retryable) from None
        plan.client.upload(task_file.key, area.store.get_artifact(task_file.key).directory)

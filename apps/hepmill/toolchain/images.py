"""Build container images from the definitions in `containers/`, and validate a site's images.

The components are installed on the host, by the same code as a native toolchain, and a definition
only copies them in. A build therefore needs no root, and uses the host's mirrors and certificates.
"""

import json
import logging
import os
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from hepmill.errors import InputError
from hepmill.paths import get_data_root
from hepmill.store.atomic import write_json
from hepmill.store.hashing import hash_json, hash_text
from hepmill.store.process import extract_error_line
from hepmill.toolchain.apptainer import create_build_directory, get_images_directory, run_runtime
from hepmill.toolchain.environment import Environment, format_bind_mount
from hepmill.toolchain.install import lock_directory
from hepmill.toolchain.location import IMAGE_PREFIX, Component, InstallLocation
from hepmill.toolchain.programs import PROGRAM_ENVIRONMENTS, Toolchain
from hepmill.toolchain.python import (
    compute_python_identity,
    create_python_component,
    get_worker_libraries,
)
from hepmill.toolchain.sources import INSTALLS_DIRECTORY, parse_version

logger = logging.getLogger(__name__)

SIMULATION_IMAGE = "simulation"
TRAINING_IMAGE = "training"
TRAINING_CUDA_IMAGE = "training_cuda"
CONTENTS_FILE = "contents.json"
DEBIAN_RELEASE = "bookworm"
DEBIAN_IMAGE_URI = f"docker://debian:{DEBIAN_RELEASE}-slim"
BASE_IMAGE_HINT = "Name a Linux image with bash in `image build --base`, or install debootstrap."
FAST_COMPRESSION_OPTIONS = ["--mksquashfs-args", "-Xcompression-level 1"]
MAX_LISTED_DIFFERENCES = 3


@dataclass(frozen=True)
class ImageContents:
    """What an image's `CONTENTS_FILE` holds: a digest of its components, and their versions."""

    identity: str
    versions: dict[str, str]


@dataclass(frozen=True)
class ContainerImage:
    """The image of one `kind` for `toolchain`, whether or not it has been built."""

    kind: str
    toolchain: Toolchain

    @property
    def contents(self) -> ImageContents:
        """What the image must hold."""
        if self.kind != SIMULATION_IMAGE:
            return ImageContents(compute_python_identity(), get_worker_libraries())
        versions = self.toolchain.versions
        names = [component.name for component in self._list_components(InstallLocation())]
        return ImageContents(hash_json([versions, names])[:12], versions)

    @property
    def path(self) -> Path:
        """Its path in HEPMILL_HOME: the form that was built, or else the one for this host."""
        sandbox_path = get_images_directory() / f"{self.kind}-{self.contents.identity}"
        sif_path = sandbox_path.with_suffix(".sif")
        for path in (sif_path, sandbox_path):
            if path.exists():
                return path
        # Without FUSE, an unprivileged Apptainer would unpack a SIF file for every task.
        return sif_path if os.access("/dev/fuse", os.W_OK) else sandbox_path

    @property
    def build_command(self) -> str:
        """The command line that builds it."""
        command = f"hepmill image build {self.kind}"
        if self.kind == SIMULATION_IMAGE:
            command += f" --toolchain {self.toolchain.path}"
        return command

    def ensure_built(self, runtime: str) -> None:
        """Build the image with `runtime` unless it exists. Wait for a concurrent build."""
        with lock_directory(self.path.with_suffix("")):
            if not self.path.exists():
                self.build(self.path, runtime)

    def build(self, target: Path, runtime: str, base: str | None = None) -> None:
        """Build the image with `runtime` on the image `base`, by default a minimal Debian.

        A `target` that ends in `.sif` becomes a file, and any other a sandbox directory.
        """
        installations = self._list_existing_installations()
        base_image = _ensure_base_image(base, runtime)
        logger.info("Building the %s image %s", self.kind, target)
        with create_build_directory(target) as directory:
            self._stage_components(directory, base_image, runtime, installations)
            if installations:
                definition_name = "existing"
            else:
                definition_name = "simulation" if self.kind == SIMULATION_IMAGE else "training"
            options = _select_build_options(runtime, is_sif=target.suffix == ".sif")
            definition = str(_get_definition_path(definition_name))
            run_runtime(
                runtime,
                ["build", "--notest", *options, "image", definition],
                directory,
                action=f"build {target}",
                hint="Check the free disk space.",
            )
            if target.exists():
                target.rename(directory / "replaced")
            (directory / "image").rename(target)

    def validate_contents(self, path: Path, runtime: str) -> None:
        """Raise InputError unless the image at `path`, started by `runtime`, has `contents`.

        Task keys include the versions, so an image with other versions must not run a task.
        """
        environment = Environment(image=str(path), runtime=runtime)
        output = environment.run(["cat", str(IMAGE_PREFIX / CONTENTS_FILE)]).stdout
        try:
            stored = json.loads(output[output.index("{") :])
        except ValueError:
            raise InputError(
                f"{path} does not start, or is not one of hepmill's images "
                f"({extract_error_line(output)}). Build one with `{self.build_command}`."
            ) from None
        expected = self.contents
        if stored["identity"] == expected.identity:
            return
        differences = [
            f"{name} {stored['versions'].get(name, 'missing')} instead of {version}"
            for name, version in expected.versions.items()
            if stored["versions"].get(name) != version
        ]
        mismatch = ", ".join(differences[:MAX_LISTED_DIFFERENCES])
        raise InputError(
            f"{path} has {mismatch or 'the components of another hepmill version'}. "
            f"Build a new one with `{self.build_command}`."
        )

    def _list_components(self, location: InstallLocation) -> list[Component]:
        if self.kind != SIMULATION_IMAGE:
            return [create_python_component(location, cuda=self.kind == TRAINING_CUDA_IMAGE)]
        # A program in a user's image runs there instead.
        return self.toolchain.list_components(
            name
            for name in PROGRAM_ENVIRONMENTS
            if not self.toolchain.get_source(name).program.image
        )

    def _list_existing_installations(self) -> dict[str, Path]:
        """Validate the user's installations; return the directories to copy, by toolchain key."""
        if self.kind != SIMULATION_IMAGE:
            return {}
        directories: dict[str, Path] = {}
        for source in self.toolchain.sources:
            if source.is_on_host:
                source.validate_version(Environment())
                if source is not self.toolchain.madgraph:  # whose private copy is a component
                    directories |= source.directories
        return directories

    def _stage_components(
        self, directory: Path, base_image: Path, runtime: str, installations: Mapping[str, Path]
    ) -> None:
        """Fill `directory` with what the definitions read: `base`, `parts` and `installs`."""
        staging_directory = directory / "parts"
        (directory / "base").symlink_to(base_image)
        (directory / INSTALLS_DIRECTORY).mkdir()
        binds = []
        for key, host_path in installations.items():
            (staging_directory / INSTALLS_DIRECTORY / key).mkdir(parents=True)
            (directory / INSTALLS_DIRECTORY / key).symlink_to(host_path)
            binds.append(format_bind_mount(host_path, IMAGE_PREFIX / INSTALLS_DIRECTORY / key))
        location = InstallLocation(staging_directory, str(base_image), runtime, tuple(binds))
        for component in self._list_components(location):
            component.install(location)
        write_json(staging_directory / CONTENTS_FILE, asdict(self.contents))


def _get_definition_path(name: str) -> Path:
    return get_data_root() / "containers" / f"{name}.def"


def _select_build_options(runtime: str, *, is_sif: bool) -> list[str]:
    version = subprocess.run([runtime, "--version"], capture_output=True, text=True).stdout
    options = [] if is_sif else ["--sandbox"]
    if "apptainer" not in version:
        if os.getuid() != 0:  # unlike Apptainer, Singularity does not imply this
            options.append("--fakeroot")
    elif is_sif and parse_version(version) >= (1, 4):
        options += FAST_COMPRESSION_OPTIONS
    return options


def _find_debian_mirror() -> str | None:
    """Return the host's Debian mirror, if it has one and debootstrap."""
    if not (shutil.which("apt-get") and shutil.which("debootstrap", path="/usr/sbin:/usr/bin")):
        return None
    command = ["apt-get", "indextargets", "--format", "$(LABEL)|$(REPO_URI)"]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    return next((line.partition("|")[2] for line in lines if line.startswith("Debian|")), None)


def _ensure_base_image(source: str | None, runtime: str) -> Path:
    """Return a sandbox of `source`, a path or URI, or else of a minimal Debian; build it once."""
    if source and "://" not in source:
        source = str(Path(source).resolve())
    path = get_images_directory() / f"base-{hash_text(source)[:12] if source else DEBIAN_RELEASE}"
    with lock_directory(path):
        if not path.exists():
            logger.info("Building the base image %s", path)
            with create_build_directory(path) as directory:
                _build_base_image(source, runtime, directory).rename(path)
    return path


def _build_base_image(source: str | None, runtime: str, directory: Path) -> Path:
    def run_build(*arguments: str) -> None:
        action = "build the base image"
        run_runtime(runtime, ["build", *arguments], directory, action=action, hint=BASE_IMAGE_HINT)

    if not source and (mirror := _find_debian_mirror()):
        # `--build-arg` would substitute this, but only from Apptainer 1.2 and SingularityCE 4.
        definition = _get_definition_path("debian").read_text().replace("{{ mirror }}", mirror)
        source = "debian.def"
        (directory / source).write_text(definition)
        if os.getuid() != 0:  # through a SIF file, so that the user owns all files
            run_build("--fakeroot", "base.sif", source)
            source = "base.sif"
    run_build("--fix-perms", "--sandbox", "image", source or DEBIAN_IMAGE_URI)
    return directory / "image"

"""A toolchain's components, and where they are installed: on the host or in an image."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hepmill.paths import get_home_directory
from hepmill.toolchain.environment import Environment, format_bind_mount
from hepmill.toolchain.install import (
    COMPLETION_MARKER,
    build_once,
    is_complete,
    link_packages,
    require_installable,
)
from hepmill.toolchain.lock import PackageLock

logger = logging.getLogger(__name__)

IMAGE_PREFIX = Path("/opt/hepmill")


def get_toolchains_directory() -> Path:
    """Return the directory in HEPMILL_HOME that holds the installed components."""
    return (get_home_directory() / "toolchains").resolve()


@dataclass(frozen=True)
class InstallLocation:
    """Components in the host's `directory`, which is bound into `image` if that is set.

    With no `directory`, `image` already contains them.
    """

    directory: Path | None = field(default_factory=get_toolchains_directory)
    image: str = ""
    runtime: str = ""
    binds: tuple[str, ...] = ()

    @property
    def root(self) -> Path:
        """The components' directory, as running programs see it."""
        return self.directory if self.directory and not self.image else IMAGE_PREFIX

    def get_host_path(self, component_name: str) -> Path:
        """Return the host's path of the component `component_name`."""
        assert self.directory, "a finished image cannot be changed"
        return self.directory / component_name

    def build_environment(
        self,
        search_paths: Mapping[str, list[Path]],
        variables: Mapping[str, Path | str],
        *,
        writable: bool = False,
    ) -> Environment:
        """Return an environment here with `search_paths` and `variables`.

        In a container the components are read-only unless `writable`.
        """
        binds = list(self.binds)
        if self.image and self.directory:
            binds.insert(0, format_bind_mount(self.directory, IMAGE_PREFIX, writable=writable))
        return Environment(
            {name: list(map(str, paths)) for name, paths in search_paths.items() if paths},
            {name: str(value) for name, value in variables.items()},
            self.image,
            self.runtime,
            binds,
        )


@dataclass(frozen=True)
class Component:
    """A directory that `build` fills once. Its `name` changes whenever its contents would."""

    name: str
    progress_message: str
    build: Callable[[InstallLocation], None]
    holds_programs: bool = True  # if not, it installs on any platform

    def is_installed(self, location: InstallLocation) -> bool:
        """Return whether it is complete at `location`."""
        return is_complete(location.get_host_path(self.name))

    def install(self, location: InstallLocation, *, force: bool = False) -> None:
        """Build it at `location`, unless it is installed there and `force` is false."""
        directory = location.get_host_path(self.name)
        if force:
            (directory / COMPLETION_MARKER).unlink(missing_ok=True)
        if is_complete(directory):
            return
        if self.holds_programs:
            require_installable(location.root)
        logger.info("%s, in %s", self.progress_message, directory)
        build_once(directory, lambda: self.build(location))


def create_locked_component(
    lock: PackageLock, title: str, post_install: Callable[[InstallLocation], None] | None = None
) -> Component:
    """Return the component called `title` that installs `lock`, and then calls `post_install`."""
    name = lock.directory_name

    def install_packages(location: InstallLocation) -> None:
        link_packages(lock, location.get_host_path(name), location.root / name)
        if post_install:
            post_install(location)

    message = f"Installing {title} ({lock.download_mb} MB to download)"
    return Component(name, message, install_packages)

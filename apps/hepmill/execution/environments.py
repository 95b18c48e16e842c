"""Locate, validate and install the environments in which a site runs its tasks."""

from collections.abc import Iterable
from dataclasses import dataclass

from hepmill.config.loading import add_error_context, resolve_path
from hepmill.config.site import Site
from hepmill.toolchain import apptainer
from hepmill.toolchain.environment import Environment
from hepmill.toolchain.images import (
    SIMULATION_IMAGE,
    TRAINING_CUDA_IMAGE,
    TRAINING_IMAGE,
    ContainerImage,
)
from hepmill.toolchain.location import Component, InstallLocation, get_toolchains_directory
from hepmill.toolchain.programs import PROGRAM_ENVIRONMENTS, Toolchain
from hepmill.toolchain.python import build_python_environment, create_python_component

INSTALL_ORDER = (*PROGRAM_ENVIRONMENTS, TRAINING_IMAGE, TRAINING_CUDA_IMAGE)


@dataclass(frozen=True)
class _ConfiguredImage:
    """An image that the user supplies: the site's or toolchain's `key`, and its path or URI."""

    key: str
    location: str


class EnvironmentProvisioner:
    """The environments of `site`, with the programs of `toolchain`.

    An environment's `name` is one of `PROGRAM_ENVIRONMENTS`, or the kind of a training image.
    """

    def __init__(self, site: Site, toolchain: Toolchain) -> None:
        self._site = site
        self._toolchain = toolchain
        self._container_runtime = site.container or apptainer.RUNTIME_NAMES[0]
        self._environments: dict[str, Environment] = {}

    def get_image(self, name: str) -> ContainerImage | None:
        """Return the hepmill image that the environment `name` needs, if any."""
        if not self._site.container:
            return None
        if name not in PROGRAM_ENVIRONMENTS:
            return ContainerImage(name, self._toolchain)
        if self._toolchain.get_source(name).program.image:
            return None
        return ContainerImage(SIMULATION_IMAGE, self._toolchain)

    def _get_configured_image(self, name: str) -> _ConfiguredImage | None:
        if image := self.get_image(name):
            location = getattr(self._site.images, image.kind)
            key = self._site.format_key(f"images.{image.kind}")
            return _ConfiguredImage(key, location) if location else None
        if name not in PROGRAM_ENVIRONMENTS:
            return None
        source = self._toolchain.get_source(name)
        location = source.program.image
        if not location:
            return None
        key = f"{self._toolchain.path}: {source.key}.image"
        if "://" not in location:
            with add_error_context(key):
                location = str(resolve_path(location, self._toolchain.path.parent))
        return _ConfiguredImage(key, location)

    def get_install_location(self, name: str) -> InstallLocation:
        """Return the directory or the image that holds the environment `name`."""
        image = self.get_image(name)
        if configured_image := self._get_configured_image(name):
            # The shower executable for a third-party Pythia image is installed outside that image.
            directory = get_toolchains_directory() if not image and name == "shower" else None
            image_path = apptainer.get_local_image_path(configured_image.location)
            return InstallLocation(directory, str(image_path), self._container_runtime)
        if image:
            return InstallLocation(None, str(image.path), self._container_runtime)
        return InstallLocation()

    def get_environment(self, name: str) -> Environment:
        """Return the variables, image and bind mounts of the environment `name`."""
        if name not in self._environments:
            self._environments[name] = self._build_environment(name)
        return self._environments[name]

    def _build_environment(self, name: str) -> Environment:
        location = self.get_install_location(name)
        if name in PROGRAM_ENVIRONMENTS:
            return self._toolchain.build_environment(name, location)
        cuda = name == TRAINING_CUDA_IMAGE
        return build_python_environment(location, self._site.keras_backend, cuda=cuda)

    def _list_host_components(self, name: str) -> list[Component]:
        """Return the components that the environment `name` needs outside any image."""
        if self.get_image(name):
            return []
        if name in PROGRAM_ENVIRONMENTS:
            return self._toolchain.list_components([name])
        return [create_python_component(InstallLocation(), cuda=name == TRAINING_CUDA_IMAGE)]

    def is_ready(self, name: str) -> bool:
        """Return whether the environment `name` needs no installation or image build."""
        image = self.get_image(name)
        if image and not self._get_configured_image(name):
            return image.path.exists()
        components = self._list_host_components(name)
        return all(component.is_installed(InstallLocation()) for component in components)

    def validate_environments(self, names: Iterable[str]) -> None:
        """Run the checks of the environments `names` that need no installation."""
        validated_images = set()
        for name in sorted(names):
            if self.get_install_location(name).image:
                self._container_runtime = apptainer.find_runtime(self._container_runtime)
            image = self.get_image(name)
            configured_image = self._get_configured_image(name)
            if configured_image and (configured_image, image) not in validated_images:
                validated_images.add((configured_image, image))
                self._validate_image(configured_image, image)
            if name in PROGRAM_ENVIRONMENTS:
                self._validate_version(name)

    def _validate_image(
        self, configured_image: _ConfiguredImage, expected_image: ContainerImage | None
    ) -> None:
        with add_error_context(configured_image.key):
            path = apptainer.fetch_image(configured_image.location, self._container_runtime)
            if expected_image:
                expected_image.validate_contents(path, self._container_runtime)

    def _validate_version(self, name: str) -> None:
        source = self._toolchain.get_source(name)
        if source.program.image:
            image_path = self.get_install_location(name).image
            source.validate_version(Environment(image=image_path, runtime=self._container_runtime))
            return
        # Once a copy is installed, the original installation is no longer needed.
        runs_from_copy = self.get_image(name) or source is self._toolchain.madgraph
        if not (runs_from_copy and self.is_ready(name)):
            source.validate_version(Environment())

    def prepare_environments(self, names: Iterable[str], *, force: bool = False) -> None:
        """Validate, install and build the environments `names`; `force` reinstalls components."""
        names = sorted(names, key=INSTALL_ORDER.index)
        self.validate_environments(names)
        get_toolchains_directory().mkdir(parents=True, exist_ok=True)
        # Environments share components. Each is installed once, for the last one that needs it.
        installations = {
            component.name: (component, name)
            for name in names
            for component in self._list_host_components(name)
        }
        for component, name in installations.values():
            component.install(self.get_install_location(name), force=force)
        for name in names:
            image = self.get_image(name)
            if image and not self.is_ready(name):
                image.ensure_built(self._container_runtime)
        self._environments.clear()

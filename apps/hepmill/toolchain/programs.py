"""A toolchain: the programs' versions, the components to install, and their environments.

The environment `madgraph` compiles processes, and `madevent` runs them. `shower` runs the shower
executable. With the default versions that links Delphes; with any others it pipes HepMC into the
stock executable in `delphes`.
"""

from collections.abc import Iterable

from hepmill.config.site import DEFAULT
from hepmill.config.toolchain import read_toolchain
from hepmill.toolchain.detector import (
    build_delphes_environment,
    build_shower_environment,
    list_package_components,
    list_shower_components,
)
from hepmill.toolchain.environment import Environment
from hepmill.toolchain.location import Component, InstallLocation
from hepmill.toolchain.madgraph import (
    build_madgraph_environment,
    get_madgraph_versions,
    list_madgraph_components,
)
from hepmill.toolchain.sources import ProgramSource

PROGRAM_ENVIRONMENTS = ("madgraph", "madevent", "shower", "delphes")


class Toolchain:
    """MadGraph, Pythia and Delphes, as the toolchain file `name` (bundled, or a path) sets them."""

    def __init__(self, name: str = DEFAULT) -> None:
        self.path, config = read_toolchain(name)
        self.name = self.path.stem
        self.madgraph = ProgramSource("madgraph", config.madgraph, self.path)
        self.pythia = ProgramSource("pythia", config.pythia, self.path)
        self.delphes = ProgramSource("delphes", config.delphes, self.path)
        self.is_piped = not (self.pythia.lock and self.pythia.lock == self.delphes.lock)

    @property
    def sources(self) -> tuple[ProgramSource, ...]:
        """The three programs, in the order in which they process an event."""
        return self.madgraph, self.pythia, self.delphes

    @property
    def title(self) -> str:
        """The programs' names and versions, for messages."""
        return f"{self.madgraph.title}, {self.pythia.title} and {self.delphes.title}"

    @property
    def generator_versions(self) -> dict[str, str]:
        """The versions in the keys of tasks that run MadGraph."""
        return get_madgraph_versions(self.madgraph)

    @property
    def detector_versions(self) -> dict[str, str]:
        """The versions in the keys of tasks that run Pythia or Delphes."""
        return self.pythia.versions | self.delphes.versions

    @property
    def versions(self) -> dict[str, str]:
        """The versions of all programs and locks."""
        return self.generator_versions | self.detector_versions

    def get_source(self, environment_name: str) -> ProgramSource:
        """Return the program that runs in `environment_name`."""
        return {"shower": self.pythia, "delphes": self.delphes}.get(environment_name, self.madgraph)

    def list_components(
        self, environment_names: Iterable[str] = PROGRAM_ENVIRONMENTS
    ) -> list[Component]:
        """Return the components of `environment_names`, each once, in installation order."""
        components = {
            component.name: component
            for name in environment_names
            for component in self._list_environment_components(name)
        }
        return list(components.values())

    def _list_environment_components(self, environment_name: str) -> list[Component]:
        if environment_name == "shower":
            return list_shower_components(self.pythia, is_piped=self.is_piped)
        if environment_name == "delphes":
            return list_package_components(self.delphes)
        return list_madgraph_components(self.madgraph)

    def build_environment(self, name: str, location: InstallLocation) -> Environment:
        """Return the environment `name`, with its components at `location`."""
        if name == "shower":
            return build_shower_environment(self.pythia, location, is_piped=self.is_piped)
        if name == "delphes":
            return build_delphes_environment(self.delphes, location)
        return build_madgraph_environment(self.madgraph, location, for_madevent=name == "madevent")

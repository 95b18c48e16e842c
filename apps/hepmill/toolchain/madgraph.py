"""MadGraph's components and environment.

A user's installation on the host is copied, and runs with the locked Python and compilers.
"""

import functools
import shutil
import stat
from pathlib import Path

from hepmill.store.atomic import write_atomically
from hepmill.store.hashing import hash_json
from hepmill.toolchain.environment import Environment
from hepmill.toolchain.location import Component, InstallLocation, create_locked_component
from hepmill.toolchain.lock import read_lock
from hepmill.toolchain.sources import ProgramSource

# Without --no_save, each of these would rewrite the installation's configuration.
MADGRAPH_OPTIONS = [
    f"set {option} --no_save"
    for option in ("auto_update 0", "fortran_compiler gfortran", "cpp_compiler g++", "nb_core 1")
]
PYTHON_VARIABLES = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": "0", "PYTHONNOUSERSITE": "1"}
# Only these are copied, because users also keep processes and events in MadGraph's directory.
DISTRIBUTION_ENTRIES = {
    *("VERSION", "aloha", "bin", "HELAS", "input", "madgraph", "MadSpin", "mg5decay", "models"),
    *("PLUGIN", "Template", "vendor"),
}
# MadGraph 2.8 calls this function for some processes, and Python 3.9 moved it.
GCD_PATCH = "\nimport fractions, math\nfractions.gcd = math.gcd\n"
FIRST_OUTPUT_SCRIPT = """
printf '%s\\n' "$@" 'generate e+ e- > mu+ mu-' 'output first -nojpeg --noeps=True' > first.mg5
mg5_aMC first.mg5 && test -f first/Cards/param_card_default.dat
"""


def create_compilers_component() -> Component:
    """Return the component with the locked MadGraph, its Python and the compilers."""
    lock = read_lock("madgraph")
    post_install = functools.partial(_run_first_output, f"{lock.directory_name}/MG5_aMC")
    return create_locked_component(lock, "MadGraph 3.5.7 and the compilers", post_install)


def get_madgraph_versions(source: ProgramSource) -> dict[str, str]:
    """Return the versions in task keys for `source`, including the compilers that it uses."""
    if source.is_on_host:
        return source.versions | read_lock("madgraph").versions
    return source.versions


def _get_directory_name(source: ProgramSource) -> str:
    if source.lock:
        return f"{source.lock.directory_name}/MG5_aMC"
    return f"madgraph-copy-{hash_json(get_madgraph_versions(source))[:12]}"


def list_madgraph_components(source: ProgramSource) -> list[Component]:
    """Return the components that `source` needs, in installation order."""
    if source.program.image:
        return []
    components = [create_compilers_component()]
    if source.is_on_host:
        build = functools.partial(_copy_installation, source)
        components.append(Component(_get_directory_name(source), f"Copying {source.title}", build))
    return components


def build_madgraph_environment(
    source: ProgramSource, location: InstallLocation, *, for_madevent: bool
) -> Environment:
    """Return the environment of `source` at `location`; `for_madevent`, of what it compiled."""
    if source.program.image:
        prefix = source.get_directories(location)["path"]
        compiler_prefixes = []
    else:
        prefix = location.root / _get_directory_name(source)
        compiler_prefixes = [location.root / create_compilers_component().name]
    search_paths = {"PATH": [directory / "bin" for directory in (prefix, *compiler_prefixes)]}
    if for_madevent:  # its RPATH may name another installation, in which it was compiled
        search_paths["LD_LIBRARY_PATH"] = [directory / "lib" for directory in compiler_prefixes]
    return location.build_environment(search_paths, {**PYTHON_VARIABLES, "MADGRAPH": prefix})


def _run_first_output(directory_name: str, location: InstallLocation) -> None:
    """The first `output` writes the compilers' names into the installation, which no task may."""
    make_opts = location.get_host_path(directory_name) / "Template" / "LO" / "Source" / "make_opts"
    if make_opts.exists():
        # Break the hard link into the package cache, or other installations would change too.
        with write_atomically(make_opts) as private_copy:
            shutil.copy(make_opts, private_copy)
    names = directory_name, create_compilers_component().name
    search_paths = {"PATH": [location.root / name / "bin" for name in names]}
    environment = location.build_environment(search_paths, PYTHON_VARIABLES, writable=True)
    environment.run_install_script("run MadGraph", FIRST_OUTPUT_SCRIPT, *MADGRAPH_OPTIONS)


def _copy_installation(source: ProgramSource, location: InstallLocation) -> None:
    """MadGraph writes into its installation and reads settings from it, so it gets a clean copy."""
    source.validate_version(Environment())
    original = source.directories["madgraph.path"]
    copy = location.get_host_path(_get_directory_name(source))

    def list_ignored(directory: str, names: list[str]) -> set[str]:
        if Path(directory) == original:
            return set(names) - DISTRIBUTION_ENTRIES
        return {name for name in names if name.endswith((".pkl", ".pyc", "__pycache__"))}

    shutil.copytree(original, copy, symlinks=True, ignore=list_ignored, dirs_exist_ok=True)
    for path in (copy, *copy.rglob("*")):
        if not path.is_symlink():
            path.chmod(path.stat().st_mode | stat.S_IWUSR)
    configuration = copy / "input" / "mg5_configuration.txt"
    configuration.unlink(missing_ok=True)  # it may be a link to the user's
    configuration.write_text("auto_update = 0\n")
    with (copy / "madgraph" / "__init__.py").open("a") as stream:
        stream.write(GCD_PATCH)
    _run_first_output(_get_directory_name(source), location)

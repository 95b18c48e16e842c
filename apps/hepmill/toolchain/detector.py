"""The components and environments of Pythia, the shower executable that runs it, and Delphes."""

import functools
import hashlib
import shutil
from dataclasses import replace
from pathlib import Path

from hepmill.paths import SCRIPTS_DIRECTORY
from hepmill.store.hashing import hash_json
from hepmill.toolchain.environment import Environment
from hepmill.toolchain.location import Component, InstallLocation, create_locked_component
from hepmill.toolchain.lock import PackageLock, read_lock
from hepmill.toolchain.madgraph import create_compilers_component
from hepmill.toolchain.sources import ProgramSource

SHOWER_EXECUTABLE = "hepmill-shower"
SHOWER_SOURCE_DIRECTORY = SCRIPTS_DIRECTORY / "shower"
PYTHIA_DATA_DIRECTORY = "share/Pythia8/xmldoc"
# Calls inside a statically linked Pythia bypass the dynamic linker's tables.
COMPILE_WITH_DELPHES_SCRIPT = """
x86_64-conda-linux-gnu-g++ -O2 -std=c++23 -w -DGZIP -DWITH_DELPHES -pthread "$1/main.cc" \
    -o "$1/$2" -I "$PYTHIA8/include" -L "$PYTHIA8/lib" \
    -Wl,-rpath,"$PYTHIA8/lib",--allow-shlib-undefined \
    "$PYTHIA8/lib/libpythia8.a" -lDelphes -lCore -lRIO -lTree -lPhysics -lEG -lMathCore -lz -ldl
"""
# Pythia's headers must be compiled as its library was: with or without zlib, from which they need
# one type, and with the old string ABI if it was built by RHEL 7's compilers.
COMPILE_WITHOUT_DELPHES_SCRIPT = """
has_symbol() { cat "$PYTHIA8"/lib*/libpythia8.* | grep -q "$1"; }
has_symbol __cxx11 && abi=1 || abi=0
has_symbol gzstreambuf && zlib="-DGZIP -DGZIPSUPPORT"
echo 'typedef struct gzFile_s *gzFile;' > zlib.h
g++ -O2 -std=c++17 -w -D_GLIBCXX_USE_CXX11_ABI=$abi $zlib -idirafter . -pthread "$1/main.cc" \
    -o "$1/$2" -I "$PYTHIA8/include" -L "$PYTHIA8/lib" -L "$PYTHIA8/lib64" \
    -Wl,--allow-shlib-undefined -lpythia8 -ldl
"""


def list_package_components(source: ProgramSource) -> list[Component]:
    """Return the component that installs `source`; none for an existing installation."""
    if not source.lock:
        return []
    title = "Pythia 8.312 and Delphes 3.5.1" if source.lock.name == "detector" else source.title
    return [create_locked_component(source.lock, title)]


def fetch_stock_cards() -> Path:
    """Return the directory of Delphes's cards. If it is not installed, fetch its package (2 MB)."""
    lock = read_lock("detector")
    location = InstallLocation()
    if not create_locked_component(lock, "Delphes").is_installed(location):
        packages = tuple(package for package in lock.packages if package.name == "delphes")
        lock = PackageLock("delphes-cards", packages)
        component = create_locked_component(lock, "Delphes's cards")
        replace(component, holds_programs=False).install(location)
    return location.root / lock.directory_name / "cards"


@functools.cache
def _hash_shower_sources() -> str:
    contents = (path.read_bytes() for path in sorted(SHOWER_SOURCE_DIRECTORY.iterdir()))
    return hashlib.sha256(b"".join(contents)).hexdigest()


def _get_shower_directory_name(pythia: ProgramSource, is_piped: bool) -> str:
    link_inputs = [pythia.versions, pythia.configured_directories, pythia.program.image, is_piped]
    return f"driver-{hash_json([_hash_shower_sources(), link_inputs])[:12]}"


def _list_compiler_components(pythia: ProgramSource, is_piped: bool) -> list[Component]:
    """Delphes's package includes a compiler, and a user's image must have one."""
    return [create_compilers_component()] if is_piped and not pythia.program.image else []


def list_shower_components(pythia: ProgramSource, *, is_piped: bool) -> list[Component]:
    """Return the components of the shower executable for `pythia`, in installation order.

    It links Delphes too, unless `is_piped`.
    """
    directory_name = _get_shower_directory_name(pythia, is_piped)

    def compile_executable(location: InstallLocation) -> None:
        host_directory = location.get_host_path(directory_name)
        shutil.copytree(SHOWER_SOURCE_DIRECTORY, host_directory, dirs_exist_ok=True)
        environment = build_shower_environment(pythia, location, is_piped=is_piped, writable=True)
        environment.run_install_script(
            f"compile the shower executable for {pythia.title}",
            COMPILE_WITHOUT_DELPHES_SCRIPT if is_piped else COMPILE_WITH_DELPHES_SCRIPT,
            str(location.root / directory_name),
            SHOWER_EXECUTABLE,
        )

    message = f"Compiling the shower executable for {pythia.title}"
    return [
        *_list_compiler_components(pythia, is_piped),
        *list_package_components(pythia),
        Component(directory_name, message, compile_executable),
    ]


def _build_activation_variables(prefix: Path) -> dict[str, Path]:
    """Return what activating conda-forge's Delphes in `prefix` would set."""
    return {
        "CONDA_PREFIX": prefix,
        "ROOTSYS": prefix,
        "PYTHIA8DATA": prefix / PYTHIA_DATA_DIRECTORY,
    }


def build_shower_environment(
    pythia: ProgramSource, location: InstallLocation, *, is_piped: bool, writable: bool = False
) -> Environment:
    """Return the environment of the shower executable for `pythia`, installed at `location`.

    It writes HepMC if `is_piped`. Only the compilation needs `location` to be `writable`.
    """
    prefix, *library_directories = pythia.get_directories(location).values()
    compilers = _list_compiler_components(pythia, is_piped)
    search_paths = {
        "PATH": [
            location.root / _get_shower_directory_name(pythia, is_piped),
            *(location.root / component.name / "bin" for component in compilers),
            prefix / "bin",
        ]
    }
    variables = {"PYTHIA8": prefix, "PYTHIA8DATA": prefix / PYTHIA_DATA_DIRECTORY}
    if is_piped:
        search_paths["LD_LIBRARY_PATH"] = [prefix / "lib", prefix / "lib64", *library_directories]
    else:
        variables |= _build_activation_variables(prefix)
    return location.build_environment(search_paths, variables, writable=writable)


def build_delphes_environment(delphes: ProgramSource, location: InstallLocation) -> Environment:
    """Return the environment of the stock executables of `delphes`, installed at `location`."""
    directories = delphes.get_directories(location)
    prefix = directories.pop("path")
    if delphes.lock:
        variables = _build_activation_variables(prefix)
        return location.build_environment({"PATH": [prefix / "bin"]}, variables)

    root_prefix = directories.pop("root", None)
    search_paths = {
        "PATH": [prefix, prefix / "bin"],
        "LD_LIBRARY_PATH": [prefix, prefix / "lib", *directories.values()],
        # ROOT 6 reads the headers at run time.
        "ROOT_INCLUDE_PATH": [prefix, prefix / "external", prefix / "include"],
    }
    if not root_prefix:
        return location.build_environment(search_paths, {})
    search_paths["PATH"].append(root_prefix / "bin")
    search_paths["LD_LIBRARY_PATH"] += [root_prefix / "lib", root_prefix / "lib" / "root"]
    return location.build_environment(search_paths, {"ROOTSYS": root_prefix})

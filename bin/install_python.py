"""Install the locked conda-forge Python under a directory, and print its executable's path.

`get-python` runs this with any Python from 3.6 on, which need not have pip. hepmill's installer
needs 3.12, so an older Python first unpacks a temporary copy of the locked one, and that runs it.
"""

import csv
import hashlib
import importlib.util
import io
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
import zipfile
from http.client import HTTPException
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VERSION = (ROOT / ".python-version").read_text().strip()
LOCK_NAME = f"python{VERSION}"
LOCK_FILE = ROOT / "containers" / "locks" / f"{LOCK_NAME}.lock"
INSTALLER_MIN_VERSION = (3, 12)
DOWNLOAD_TIMEOUT_SECONDS = 60


class InstallationError(Exception):
    """A step of the installation failed."""


def run_command(command: list, **options: object) -> None:
    """Run `command` with `options`, and raise with the end of its output if it fails."""
    process = subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
    )
    if process.returncode:
        raise InstallationError("\n".join(process.stdout.decode().strip().splitlines()[-3:]))


def find_pip_wheels(work_directory: Path) -> list:
    """Return wheels that make pip importable, fetched into `work_directory` if necessary."""
    if importlib.util.find_spec("pip") and importlib.util.find_spec("pip.__main__"):
        return []
    bundled_directory = Path(os.__file__).parent / "ensurepip" / "_bundled"
    for directory in (bundled_directory, Path("/usr/share/python-wheels")):
        if any(directory.glob("pip-*.whl")):
            return sorted(directory.glob("*.whl"))
    if not shutil.which("apt-get"):
        raise InstallationError(f"{sys.executable} has neither pip nor ensurepip.")
    # Debian and Ubuntu package both separately. Downloading a package needs no root.
    (work_directory / "lists" / "partial").mkdir(parents=True)
    apt = ["apt-get", f"-oDir::State::lists={work_directory}/lists", "-oDir::Cache=/dev/null"]
    run_command([*apt, "update"])
    package = "python3-pip-whl" if sys.version_info >= (3, 10) else "python-pip-whl"
    run_command([*apt, "download", package], cwd=work_directory)
    run_command(["dpkg-deb", "--extract", *work_directory.glob("*.deb"), work_directory / "deb"])
    return sorted(work_directory.glob("deb/usr/share/python-wheels/*.whl"))


def download_wheels(pip_path: list, target: Path, *arguments: str) -> Path:
    """Unpack into `target` the wheels that `arguments` select, using the pip on `pip_path`."""
    environment = {name: text for name, text in os.environ.items() if not name.startswith("PYTHON")}
    environment["PYTHONPATH"] = os.pathsep.join(map(str, pip_path))
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "download"]
    options = ["--no-deps", "--only-binary=:all:", "--dest", target]
    run_command([*pip, *options, *arguments], env=environment, cwd=target.parent)
    for wheel in list(target.glob("*.whl")):
        shutil.unpack_archive(str(wheel), str(target), "zip")
    return target


def read_requirement(name: str) -> str:
    """Return the requirement on the distribution `name` in pyproject.toml."""
    return re.search(f'"({name}[>=][^"]*)"', (ROOT / "pyproject.toml").read_text("utf-8"))[1]


def install_with_rattler(prefix: Path, work_directory: Path) -> None:
    """Install the lock into `prefix` with hepmill's installer, downloading to `work_directory`."""
    requirements = map(read_requirement, ("py-rattler", "platformdirs"))
    pip_path = find_pip_wheels(work_directory)
    libraries = download_wheels(pip_path, work_directory / "libraries", *requirements)
    sys.path[:0] = [str(libraries), str(ROOT / "apps")]
    os.environ["HEPMILL_HOME"] = str(work_directory)  # the package cache is not needed afterwards

    from hepmill.errors import HepmillError
    from hepmill.toolchain.install import build_once, link_packages
    from hepmill.toolchain.lock import read_lock

    try:
        build_once(prefix, lambda: link_packages(read_lock(LOCK_NAME), prefix, prefix))
    except HepmillError as error:
        raise InstallationError(str(error).splitlines()[0]) from None


def unpack_temporary_python(work_directory: Path) -> Path:
    """Unpack the lock into `work_directory` without relocation, and return its executable."""
    # The system's pip may be too old to select wheels for another Python.
    pip_path = [download_wheels(find_pip_wheels(work_directory), work_directory / "pip", "pip")]
    sys.path.insert(0, str(download_wheels(pip_path, work_directory / "zstd", "zstandard")))
    arguments = (f"--python-version={VERSION}", read_requirement("py-rattler"))
    libraries = download_wheels(pip_path, work_directory / "libraries", *arguments)
    # This Python may be too old to import py-rattler, whose default server is to be used.
    source = (libraries / "rattler" / "channel" / "channel_config.py").read_text("utf-8")
    channel_url = re.search(r'channel_alias: str = "(.+?)"', source)[1] + "conda-forge"

    import zstandard

    prefix = work_directory / "python"
    for package in csv.DictReader(LOCK_FILE.read_text().splitlines()):
        stem = "{name}-{version}-{build}".format(**package)
        url = f"{channel_url}/{package['subdir']}/{stem}.conda"
        with urllib.request.urlopen(url, timeout=DOWNLOAD_TIMEOUT_SECONDS) as response:
            content = response.read()
        if hashlib.sha256(content).hexdigest() != package["sha256"]:
            raise InstallationError(f"{url} does not have the SHA-256 digest in {LOCK_FILE}.")
        compressed = zipfile.ZipFile(io.BytesIO(content)).read(f"pkg-{stem}.tar.zst")
        stream = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(compressed))
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            archive.extraction_filter = lambda member, _: member  # the digest was checked
            archive.extractall(str(prefix))
    return prefix / "bin" / LOCK_NAME


def get_prefix(directory: Path) -> Path:
    """Return the install prefix under `directory`, whose name changes with the lock."""
    return directory / f"{LOCK_NAME}-{hashlib.sha256(LOCK_FILE.read_bytes()).hexdigest()[:12]}"


def is_installed(prefix: Path) -> bool:
    """Check `prefix` as `hepmill.toolchain.install.is_complete` does, before that is importable."""
    marker = prefix / ".hepmill-complete"
    return marker.exists() and marker.read_bytes() == bytes(prefix)


def install_python(directory: Path) -> int:
    """Install under `directory` unless that is done, print the executable, and return a status."""
    prefix = get_prefix(directory)
    if not is_installed(prefix):
        if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
            raise InstallationError("it is locked only for Linux x86_64.")
        directory.mkdir(parents=True, exist_ok=True)
        # Under `directory`, because /tmp may be mounted noexec.
        with tempfile.TemporaryDirectory(prefix=".download-", dir=str(directory)) as name:
            if sys.version_info < INSTALLER_MIN_VERSION:
                print(f"Downloading a temporary Python {VERSION}.", file=sys.stderr)
                python = unpack_temporary_python(Path(name))
                return subprocess.call([str(python), "-I", "-B", __file__, str(directory)])
            print(f"Installing Python {VERSION} from conda-forge in {prefix}", file=sys.stderr)
            install_with_rattler(prefix, Path(name))
    print(prefix / "bin" / LOCK_NAME)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(install_python(Path(sys.argv[1]).resolve()))
    except KeyboardInterrupt:
        sys.exit(130)
    except (InstallationError, OSError, HTTPException) as error:
        sys.exit(
            f"Error: could not install Python {VERSION} in {sys.argv[1]}: {error}\n"
            "This needs access to pip's package index and to conda-forge. Run again with both, "
            f"or set PYTHON to the path of a Python {VERSION}."
        )

"""Reading a UFO model's files and names from a directory or an archive, without executing it."""

import ast
import functools
import os
import re
import tarfile
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from hepmill.config.cards.fortran import convert_numbers
from hepmill.errors import InputError

MAX_MODEL_BYTES = 200_000_000
MARKER_FILE = "particles.py"  # marks the root directory of a model
REQUIRED_FILES = (MARKER_FILE, "parameters.py", "vertices.py", "__init__.py")
MODEL_FILE = re.compile(r"[^./][^/]*\.(py|dat)|Fortran/[^./][^/]*\.f")
RESTRICTION_FILE = re.compile(r"restrict_(.*)\.dat")
GENERATED_FILE = re.compile(r"(.*/)?(\.[^/]*|__pycache__)(/.*)?|.*(\.(pyc|pyo|pkl|log)|~)")
# FeynRules adds these scripts to every model. They write cards, and MadGraph's import runs neither.
CARD_WRITERS = ("write_param_card.py", "build_restrict.py")
# MadGraph 3 needs these modules as attributes of the package.
LIBRARY_MODULES = ("object_library", "function_library")
FILE_ACCESS = re.compile(
    r"^[^#\n]*(\b(open|loadtxt|genfromtxt|read_text|read_bytes|execfile|import_module)\s*\("
    r"|\bsys\.path\b|\b__file__\b)",
    re.MULTILINE,
)
ABSOLUTE_PATH = re.compile(r"""^[^#\n]*?(?<![+,] )(?<![+,])["'](~?/[^"'\n]+)["']""", re.MULTILINE)
WIDTH_ARGUMENT = re.compile(r"""\bwidth["']?\s*[=:]\s*(?:\w+\.)?(\w+)""")
PYTHON_2_IDIOMS = re.compile(r"\.(iter(items|keys|values)|has_key)\(|\b(xrange|basestring)\b")
PYTHON_2_FIXERS = (
    "print",
    "raise",
    "except",
    "exec",
    "repr",
    "ne",
    "numliterals",
    "tuple_params",
    "dict",
    "has_key",
    "xrange",
    "basestring",
    "unicode",
    "long",
)


@dataclass(frozen=True)
class ModelNames:
    """The names of a model's external parameters. MadGraph is asked about its particles."""

    parameters: list[str]
    widths: list[str]  # those of `parameters` that are widths
    entries: list[str]  # each of `parameters` by its block and id, such as `mass_6`

    @property
    def settable(self) -> list[str]:
        """All names by which a study can set a parameter."""
        return [*self.parameters, *self.entries, *self.settable_widths]

    @property
    def settable_widths(self) -> list[str]:
        """All names by which a study can set a width."""
        ids = [name.removeprefix("decay_") for name in self.entries if name.startswith("decay_")]
        return [*self.widths, *(f"{block}_{id_}" for id_ in ids for block in ("decay", "width"))]


@dataclass(frozen=True)
class UfoModel:
    """The text of a model's `files`, by relative path, and the `names` that they define."""

    files: dict[str, str]
    names: ModelNames

    @property
    def restrictions(self) -> list[str]:
        """The names of the model's restriction cards."""
        return [match[1] for match in map(RESTRICTION_FILE.fullmatch, self.files) if match]


@dataclass(frozen=True)
class _Member:
    """A file in a directory or an archive, whose content is read on demand."""

    size_bytes: int
    read_bytes: Callable[[], bytes]


def has_width_formulas(files: dict[str, str], names: ModelNames) -> bool:
    """Return whether a particle in `files` has a width that is not ZERO or in `names.widths`."""
    widths = WIDTH_ARGUMENT.findall(files.get(MARKER_FILE, ""))
    return not {*names.widths, "ZERO"}.issuperset(widths)


def read_model(path: Path) -> UfoModel:
    """Read the model at `path`. Python 2 is converted in memory, so its files never change."""
    files = {}
    for name, text in _read_model_files(path).items():
        if RESTRICTION_FILE.fullmatch(name):
            files[name] = convert_numbers(text)
        else:
            files[name] = _convert_to_python_3(text, path / name)
    for module_name in LIBRARY_MODULES:
        if f"{module_name}.py" in files and module_name not in files["__init__.py"]:
            files["__init__.py"] += f"\nimport {module_name}\n"
    return UfoModel(files, _extract_names(files))


def _extract_names(files: Mapping[str, str]) -> ModelNames:
    external_parameters = [
        parameter
        for parameter in _find_declarations(files["parameters.py"])
        if "lhablock" in parameter
    ]
    return ModelNames(
        parameters=[parameter["name"] for parameter in external_parameters],
        widths=[
            parameter["name"]
            for parameter in external_parameters
            if str(parameter["lhablock"]).upper() == "DECAY"
        ],
        entries=[
            "_".join(map(str, (parameter["lhablock"], *parameter.get("lhacode", ())))).lower()
            for parameter in external_parameters
        ],
    )


def _read_model_files(path: Path) -> dict[str, str]:
    """Return the text of the model's files at `path`. An archive is never extracted to disk."""
    try:
        if path.is_dir():
            return _read_members(_list_directory_members(path), path)
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as zip_archive:
                return _read_members(_list_zip_members(zip_archive), path)
        with tarfile.open(path) as tar_archive:
            return _read_members(_list_tar_members(tar_archive), path)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{path}: is not a directory or a complete zip or tar archive ({cause}). Download it "
            "again."
        ) from None


def _list_directory_members(directory: Path) -> dict[str, _Member]:
    """Return the top two levels of `directory`, and all files of any model that they contain."""
    paths = [*directory.glob("*"), *directory.glob("*/*")]
    for model_root in {path.parent for path in paths if path.name == MARKER_FILE}:
        paths += model_root.glob("[!.]*/**/*")
    return {
        str(path.relative_to(directory)): _Member(path.stat().st_size, path.read_bytes)
        for path in paths
        if path.is_file()
    }


def _list_zip_members(archive: zipfile.ZipFile) -> dict[str, _Member]:
    return {
        info.filename: _Member(info.file_size, functools.partial(archive.read, info))
        for info in archive.infolist()
    }


def _list_tar_members(archive: tarfile.TarFile) -> dict[str, _Member]:
    def read_member(info: tarfile.TarInfo) -> bytes:
        stream = archive.extractfile(info)
        return stream.read() if stream else b""

    return {
        info.name: _Member(info.size, functools.partial(read_member, info))
        for info in archive
        if info.isfile()
    }


def _select_model_members(members: Mapping[str, _Member], path: Path) -> dict[str, _Member]:
    """Return the `members` under the shallowest model root, by their paths relative to it."""
    members_by_path = {PurePosixPath(name): member for name, member in members.items()}
    roots = [file.parent for file in members_by_path if file.name == MARKER_FILE]
    roots.sort(key=lambda root: len(root.parts))
    if not roots:
        return {}
    if len(roots) > 1 and len(roots[0].parts) == len(roots[1].parts):
        raise InputError(
            f"{path} contains the models {roots[0]} and {roots[1]}. Name the directory of one."
        )
    return {
        str(file.relative_to(roots[0])): members_by_path[file]
        for file in sorted(members_by_path)
        if file.is_relative_to(roots[0])
    }


def _read_members(all_members: Mapping[str, _Member], path: Path) -> dict[str, str]:
    """Return the text of the model's files among `all_members`, and of the files that they read."""
    members = _select_model_members(all_members, path)
    for name in REQUIRED_FILES:
        if name not in members:
            raise InputError(f"{path} has no {name}. Name the directory or archive of a UFO model.")
    texts: dict[str, str] = {}
    pending_names = list(filter(MODEL_FILE.fullmatch, members))
    while pending_names:
        if sum(members[name].size_bytes for name in (*texts, *pending_names)) > MAX_MODEL_BYTES:
            raise InputError(
                f"{path}: is over {MAX_MODEL_BYTES // 10**6} MB, the limit for a model. Remove the "
                "files that it does not need."
            )
        # In practice, only authors' names are outside ASCII.
        new_texts = {
            name: members[name].read_bytes().decode("utf-8-sig", "replace")
            for name in pending_names
        }
        for name, text in new_texts.items():
            is_binary = "\0" in text
            if not is_binary:
                texts[name] = re.sub("\r\n?", "\n", text)
        unread_names = [name for name in members if name not in new_texts and name not in texts]
        pending_names = _find_dependencies(new_texts, unread_names, path)
    return texts


def _find_dependencies(texts: Mapping[str, str], names: Iterable[str], path: Path) -> list[str]:
    """Return those of the files `names` that the Python in `texts` may read or import."""
    sources = {
        name: text
        for name, text in texts.items()
        if name.endswith(".py") and name not in CARD_WRITERS
    }
    file_readers = {name: text for name, text in sources.items() if FILE_ACCESS.search(text)}
    for name, text in file_readers.items():
        _reject_external_paths(text, path / name)
    candidates = [
        name for name in names if not GENERATED_FILE.fullmatch(name) and ".." not in name.split("/")
    ]
    if file_readers:
        return candidates
    module_names = [name for name in candidates if name.endswith(".py")]
    packages = {name.partition("/")[0] for name in module_names if "/" in name}
    imported_packages = {
        package
        for package in packages
        for text in sources.values()
        if re.search(rf"^\s*(from|import)\b.*\b{re.escape(package)}\b", text, re.MULTILINE)
    }
    return [name for name in module_names if name.partition("/")[0] in imported_packages]


def _reject_external_paths(text: str, source_path: Path) -> None:
    for external_path in ABSOLUTE_PATH.findall(text):
        if os.path.exists(os.path.expanduser(external_path)):  # noqa: PTH110, PTH111 (never raise)
            raise InputError(
                f"{source_path}: reads {external_path}, whose changes hepmill cannot track. Move "
                "it into the model's directory, and locate it relative to `__file__`."
            )


def _parse_module(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # TeX names contain invalid escape sequences
        return ast.parse(text)


def _is_python_3(text: str) -> bool:
    try:
        _parse_module(text)
    except (SyntaxError, ValueError):
        return False
    return not PYTHON_2_IDIOMS.search(text)


@functools.lru_cache(maxsize=256)
def _convert_to_python_3(text: str, path: Path) -> str:
    """Return `text`, converted if the file `path` is a Python 2 module."""
    if path.suffix != ".py" or _is_python_3(text):
        return text
    from fissix.pgen2.parse import ParseError  # slow to import
    from fissix.pgen2.tokenize import TokenError
    from fissix.refactor import RefactoringTool

    tool = RefactoringTool([f"fissix.fixes.fix_{name}" for name in PYTHON_2_FIXERS])
    try:
        converted = str(tool.refactor_string(text.expandtabs(8) + "\n", str(path)))
        _parse_module(converted)
    except (ParseError, TokenError, SyntaxError, ValueError) as error:
        raise InputError(f"{path}: is neither Python 3 nor 2 ({error}). Correct it.") from None
    return converted


def _find_declarations(text: str) -> Iterator[dict[str, Any]]:
    """Yield the literal keyword arguments of each call in `text` that has a `name`."""
    for node in ast.walk(_parse_module(text)):
        if isinstance(node, ast.Call):
            arguments = {}
            for keyword in node.keywords:
                if keyword.arg and isinstance(keyword.value, (ast.Constant, ast.List)):
                    with suppress(ValueError, TypeError):  # a list of objects
                        arguments[keyword.arg] = ast.literal_eval(keyword.value)
            if "name" in arguments:
                yield arguments

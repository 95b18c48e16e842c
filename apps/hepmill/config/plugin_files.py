"""Snapshots of the files that a plug-in reads. Tasks receive them, and hash them in their keys."""

import ast
import base64
import glob
import hashlib
import importlib.metadata
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pydantic

from hepmill.config.file_access import FileAccesses, is_user_path
from hepmill.config.loading import Section
from hepmill.errors import InputError

MAX_TOTAL_BYTES = 100_000_000
MAX_FILE_COUNT = 10_000
MAX_SCANNED_BYTES = 1_000_000
ABSOLUTE_PREFIXES = ("/", "~/")
MIRROR_ROOT = "root"  # the subdirectory of a mirror that stands for `/`
ABSOLUTE_PATH_IN_DATA = re.compile(rb"(?<![\w.])/[^\s\"',;\x00]+")
UTF8_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
WITH_CONTENTS = "with contents"  # a serialisation context; without it, digests replace contents
# hepmill depends on these, and a stage's version covers theirs.
REQUIRED_LIBRARIES = {"awkward", "hepmill", "keras", "numpy", "sklearn", "vector", "xgboost"}


class PluginFiles(Section):
    """A snapshot of files. A name is relative to the study, or starts with `/` or `~/`."""

    plugin_path: str
    contents: dict[str, str] = {}  # base64, by file name
    listable_directories: list[str] = []
    redirected_paths: list[str] = []  # absolute path literals, or their constant prefixes
    library_versions: dict[str, str] = {}

    def __hash__(self) -> int:
        return hash((self.plugin_path, *self.contents.items()))

    @pydantic.field_serializer("contents")
    def _serialize_contents(
        self, contents: dict[str, str], info: pydantic.SerializationInfo
    ) -> dict[str, str]:
        if info.context == WITH_CONTENTS:
            return contents
        return {name: hashlib.sha256(self.read_bytes(name)).hexdigest() for name in contents}

    def read_bytes(self, name: str) -> bytes:
        """Return the content of the file `name`."""
        return base64.b64decode(self.contents[name])

    def has_content(self, content: bytes) -> bool:
        """Return whether any file consists of exactly `content`."""
        return base64.b64encode(content).decode() in self.contents.values()

    def contains_text(self, text: str) -> bool:
        """Return whether any Python module in the snapshot contains `text`."""
        module_names = (name for name in self.contents if name.endswith(".py"))
        return any(text.encode() in self.read_bytes(name) for name in module_names)

    def resolve_name(self, name: str, mirror: Path) -> Path:
        """Return the path of the file `name` in the directory `mirror`."""
        if name.startswith(ABSOLUTE_PREFIXES):
            return mirror / MIRROR_ROOT / name.lstrip("/")
        # The study directory is nested deeply enough that no `..` leads out of `mirror`.
        all_names = (self.plugin_path, *self.contents, *self.listable_directories)
        parent_count = max(other.count("../") + other.endswith("..") for other in all_names)
        study_directory = mirror.joinpath(*["study"] * (parent_count + 1))
        return Path(os.path.normpath(study_directory / name))

    def write_mirror(self, mirror: Path) -> None:
        """Write all files and listable directories under the directory `mirror`."""
        for name in (".", *self.listable_directories):
            self.resolve_name(name, mirror).mkdir(parents=True, exist_ok=True)
        for name in self.contents:
            content = self.read_bytes(name)
            if name.endswith(".py"):
                content = self.redirect_paths(content, mirror)
            path = self.resolve_name(name, mirror)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def redirect_paths(self, source: bytes, mirror: Path) -> bytes:
        """Prefix each absolute path literal in `source` with `mirror`, keeping line numbers.

        Compiled libraries such as HDF5 then read the snapshot too, and find nothing else.
        """
        lines = source.splitlines(keepends=True)
        literals = [
            literal
            for literal in _find_leading_strings(_parse_module(source))
            if literal.text in self.redirected_paths
        ]
        # From last to first, so that an insertion moves no literal that is still to be edited.
        for literal in sorted(literals, reverse=True):
            separator = "" if literal.text.startswith("/") else "/"
            prefix = f"{mirror}/{MIRROR_ROOT}{separator}"
            line = lines[literal.line_index]
            lines[literal.line_index] = b"".join(
                (line[: literal.column], f"{prefix!r} ".encode(), line[literal.column :])
            )
        return b"".join(lines)


@dataclass(frozen=True, order=True)
class _StringLiteral:
    """A string in Python source. For an f-string, `text` is its constant prefix."""

    line_index: int
    column: int
    text: str


@dataclass
class _SourceReferences:
    """The files, string literals and top-level imports that Python sources refer to."""

    paths: set[Path]
    strings: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)


def snapshot_plugin_files(
    plugin_path: Path,
    study_directory: Path,
    declared_patterns: Iterable[str],
    accesses: FileAccesses,
) -> PluginFiles | None:
    """Snapshot the files that the plug-in at `plugin_path` may read.

    Those match `declared_patterns` in `study_directory`, are in the `accesses` of a trial run, or
    are named in the source. Returns None for a plug-in that depends on nothing but its source.
    """
    paths = set(accesses.read)
    directories = set(accesses.listed)
    for pattern in declared_patterns:
        matches = _expand_pattern(pattern, study_directory)
        paths |= matches
        directories |= {path.parent for path in matches}
    paths |= {path for directory in accesses.listed for path in directory.glob("*")}
    references = _scan_sources(plugin_path, study_directory, paths)
    paths = references.paths | _find_paths_in_data(references.paths)
    input_strings = references.strings - {str(path) for path in accesses.written}
    absolute_literals = sorted(filter(_is_prefix_of_existing_path, input_strings))
    absolute_prefixes = tuple(map(_get_constant_prefix, absolute_literals))
    input_files = sorted(filter(Path.is_file, paths - accesses.written - {plugin_path}))
    _check_size(input_files)

    def list_names(path: Path) -> list[str]:
        """Return each name by which the plug-in may open `path`."""
        absolute_names = (str(path), f"~/{os.path.relpath(path, Path.home())}")
        names = [name for name in absolute_names if f"{name}/".startswith(absolute_prefixes)]
        if not names or path.is_relative_to(study_directory):
            names.append(os.path.relpath(path, study_directory))
        return names

    snapshot = PluginFiles(
        plugin_path=os.path.relpath(plugin_path, study_directory),
        contents={name: _encode_file(path) for path in input_files for name in list_names(path)},
        listable_directories=sorted(
            name for path in directories if path.is_dir() for name in list_names(path)
        ),
        redirected_paths=absolute_literals,
        library_versions=_get_library_versions(references.imports),
    )
    is_empty = snapshot == PluginFiles(plugin_path=snapshot.plugin_path)
    return None if is_empty else snapshot


def _expand_pattern(pattern: str, study_directory: Path) -> set[Path]:
    """Return the files that match `pattern`, or that are under a directory that matches it."""
    expanded = os.path.expanduser(pattern)  # noqa: PTH111
    matches = set()
    for name in glob.glob(expanded, root_dir=study_directory, recursive=True):  # noqa: PTH207
        path = Path(os.path.normpath(study_directory / name))
        matches |= {path, *path.rglob("*")}
    files = {path for path in matches if path.is_file() and "__pycache__" not in path.parts}
    if not files:
        raise InputError(f"plugin_files: no file matches {pattern!r}. Correct the path.")
    return files


def _scan_sources(plugin_path: Path, study_directory: Path, paths: set[Path]) -> _SourceReferences:
    """Return `paths` and all that the plug-in and the modules among them refer to, recursively."""
    references = _SourceReferences(set(paths))
    scanned_sources: set[Path] = set()
    while True:
        module_paths = {path for path in references.paths if path.suffix == ".py"}
        sources = {plugin_path, *module_paths} - scanned_sources
        if not sources:
            return references
        scanned_sources |= sources
        for source in filter(Path.is_file, sources):
            _add_references(references, source, study_directory)
        for name in references.imports:
            package_directory = plugin_path.parent / name
            if (package_directory / "__init__.py").exists():
                references.paths.update(package_directory.rglob("*.py"))
            references.paths.add(plugin_path.with_name(f"{name}.py"))


def _add_references(references: _SourceReferences, source: Path, study_directory: Path) -> None:
    """Add the files, strings and imports in the Python file `source` to `references`."""
    tree = _parse_module(source.read_bytes().removeprefix(UTF8_BYTE_ORDER_MARK))
    references.strings |= {literal.text for literal in _find_leading_strings(tree)}
    for node in ast.walk(tree):
        match node:
            case ast.Constant(value=str(text)):
                references.paths.update(_find_named_files(text, study_directory, source.parent))
            case ast.Import(names=aliases):
                references.imports |= {alias.name.partition(".")[0] for alias in aliases}
            case ast.ImportFrom(module=str(module), level=0):
                references.imports.add(module.partition(".")[0])


def _find_named_files(text: str, *directories: Path) -> Iterator[Path]:
    """Yield the user's files that have the path `text` relative to any of `directories`."""
    if "\0" in text:
        return
    for directory in directories:
        path = os.path.normpath(directory / os.path.expanduser(text))  # noqa: PTH111
        if os.path.isfile(path) and is_user_path(path):  # noqa: PTH113
            yield Path(path)


def _parse_module(source: bytes) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):  # executing it reports the error
        return ast.Module([], [])


def _find_leading_strings(tree: ast.Module) -> Iterator[_StringLiteral]:
    """Yield each string literal in `tree` that is not appended to another value."""
    appended_nodes: set[ast.AST] = set()
    for node in ast.walk(tree):
        match node:
            case ast.BinOp(op=ast.Add(), right=suffix) | ast.AugAssign(value=suffix):
                appended_nodes.add(suffix)
            case ast.Call(func=ast.Attribute(attr="endswith" | "split" | "replace"), args=operands):
                appended_nodes.update(operands)
            case ast.JoinedStr(values=parts):
                appended_nodes.update(parts)
        match node:
            case (
                ast.Constant(value=str(text))
                | ast.JoinedStr(values=[ast.Constant(value=str(text)), *_])
            ) if node not in appended_nodes:
                yield _StringLiteral(node.lineno - 1, node.col_offset, text)


def _get_constant_prefix(text: str) -> str:
    """Return the part of the glob or format string `text` before its first placeholder."""
    return re.split(r"[*?\[{%]", text)[0]


def _is_prefix_of_existing_path(text: str) -> bool:
    """Return whether `text` is absolute, and its constant prefix starts an existing user path."""
    if not text.startswith(ABSOLUTE_PREFIXES) or text == "/" or "\0" in text:
        return False
    prefix = os.path.expanduser(_get_constant_prefix(text))  # noqa: PTH111
    is_top_level = prefix.count("/") == 1
    pattern = prefix if is_top_level else f"{prefix}*"
    return prefix != "/" and is_user_path(prefix) and any(glob.iglob(pattern))  # noqa: PTH207


def _find_paths_in_data(paths: set[Path]) -> set[Path]:
    """Return the files whose absolute paths appear in the data files `paths`, such as settings."""
    referenced_files: set[Path] = set()
    for path in paths:
        is_data_file = path.suffix != ".py" and path.is_file() and os.access(path, os.R_OK)
        if is_data_file and path.stat().st_size <= MAX_SCANNED_BYTES:
            for name in ABSOLUTE_PATH_IN_DATA.findall(path.read_bytes()):
                referenced_files.update(_find_named_files(os.fsdecode(name), path.parent))
    return referenced_files


def _check_size(files: list[Path]) -> None:
    sizes = {path: path.stat().st_size for path in files}
    total_bytes = sum(sizes.values())
    if len(files) > MAX_FILE_COUNT or total_bytes > MAX_TOTAL_BYTES:
        raise InputError(
            f"plugin: it reads {len(files):,} files of {total_bytes / 1e6:.0f} MB; "
            f"the largest is {max(sizes, key=sizes.__getitem__)}. The limits are "
            f"{MAX_FILE_COUNT:,} files and {MAX_TOTAL_BYTES // 10**6} MB. Reduce them, and move "
            "unrelated files out of any directory that it lists."
        )


def _encode_file(path: Path) -> str:
    try:
        return base64.b64encode(path.read_bytes()).decode()
    except OSError as error:
        raise InputError(f"plugin: {path}: {error.strerror}. Make it readable.") from None


def _get_library_versions(imports: set[str]) -> dict[str, str]:
    """Return the version of each third-party distribution that provides one of `imports`."""
    libraries = imports - sys.stdlib_module_names - REQUIRED_LIBRARIES
    if not libraries:
        return {}
    distributions = importlib.metadata.packages_distributions()
    names = {name for library in libraries for name in distributions.get(library, ())}
    return {name: importlib.metadata.version(name) for name in sorted(names)}

"""A study's Python plug-in, executed against a snapshot of the files that it reads."""

import contextlib
import inspect
import shutil
import sys
import tempfile
import traceback
import types
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from hepmill.config.file_access import FileAccesses, is_user_path, record_file_accesses
from hepmill.config.loading import Section
from hepmill.config.plugin_files import MIRROR_ROOT, WITH_CONTENTS, PluginFiles
from hepmill.errors import InputError, suggest_name

DECLARE_HINT = (
    "Add the file or its directory to `plugin_files` in the study, and open it by a path relative "
    "to the study or to `__file__`, or by a literal absolute path."
)


class PluginCard(Section):
    """The serialised form in which a task receives a plug-in."""

    source: str
    name: str
    files: PluginFiles | None

    @property
    def text(self) -> str:
        """The JSON, including the contents of `files`."""
        return self.model_dump_json(context=WITH_CONTENTS)


@dataclass(frozen=True)
class TrialPaths:
    """The user's real `study_directory` and `plugin_path`, for a trial run of the plug-in."""

    study_directory: Path
    plugin_path: Path


class Plugin:
    """The public functions of the Python `source`, whose file is called `name`.

    The working directory and `__file__` are in a private mirror of the snapshot `files`. With
    `trial_paths` they are the real ones instead, and `accesses` collects what a snapshot must hold.
    """

    def __init__(
        self,
        source: str,
        name: str,
        files: PluginFiles | None = None,
        *,
        trial_paths: TrialPaths | None = None,
    ) -> None:
        self.name = name
        self.accesses = FileAccesses()
        self.functions: dict[str, Callable[..., Any]] = {}
        if not source:
            return
        self._files = files or PluginFiles(plugin_path=name)
        self._user_modules: dict[str, types.ModuleType] = {}
        self._mirror: Path | None = None
        if trial_paths:
            self._working_directory = trial_paths.study_directory
            path = trial_paths.plugin_path
        else:
            self._mirror = self._create_mirror()
            self._working_directory = self._files.resolve_name(".", self._mirror)
            path = self._files.resolve_name(self._files.plugin_path, self._mirror)
            source = self._files.redirect_paths(source.encode(), self._mirror).decode()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source.encode())
        self._search_path = [str(path.parent)]
        self.functions = self._load_functions(source, path)

    @classmethod
    def from_card(cls, text: str) -> Self:
        """Load the `text` of a `PluginCard`. An empty one gives a plug-in with no functions."""
        if not text:
            return cls("", "")
        card = PluginCard.model_validate_json(text)
        return cls(card.source, card.name, card.files)

    def require_function(self, function_name: str) -> None:
        """Raise `InputError` unless the plug-in defines `function_name`."""
        if function_name not in self.functions:
            hint = suggest_name(function_name, self.functions)
            raise InputError(f"the study's plug-in has no function {function_name!r}. {hint}")

    def call_function(self, function_name: str, /, *arguments: Any, **options: Any) -> Any:
        """Return the result of `function_name`, called with `arguments` and keyword `options`."""
        self.require_function(function_name)
        with self._activate():
            return self.functions[function_name](*arguments, **options)

    def _create_mirror(self) -> Path:
        """Write the snapshot to a temporary directory that is deleted with this object."""
        mirror = Path(tempfile.mkdtemp(prefix="hepmill-plugin-")).resolve()
        weakref.finalize(self, shutil.rmtree, mirror, ignore_errors=True)
        self._files.write_mirror(mirror)
        return mirror

    def _load_functions(self, source: str, path: Path) -> dict[str, Callable[..., Any]]:
        """Execute `source` as the file `path`, and return the public functions of user modules."""
        module = types.ModuleType("hepmill_plugin")
        module.__file__ = str(path)
        with self._activate():
            exec(compile(source, self.name, "exec"), vars(module))
        module_names = {module.__name__, *self._user_modules}
        return {
            name: function
            for name, function in inspect.getmembers(module, callable)
            if not name.startswith("_") and getattr(function, "__module__", None) in module_names
        }

    @contextlib.contextmanager
    def _activate(self) -> Iterator[None]:
        """Run the block in the plug-in's environment, and convert its errors to `InputError`."""
        try:
            with (
                contextlib.chdir(self._working_directory),
                self._isolate_imports(),
                record_file_accesses(self.accesses),
            ):
                yield
        except Exception as error:
            raise InputError(self._format_error(error)) from error
        if self._mirror:
            self._check_accesses(self._mirror)

    @contextlib.contextmanager
    def _isolate_imports(self) -> Iterator[None]:
        """Keep the user's modules out of `sys.modules`, where a later study would import them."""
        saved_path = sys.path[:]
        saved_dont_write_bytecode = sys.dont_write_bytecode
        preloaded_names = set(sys.modules)
        shadowed_modules = {
            name: sys.modules[name] for name in self._user_modules.keys() & preloaded_names
        }
        sys.path[:0] = self._search_path
        sys.dont_write_bytecode = True
        sys.modules.update(self._user_modules)
        try:
            yield
        finally:
            for name in sys.modules.keys() - preloaded_names:
                if module_path := _get_user_module_path(sys.modules[name]):
                    self._user_modules[name] = sys.modules[name]
                    self.accesses.read.add(module_path)
            for name in self._user_modules:
                sys.modules.pop(name, None)
            sys.modules.update(shadowed_modules)
            self._search_path = [entry for entry in sys.path if entry not in saved_path]
            sys.path[:] = saved_path
            sys.dont_write_bytecode = saved_dont_write_bytecode

    def _check_accesses(self, mirror: Path) -> None:
        """Reject an access that the snapshot in `mirror` lacks, since no task key would have it."""
        accesses = self.accesses
        if accesses.has_subprocess:
            raise InputError(
                f"{self.name}: started a program, whose input files cannot be tracked. Run it "
                "beforehand and read its output, or call it as a Python library."
            )
        for path in accesses.written:
            if path.is_relative_to(mirror / MIRROR_ROOT):
                raise InputError(
                    f"{self.name}: wrote {self._restore_paths(str(path))}, but a task sees only a "
                    "snapshot of that directory. Return the values as features."
                )
        for path in accesses.read - accesses.written:
            is_external = not path.is_relative_to(mirror) and path.is_file()
            if is_external and not self._files.has_content(path.read_bytes()):
                raise InputError(
                    f"{self.name}: read {path}, which is not tracked or has changed since the run "
                    f"began. {DECLARE_HINT}"
                )
        tracked_directories = {
            self._files.resolve_name(name, mirror) for name in self._files.listable_directories
        }
        output_directories = {path.parent for path in accesses.written}
        if untracked := accesses.listed - tracked_directories - output_directories:
            name = self._restore_paths(f"{min(untracked)}/")
            raise InputError(f"{self.name}: listed {name}, which is not tracked. {DECLARE_HINT}")
        accesses.read.clear()
        accesses.listed.clear()

    def _restore_paths(self, text: str) -> str:
        """Replace the mirror's paths in `text` with those that the user wrote."""
        if not self._mirror:
            return text
        text = text.replace(f"{self._working_directory}/", "./")
        return text.replace(str(self._mirror / MIRROR_ROOT), "")

    def _format_error(self, error: Exception) -> str:
        frames = traceback.extract_tb(error.__traceback__)
        line_numbers = [frame.lineno for frame in frames if frame.filename == self.name]
        line_number = line_numbers[-1] if line_numbers else getattr(error, "lineno", None)
        location = f"{self.name}, line {line_number}" if line_number else self.name
        cause = self._restore_paths(f"{type(error).__name__}: {error}").rstrip(".")
        is_file_error = isinstance(error, OSError | ImportError) or "file" in cause.lower()
        if self._mirror and is_file_error:
            return f"{location}: {cause}. {DECLARE_HINT}"
        return f"{location}: {cause}. Correct the plug-in or its call."


def _get_user_module_path(module: object) -> Path | None:
    """Return the file or package directory of `module`, or None unless it is the user's."""
    attributes = getattr(module, "__dict__", {})  # `getattr` on a lazy module would import it
    location = attributes.get("__file__") or next(iter(attributes.get("__path__") or ()), None)
    if isinstance(location, str) and Path(location).exists() and is_user_path(location):
        return Path(location).absolute()
    return None

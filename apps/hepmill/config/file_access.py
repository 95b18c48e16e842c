"""An audit hook that records which of the user's files Python code opens or lists."""

import functools
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from hepmill.paths import PACKAGE_DIRECTORY

SYSTEM_DIRECTORIES = ("/dev", "/proc", "/sys", "/etc", "/usr/lib", "/usr/lib64", "/usr/share")
LIBRARY_DIRECTORY_NAMES = {"site-packages", "dist-packages", "__pycache__"}
SUBPROCESS_EVENTS = frozenset({"os.system", "subprocess.Popen"})
AUDITED_EVENTS = SUBPROCESS_EVENTS | {"open", "os.listdir", "os.scandir"}
WRITE_FLAGS = os.O_WRONLY | os.O_TRUNC | os.O_CREAT


@dataclass
class FileAccesses:
    """The paths that code has read, written and listed, and whether it started a subprocess."""

    read: set[Path] = field(default_factory=set)
    written: set[Path] = field(default_factory=set)
    listed: set[Path] = field(default_factory=set)
    has_subprocess: bool = False


_active_accesses: ContextVar[FileAccesses | None] = ContextVar("active_accesses", default=None)


@functools.lru_cache(maxsize=4096)
def is_user_path(path: str) -> bool:
    """Return False for a `path` of the operating system, Python or an installed library."""
    directories = (*SYSTEM_DIRECTORIES, sysconfig.get_path("stdlib"), PACKAGE_DIRECTORY)
    return not (
        path.startswith("<frozen")
        or LIBRARY_DIRECTORY_NAMES.intersection(Path(path).parts)
        or any(Path(path).is_relative_to(str(directory)) for directory in directories)
    )


@contextmanager
def record_file_accesses(accesses: FileAccesses) -> Iterator[None]:
    """Add this thread's accesses to `accesses`. Those of compiled libraries are not visible."""
    _install_audit_hook()
    token = _active_accesses.set(accesses)
    try:
        yield
    finally:
        _active_accesses.reset(token)


@functools.cache
def _install_audit_hook() -> None:
    sys.addaudithook(_record_event)


def _record_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in AUDITED_EVENTS:
        return
    accesses = _active_accesses.get()
    if accesses is None:
        return
    caller = sys._getframe(1)
    if event in SUBPROCESS_EVENTS:
        accesses.has_subprocess |= _is_user_call(caller)
        return
    target = arguments[0]
    is_file_descriptor = isinstance(target, int)
    if is_file_descriptor or _is_interpreter_access(caller):
        return
    path = os.path.abspath(os.fsdecode(target or "."))  # noqa: PTH100  # keeps symlinks
    if not is_user_path(path):
        return
    if event != "open":
        accesses.listed.add(Path(path))
        return
    _, _, flags = arguments
    if flags & WRITE_FLAGS:
        accesses.written.add(Path(path))
    else:
        accesses.read.add(Path(path))


def _is_user_call(frame: FrameType) -> bool:
    """Return whether `frame` is called by user code; libraries start programs to count cores."""
    while frame.f_back and frame.f_globals.get("__name__") in ("subprocess", "os"):
        frame = frame.f_back
    return is_user_path(frame.f_code.co_filename)


def _is_interpreter_access(frame: FrameType | None) -> bool:
    """Return whether `frame` is in an import, a library's start-up or a traceback's lookup."""
    while frame and not is_user_path(frame.f_code.co_filename):
        file_name = frame.f_code.co_filename
        if "importlib" in file_name or file_name.endswith(("linecache.py", "zipimport>")):
            return True
        frame = frame.f_back
    return False

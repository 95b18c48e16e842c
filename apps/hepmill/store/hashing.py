"""SHA-256 digests of values, text and files, and a cheap file signature."""

import functools
import hashlib
import json
from pathlib import Path
from typing import Any


def hash_json(value: Any) -> str:
    """Return the hexadecimal digest of `value` as JSON with sorted keys."""
    text = json.dumps(value, sort_keys=True, allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


@functools.lru_cache(maxsize=4096)
def hash_text(text: str) -> str:
    """Return the hexadecimal digest of `text` in UTF-8."""
    return hashlib.sha256(text.encode()).hexdigest()


def hash_file(path: Path) -> str:
    """Return the hexadecimal digest of the contents of `path`."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def get_file_signature(path: Path) -> list[int]:
    """Return the size in bytes and the modification time in ns of `path`, as JSON stores them."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]

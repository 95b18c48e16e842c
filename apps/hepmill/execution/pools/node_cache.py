"""Files that many tasks of one batch job read, downloaded once by the first that needs them."""

import fcntl
import os
import shutil
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MAX_CACHE_BYTES = 10 * 10**9
MAX_CACHE_ITEMS = 1000


@dataclass(frozen=True)
class NodeCache:
    """A least-recently-used cache of at most `max_bytes` in `directory`, shared by processes.

    An item is a directory. Tasks get hard links to its files, so eviction cannot affect them. Its
    `.lock` file holds its size once it is complete, and is touched on each use.
    """

    directory: Path
    max_bytes: int = MAX_CACHE_BYTES

    def link_item(self, name: str, download: Callable[[Path], None], destination: Path) -> None:
        """Link the item `name` into the directory `destination`; `download` fills it if missing."""
        item_directory = self.directory / name
        self.directory.mkdir(exist_ok=True)
        with item_directory.with_suffix(".lock").open("a") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            if not os.fstat(lock_file.fileno()).st_size:
                shutil.rmtree(item_directory, ignore_errors=True)  # from an interrupted download
                download(item_directory)
                size_bytes = sum(path.lstat().st_size for path in item_directory.rglob("*"))
                lock_file.write(f"{size_bytes}\n")
            os.utime(lock_file.fileno())
            shutil.copytree(
                item_directory,
                destination,
                symlinks=True,
                copy_function=os.link,
                dirs_exist_ok=True,
            )

    def evict_items(self, protected_names: Container[str]) -> None:
        """Remove the least recently used items over the limits, except `protected_names`."""
        lock_paths = [path.with_suffix(".lock") for path in self.directory.glob("*/")]
        lock_paths.sort(key=os.path.getmtime, reverse=True)
        total_bytes = 0
        for index, lock_path in enumerate(lock_paths):
            with lock_path.open("r+") as lock_file, suppress(BlockingIOError):  # it is in use
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                total_bytes += int(lock_file.read() or 0)
                is_over_limit = total_bytes > self.max_bytes or index >= MAX_CACHE_ITEMS
                if is_over_limit and lock_path.stem not in protected_names:
                    lock_file.truncate(0)
                    shutil.rmtree(lock_path.with_suffix(""), ignore_errors=True)

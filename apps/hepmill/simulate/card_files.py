"""Provide the data files that a task's Pythia and Delphes cards name."""

import shutil

from hepmill.config.cards.card_files import FILE_NAME_PREFIX
from hepmill.store.context import TaskContext

MAX_COPIED_BYTES = 100_000_000


def link_card_files(context: TaskContext) -> None:
    """Put the cards' files into the scratch directory of `context`, once for each task.

    A small file is copied, because Pythia may write to it.
    """
    for name, path in context.files.items():
        if name.startswith(FILE_NAME_PREFIX):
            if path.stat().st_size > MAX_COPIED_BYTES:
                (context.scratch_directory / name).symlink_to(path)
            else:
                shutil.copyfile(path, context.scratch_directory / name)

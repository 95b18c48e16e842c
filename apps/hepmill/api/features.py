"""One feature file as a table."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from hepmill.formats import features


def read_features(path: str | Path, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Read one feature file, as ``hepmill run`` and ``hepmill convert`` write it.

    Parameters
    ----------
    path
        The HDF5 file.
    columns
        The features to read, by default all. ``weight`` and ``event_id`` are always read.

    Returns
    -------
    pandas.DataFrame
        The selected rows. ``weight`` is in fb, or is a fraction of the input events if no cross
        section was known. Rows with one ``event_id`` come from the same parton-level event. The
        frame's ``attrs`` has the file's ``units``, ``cutflow`` and ``provenance``.

    Raises
    ------
    InputError
        If `path` is not a feature file, or lacks one of `columns`.

    Examples
    --------
    >>> events = read_features("results/features/zbbjj.h5", ["met"])  # doctest: +SKIP
    >>> selected_fb = events.query("met > 300").weight.sum()  # doctest: +SKIP
    """
    names = None if columns is None else dict.fromkeys([*columns, "weight", "event_id"])
    table = pd.DataFrame(features.read_features(Path(path), names), copy=False)
    table.attrs = features.read_metadata(Path(path)).attributes
    return table

"""Format detection and summaries for any event file."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from hepmill.errors import InputError
from hepmill.formats.hepmc import summarise_hepmc
from hepmill.formats.lhe import summarise_lhe
from hepmill.formats.root import summarise_delphes
from hepmill.formats.summary import (
    DELPHES,
    FB_PER_PB,
    FEATURES,
    HEPMC2,
    HEPMC3,
    LHE,
    FileSummary,
    open_event_file,
)
from hepmill.paths import get_home_directory
from hepmill.physics.weights import WeightSums, sum_weights_by_event
from hepmill.store.atomic import read_json, write_json
from hepmill.store.hashing import get_file_signature, hash_json

SUMMARY_VERSION = 3  # raising it invalidates the cached summaries
DETECTION_BYTES = 1 << 16
FORMATS_BY_MAGIC = {b"root": DELPHES, b"\x89HDF": FEATURES}
FORMATS_BY_MARKER = {
    b"<LesHouchesEvents": LHE,
    b"IO_GenEvent-START": HEPMC2,
    b"Asciiv3-START": HEPMC3,
}


def detect_format(path: Path) -> str:
    """Return the format of `path`, from its contents and regardless of its name."""
    with open_event_file(path) as stream:
        prefix = stream.read(DETECTION_BYTES)
    for magic, file_format in FORMATS_BY_MAGIC.items():
        if prefix.startswith(magic):
            return file_format
    for marker, file_format in FORMATS_BY_MARKER.items():
        if marker in prefix:
            return file_format
    problem = "is not LHE, HepMC 2 or 3, Delphes ROOT or a feature file" if prefix else "is empty"
    raise InputError(f"{path}: {problem}. Pass an event file, uncompressed or gzipped.")


def summarise_file(path: Path, weight_name: str | None = None) -> FileSummary:
    """Summarise `path`, in any format. `weight_name` selects a HepMC file's nominal weight."""
    file_format = detect_format(path)
    if file_format == LHE:
        return summarise_lhe(path)
    if file_format == DELPHES:
        return summarise_delphes(path)
    if file_format == FEATURES:
        return _summarise_feature_file(path)
    return summarise_hepmc(path, file_format, weight_name)


def load_cached_summary(path: Path, weight_name: str | None) -> FileSummary:
    """Return `summarise_file(path, weight_name)`, from a cache unless the file has changed."""
    signature = get_file_signature(path)
    identity = [SUMMARY_VERSION, str(path), signature, path.stat().st_ctime_ns, weight_name]
    cache_path = get_home_directory() / "summaries" / f"{hash_json(identity)[:32]}.json"
    with suppress(OSError, json.JSONDecodeError):
        return FileSummary.from_dict(read_json(cache_path))
    summary = summarise_file(path, weight_name)
    if get_home_directory().is_dir():
        with suppress(OSError):
            write_json(cache_path, summary.to_dict())
    return summary


def inspect(path: str | Path, *, weight: str | None = None) -> dict[str, Any]:
    r"""Summarise an event file or a feature file, as ``hepmill inspect --json`` does.

    Parameters
    ----------
    path
        An LHE, HepMC 2 or 3, Delphes ROOT or feature file. The format is detected from the
        contents, and text formats may be gzipped.
    weight
        The name of a HepMC file's nominal weight, if it is not a standard one.

    Returns
    -------
    dict
        With these keys, among others:

        ``format``
            ``"lhe"``, ``"hepmc2"``, ``"hepmc3"``, ``"delphes"`` or ``"hepmill"``.
        ``events``, ``negative_weights``
            The number of all events, and of those with a negative weight.
        ``effective_events``
            (Σw)² / Σw².
        ``cross_section_pb``, ``cross_section_error_pb``
            In pb, or None if the file determines none.
        ``cross_section_from``
            The source of the cross section, or the reason why there is none.
        ``matching``, ``before_matching``
            The jet-matching scheme or None, and whether the cross section precedes matching.
        ``energy_gev``
            √s in GeV, or None.
        ``weight_names``, ``nominal_weight``
            The names of a HepMC file's weights, and of the one that is used.
        ``collections``
            A Delphes file's branches, or a feature file's columns.

    Raises
    ------
    InputError
        If the file is missing, truncated, corrupt or in another format.

    Examples
    --------
    >>> path = min(Path("studies/dihiggs-met/shipped").glob("*.lhe.gz"))
    >>> summary = inspect(path)
    >>> summary["format"], summary["energy_gev"], summary["negative_weights"]
    ('lhe', 14000.0, 0)
    """
    summary = summarise_file(Path(path), weight)
    has_cross_section = summary.cross_section_pb is not None
    weight_names = summary.weight_names
    return summary.to_dict() | {
        "cross_section_error_pb": summary.cross_section_error_pb if has_cross_section else None,
        "before_matching": bool(summary.matching),
        "effective_events": summary.weight_sums.effective_count,
        "nominal_weight": weight_names[summary.nominal_weight_index] if weight_names else None,
    }


def _summarise_feature_file(path: Path) -> FileSummary:
    from hepmill.formats.features import read_features, read_metadata  # h5py is slow to import

    columns = read_features(path, ["weight", "event_id"])
    metadata = read_metadata(path)
    weights = sum_weights_by_event(columns["event_id"], columns["weight"])
    sums = WeightSums.from_weights(weights)
    summary = FileSummary(
        FEATURES,
        event_count=len(weights),
        negative_weight_count=int((weights < 0).sum()),
        weight_sum=sums.weight_sum,
        weight_square_sum=sums.weight_square_sum,
        absolute_weight_sum=float(abs(weights).sum()),
        cross_section_source="it was converted without one",
        collections=metadata.column_names,
    )
    if metadata.units["weight"] == "fb":
        summary.cross_section_pb = sums.weight_sum / FB_PER_PB
        summary.cross_section_error_pb = sums.error / FB_PER_PB
        summary.cross_section_source = "the weights, after the cuts"
    return summary

"""Summarise a sample's external event files, and validate them against the study."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hepmill.config.sample_files import are_distinct_views, get_sample_config
from hepmill.config.samples import Sample
from hepmill.config.study import ResolvedStudy
from hepmill.contracts.simulation import FileCounts
from hepmill.errors import InputError
from hepmill.events.delphes import require_readable
from hepmill.formats.files import detect_format, load_cached_summary
from hepmill.formats.leading_events import ENERGY_TOLERANCE
from hepmill.formats.lhe import read_header
from hepmill.formats.root import open_delphes_tree
from hepmill.formats.sample import require_single_sample
from hepmill.formats.summary import DELPHES, LHE, FileSummary
from hepmill.generation.base import EventFile
from hepmill.simulate.matching import require_showerable
from hepmill.store.hashing import get_file_signature


def read_event_files(study: ResolvedStudy, sample: Sample) -> list[EventFile]:
    """Return the files of `sample`, or raise an InputError if one conflicts with `study`."""
    files = [_read_event_file(path, study, sample) for path in sample.files]
    require_single_sample({file.path: file.summary for file in files})
    path_by_process: dict[str, Path] = {}
    for file in files:
        if file.summary.format == LHE:
            header = read_header(file.path)
            require_showerable(header, file.path)
            if header.generated_processes:
                path_by_process.setdefault(" and ".join(header.generated_processes), file.path)
        elif sample.shower_card.lines:
            raise InputError(
                f"{file.path}: is showered already. Remove the `shower` and `veto_b_pairs_gev` of "
                f"{sample.name} in {study.path}."
            )
        _validate_energy(file, study)
        if sample.cross_section_fb is None and file.summary.cross_section_pb is None:
            raise InputError(
                f"{file.path}: does not determine its cross section: "
                f"{file.summary.cross_section_source}. "
                f"Give {sample.name} a `cross_section_fb` in {study.path}."
            )
    if sample.cross_section_fb is None:
        _require_single_process(path_by_process)
    return files


def _read_event_file(path: Path, study: ResolvedStudy, sample: Sample) -> EventFile:
    def summarise_file() -> EventFile:
        signature = get_file_signature(path)
        return EventFile(path, signature, load_cached_summary(path, sample.weight_name))

    if detect_format(path) != DELPHES:
        return summarise_file()
    with open_delphes_tree(path):  # the summary and the validation share the parsed tree
        file = summarise_file()
        if file.summary.event_count:
            require_readable(path, study.selection.with_direct_tagging())
    return file


def _validate_energy(file: EventFile, study: ResolvedStudy) -> None:
    expected_gev = study.settings.collider.energy_gev
    actual_gev = file.summary.energy_gev or expected_gev
    if not math.isclose(actual_gev, expected_gev, rel_tol=ENERGY_TOLERANCE):
        raise InputError(
            f"{file.path}: has collisions at {actual_gev:g} GeV, and {study.path} has "
            f"collider.energy_gev = {expected_gev:g}. Make them agree."
        )


def _require_single_process(path_by_process: Mapping[str, Path]) -> None:
    if len(path_by_process) > 1:
        first, second, *_ = path_by_process
        raise InputError(
            f"{path_by_process[second]}: has the process {second}, and {path_by_process[first]} "
            f"has {first}. A sample's files have their cross sections averaged, not added. Make "
            "each process a separate sample, or give their total as `cross_section_fb` or "
            "--cross-section-fb."
        )


def build_file_counts(summary: FileSummary) -> FileCounts:
    """Return the totals of the HepMC or Delphes file with `summary`."""
    return FileCounts(
        event_count=summary.event_count,
        started_shower_count=summary.event_count,
        stored_shower_count=summary.event_count,
        lost_shower_count=0,
        weight_sum=summary.weight_sum,
        weight_square_sum=summary.weight_square_sum,
    )


class _FileUse(NamedTuple):
    """A file, and the identity of the study section that names it. A scan's points share one."""

    path: Path
    section_id: int


def reject_duplicate_files(
    study: ResolvedStudy, files_by_sample: Mapping[str, Sequence[EventFile]]
) -> None:
    """Raise an InputError if two samples in `files_by_sample` have copies of the same events."""
    samples_by_content: dict[Hashable, dict[_FileUse, str]] = defaultdict(dict)
    for name, files in files_by_sample.items():
        section = get_sample_config(study.settings, name)
        for file in files:
            for content_key in _list_content_keys(file.summary):
                sample_by_use = samples_by_content[content_key]
                for use, other_name in sample_by_use.items():
                    other_section = get_sample_config(study.settings, other_name)
                    if use.path != file.path and not are_distinct_views(section, other_section):
                        raise InputError(
                            f"{file.path}, of the sample {name}: has the same events as "
                            f"{use.path}, of the sample {other_name}. Give each sample "
                            f"independent events in {study.path}."
                        )
                sample_by_use.setdefault(_FileUse(file.path, id(section)), name)


def _list_content_keys(summary: FileSummary) -> list[Hashable]:
    """Return the keys that copies share: the digest, and one that survives reformatting."""
    keys: list[Hashable] = [summary.digest] if summary.digest else []
    if summary.fingerprint:
        totals = summary.event_count, f"{summary.weight_sum:.5e}", summary.cross_section_pb
        keys.append((summary.fingerprint, totals))
    return keys

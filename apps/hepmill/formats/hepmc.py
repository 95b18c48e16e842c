"""HepMC 2 and 3 text files. A summary parses only each event's header lines."""

import hashlib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from hepmill.errors import InputError, suggest_name
from hepmill.formats.cross_section import compute_mean_weight_error
from hepmill.formats.leading_events import (
    FINAL_STATUS,
    LEADING_EVENT_COUNT,
    compute_collision_energy,
    compute_fingerprint,
    is_beam_particle,
)
from hepmill.formats.summary import (
    BLOCK_BYTES,
    HEPMC2,
    TRUNCATION_HINT,
    FileSummary,
    is_placeholder,
    open_event_file,
)

HEADER_LINE_PATTERN = re.compile(rb"\n((?:[ENWC] |A 0 GenCrossSection |HepMC::)[^\r\n]*)")
NOMINAL_WEIGHT_NAMES = ("", "0", "weight", "default", "nominal", "central")
# MadGraph's interface to Pythia appends the merging scale, and writes each weight once per scale.
MADGRAPH_NOMINAL_PATTERN = re.compile(r"Weight_MERGING=[\d.]+")
MAX_LINE_BYTES = 100_000_000
GEV_PER_MEV = 1e-3


def summarise_hepmc(path: Path, file_format: str, weight_name: str | None) -> FileSummary:
    """Summarise `path`, whose `file_format` is HEPMC2 or HEPMC3, with the weight `weight_name`."""
    parser = _HeaderParser(path, file_format, weight_name)
    summary = parser.parse_file()
    leading_events = _read_leading_events(path, file_format)
    summary.fingerprint = compute_fingerprint(
        [
            [weight, *sorted(event.final_px_gev)]
            for weight, event in zip(parser.leading_weights, leading_events, strict=False)
        ]
    )
    summary.energy_gev = compute_collision_energy(
        [event.beam_energies_gev for event in leading_events]
    )
    return summary


class _HeaderParser:
    """Accumulates the weights and the last cross section of a file's events in `summary`."""

    def __init__(self, path: Path, file_format: str, weight_name: str | None) -> None:
        self.path = path
        self.weight_name = weight_name
        self.summary = FileSummary(file_format)
        self.leading_weights: list[float] = []
        self._weight_tokens: list[str] | None = None  # of the current event; None before the first
        self._cross_section_tokens: list[str] = []
        self._is_in_listing = False

    def parse_file(self) -> FileSummary:
        """Read the file, and return its summary without the fingerprint and the energy."""
        try:
            for line in self._iterate_header_lines():
                self._parse_line(line)
            self._finish_event()
            self._set_cross_section()
        except ValueError, IndexError:
            raise _create_corruption_error(self.path, self.summary.event_count + 1) from None
        if self._is_in_listing:
            raise InputError(
                f"{self.path}: is truncated: it has no END_EVENT_LISTING. {TRUNCATION_HINT}"
            )
        return self.summary

    def _iterate_header_lines(self) -> Iterator[str]:
        """Yield the lines other than particles and vertices, and then set the summary's digest."""
        digest = hashlib.sha256()
        partial_line = b"\n"
        with open_event_file(self.path) as stream:
            while block := stream.read(BLOCK_BYTES):
                digest.update(block)
                complete_lines, _, remainder = (partial_line + block).rpartition(b"\n")
                partial_line = b"\n" + remainder
                if len(partial_line) > MAX_LINE_BYTES:
                    raise InputError(
                        f"{self.path}: has a line of over {MAX_LINE_BYTES // 10**6} MB. "
                        f"{TRUNCATION_HINT}"
                    )
                for line in HEADER_LINE_PATTERN.findall(complete_lines):
                    yield line.decode("latin-1")
        for line in HEADER_LINE_PATTERN.findall(partial_line):
            yield line.decode("latin-1")
        self.summary.digest = digest.hexdigest()

    def _parse_line(self, line: str) -> None:
        key, *tokens = line.split()
        if key == "E":
            self._finish_event()
            self._weight_tokens = []
            if self.summary.format == HEPMC2:  # the weights follow the random states
                random_state_count = int(tokens[10])
                self._weight_tokens = tokens[12 + random_state_count :]
        elif key == "N" and not self.summary.event_count:
            self.summary.weight_names = re.findall(r'"([^"]*)"', line)
        elif key == "W" and self._weight_tokens is None:
            self.summary.weight_names = line[2:].split("\\|") if "\\|" in line else tokens
        elif key == "W":
            self._weight_tokens = tokens
        elif key == "C":
            self._cross_section_tokens = tokens
        elif key == "A":
            self._cross_section_tokens = tokens[2:]
        elif key.endswith("_EVENT_LISTING"):
            starts_listing = "START" in key
            if starts_listing == self._is_in_listing:
                raise InputError(
                    f"{self.path}: is a concatenation that includes a truncated file. Pass the "
                    "complete files separately."
                )
            self._is_in_listing = starts_listing

    def _finish_event(self) -> None:
        if self._weight_tokens is None:
            return
        summary = self.summary
        if not summary.event_count:
            summary.nominal_weight_index = self._find_nominal_weight()
        tokens = self._weight_tokens
        weight = float(tokens[summary.nominal_weight_index]) if tokens else 1.0
        if not math.isfinite(weight):
            raise ValueError(f"the weight is {weight}")
        if summary.event_count < LEADING_EVENT_COUNT:
            self.leading_weights.append(weight)
        summary.add_weight(weight)

    def _find_nominal_weight(self) -> int:
        """Return the index of the nominal weight, which need not be the first."""
        names = self.summary.weight_names
        if self.weight_name is not None:
            if self.weight_name not in names:
                hint = suggest_name(self.weight_name, names)
                raise InputError(f"{self.path}: has no weight {self.weight_name!r}. {hint}")
            return names.index(self.weight_name)
        for index, name in enumerate(names):
            if name.lower() in NOMINAL_WEIGHT_NAMES:
                return index
        candidates = list(filter(MADGRAPH_NOMINAL_PATTERN.fullmatch, names))
        if len(candidates) == 1:
            return names.index(candidates[0])
        if len(names) > 1:
            raise InputError(
                f"{self.path}: none of its {len(names)} weights has a standard name for the "
                "nominal weight. Select one with the sample's `weight`, or --weight. "
                f"{suggest_name('nominal', candidates or names)}"
            )
        return 0

    def _set_cross_section(self) -> None:
        summary = self.summary
        tokens = self._cross_section_tokens
        # HepMC 3 has a value and an error for each weight, with two counts after the first pair.
        start = 2 * summary.nominal_weight_index + 2 if summary.nominal_weight_index else 0
        value_pb, error_pb = map(float, tokens[start : start + 2] or tokens[:2] or ["0", "0"])
        if is_placeholder(value_pb):
            summary.cross_section_source = "its events store none"
            return
        summary.cross_section_pb = value_pb
        summary.cross_section_error_pb = max(error_pb, _compute_sampling_error(value_pb, summary))
        summary.cross_section_source = "the last event, which has the generator's best estimate"


def _compute_sampling_error(value_pb: float, summary: FileSummary) -> float:
    """Return the error of `value_pb` if it is only the mean or sum of signed weights, else 0."""
    if summary.negative_weight_count:
        for divisor in (summary.event_count, 1):
            if math.isclose(summary.weight_sum / divisor, value_pb, rel_tol=1e-5):
                error = compute_mean_weight_error(summary, allows_negative_weights=True)
                return error * summary.event_count / divisor
    return 0.0


@dataclass
class _LeadingEvent:
    final_px_gev: list[float] = field(default_factory=list)
    beam_energies_gev: list[float] = field(default_factory=list)


def _read_leading_events(path: Path, file_format: str) -> list[_LeadingEvent]:
    events: list[_LeadingEvent] = []
    id_index = 2 if file_format == HEPMC2 else 3
    gev_per_unit = 1.0
    with open_event_file(path) as stream:
        for tokens in filter(None, map(bytes.split, stream)):
            if tokens[0] == b"E":
                if len(events) == LEADING_EVENT_COUNT:
                    break
                events.append(_LeadingEvent())
            elif tokens[0] == b"U":
                gev_per_unit = GEV_PER_MEV if b"MEV" in map(bytes.upper, tokens) else 1.0
            elif tokens[0] == b"P" and events:
                try:
                    pdg_id, px, _, _, energy, _, status = map(float, tokens[id_index:][:7])
                    is_beam = is_beam_particle(status, int(pdg_id))
                except ValueError, OverflowError:
                    raise _create_corruption_error(path, len(events)) from None
                if status == FINAL_STATUS:
                    events[-1].final_px_gev.append(gev_per_unit * px)
                elif is_beam:
                    events[-1].beam_energies_gev.append(gev_per_unit * energy)
    return events


def _create_corruption_error(path: Path, event_number: int) -> InputError:
    return InputError(f"{path}: event {event_number} is corrupt. {TRUNCATION_HINT}")

"""Les Houches event files. They are read as text, since many are not well-formed XML."""

import hashlib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from hepmill.errors import InputError
from hepmill.formats.cross_section import (
    DeclaredCrossSection,
    determine_cross_section,
    sum_processes,
)
from hepmill.formats.leading_events import (
    FINAL_STATUS,
    GLUON_ID,
    LEADING_EVENT_COUNT,
    compute_fingerprint,
)
from hepmill.formats.summary import (
    BLOCK_BYTES,
    LHE,
    TRUNCATION_HINT,
    FileSummary,
    open_event_file,
)
from hepmill.store.hashing import hash_json

EVENT_END = "</event>"
FILE_END = "</LesHouchesEvents>"
INIT_PATTERN = re.compile(r"^[ \t]*<init(?:\s[^>]*)?>(.*?)</init>", re.DOTALL | re.MULTILINE)
EVENT_START_PATTERN = re.compile(r"<event(?:\s[^>]*)?>")
CLUSTERING_SCALE_PATTERN = re.compile(r'pt_clust_(\d+)="\s*([^"]+)"')
PROCESS_CARD_PATTERN = re.compile(r"<MG5ProcCard>(.*?)</MG5ProcCard>", re.DOTALL)
PROCESS_COMMAND_PATTERN = re.compile(r"^[ \t]*(generate|add process)[ \t]+([^#\n]*)", re.MULTILINE)
SPECTRUM_PATTERN = re.compile(r"<slha>(.*?)</slha>", re.DOTALL | re.IGNORECASE)
POSITIVE_NUMBER_PATTERN = re.compile(r"\+?[0.]*[1-9]")

MAX_RECORD_BYTES = 100_000_000  # of the header, or of one event
# The standard's numbers of columns, in the lines of <init> and of <event>.
BEAM_COLUMN_COUNT = 10
PROCESS_COLUMN_COUNT = 4
EVENT_COLUMN_COUNT = 6
PARTICLE_COLUMN_COUNT = 13
FINGERPRINT_COLUMNS = (0, 6, 7, 8, 11)  # of a particle: its id, momentum and lifetime

MLM = "MLM"
MATCHING_BY_ICKKW = {"0": None, "1": MLM, "3": "FxFx", "4": "UNLOPS", "-1": "NNLL+NLO"}
DEFAULT_MAX_JET_FLAVOUR = 4
NLO_RUN_TAG = "hepmill_nlo"  # the `run_tag` in the header of the NLO events that hepmill generates


def parse_float(token: str) -> float:
    """Parse `token` as a number, which may have a Fortran exponent, as in `1.5D+02`."""
    return float(token.lower().replace("d", "e"))


@dataclass(frozen=True)
class LheHeader:
    """The part of an LHE file that precedes its events."""

    text: str  # everything before <init>
    beams: list[str]  # the tokens of the first line of <init>
    processes: list[list[str]]  # the tokens of each further line

    def get_setting(self, name: str) -> str | None:
        """Return the lower-case value of `name` in MadGraph's run card, if the header has it."""
        pattern = rf"^[ \t]*([^#!=\s]+)[ \t]*=[ \t]*{name}\b"
        match = re.search(pattern, self.text, re.IGNORECASE | re.MULTILINE)
        return match[1].strip("'\"").lower() if match else None

    @property
    def beam_energies_gev(self) -> tuple[float, float]:
        """The energies of the two beams (EBMUP)."""
        return parse_float(self.beams[2]), parse_float(self.beams[3])

    @property
    def generated_processes(self) -> list[str]:
        """The sorted processes of MadGraph's process card, without their numbers, if it has one."""
        card = PROCESS_CARD_PATTERN.search(self.text)
        if not card:
            return []
        processes: list[str] = []
        for command, process in PROCESS_COMMAND_PATTERN.findall(card[1].replace("\\\n", "")):
            if command == "generate":
                processes.clear()
            processes.append(" ".join(re.sub(r"@\s*\d+", "", process).lower().split()))
        return sorted(processes)

    @property
    def max_jet_flavour(self) -> int:
        """The run card's `maxjetflavor`, or MadGraph's default."""
        value = self.get_setting("maxjetflavor") or ""
        return int(value) if value.isdecimal() else DEFAULT_MAX_JET_FLAVOUR

    @property
    def matching(self) -> str | None:
        """The jet-matching or merging scheme that the events were generated for, if any."""
        if scheme := MATCHING_BY_ICKKW.get(self.get_setting("ickkw") or "0", "ickkw"):
            return scheme
        merging_scales = (self.get_setting(name) or "" for name in ("ktdurham", "ptlund"))
        if any(map(POSITIVE_NUMBER_PATTERN.match, merging_scales)):
            return "CKKW-L"
        return "CKKW" if "SHERPA" in self.text and re.search(r"CKKW\b", self.text) else None


class LheReader:
    """Reads the `header` from `stream` at once, and the events on demand. `path` is for errors."""

    def __init__(self, path: Path, stream: BinaryIO) -> None:
        self.path = path
        self.digest = hashlib.sha256()  # of the bytes read so far, without carriage returns
        self._stream = stream
        self._buffer = ""
        self.header = self._read_header()

    def iterate_events(self) -> Iterator[str]:
        """Yield each event's text, from its opening tag to the end of its closing one."""
        while True:
            *records, self._buffer = self._buffer.split(EVENT_END)
            for record in records:
                start = EVENT_START_PATTERN.search(record)
                if not start or "<event" in record[start.end() :] or "<init" in record:
                    raise InputError(
                        f"{self.path}: is a concatenation of several files, or has a truncated "
                        "event. Pass the complete files separately."
                    )
                if "<eventgroup" in record:
                    raise InputError(
                        f"{self.path}: has fixed-order events (<eventgroup>), which cannot be "
                        "showered. Generate events for a parton shower."
                    )
                yield record[start.start() :] + EVENT_END
            if not self._read_block():
                break
        if FILE_END not in self._buffer or EVENT_START_PATTERN.search(self._buffer):
            raise InputError(f"{self.path}: is truncated: it has no {FILE_END}. {TRUNCATION_HINT}")

    def _read_header(self) -> LheHeader:
        while not (init := INIT_PATTERN.search(self._buffer)):
            if not self._read_block():
                raise InputError(f"{self.path}: has no complete <init> block. {TRUNCATION_HINT}")
        try:
            header = _parse_header(self._buffer[: init.start()], init[1])
        except ValueError, IndexError:
            raise InputError(
                f"{self.path}: its <init> block does not follow the Les Houches standard. It must "
                f"have a line of {BEAM_COLUMN_COUNT} numbers, and one of {PROCESS_COLUMN_COUNT} "
                "for each process."
            ) from None
        self._buffer = self._buffer[init.end() :]
        return header

    def _read_block(self) -> bool:
        """Append a block to the buffer. Return False at the end of the stream."""
        if len(self._buffer) > MAX_RECORD_BYTES:
            raise InputError(
                f"{self.path}: has a header or event of over {MAX_RECORD_BYTES // 10**6} MB. "
                "Check that it is an LHE file."
            )
        block = self._stream.read(BLOCK_BYTES).replace(b"\r", b"")
        self.digest.update(block)
        self._buffer += block.decode("latin-1")
        return bool(block)


def _parse_header(text: str, init_block: str) -> LheHeader:
    beams, *rows = filter(None, map(str.split, init_block.splitlines()))
    process_count = int(beams[9])  # NPRUP
    processes = rows[:process_count]
    numbers = [parse_float(token) for row in (beams, *processes) for token in row]
    if len(numbers) != BEAM_COLUMN_COUNT + PROCESS_COLUMN_COUNT * process_count:
        raise ValueError(f"<init> has {len(numbers)} numbers for {process_count} processes")
    return LheHeader(text, beams, processes)


def read_header(path: Path) -> LheHeader:
    """Read the header of the LHE file `path`."""
    with open_event_file(path) as stream:
        return LheReader(path, stream).header


class LheEvent(NamedTuple):
    """The parts of an <event> block."""

    tokens: list[str]  # of its first line: NUP, IDPRUP, XWGTUP, SCALUP, AQEDUP and AQCDUP
    particle_lines: list[str]
    trailing_lines: list[str]


def split_event(text: str) -> LheEvent:
    """Split the `text` of an <event> block. Raise ValueError or IndexError if it is malformed."""
    first_line, *lines = text[text.index(">") + 1 : -len(EVENT_END)].strip().split("\n")
    tokens = first_line.split()
    particle_count = int(tokens[0])
    if (
        len(tokens) < EVENT_COLUMN_COUNT
        or not 1 <= particle_count <= len(lines)
        or len(lines[particle_count - 1].split()) < PARTICLE_COLUMN_COUNT
    ):
        raise ValueError(f"the event does not have {particle_count} complete particle lines")
    return LheEvent(tokens, lines[:particle_count], lines[particle_count:])


def _count_matched_jets(event: LheEvent, max_flavour: int, unmatched_scale_gev: float) -> int:
    """Count the light partons of the hard process with a scale below `unmatched_scale_gev`."""
    scales = dict(CLUSTERING_SCALE_PATTERN.findall("".join(event.trailing_lines)))
    jet_count = 0
    for index, line in enumerate(event.particle_lines, 1):
        pdg_id, status, mother = map(int, line.split()[:3])
        is_light = pdg_id == GLUON_ID or abs(pdg_id) <= max_flavour
        is_matched = parse_float(scales.get(str(index), "0")) < unmatched_scale_gev
        jet_count += is_light and is_matched and status == FINAL_STATUS and mother <= 2
    return jet_count


def _list_fingerprint_values(event: LheEvent) -> list[float]:
    rows = map(str.split, event.particle_lines)
    return [parse_float(row[column]) for row in rows for column in FINGERPRINT_COLUMNS]


def summarise_lhe(path: Path) -> FileSummary:
    """Summarise the LHE file `path` in one pass."""
    summary = FileSummary(LHE)
    leading_events: list[list[float]] = []
    has_unit_weights = True
    with open_event_file(path) as stream:
        reader = LheReader(path, stream)
        header = reader.header
        summary.matching = header.matching
        is_mlm = summary.matching == MLM
        # MadGraph gives a jet that is excluded from matching the collider energy as its scale.
        unmatched_scale_gev = 0.999 * sum(header.beam_energies_gev)
        max_flavour = header.max_jet_flavour if is_mlm else 0
        for text in reader.iterate_events():
            try:
                event = split_event(text)
                weight = parse_float(event.tokens[2])
                if summary.event_count < LEADING_EVENT_COUNT:
                    leading_events.append([weight, *_list_fingerprint_values(event)])
                if is_mlm:
                    jet_count = _count_matched_jets(event, max_flavour, unmatched_scale_gev)
                    summary.max_matched_jets = max(summary.max_matched_jets or 0, jet_count)
            except ValueError, IndexError:
                weight = math.nan
            if not math.isfinite(weight):
                raise InputError(
                    f"{path}: event {summary.event_count + 1} is corrupt. {TRUNCATION_HINT}"
                )
            summary.add_weight(weight)
            has_unit_weights = has_unit_weights and abs(weight) == 1
    summary.digest = reader.digest.hexdigest()
    summary.energy_gev = 2 * math.sqrt(abs(math.prod(header.beam_energies_gev)))
    if fingerprint := compute_fingerprint(leading_events):
        # A scan of lifetimes or decays may reuse one set of events under several spectra.
        spectrum = "".join(SPECTRUM_PATTERN.findall(header.text)).lower().split()
        summary.fingerprint = hash_json([fingerprint, spectrum])
    if summary.event_count:
        # Sherpa's weights are in pb only once they are divided by the trials.
        has_trials = "trials=" in text[: text.index(">")]
        declared = _read_declared_cross_section(
            header, are_weights_dimensionless=has_unit_weights or has_trials
        )
        cross_section = determine_cross_section(declared, summary)
        summary.cross_section_pb = cross_section.value_pb
        summary.cross_section_error_pb = cross_section.error_pb
        summary.cross_section_source = cross_section.source
    return summary


def _read_declared_cross_section(
    header: LheHeader, *, are_weights_dimensionless: bool
) -> DeclaredCrossSection:
    weight_strategy = parse_float(header.beams[8])  # IDWTUP
    # MadEvent writes IDWTUP = -4 at leading order too. Only an NLO run card has `parton_shower`.
    is_madevent = "<MGRunCard" in header.text and not header.get_setting("parton_shower")
    return DeclaredCrossSection(
        value_pb=sum_processes([parse_float(row[0]) for row in header.processes]),
        error_pb=math.hypot(*(parse_float(row[1]) for row in header.processes)),
        are_weights_in_pb=abs(weight_strategy) in (1, 4) and not are_weights_dimensionless,
        event_norm=header.get_setting("event_norm") or "average",
        event_count=header.get_setting("nevents"),
        allows_negative_weights=weight_strategy < 0 and not is_madevent,
    )

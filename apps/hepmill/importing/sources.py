"""The scripts and cards among the paths of an import, recognised by their contents."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from hepmill.config.cards.known_keys import load_known_keys
from hepmill.config.cards.ufo import MARKER_FILE, RESTRICTION_FILE
from hepmill.config.loading import MAX_TEXT_BYTES
from hepmill.errors import InputError
from hepmill.formats.summary import open_event_file


class Kind(StrEnum):
    """A kind of input file. The value names it in messages."""

    SCRIPT = "script"
    COMMANDS = "script without a process"
    BANNER = "banner"
    RUN = "run card"
    PARAMETER = "parameter card"
    PYTHIA = "Pythia 8 card"
    PYTHIA_6 = "Pythia 6 card"
    NLO_SHOWER = "NLO shower card"
    DELPHES = "Delphes card"
    MADSPIN = "MadSpin card"
    REWEIGHT = "reweight card"
    FORTRAN = "Fortran file"
    RESTRICTION = "restriction card"
    UNUSED = "card of another program"


# The cards that MadGraph reads from a process directory.
KINDS_BY_FILE_NAME = {
    "proc_card_mg5.dat": Kind.SCRIPT,
    "run_card.dat": Kind.RUN,
    "param_card.dat": Kind.PARAMETER,
    "pythia8_card.dat": Kind.PYTHIA,
    "pythia_card.dat": Kind.PYTHIA_6,
    "shower_card.dat": Kind.NLO_SHOWER,
    "delphes_card.dat": Kind.DELPHES,
    "madspin_card.dat": Kind.MADSPIN,
    "reweight_card.dat": Kind.REWEIGHT,
}
CARD_SUFFIXES = (".dat", ".txt", ".cmnd", ".cmd", ".tcl", ".mg5", ".slha", ".script")
TEMPLATE_NAME = re.compile(r"\..*|.*_default\.dat|delphes_card_(ATLAS|CMS)\.dat")
UNUSED_NAME = re.compile(
    r"(madanalysis5_|plot_card|pgs_card|delphes_trigger|grid_card|ident_card|replace_card|"
    r"rivet_card|FO_analyse|(me5|amcatnlo|mg5)_configuration|MadLoopParams|FKS_params).*"
)
BANNER_SECTION = re.compile(
    r"<(mg5proccard|mgruncard|slha|mgpythiacard|mgpythia8card|mgshowercard|mgdelphescard|madspin)>"
    r"\s*?\n(?:<!\[CDATA\[\s*?\n)?(.*?)(?:\]\]>\s*)?</\1>",
    re.IGNORECASE | re.DOTALL,
)
KINDS_BY_BANNER_TAG = {"mg5proccard": Kind.SCRIPT, "madspin": Kind.MADSPIN}
BANNER_MARKER = re.compile(r"^\s*<(LesHouchesEvents|MGVersion|MG5ProcCard)\b", re.I | re.M)
PROMPTED_LINE = re.compile(r"\s*(?:MG5_aMC)?>(.*)")
PROCESS_COMMAND = re.compile(r"(^|;)\s*(generate\s|add\s+process\s|import\s+command\s)", re.M)
# The first pattern that matches a line outside the comments decides.
KINDS_BY_PATTERN = {
    PROCESS_COMMAND.pattern: Kind.SCRIPT,
    r"^\s*(set\s+ExecutionPath|module\s+\w+\s+\w+\s*\{|source\s+\S+\.tcl)": Kind.DELPHES,
    r"^\s*(change\s+\w+\s|launch\s+--rwgt_name)": Kind.REWEIGHT,
    r"^\s*(launch|generate_events|multi_run)\b(?s:.*)^\s*decay\s": Kind.COMMANDS,
    r"^\s*decay\s+\S+\s*>": Kind.MADSPIN,
    r"^\s*block\s+\w+": Kind.PARAMETER,
    r"^\s*(launch|generate_events|multi_run|set\s|import\s+model\s)": Kind.COMMANDS,
    r"^\s*(b_stable|nsplit_jobs|ue_enabled)\s*=": Kind.NLO_SHOWER,
    r"^\s*MST[PJU]\(": Kind.PYTHIA_6,
    r"^\s*(-?\d+|[a-z]\w*)::?[a-z]": Kind.PYTHIA,
}


@dataclass(frozen=True)
class Source:
    """The `text` of a script or card, which starts at `first_line_number` of the file `path`."""

    text: str
    path: Path
    first_line_number: int = 1

    def format_location(self, line_number: int) -> str:
        """Return the file and line of `line_number`, which counts from 1 in `text`."""
        return f"{self.path}, line {self.first_line_number + line_number - 1}"


@dataclass
class Sources:
    """Everything that an import starts from. The `scripts` run in order, on top of the `cards`."""

    scripts: list[Source] = field(default_factory=list)
    cards: dict[Kind, Source] = field(default_factory=dict)
    fortran_paths: list[Path] = field(default_factory=list)
    model_paths: list[Path] = field(default_factory=list)
    process_directories: list[Path] = field(default_factory=list)


def read_source(path: Path) -> Source:
    """Read the script, card or banner at `path`, which may be gzipped. Events are skipped."""
    with open_event_file(path) as stream:
        text = stream.read(MAX_TEXT_BYTES + 1).decode("utf-8-sig", "replace")
    if BANNER_MARKER.search(text):
        text = re.split(r"^\s*<(?:init|event)[\s>]", text, maxsplit=1, flags=re.MULTILINE)[0]
    if "\0" in text or len(text) > MAX_TEXT_BYTES:
        raise InputError(
            f"{path}: is binary or over {MAX_TEXT_BYTES // 10**6} MB, so it is no script or card. "
            "Pass the archive of a model with --model-path."
        )
    text = re.sub("\r\n?", "\n", text)
    if re.search(r"^\s*MG5_aMC>", text, re.MULTILINE):  # a transcript of an interactive session
        matches = map(PROMPTED_LINE.fullmatch, text.split("\n"))
        text = "\n".join(match[1] if match else "" for match in matches)
    return Source(text, path)


def detect_kind(source: Source) -> Kind | None:
    """Return the kind of `source`, or None if it is not recognised."""
    name = source.path.name
    if BANNER_MARKER.search(source.text):
        return Kind.BANNER
    if source.path.suffix == ".f":
        return Kind.FORTRAN
    if RESTRICTION_FILE.fullmatch(name):
        return Kind.RESTRICTION
    if UNUSED_NAME.fullmatch(name):
        return Kind.UNUSED
    text = re.sub("[#!].*", "", source.text)
    for pattern, kind in KINDS_BY_PATTERN.items():
        if re.search(pattern, text, re.IGNORECASE | re.MULTILINE):
            return Kind.REWEIGHT if kind is Kind.COMMANDS and "reweight" in name else kind
    known_keys = load_known_keys()
    assigned_names = set(re.findall(r"=\s*(\w+)\s*$", text.lower(), re.MULTILINE))
    if assigned_names & {*known_keys["run_card"], *known_keys["nlo_run_card"]}:
        return Kind.RUN
    return None if text.strip() else KINDS_BY_FILE_NAME.get(name)


def split_banner(banner: Source, notes: list[str]) -> dict[Kind, Source]:
    """Return the cards in `banner`, and add what it omits to `notes`."""
    cards = {}
    for match in BANNER_SECTION.finditer(banner.text):
        card = Source(match[2], banner.path, banner.text.count("\n", 0, match.start(2)) + 1)
        if kind := KINDS_BY_BANNER_TAG.get(match[1].lower()) or detect_kind(card):
            cards[kind] = card
        elif re.sub("[#!].*", "", card.text).strip():
            raise InputError(f"{banner.path}: cannot read the card in <{match[1]}>. Correct it.")
    if not cards:
        raise InputError(
            f"{banner.path}: has none of MadGraph's cards. To analyse its events, name it in the "
            "`files` of a study."
        )
    if re.search("<weightgroup[^>]*mg_reweighting", banner.text):
        notes.append(f"{banner.path}: the weights of MadGraph's reweighting are not reproduced.")
    return cards


def collect_sources(paths: Iterable[Path], notes: list[str]) -> Sources:
    """Read `paths`, and add the cards that are not used to `notes`.

    A file that is named overrides a banner's card of its kind, and both override a directory's.
    """
    sources = Sources()
    named_cards: dict[Kind, Source] = {}
    banner_cards: dict[Kind, Source] = {}
    directories: list[Path] = []
    for path in dict.fromkeys(paths):
        if (path / f"{path.name}.f").exists():  # a bias module, which a run card names
            continue
        if path.is_dir():
            (sources.model_paths if (path / MARKER_FILE).exists() else directories).append(path)
            continue
        source = read_source(path)
        match kind := detect_kind(source):
            case None:
                raise InputError(
                    f"{path}: is not a MadGraph script, a banner, or a card of MadGraph, Pythia, "
                    "Delphes or MadSpin. Leave it out."
                )
            case Kind.BANNER:
                for card_kind, card in split_banner(source, notes).items():
                    _add_card(banner_cards, card_kind, card)
            case Kind.FORTRAN:
                sources.fortran_paths.append(path)
            case Kind.RESTRICTION:
                notes.append(f"{path}: applies only if `import model` selects this restriction.")
            case Kind.UNUSED:
                notes.append(f"{path}: is not used, since hepmill does not run its program.")
            case Kind.COMMANDS:
                sources.scripts.append(source)
            case _:
                _add_card(named_cards, kind, source)
    cards = banner_cards | named_cards
    known_kinds = [*cards, *([Kind.COMMANDS] if sources.scripts else [])]
    directory_cards: dict[Kind, Source] = {}
    for directory in directories:
        for kind, card in read_directory(directory, known_kinds, notes).items():
            if kind is Kind.COMMANDS:
                sources.scripts.insert(0, card)
            else:
                _add_card(directory_cards, kind, card)
        root = directory.resolve().parent if directory.resolve().name == "Cards" else directory
        if (root / "SubProcesses").is_dir():
            sources.process_directories.append(root)
    sources.cards = directory_cards | cards
    if process_script := sources.cards.pop(Kind.SCRIPT, None):
        sources.scripts.insert(0, process_script)
    return sources


def read_directory(
    directory: Path, known_kinds: Collection[Kind], notes: list[str]
) -> dict[Kind, Source]:
    """Return the cards in `directory` or its `Cards`, except `known_kinds`, and extend `notes`."""
    directory = next(filter(Path.is_dir, (directory / "Cards", directory / "cards", directory)))
    candidates: dict[Kind, list[Source]] = {}
    for path in sorted(directory.iterdir()):
        is_card = path.suffix in CARD_SUFFIXES and not TEMPLATE_NAME.fullmatch(path.name)
        if is_card and path.is_file() and path.stat().st_size <= MAX_TEXT_BYTES:
            try:
                source = read_source(path)
            except InputError:
                if path.name in KINDS_BY_FILE_NAME:
                    raise
                continue
            kind = KINDS_BY_FILE_NAME.get(path.name)
            if kind in (None, Kind.PYTHIA_6):  # users give that name to Pythia 8 cards too
                kind = detect_kind(source) or kind
            if kind:
                candidates.setdefault(kind, []).append(source)
    banners = candidates.pop(Kind.BANNER, [])
    for kind in (Kind.UNUSED, Kind.RESTRICTION):
        candidates.pop(kind, None)
    if not (candidates or banners):
        raise InputError(f"{directory}: has no MadGraph script or card. Check the path.")
    cards = {}
    if Kind.SCRIPT in known_kinds:  # commands belong to the process script beside them
        known_kinds = [*known_kinds, Kind.COMMANDS]
    for kind, sources in candidates.items():
        if kind not in known_kinds:
            cards[kind] = _choose_card(kind, sources, directory)
    if banners and Kind.SCRIPT not in (*cards, *known_kinds):
        cards = split_banner(_choose_card(Kind.BANNER, banners, directory), notes) | cards
    used_paths = {card.path for card in cards.values()}
    all_sources = (source for sources in (banners, *candidates.values()) for source in sources)
    if names := [source.path.name for source in all_sources if source.path not in used_paths]:
        notes.append(f"{directory}: not taken from this directory: {', '.join(names)}.")
    return cards


def _choose_card(kind: Kind, sources: list[Source], directory: Path) -> Source:
    """Return the only one of `sources`, or the one that has MadGraph's name for `kind`."""
    standard_sources = [source for source in sources if source.path.name in KINDS_BY_FILE_NAME]
    if len(standard_sources or sources) > 1:
        names = ", ".join(source.path.name for source in sources)
        raise InputError(f"{directory}: has more than one {kind}: {names}. Pass one of them too.")
    return (standard_sources or sources)[0]


def _add_card(cards: dict[Kind, Source], kind: Kind, card: Source) -> None:
    if cards.setdefault(kind, card).text != card.text:
        raise InputError(
            f"{cards[kind].path} and {card.path} both give a {kind}. Import one at a time."
        )

"""The cards and models of an imported study, with the files that they name."""

import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from hepmill.config.cards import ufo
from hepmill.config.cards.known_keys import load_known_keys
from hepmill.config.loading import MAX_TEXT_BYTES
from hepmill.errors import InputError
from hepmill.importing.launch import Line
from hepmill.importing.search import FileFinder, ModelMatch
from hepmill.importing.sources import Kind, Source, read_source
from hepmill.toolchain.detector import fetch_stock_cards

MODELS_DIRECTORY = "models"
MAX_INCLUDE_DEPTH = 20
FILE_NAMES = {
    Kind.RUN: "run_card.dat",
    Kind.PARAMETER: "param_card.dat",
    Kind.PYTHIA: "pythia8_card.dat",
    Kind.DELPHES: "delphes_card.tcl",
    Kind.MADSPIN: "madspin_card.dat",
}
# The group `include` marks a file that is a card of the same kind.
FILE_REFERENCES = {
    Kind.PYTHIA: re.compile(
        r"^[ \t]*(?:(?P<include>include)|slha:file)[ \t=]+(?P<name>[^\s!#]+)", re.I | re.M
    ),
    Kind.DELPHES: re.compile(
        r'^[ \t]*(?:(?P<include>source)|set[ \t]+\w+File)[ \t]+"?(?P<name>[^\s";#]+)', re.M
    ),
}
RUN_FILE_SETTINGS = ("custom_fcts", "bias_module")
BUILT_IN_BIAS_MODULES = ("none", "dummy", "ptj_bias")
RUN_FILE_LIST = re.compile(rf"^[^#!\n]*(?==\s*({'|'.join(RUN_FILE_SETTINGS)})\b)", re.I | re.M)
# In a banner, MadSpin's card starts with the events that it decayed.
MADSPIN_EVENT_IMPORT = re.compile(r"^(?=[ \t]*import[ \t]+(?!model\b))", re.MULTILINE)


class StudyFiles:
    """Writes into `directory` the files that `finder` locates, and remembers their origins."""

    def __init__(self, directory: Path, finder: FileFinder, notes: list[str]) -> None:
        self.directory = directory
        self.finder = finder
        self.source_paths: set[Path] = set()
        self._notes = notes
        self._locators: dict[str, Callable[[int], str]] = {}
        self._origins: dict[str, Path] = {}

    def add_model(self, model: ModelMatch) -> str:
        """Copy `model`, unless it is imported by name, and return the target of `import model`."""
        target = model.name
        if model.path:
            target = self._reserve_name(f"{MODELS_DIRECTORY}/{model.name}", model.path)
            if not (self.directory / target).exists():
                for name, text in ufo.read_model(model.path).files.items():
                    (self.directory / target / name).parent.mkdir(parents=True, exist_ok=True)
                    (self.directory / target / name).write_text(text, encoding="utf-8")
                if model.name in load_known_keys()["models"]:
                    self._notes.append(f"{model.path}: replaces MadGraph's model of that name.")
            file_name = f"restrict_{model.restriction or 'default'}.dat"
            path = self.finder.find_restriction(file_name)
            if path and path.parent != model.path:
                shutil.copyfile(path, self.directory / target / file_name)
                self._notes.append(f"{path}: is used as the restriction card of {model.name}.")
        return f"{target}-{model.restriction}" if model.restriction else target

    def add_card(self, kind: Kind, card: Source, name: str = "", depth: int = 0) -> str:
        """Write `card` of `kind` and the files that it names, and return the name of the copy.

        An included card has a preferred `name`, and is at `depth` below the main one.
        """
        if depth > MAX_INCLUDE_DEPTH:
            raise InputError(f"{card.path}: includes itself. Remove that line.")
        text = self.relocate_references(kind, card, depth)
        path = Path(name or FILE_NAMES[kind])
        copy_path = self.directory / path
        copy_count = 1
        while copy_path.exists() and copy_path.read_bytes() != text.encode():
            copy_count += 1
            copy_path = self.directory / path.with_stem(f"{path.stem}_{copy_count}")
        copy_path.write_bytes(text.encode())
        self.source_paths.add(card.path)
        self._locators[str(copy_path)] = card.format_location
        self._origins[copy_path.name] = card.path
        return copy_path.name

    def relocate_references(self, kind: Kind, card: Source, depth: int = 0) -> str:
        """Copy the files that `card` of `kind` names, and return its text with their new names."""
        if kind is Kind.RUN:
            return RUN_FILE_LIST.sub(lambda match: self.add_fortran(match[0], card.path), card.text)
        if kind is Kind.MADSPIN:
            return MADSPIN_EVENT_IMPORT.sub("#", card.text)
        if kind not in FILE_REFERENCES:
            return card.text

        def relocate_reference(match: re.Match[str]) -> str:
            name = match["name"]
            path = self.finder.find_file(name, card.path)
            if not path and kind is Kind.DELPHES and match["include"]:
                path = find_stock_card(name)
            if path and match["include"]:
                name = self.add_card(kind, read_source(path), path.name, depth + 1)
            elif path:
                name = self.add_data(path)
            return match[0].removesuffix(match["name"]) + name

        return FILE_REFERENCES[kind].sub(relocate_reference, card.text)

    def add_fortran(self, file_list: str, referrer: Path) -> str:
        """Copy the files or modules in `file_list` of `referrer`, and return it with new names."""

        def relocate_name(match: re.Match[str]) -> str:
            path = self.finder.find_file(match[0], referrer)
            if not path and match[0].lower() not in BUILT_IN_BIAS_MODULES:
                # A process directory keeps its bias modules there; other tails are tried too.
                name = match[0] if "/" in match[0] else f"Source/BIAS/{match[0]}"
                path = self.finder.find_directory(name, referrer)
            return self.add_data(path) if path else match[0]

        return re.sub(r"""[^\s,'"\[\]]+""", relocate_name, file_list)

    def register_lines(self, label: str, lines: Sequence[Line]) -> None:
        """Record that the text which errors call `label` consists of `lines`."""
        self._locators[label] = lambda number: lines[min(number, len(lines)) - 1].location

    def restore_locations(self, message: str) -> str:
        """Return the error `message` with the user's files and lines in place of the copies."""
        for label, locate in self._locators.items():
            pieces = re.split(rf"{re.escape(label)}, line (\d+)", message)
            pieces[1::2] = (locate(int(number)) for number in pieces[1::2])
            message = "".join(pieces)
        for name, origin in self._origins.items():
            message = message.replace(str(self.directory / name), str(origin))
        message = message.replace(f"{self.directory}/", "")
        return message.replace(str(self.directory), "the imported files")

    def add_data(self, path: Path) -> str:
        """Copy the file or directory `path` and return its new name, or its own if it is large."""
        if path.stat().st_size > MAX_TEXT_BYTES:
            return str(path.resolve())
        name = self._reserve_name(path.name, path)
        if path.is_dir():
            shutil.copytree(path, self.directory / name, dirs_exist_ok=True)
        else:
            shutil.copyfile(path, self.directory / name)
        self.source_paths.add(path)
        return name

    def _reserve_name(self, name: str, origin: Path) -> str:
        """Return `name` without spaces, and with a prefix if it belongs to another `origin`."""
        path = Path(re.sub(r"\s", "_", name))
        while self._origins.setdefault(str(path), origin).resolve() != origin.resolve():
            path = path.with_name(f"other_{path.name}")
        return str(path)


def find_stock_card(name: str) -> Path | None:
    """Return the card of Delphes that has the file name of the path `name`, or None."""
    candidates = fetch_stock_cards().rglob("*.tcl")
    return next((path for path in candidates if path.name == Path(name).name), None)

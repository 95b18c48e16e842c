"""Read a MadGraph process directory's final states and s-channel propagators."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from pathlib import Path

EXTERNAL_IDS_PATTERN = re.compile(r"\(IDUP\(I,\d+,(\d+)\),I=1,\d+\)/([^/]*)/")
VERTEX_PATTERN = re.compile(r"\((IFOREST|SPROP)\(I,(-\d+),(\d+)\),I=1,\d+\)/([^/]*)/")
# An NLO directory describes its Born diagrams, with one propagator id for all subprocesses.
BORN_IDS_PATTERN = re.compile(r"\(IDUP\(I,\d+\),I=1,\d+\)/([^/]*)/")
BORN_VERTEX_PATTERN = re.compile(r"(IFOREST|SPROP)\((?:IFR,)?(-\d+),(\d+)\)[^/\n]*/([^/]*)/")
INCOMING_COUNT = 2


def _read_fortran(path: Path) -> str:
    """Return the text of `path` without continuation marks and spaces."""
    return re.sub(r"\n {5}\S", "", path.read_text()).replace(" ", "").upper()


def _parse_integers(text: str) -> list[int]:
    return [int(token) for token in text.split(",")]


class ProcessDiagrams:
    """The final states and propagators of the diagrams in `process_directory`.

    All PDG ids are absolute, and a decay mode is the sorted tuple of its products' ids.
    `decay_modes` maps each s-channel propagator to its products at every depth of its decay tree.
    """

    def __init__(self, process_directory: Path) -> None:
        self.final_ids: set[int] = set()
        self.decay_modes: dict[int, set[tuple[int, ...]]] = defaultdict(set)
        self.symbols: set[str] = set()  # of the matrix elements, in lower case
        for directory in sorted(process_directory.glob("SubProcesses/P*/")):
            self._read_subprocesses(directory)

    def _read_subprocesses(self, directory: Path) -> None:
        children: dict[str, dict[int, list[int]]] = defaultdict(dict)
        propagators: dict[str, dict[int, list[int]]] = defaultdict(dict)
        is_nlo = (directory / "born_conf.inc").exists()
        if is_nlo:
            vertices = BORN_VERTEX_PATTERN.findall(_read_fortran(directory / "born_conf.inc"))
            born_ids = BORN_IDS_PATTERN.findall(_read_fortran(directory / "born_leshouche.inc"))
            rows = [("1", ids) for ids in born_ids]
        else:
            vertices = VERTEX_PATTERN.findall(_read_fortran(directory / "configs.inc"))
            rows = EXTERNAL_IDS_PATTERN.findall(_read_fortran(directory / "leshouche.inc"))
        for name, leg, diagram, values in vertices:
            table = children if name == "IFOREST" else propagators
            table[diagram][int(leg)] = _parse_integers(values)
        final_states = {
            (int(subprocess) - 1, tuple(map(abs, _parse_integers(ids)[INCOMING_COUNT:])))
            for subprocess, ids in rows
        }
        for index, final_ids in final_states:
            self.final_ids.update(final_ids)
            for diagram, legs in propagators.items():
                ids = {leg: abs(row[index]) for leg, row in legs.items() if row[index]}
                self._add_modes(final_ids, ids, children[diagram])
        # configs.inc omits diagrams with four-point vertices, whose widths still appear here.
        symbol_pattern = r"\b(mdl_\w+)" if is_nlo else r"\bfk_(\w+)"
        for path in directory.glob("matrix*.f"):
            self.symbols.update(re.findall(symbol_pattern, path.read_text().lower()))

    def _add_modes(
        self, final_ids: tuple[int, ...], ids: dict[int, int], children: dict[int, list[int]]
    ) -> None:
        states: dict[int, set[tuple[int, ...]]] = {
            leg: {(pdg_id,)} for leg, pdg_id in enumerate(final_ids, INCOMING_COUNT + 1)
        }
        for leg in sorted(ids, reverse=True):  # a leg's children precede it
            products = itertools.product(*(states.get(child, ()) for child in children[leg]))
            modes = {tuple(sorted(itertools.chain(*parts))) for parts in products}
            self.decay_modes[ids[leg]] |= modes
            states[leg] = modes | {(ids[leg],)}

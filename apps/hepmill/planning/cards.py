"""The Pythia and Delphes cards of a sample's tasks, and the data files that those cards name."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from hepmill.config.cards.card_files import FILE_NAME_PREFIX, CardFile
from hepmill.config.cards.pythia import ShowerCard
from hepmill.config.loading import add_error_context
from hepmill.config.selection import require_taggers, slim_detector_card
from hepmill.config.study import ResolvedStudy
from hepmill.contracts.simulation import DetectorRequirements
from hepmill.simulate.cards import (
    DELPHES_CARD,
    PYTHIA_CARD,
    build_program_cards,
    derive_detector_requirements,
)
from hepmill.store.hashing import get_file_signature, hash_file
from hepmill.store.task import ExternalFiles

FILE_DIGEST_LENGTH = 32


@dataclass(frozen=True)
class SimulationCards:
    """The `texts` of the cards, which name each of their data `files` by its digest."""

    texts: dict[str, str]
    files: ExternalFiles
    detector_requirements: DetectorRequirements


# Thousands of scan points share the results of the cached functions.
@functools.lru_cache(maxsize=8)
def build_simulation_cards(
    study: ResolvedStudy, sample_card: ShowerCard, overlap_cut: str | None, *, needs_shower: bool
) -> SimulationCards:
    """Return the cards of a sample of `study`, with its `sample_card` and `overlap_cut`.

    Without `needs_shower`, the data files of Pythia's card need not exist.
    """
    with add_error_context(study.path):
        require_taggers(study.selection, study.detector)
    detector = study.detector
    stored_leaves: Iterable[str] = ()
    if study.settings.fast_path.slim_detector:
        selection = study.selection.with_overlap_cut(overlap_cut)
        detector = slim_detector_card(selection, detector)
        stored_leaves = selection.stored_leaves
    texts = build_program_cards([*study.shower_card.lines, *sample_card.lines], detector)
    data_files = {DELPHES_CARD: list(detector.get_data_files(study.path.parent))}
    if needs_shower:
        data_files[PYTHIA_CARD] = [*study.shower_card.data_files, *sample_card.data_files]
    files = {}
    for card_name, card_files in data_files.items():
        for file in card_files:
            path = file.require_path().resolve()
            signature = get_file_signature(path)
            name = _get_content_name(path, tuple(signature))
            files[name] = str(path), signature
            texts[card_name] = _replace_path(texts[card_name], file, name)
    return SimulationCards(texts, files, derive_detector_requirements(detector, stored_leaves))


@functools.lru_cache(maxsize=8)
def build_selection_card(study: ResolvedStudy, overlap_cut: str | None) -> str:
    """Return the serialised selection of `study`, with a sample's `overlap_cut`."""
    return study.selection.with_overlap_cut(overlap_cut).card


@functools.lru_cache(maxsize=64)
def _get_content_name(path: Path, signature: tuple[int, ...]) -> str:
    """Return a file name from the digest of `path`. Its `signature` invalidates the cache."""
    suffix = path.suffix if re.fullmatch(r"\.\w+", path.suffix, re.ASCII) else ""
    return f"{FILE_NAME_PREFIX}{hash_file(path)[:FILE_DIGEST_LENGTH]}{suffix}"


def _replace_path(card_text: str, file: CardFile, name: str) -> str:
    return card_text.replace(f"{file.line}\n", f"{file.line_prefix}{name}\n", 1)

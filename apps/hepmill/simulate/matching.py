"""The Pythia settings that an LHE header implies: jet matching, and an NLO generator's shower."""

import re
from pathlib import Path

from hepmill.errors import InputError
from hepmill.formats.lhe import MLM, NLO_RUN_TAG, SPECTRUM_PATTERN, LheHeader, parse_float
from hepmill.formats.summary import TRUNCATION_HINT
from hepmill.simulate.particles import WIDTH_PATTERN, get_particle_settings

QCUT_TO_XQCUT_RATIO = 1.5  # as in MadGraph
# The shower starts at the event's scale, instead of the kinematic limit.
EVENT_SCALE_SETTINGS = ("TimeShower:pTmaxMatch = 1", "SpaceShower:pTmaxMatch = 1")
# The shower that MC@NLO's subtraction terms assume.
MC_AT_NLO_SETTINGS = (
    *EVENT_SCALE_SETTINGS,
    "TimeShower:MEcorrections = off",
    "SpaceShower:MEcorrections = off",
    "TimeShower:globalRecoil = on",
    "TimeShower:limitPTmaxGlobal = on",
    "TimeShower:nMaxGlobalRecoil = 1",
    "TimeShower:nMaxGlobalBranch = 1",
    "TimeShower:weightGluonToQuark = 1",
    "TimeShower:globalRecoilMode = 2",
)
# With these, the shower is that of MadGraph's MC@NLO interface with its default shower card, except
# that the underlying event, primordial kT and π0 decays stay on. The task keys of external files
# have the meaning of `MC_AT_NLO_SETTINGS` alone, so these apply only to generated events.
MADGRAPH_INTERFACE_SETTINGS = (
    *(
        f"{shower}:{setting}"
        for shower in ("TimeShower", "SpaceShower")
        for setting in (
            "pTmaxFudge = 1",
            "alphaSvalue = 0.118",
            "alphaSorder = 1",
            "alphaSuseCMW = off",
            "alphaEMorder = 0",
        )
    ),
    "TimeShower:dampenBeamRecoil = off",
    "TimeShower:nPartonsInBorn = -1",
    "TimeShower:MEcorrections = on",  # with the next two, only in resonance decays
    "TimeShower:MEextended = off",
    "TimeShower:MEafterFirst = off",
    "SpaceShower:rapidityOrder = off",
    "Beams:setProductionScalesFromLHEF = on",
    "Check:epTolErr = 0.001",
)
RESONANCE_IDS = ("6", "23", "24", "25")  # that interface sets their masses and widths
MASS_BLOCK_PATTERN = re.compile(r"^\s*block\s+mass\b.*\n((?:\s*[\d#].*\n)+)", re.I | re.M)
TUNE_PATTERN = re.compile(r"^(tune:.*)\n?", re.M)
MASS_ENTRY_PATTERN = re.compile(r"^\s*(\d+)\s+(\S+)", re.M)


def require_showerable(header: LheHeader, path: Path) -> None:
    """Raise an InputError if the file `path`, with `header`, needs another merging or shower."""
    if header.matching not in (None, MLM):
        raise InputError(
            f"{path}: was generated for {header.matching} merging, so an unmerged shower would "
            "double-count its jets. hepmill matches only by MLM: shower it elsewhere, and name the "
            "HepMC file."
        )
    shower_name = header.get_setting("parton_shower")
    if shower_name not in (None, "pythia8"):
        raise InputError(
            f"{path}: was generated for {shower_name}. Generate it with parton_shower = PYTHIA8."
        )


def build_pythia_settings(
    header: LheHeader, path: Path, card_text: str = "", max_matched_jets: int | None = None
) -> list[str]:
    """Return the settings for the file `path` with `header`, then `card_text`, which overrides.

    `max_matched_jets` is the sample's value, for a header that lacks the process's.
    """
    require_showerable(header, path)
    tune_lines = []
    if _is_generated_at_nlo(header):  # a later tune would reset settings that MC@NLO relies on
        tune_lines = TUNE_PATTERN.findall(card_text)
        card_text = TUNE_PATTERN.sub("", card_text)
    try:
        return [
            *tune_lines,
            *_get_nlo_settings(header),
            *_build_mlm_settings(header, max_matched_jets),
            *get_particle_settings(header, card_text),
        ]
    except ValueError as error:
        raise InputError(f"{path}: is corrupt ({error}). {TRUNCATION_HINT}") from None


def _is_generated_at_nlo(header: LheHeader) -> bool:
    return header.get_setting("run_tag") == NLO_RUN_TAG


def _get_nlo_settings(header: LheHeader) -> tuple[str, ...]:
    if _is_generated_at_nlo(header):
        return *MC_AT_NLO_SETTINGS, *MADGRAPH_INTERFACE_SETTINGS, *_build_resonance_settings(header)
    if header.get_setting("parton_shower"):
        return MC_AT_NLO_SETTINGS
    return EVENT_SCALE_SETTINGS if "POWHEG" in header.text else ()


def _build_resonance_settings(header: LheHeader) -> list[str]:
    """Return the masses and widths of `RESONANCE_IDS` in `header`; Pythia would ignore some."""
    spectrum = "".join(SPECTRUM_PATTERN.findall(header.text))
    entries = {
        "m0": MASS_ENTRY_PATTERN.findall("".join(MASS_BLOCK_PATTERN.findall(spectrum))),
        "mWidth": WIDTH_PATTERN.findall(spectrum),
    }
    return [
        f"{pdg_id}:{name} = {parse_float(value)!r}"
        for name, rows in entries.items()
        for pdg_id, value in rows
        if pdg_id in RESONANCE_IDS
    ]


def _build_mlm_settings(header: LheHeader, max_matched_jets: int | None) -> list[str]:
    if not header.matching:
        return []
    values = {
        "merge": "on",
        "scheme": 1,
        "setMad": "off",
        "coneRadius": 1,
        "etaJetMax": 1000,
        "qCut": QCUT_TO_XQCUT_RATIO * parse_float(header.get_setting("xqcut") or "0"),
        "nQmatch": header.max_jet_flavour,
        "nJetMax": int(header.get_setting("max_n_matched_jets") or max_matched_jets or 0),
    }
    settings = [f"JetMatching:{name} = {value}" for name, value in values.items()]
    return [*settings, "Beams:setProductionScalesFromLHEF = on"]

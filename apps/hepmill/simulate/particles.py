"""Pythia's settings for BSM particles: their stability, visibility and lifetimes."""

import re
from dataclasses import replace
from pathlib import Path

from hepmill.formats.lhe import LheHeader, parse_float

# The shower executable applies a line with this prefix after Pythia has read the spectrum.
DEFERRED_PREFIX = "! after init: "
MAX_STANDARD_ID = 25
UNASSIGNED_LEPTON_IDS = range(17, 21)  # no Standard Model particle has these
SUPERSYMMETRIC_IDS = range(1_000_001, 3_000_000)  # Pythia derives their decays from the header
HBAR_C_GEV_MM = 1.973269804e-13
MAX_STABLE_WIDTH_GEV = 1e-17  # a decay length of 20 m
MIN_PROMPT_WIDTH_GEV = HBAR_C_GEV_MM / 1e-6  # a decay length of 1 nm, as in the shower executable
WIDTH_PATTERN = re.compile(r"^\s*decay\s+(\d+)\s+([-+.\deEdD]+)", re.I | re.M)
DECAY_TABLE_PATTERN = re.compile(r"^\s*decay\s+(\d+).*\n(?:\s*#.*\n)*\s*[\d.]", re.I | re.M)
QNUMBERS_PATTERN = re.compile(r"^\s*block\s+qnumbers\s+(\d+).*\n((?:\s*[\d#].*\n)+)", re.I | re.M)
# A decay channel, up to its `meMode` if that is 0.
COMPUTED_CHANNEL_PATTERN = re.compile(r"^(\d+:(?:one|add)channel = \S+ \S+) 0(?= )")
FIXED_RATIO_MODE = 100  # the `meMode` that Pythia gives the channels of an SLHA table
CHARGE_ENTRY = "1"  # of a QNUMBERS block
COLOUR_ENTRY = "3"


def read_spectrum(header: LheHeader, card_text: str, directory: Path) -> LheHeader:
    """Return `header`, with the SLHA file in `directory` that `card_text` names as its spectrum."""
    names = re.findall(r"^slha:file = (.*)", card_text, re.M)
    if not names or not (directory / names[-1]).is_file():
        return header
    spectrum = (directory / names[-1]).read_text(encoding="latin-1")
    text = re.sub(r"(?is)<slha>.*?</slha>", "", header.text)
    return replace(header, text=f"{text}\n{spectrum}\n")


def get_configured_ids(card_text: str, property_pattern: str = "") -> set[int]:
    """Return the PDG ids for which `card_text` sets a property that matches `property_pattern`."""
    return set(map(int, re.findall(rf"^(\d+):(?:{property_pattern})", card_text, re.M)))


def get_undecayed_ids(header: LheHeader, final_ids: list[int]) -> list[int]:
    """Return those of `final_ids` that are unstable BSM particles according to `header`."""
    widths_gev = _parse_bsm_widths(header)
    return [pdg_id for pdg_id in final_ids if widths_gev.get(pdg_id, 0) > MAX_STABLE_WIDTH_GEV]


def get_particle_settings(header: LheHeader, card_text: str) -> list[str]:
    """Return the particle settings that `header` implies, followed by the lines of `card_text`."""
    widths_gev = _parse_bsm_widths(header)
    quantum_numbers = _parse_quantum_numbers(header)
    table_ids = set(map(int, DECAY_TABLE_PATTERN.findall(header.text)))
    configured_ids = get_configured_ids(card_text)
    channel_ids = get_configured_ids(card_text, "onechannel|addchannel")
    deferred_lines = _build_stability_settings(
        quantum_numbers, widths_gev, table_ids | configured_ids, channel_ids
    )
    # Pythia would take the lifetime from a width that it computes itself, or leave it at 0.
    lifetime_ids = get_configured_ids(card_text, "mwidth|tau0|all|new")
    long_lived_widths_gev = {
        pdg_id: width_gev
        for pdg_id, width_gev in widths_gev.items()
        if 0 < width_gev < MIN_PROMPT_WIDTH_GEV and pdg_id not in lifetime_ids
    }
    for pdg_id, width_gev in long_lived_widths_gev.items():
        deferred_lines.append(f"{pdg_id}:tau0 = {HBAR_C_GEV_MM / width_gev!r}")
    lines = [DEFERRED_PREFIX + line for line in deferred_lines]
    if any(width_gev < MAX_STABLE_WIDTH_GEV for width_gev in long_lived_widths_gev.values()):
        lines.append("ResonanceWidths:minWidth = 1e-30")  # below it, a particle never decays
    if table_ids & configured_ids or channel_ids & widths_gev.keys():
        lines.append("SLHA:allowUserOverride = on")
    return lines + _defer_card_lines(card_text, set(quantum_numbers))


def _parse_bsm_widths(header: LheHeader) -> dict[int, float]:
    widths_gev = {
        int(pdg_id): parse_float(width) for pdg_id, width in WIDTH_PATTERN.findall(header.text)
    }
    return {
        pdg_id: width_gev
        for pdg_id, width_gev in widths_gev.items()
        if pdg_id > MAX_STANDARD_ID or pdg_id in UNASSIGNED_LEPTON_IDS
    }


def _parse_quantum_numbers(header: LheHeader) -> dict[int, dict[str, str]]:
    """Return the entries of each QNUMBERS block in `header`, by PDG id."""
    return {
        int(pdg_id): dict(re.findall(r"^\s*(\d)\s+(-?\d+)", rows, re.M))
        for pdg_id, rows in QNUMBERS_PATTERN.findall(header.text)
    }


def _build_stability_settings(
    quantum_numbers: dict[int, dict[str, str]],
    widths_gev: dict[int, float],
    decay_ids: set[int],
    channel_ids: set[int],
) -> list[str]:
    """Override Pythia's built-in data for many ids, and its default that a particle is visible.

    The header or the card specifies the decays of `decay_ids`. The card adds decay channels to
    `channel_ids`.
    """
    lines = []
    for pdg_id in sorted({*quantum_numbers, *widths_gev}):
        inherits_builtin_decays = (
            pdg_id in quantum_numbers
            and pdg_id not in decay_ids
            and pdg_id not in SUPERSYMMETRIC_IDS
        )
        if pdg_id in channel_ids:
            lines.append(f"{pdg_id}:mayDecay = on")
        elif widths_gev.get(pdg_id, 0) == 0 or inherits_builtin_decays:
            lines.append(f"{pdg_id}:mayDecay = off")
        entries = quantum_numbers.get(pdg_id, {})
        if entries.get(CHARGE_ENTRY) == "0" and entries.get(COLOUR_ENTRY) == "1":
            lines.append(f"{pdg_id}:isVisible = off")
            lines.append(f"{pdg_id}:chargeType = 0")
            lines.append(f"{pdg_id}:colType = 0")
    return lines


def _defer_card_lines(card_text: str, declared_ids: set[int]) -> list[str]:
    """Return the lines of `card_text`, deferring or repeating those that the header affects.

    Pythia rejects a line about one of `declared_ids` until it has read the header, or a `new` line.
    """
    deferred_ids = declared_ids - get_configured_ids(card_text, "new |all ")
    lines = []
    for line in card_text.splitlines():
        is_deferred = bool(get_configured_ids(line) & deferred_ids)
        if is_deferred:
            # With 0, Pythia would compute the partial width of a resonance that it has no formula
            # for, and find the channel closed.
            line = COMPUTED_CHANNEL_PATTERN.sub(rf"\1 {FIXED_RATIO_MODE}", line)
        else:
            lines.append(line)
        if is_deferred or get_configured_ids(line, "tau0 |maydecay "):
            lines.append(DEFERRED_PREFIX + line)
    return lines

"""The Pythia settings that the beams of an LHE file need, beyond Pythia's defaults."""

from dataclasses import dataclass

from hepmill.config.collider import ELECTRON_PDF_LABELS, BeamType
from hepmill.formats.lhe import LheHeader, parse_float

PHOTON_ID = 22
NEUTRINO_IDS = (12, 14, 16)
MIN_HADRON_ID = 100
LEPTON_TYPES = (BeamType.ELECTRON, BeamType.MUON)
# Pythia can rebuild the remnants of two leptons that both have one of these spectra.
REMNANT_PDF_LABELS = (*ELECTRON_PDF_LABELS, "iww")
# The remnants would be colourless and along the beam, so no detector misses them.
NO_REMNANT_SETTINGS = ("PartonLevel:Remnants = off", "PartonLevel:ISR = off", "Check:event = off")
# Pythia's `Photon:ProcessType`, by whether beams 1 and 2 enter the process unresolved.
PHOTON_PROCESS_TYPES = {(False, True): 2, (True, False): 3, (True, True): 4}


@dataclass(frozen=True)
class _Beam:
    """A beam of the particle `pdg_id` or its antiparticle, with its run card's `lpp` and PDF."""

    pdg_id: int
    lpp: int | None  # absolute; None without a run card
    pdf_label: str | None

    @property
    def is_hadron(self) -> bool:
        """Whether the beam particle is a hadron or a nucleus."""
        return self.pdg_id >= MIN_HADRON_ID


def build_beam_settings(header: LheHeader) -> list[str]:
    """Return the settings for the beams of `header`; none for two hadrons that break up."""
    first, second = beams = [_read_beam(header, index) for index in range(2)]
    has_hadron = first.is_hadron or second.is_hadron
    settings = []
    is_photon = [beam.pdg_id == PHOTON_ID for beam in beams]
    for index, (beam, side) in enumerate(zip(beams, "AB", strict=True)):
        if has_hadron and beam.lpp in LEPTON_TYPES:  # photoproduction
            settings.append(f"PDF:beam{side}2gamma = on")
            is_photon[index] = True
    if any(is_photon):
        is_point_like = (is_photon[0] or not has_hadron, is_photon[1] or not has_hadron)
        settings.append(f"Photon:ProcessType = {PHOTON_PROCESS_TYPES[is_point_like]}")
    # Bit 0 is beam 1. By default Pythia would break up a proton that emits an elastic photon.
    if intact_mask := sum(
        1 << index for index, beam in enumerate(beams) if beam.lpp == BeamType.ELASTIC_PHOTON
    ):
        settings += [f"BeamRemnants:unresolvedHadron = {intact_mask}", "PartonLevel:MPI = off"]
    if not (has_hadron or _can_build_remnants(first, second)):
        settings += NO_REMNANT_SETTINGS
    if first.pdg_id in NEUTRINO_IDS or second.pdg_id in NEUTRINO_IDS:
        settings.append("PDF:lepton = off")  # Pythia needs both leptons to be point-like
    return settings


def _read_beam(header: LheHeader, index: int) -> _Beam:
    lpp = header.get_setting(f"lpp{index + 1}")
    pdf_label = header.get_setting(f"pdlabel{index + 1}") or header.get_setting("pdlabel")
    return _Beam(
        pdg_id=abs(int(parse_float(header.beams[index]))),
        lpp=abs(int(parse_float(lpp))) if lpp else None,
        pdf_label=pdf_label and pdf_label.strip("'\""),
    )


def _can_build_remnants(first: _Beam, second: _Beam) -> bool:
    """Return whether Pythia can complete an event of the non-hadronic `first` and `second`."""
    beams = (first, second)
    if any(beam.lpp in LEPTON_TYPES for beam in beams):
        return all(
            beam.lpp in LEPTON_TYPES and beam.pdf_label in REMNANT_PDF_LABELS for beam in beams
        )
    return (first.pdg_id == PHOTON_ID) == (second.pdg_id == PHOTON_ID)

"""The beam particles that a MadGraph process and its run card imply, and their consistency."""

import re
from dataclasses import dataclass, replace

from hepmill.config.cards.madgraph import ProcessCard
from hepmill.config.collider import ELECTRON_PDF_LABELS, PDF_SETTINGS, PROTON_PDF_LABELS, BeamType
from hepmill.config.madgraph_input import MadGraphInput
from hepmill.errors import InputError

UNKNOWN_ID = 0  # stands for a particle that is not in `PDG_IDS`
ELECTRON_ID = 11
PHOTON_ID = 22
LEPTON_IDS = {11, -11, 13, -13}
PARTON_IDS = {21, *range(1, 6), *range(-5, 0)}
WEAK_BOSON_IDS = {23, 24, -24}
# For these, MadGraph's default beams are neutrinos, or leptons that radiate a weak boson.
WEAK_IDS = {*WEAK_BOSON_IDS, 12, -12, 14, -14, 16, -16}
PDG_IDS = {
    **{"e-": 11, "e+": -11, "mu-": 13, "mu+": -13, "g": 21, "a": 22, "z": 23, "w+": 24, "w-": -24},
    **{"d": 1, "u": 2, "s": 3, "c": 4, "b": 5, "ve": 12, "vm": 14, "vt": 16},
}
DEFAULT_LABELS = {
    "p": PARTON_IDS,
    "j": PARTON_IDS,
    "l+": {-11, -13},
    "l-": {11, 13},
    "vl": {12, 14, 16},
    "vl~": {-12, -14, -16},
}
INITIAL_STATE = re.compile(r"(?:generate|add process) (?:--\S+ )*([^>]*)>")
NO_GROUPING_COMMAND = re.compile(r"set group_subprocesses false\b", re.IGNORECASE)
POLARISATION_SUFFIX = re.compile(r"\{.*?\}")
MAX_POLARISATION_PERCENT = 100


@dataclass(frozen=True)
class _Beam:
    """The beam `number`, 1 or 2, which provides the incoming particles `pdg_ids`."""

    number: int
    pdg_ids: set[int]
    lpp: int | None  # None if MadGraph's default is not known here

    @property
    def type(self) -> BeamType | None:
        """The type of the beam or of its antiparticle."""
        return None if self.lpp is None else BeamType(abs(self.lpp))

    @property
    def has_leptons(self) -> bool:
        """Whether all incoming particles are electrons or muons."""
        return bool(self.pdg_ids) and self.pdg_ids <= LEPTON_IDS

    @property
    def is_dressed_electron(self) -> bool:
        """Whether it is an electron or positron beam with a spectrum for its own particle."""
        return self.type is BeamType.ELECTRON and self.pdg_ids in ({ELECTRON_ID}, {-ELECTRON_ID})


def resolve_beams(madgraph_input: MadGraphInput, key: str) -> MadGraphInput:
    """Return `madgraph_input` with consistent beam settings, or raise an InputError for each fault.

    `key` is the sample's section, for a setting that has its default value.
    """
    beams = _derive_beams(madgraph_input)
    settings = dict(madgraph_input.run_settings)
    problems = {f"lpp{beam.number}": _check_particles(beam) for beam in beams}
    problems |= {f"polbeam{beam.number}": _check_polarisation(beam, settings) for beam in beams}
    if not any(problems.values()):
        problems = _check_electron_spectrum(beams, settings)
    if not any(problems.values()):
        problems["pdlabel"] = _check_boson_flux(beams, settings, madgraph_input.process_card)
    locations = madgraph_input.run_setting_locations
    if messages := [
        f"{locations.get(name, key)}: {text}" for name, text in problems.items() if text
    ]:
        raise InputError("\n".join(messages))
    for beam in beams:
        # The sign labels the beam in the LHE file, and Pythia needs it to match the process.
        if beam.is_dressed_electron:
            sign = 1 if ELECTRON_ID in beam.pdg_ids else -1
            settings[f"lpp{beam.number}"] = str(sign * BeamType.ELECTRON)
    if all(beam.type is BeamType.FIXED_ENERGY for beam in beams):
        # MadGraph ignores the proton PDF that a complete run card still names.
        settings = {name: value for name, value in settings.items() if name not in PDF_SETTINGS}
    return replace(madgraph_input, run_settings=settings)


def find_beam_obstacle(madgraph_input: MadGraphInput) -> str | None:
    """Return why the fast generator cannot take the beams of `madgraph_input`, or None if it can.

    It takes those for which it was compared with MadGraph's own event generation.
    """
    beams = _derive_beams(madgraph_input)
    if all(beam.type is BeamType.PROTON for beam in beams):
        return None
    if all(beam.type is BeamType.FIXED_ENERGY and beam.has_leptons for beam in beams):
        return None
    if all(beam.is_dressed_electron for beam in beams):
        return None
    return "the beams are not two protons, antiprotons, electrons or muons"


def _derive_beams(madgraph_input: MadGraphInput) -> list[_Beam]:
    """Return the two beams, with the defaults of `RunCardLO.create_default_for_process`."""
    sides = _list_incoming_ids(madgraph_input.process_card)
    all_ids = sides[0] | sides[1]
    defaults: tuple[int | None, int | None] = (1, 1)
    if all_ids & WEAK_IDS:
        defaults = (None, None)
    elif all_ids & LEPTON_IDS and all_ids & {PHOTON_ID, *PARTON_IDS}:
        defaults = (0, 1) if sides[0] & LEPTON_IDS else (1, 0)
    elif all_ids & LEPTON_IDS:
        defaults = (0, 0)
    beams = []
    for number, (pdg_ids, default) in enumerate(zip(sides, defaults, strict=True), 1):
        text = madgraph_input.run_settings.get(f"lpp{number}")
        beams.append(_Beam(number, pdg_ids, int(text) if text else default))
    return beams


def _list_incoming_ids(card: ProcessCard) -> tuple[set[int], set[int]]:
    """Return the PDG ids of the first and of the second incoming particles in `card`."""
    labels = dict(DEFAULT_LABELS)
    sides: tuple[set[int], set[int]] = (set(), set())
    for command in (*card.preamble, *card.lines):
        text = command.lower() if isinstance(command, str) else ""
        if text.startswith("define "):
            members, _, excluded = text.replace("=", " ").replace("|", " ").partition("/")
            _, label, *names = members.split()
            labels[label] = _expand_names(names, labels) - _expand_names(excluded.split(), labels)
        elif match := INITIAL_STATE.match(text):
            names = POLARISATION_SUFFIX.sub("", match[1]).split()
            if len(names) == len(sides):
                for side, name in zip(sides, names, strict=True):
                    side |= _expand_names([name], labels)
    return sides


def _expand_names(names: list[str], labels: dict[str, set[int]]) -> set[int]:
    pdg_ids = set()
    for name in names:
        if name in labels:
            pdg_ids |= labels[name]
        elif re.fullmatch(r"-?[0-9]+", name):
            pdg_ids.add(int(name))
        else:
            sign = -1 if name.endswith("~") else 1
            pdg_ids.add(sign * PDG_IDS.get(name.removesuffix("~"), UNKNOWN_ID))
    return pdg_ids


def _check_particles(beam: _Beam) -> str | None:
    """Return the error message if `beam` cannot provide its incoming particles."""
    setting = f"lpp{beam.number} is {beam.lpp}"
    if beam.pdg_ids and beam.pdg_ids <= PARTON_IDS and beam.type not in (None, BeamType.PROTON):
        return (
            f"{setting}, but the process has quarks or gluons in beam {beam.number}. Set it to 1 "
            "for protons, or to -1 for antiprotons."
        )
    if not beam.has_leptons or beam.type is None or beam.is_dressed_electron:
        return None
    if len(beam.pdg_ids) > 1:
        return (
            f"beam {beam.number} has several leptons ({sorted(beam.pdg_ids)}), whose cross "
            "sections MadGraph would add. Name one in the process, as in `generate e+ e- > z h`."
        )
    if beam.type is BeamType.FIXED_ENERGY:
        return None
    if ELECTRON_ID in map(abs, beam.pdg_ids):
        return (
            f"{setting}, but the process has an electron or positron in beam {beam.number}. Set it "
            "to 0 for a fixed energy, or to ±3 for initial-state radiation."
        )
    return (
        f"{setting}, but the process has a muon in beam {beam.number}. MadGraph's spectra for "
        "initial-state radiation are for electrons, and give muons no cross section. Set it to 0."
    )


def _check_polarisation(beam: _Beam, settings: dict[str, str]) -> str | None:
    """Return the error message if `settings` give `beam` an impossible polarisation."""
    name = f"polbeam{beam.number}"
    percent = float(settings.get(name, 0))
    if abs(percent) > MAX_POLARISATION_PERCENT:
        return f"{name} is {percent:g}. Give it in percent, from -100 to 100."
    if percent and beam.type in (BeamType.PROTON, BeamType.ELASTIC_PHOTON):
        return f"{name} is {percent:g}, but MadGraph cannot polarise a proton beam. Set it to 0."
    return None


def _check_electron_spectrum(beams: list[_Beam], settings: dict[str, str]) -> dict[str, str | None]:
    """Return an error message by setting, unless `settings` and `beams` agree about radiation."""
    names = [name for name in PDF_SETTINGS if settings.get(name) in ELECTRON_PDF_LABELS]
    dressed_beams = [beam for beam in beams if beam.is_dressed_electron]
    if names and len(dressed_beams) < len(beams):
        return {
            names[0]: f"{names[0]} is {settings[names[0]]}, which applies only to an e+ e- process "
            "with lpp1 = ±3 and lpp2 = ±3. Set those, or remove it."
        }
    if dressed_beams and not names:
        name = f"lpp{dressed_beams[0].number}"
        return {
            name: f"{name} is {settings[name]}, so the electron needs a spectrum. Set pdlabel to "
            f"one of {', '.join(ELECTRON_PDF_LABELS)}, or set {name} to 0."
        }
    return {}


def _check_boson_flux(
    beams: list[_Beam], settings: dict[str, str], card: ProcessCard
) -> str | None:
    """Return the error message if `beams` use the flux `eva`, and `card` groups subprocesses."""
    commands = (command for command in (*card.preamble, *card.lines) if isinstance(command, str))
    if any(map(NO_GROUPING_COMMAND.match, commands)):
        return None
    for beam in beams:
        label = settings.get(f"pdlabel{beam.number}", settings.get("pdlabel"))
        is_lepton = beam.type in (BeamType.ELECTRON, BeamType.MUON)
        is_default_flux = beam.type is None and beam.pdg_ids & WEAK_BOSON_IDS
        # MadGraph replaces a proton's PDF for a lepton beam by `eva`.
        if is_default_flux or (is_lepton and label in (None, "eva", *PROTON_PDF_LABELS)):
            return (
                f"beam {beam.number} has the flux `eva`, with which MadGraph cannot group "
                "subprocesses. Add `set group_subprocesses False` before `generate`, or set "
                "pdlabel to iww for photons."
            )
    return None

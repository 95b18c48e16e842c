"""The cards and command line of the shower executable. Their text is hashed into task keys."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from hepmill.config.cards.delphes import DetectorCard
from hepmill.config.pilots import ShowerPlan
from hepmill.contracts.simulation import DetectorRequirements
from hepmill.toolchain.detector import SHOWER_EXECUTABLE

PYTHIA_CARD = "pythia.cmnd"
DELPHES_CARD = "delphes.tcl"
PLAN_CARD = "plan.txt"
NO_EVENT_FILE = "-"  # as `events_path`, makes Pythia generate the process of its card
MAX_SHOWERS_PER_EVENT = 5000
UNBOUNDED = 1e9
FLAVOUR_MODULE = "JetFlavorAssociation"
# Short logs, and no check of the record's mother-daughter links, which nothing here reads.
PYTHIA_DEFAULTS = (
    "Next:numberCount = 0",
    "Next:numberShowLHA = 0",
    "Next:numberShowInfo = 0",
    "Next:numberShowProcess = 0",
    "Next:numberShowEvent = 0",
    "Init:showChangedParticleData = off",
    "Check:history = off",
)


@dataclass(frozen=True, kw_only=True)
class ShowerCommand:
    """The arguments of the shower executable, in order. Paths are relative to the scratch."""

    events_path: str
    pythia_card_path: str = f"cards/{PYTHIA_CARD}"
    delphes_card_path: str = f"cards/{DELPHES_CARD}"
    plan_card_path: str = f"cards/{PLAN_CARD}"
    shower_seed: int
    detector_seed: int
    output_path: str
    features_path: str | None = None  # a pilot's output of early-shower features

    @classmethod
    def from_argv(cls, argv: Sequence[str]) -> Self:
        """Return the command that `to_argv` serialised as `argv`."""
        _, events, pythia, delphes, plan, shower_seed, detector_seed, output, *features = argv
        return cls(
            events_path=events,
            pythia_card_path=pythia,
            delphes_card_path=delphes,
            plan_card_path=plan,
            shower_seed=int(shower_seed),
            detector_seed=int(detector_seed),
            output_path=output,
            features_path=features[0] if features else None,
        )

    def to_argv(self) -> list[str]:
        """Return the executable's name, followed by the arguments."""
        values = (value for value in vars(self).values() if value is not None)
        return [SHOWER_EXECUTABLE, *map(str, values)]


def build_program_cards(shower_lines: Iterable[str], detector: DetectorCard) -> dict[str, str]:
    """Return Pythia's card, with `shower_lines` after the defaults, and the card of `detector`."""
    pythia_text = "\n".join((*PYTHIA_DEFAULTS, *shower_lines)) + "\n"
    return {PYTHIA_CARD: pythia_text, DELPHES_CARD: detector.text}


def derive_detector_requirements(
    detector: DetectorCard, stored_leaves: Iterable[str]
) -> DetectorRequirements:
    """Return the particles that `detector` reads, with `stored_leaves` (empty for all leaves)."""
    readers = [module for module in detector.modules if module.reads_generator_record]
    needs_full_record = any(module.kind != FLAVOUR_MODULE for module in readers)
    pt_min_gev = 0.0
    eta_max = UNBOUNDED
    if not needs_full_record:
        # That module drops all other partons itself, so they need not be copied for it.
        pt_limits_gev = (module.get_number("PartonPTMin", 0.0, 0.0) for module in readers)
        eta_limits = (module.get_number("PartonEtaMax", 2.5, UNBOUNDED) for module in readers)
        pt_min_gev = min(pt_limits_gev, default=UNBOUNDED)
        eta_max = max(eta_limits, default=0)
    return DetectorRequirements(
        needs_full_record=needs_full_record,
        parton_pt_min_gev=pt_min_gev,
        parton_eta_max=eta_max,
        radius_mm=_get_extent_mm(detector, "Radius", default_m=1.0),
        half_length_mm=_get_extent_mm(detector, "HalfLength", default_m=3.0),
        stored_leaves=tuple(sorted(stored_leaves)),
    )


def _get_extent_mm(detector: DetectorCard, parameter: str, default_m: float) -> float:
    """Return the largest `parameter` of the propagators; Delphes drops decay products beyond it."""
    extents_m = []
    for module in detector.modules:
        if module.kind == "ParticlePropagator":
            inner_m = module.get_number(parameter, default_m, UNBOUNDED)
            extents_m.append(module.get_number(f"{parameter}Max", inner_m, UNBOUNDED))
    return 1000 * max(extents_m, default=UNBOUNDED)


def format_plan_card(plan: ShowerPlan, requirements: DetectorRequirements) -> str:
    """Return `plan` and `requirements` as `scripts/shower/plan.h` reads them."""
    max_shower_count = MAX_SHOWERS_PER_EVENT if plan.repeats else 1
    rows: list[Sequence[object]] = [
        (plan.showers, max_shower_count, plan.floor, plan.offset),
        requirements.to_list(),
        (len(plan.trees),),
    ]
    rows += [(len(tree), *(value for node in tree for value in node)) for tree in plan.trees]
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def parse_detector_requirements(plan_card: str) -> DetectorRequirements:
    """Return the requirements in the text `plan_card`, which `format_plan_card` wrote."""
    return DetectorRequirements.model_validate(plan_card.splitlines()[1].split())

"""The tasks of MadGraph's own LO generation: one gridpack for a sample, run for each chunk."""

import functools
from dataclasses import replace

from hepmill.config.cards.madgraph import ProcessOrder
from hepmill.config.samples import Sample
from hepmill.config.scan import SIGNAL
from hepmill.config.study import ResolvedStudy
from hepmill.contracts.base import Parameters
from hepmill.contracts.madgraph import (
    COLLIER,
    GRIDPACK,
    GRIDRUN,
    OUTPUT,
    GridpackInputs,
    GridpackParameters,
    GridrunInputs,
    GridrunParameters,
    OutputInputs,
)
from hepmill.errors import InputError
from hepmill.generation.base import (
    PartonChunk,
)
from hepmill.generation.fast_lo.cards import build_process_cards, build_settings_cards
from hepmill.generation.fast_lo.limitations import find_limitation
from hepmill.generation.madgraph.bias import build_bias_cards
from hepmill.generation.madgraph.commands import (
    COLLIER_COMMANDS,
    GRIDPACK_COMMANDS,
    GRIDRUN_COMMANDS,
    OUTPUT_COMMANDS,
)
from hepmill.generation.process_base import ProcessGenerator
from hepmill.store.seeds import derive_seed
from hepmill.store.task import Task
from hepmill.toolchain.programs import Toolchain
from hepmill.toolchain.sources import parse_version

# The size of the run that gives the grids, and the cross section to about 0.5%.
INTEGRATION_EVENT_COUNT = 2000
MIN_MADGRAPH_VERSION = (3, 0)  # older gridpacks run only on Python 2
# The value that each setting must keep, and the reason.
UNSUPPORTED_SETTINGS = {
    "boost_event": ("false", "Pythia needs the events in the frame of the beams"),
    "ktdurham": ("-1", "hepmill merges by MLM (ickkw = 1), and not by CKKW-L"),
    "ptlund": ("-1", "hepmill merges by MLM (ickkw = 1), and not by CKKW-L"),
}


def can_run_gridpacks(toolchain: Toolchain) -> bool:
    """Return whether the MadGraph of `toolchain` is recent enough for `GridpackGenerator`."""
    return parse_version(toolchain.madgraph.version) >= MIN_MADGRAPH_VERSION


class GridpackGenerator(ProcessGenerator):
    """Generates a tree-level or loop-induced process with MadEvent's gridpack mode."""

    name = "madgraph"

    def __init__(self, study: ResolvedStudy, sample: Sample, toolchain: Toolchain) -> None:
        assert sample.madgraph_input
        if not can_run_gridpacks(toolchain):
            raise InputError(
                f"{study.path}: {sample.name} needs MadGraph's own event generation, which hepmill "
                f"cannot run with {toolchain.madgraph.title}. Use the default toolchain."
            )
        super().__init__(study, sample, toolchain)
        self._bias = build_bias_cards(sample.madgraph_input, study.directory)
        self._is_loop_induced = sample.madgraph_input.order is ProcessOrder.LOOP_INDUCED

    @staticmethod
    def accepts_sample(sample: Sample) -> bool:
        """Return whether `sample` is at LO, and requests this generator or is beyond `fast`."""
        madgraph_input = sample.madgraph_input
        if not madgraph_input or madgraph_input.order is ProcessOrder.NLO:
            return False
        if sample.generator_choice == "auto":
            return find_limitation(madgraph_input) is not None
        return sample.generator_choice == "madgraph"

    @staticmethod
    def validate_cards(sample: Sample) -> None:
        """Raise an InputError if `sample` changes one of `UNSUPPORTED_SETTINGS`."""
        madgraph_input = sample.madgraph_input
        assert madgraph_input
        for name, (required_value, reason) in UNSUPPORTED_SETTINGS.items():
            value = madgraph_input.run_settings.get(name, required_value)
            if value.lower().removesuffix(".0") != required_value:
                raise InputError(
                    f"{madgraph_input.run_setting_locations[name]}: {name} is {value}, but "
                    f"{reason}. Set {name} to {required_value}."
                )

    def _plan_chunk(self, event_count: int, seed: int, detail: str) -> PartonChunk:
        task = GRIDRUN.create_task(
            self._sample.name,
            GridrunParameters(event_count=event_count, seed=seed),
            GridrunInputs.link_tasks(gridpack=self._gridpack),
            detail=detail,
            cost_seconds=3 + event_count * (0.1 if self._is_loop_induced else 0.02),
            commands=GRIDRUN_COMMANDS,
        )
        return PartonChunk(task, event_count)

    def _plan_collier(self) -> Task | None:
        if not self._is_loop_induced:
            return None
        return COLLIER.create_task(
            self._sample.name,
            Parameters(),
            cost_seconds=100,
            commands=COLLIER_COMMANDS,
            versions=self._toolchain.generator_versions,
        )

    @functools.cached_property
    def _gridpack(self) -> Task:
        """The integration. It does not depend on the study's seed or scale, so they share it."""
        sources = OUTPUT.create_task(
            SIGNAL if self._sample.is_signal else self._sample.name,
            Parameters(),
            OutputInputs.link_tasks(collier=self._plan_collier()),
            cost_seconds=15,
            cards=build_process_cards(self._madgraph_input.process_card),
            commands=OUTPUT_COMMANDS,
            versions=self._toolchain.generator_versions,
        )
        run_settings = self._madgraph_input.run_settings | self._bias.run_settings
        settings_cards = build_settings_cards(
            replace(self._madgraph_input, run_settings=run_settings),
            self._study.settings.collider.beams,
            use_compiler_flags=False,
            is_base=False,
        )
        # MadGraph omits a model's data files from its copy of the model.
        model_cards = {name: text for name, text in sources.cards.items() if name.endswith(".dat")}
        return GRIDPACK.create_task(
            self._sample.name,
            GridpackParameters(
                event_count=INTEGRATION_EVENT_COUNT, seed=derive_seed(0, "", GRIDPACK.name)
            ),
            GridpackInputs.link_tasks(sources=sources),
            cost_seconds=300 if self._is_loop_induced else 100,
            cards=settings_cards | model_cards | self._bias.cards,
            commands=GRIDPACK_COMMANDS,
        )

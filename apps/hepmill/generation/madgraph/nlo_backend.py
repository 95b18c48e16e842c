"""The tasks of the NLO generator: compile and integrate once, then generate each chunk."""

import functools
from typing import NamedTuple

from hepmill.config.cards.madgraph import LOOP_SPECIFICATION, ProcessOrder, get_process_order
from hepmill.config.madgraph_input import MadGraphInput
from hepmill.config.samples import Sample
from hepmill.config.study import ResolvedStudy
from hepmill.contracts.base import Parameters
from hepmill.contracts.generation import IntegrationParameters
from hepmill.contracts.nlo import (
    NLO_COMPILE,
    NLO_GENERATE,
    NLO_REFINE,
    NLO_SURVEY,
    NLOGenerateParameters,
    NLOGridInputs,
    NLORefineParameters,
    NLOSurveyInputs,
)
from hepmill.errors import InputError
from hepmill.generation.base import (
    PartonChunk,
)
from hepmill.generation.madgraph.nlo_cards import (
    BUILD_COMMANDS,
    MINT_COMMANDS,
    SHOWER_NAME,
    build_compile_cards,
)
from hepmill.generation.process_base import ProcessGenerator
from hepmill.store.seeds import derive_seed
from hepmill.store.task import Task
from hepmill.toolchain.programs import Toolchain
from hepmill.toolchain.sources import parse_version

SHARD_COUNT = 8
# MadGraph's default depends on the number of events, so more events would change the grids. This
# is its value for 40,000 events.
DEFAULT_RELATIVE_ACCURACY = 0.005
MIN_MADGRAPH_VERSION = (3, 5)


class SupportedValues(NamedTuple):
    """The `values` of a run-card setting that hepmill supports, and the `reason` for no others."""

    values: tuple[str, ...]
    reason: str


SUPPORTED_VALUES = {
    "parton_shower": SupportedValues((SHOWER_NAME,), "hepmill showers with Pythia 8"),
    "ickkw": SupportedValues(("0",), "hepmill does not merge NLO samples by FxFx"),
    "mcatnlo_delta": SupportedValues(("False",), "hepmill's MadGraph is not linked to Pythia"),
    "pineappl": SupportedValues(("False",), "PineAPPL grids need a fixed-order run"),
}


class NLOGenerator(ProcessGenerator):
    """Generates MC@NLO events with MadGraph's executables, from grids that all chunks share."""

    name = "madgraph"

    def __init__(self, study: ResolvedStudy, sample: Sample, toolchain: Toolchain) -> None:
        if parse_version(toolchain.madgraph.version) < MIN_MADGRAPH_VERSION:
            raise InputError(
                f"{toolchain.path}: has {toolchain.madgraph.title}, but the NLO sample "
                f"{sample.name} needs version 3.5 or later. Use the default toolchain."
            )
        super().__init__(study, sample, toolchain)

    @staticmethod
    def accepts_sample(sample: Sample) -> bool:
        """Return whether `sample` has an NLO process."""
        return sample.madgraph_input is not None and sample.madgraph_input.order is ProcessOrder.NLO

    @staticmethod
    def validate_cards(sample: Sample) -> None:
        """Raise an InputError if MC@NLO cannot generate the processes or settings of `sample`."""
        madgraph_input = sample.madgraph_input
        assert madgraph_input
        for line, location in madgraph_input.process_card.process_locations.items():
            if problem := _find_process_problem(line):
                raise InputError(f"{location}: {problem}")
            if sample.generator_choice == "fast":
                raise InputError(
                    f"{location}: the process is NLO, which the fast generator does not support. "
                    'Remove `generator = "fast"`.'
                )
        _validate_run_settings(madgraph_input)
        _reject_jet_multiplicities(madgraph_input)

    def _plan_chunk(self, event_count: int, seed: int, detail: str) -> PartonChunk:
        task = NLO_GENERATE.create_task(
            self._sample.name,
            NLOGenerateParameters(event_count=event_count, seed=seed),
            self._chunk_inputs,
            detail=detail,
            cost_seconds=2 + event_count * 0.005,
            commands=MINT_COMMANDS,
        )
        return PartonChunk(task, event_count)

    @functools.cached_property
    def _chunk_inputs(self) -> dict[str, Task]:
        """The build and the grids. They do not depend on the study's seed, so seeds share them."""
        build = NLO_COMPILE.create_task(
            self._sample.name,
            Parameters(),
            cost_seconds=150,
            cards=build_compile_cards(self._madgraph_input, self._study.settings.collider.beams),
            commands=BUILD_COMMANDS,
            versions=self._toolchain.generator_versions,
        )
        surveys = [self._plan_survey(index, build) for index in range(SHARD_COUNT)]
        inputs = NLOGridInputs.link_tasks(build=build, grids=surveys)
        grids = [self._plan_refinement(index, inputs) for index in range(SHARD_COUNT)]
        return NLOGridInputs.link_tasks(build=build, grids=grids)

    def _plan_survey(self, shard_index: int, build: Task) -> Task:
        seed = derive_seed(0, "", NLO_SURVEY.name)
        return NLO_SURVEY.create_task(
            self._sample.name,
            IntegrationParameters(shard_index=shard_index, shard_count=SHARD_COUNT, seed=seed),
            NLOSurveyInputs.link_tasks(build=build),
            detail=f"{shard_index + 1}/{SHARD_COUNT}",
            cost_seconds=5,
            commands=MINT_COMMANDS,
        )

    def _plan_refinement(self, shard_index: int, inputs: dict[str, Task]) -> Task:
        parameters = NLORefineParameters(
            shard_index=shard_index,
            seed=derive_seed(0, "", NLO_REFINE.name),
            relative_accuracy=_get_relative_accuracy(self._madgraph_input),
        )
        return NLO_REFINE.create_task(
            self._sample.name,
            parameters,
            inputs,
            detail=f"{shard_index + 1}/{SHARD_COUNT}",
            cost_seconds=20,
            commands=MINT_COMMANDS,
        )


def _get_relative_accuracy(madgraph_input: MadGraphInput) -> float:
    """Return the `req_acc` of `madgraph_input`. As in MadGraph, a negative one is the default."""
    accuracy = float(madgraph_input.run_settings.get("req_acc", -1))
    return DEFAULT_RELATIVE_ACCURACY if accuracy < 0 else accuracy


def _find_process_problem(line: str) -> str | None:
    """Return why MC@NLO cannot generate the process command `line`, with a remedy, or None."""
    specification = LOOP_SPECIFICATION.search(line)
    if not specification or get_process_order(line) is not ProcessOrder.NLO:
        return (
            "MadGraph cannot add a process of another order to an NLO process. Add `[QCD]`, or "
            "move the line to another sample."
        )
    if specification["mode"] == "virt":
        return "`[virt=...]` gives a matrix element, and no events. Write `[QCD]`."
    if specification["couplings"].split() not in (["QCD"], ["LOonly"]):
        return "MadGraph matches only QCD corrections to a parton shower. Write `[QCD]`."
    if "," in line:
        return (
            "MadGraph has no decay chains at NLO. Remove the decays, and put them in a "
            "`madspin_card` or in the sample's `shower`."
        )
    return None


def _validate_run_settings(madgraph_input: MadGraphInput) -> None:
    locations = madgraph_input.run_setting_locations
    for name, (values, reason) in SUPPORTED_VALUES.items():
        value = madgraph_input.run_settings.get(name, values[0])
        if value.lower() not in map(str.lower, values):
            raise InputError(
                f"{locations[name]}: {name} is {value}, but {reason}. Set {name} to "
                f"{' or '.join(values)}."
            )
    if not 0 < _get_relative_accuracy(madgraph_input) <= 1:
        raise InputError(
            f"{locations['req_acc']}: req_acc must be above 0 and at most 1, or -1 for the default."
        )


def _reject_jet_multiplicities(madgraph_input: MadGraphInput) -> None:
    """Raise an InputError if processes differ in their `j` labels; the build finds other cases."""
    locations = madgraph_input.process_card.process_locations
    jet_counts = {
        location: LOOP_SPECIFICATION.split(line)[0].rpartition(">")[2].split().count("j")
        for line, location in locations.items()
    }
    if len(set(jet_counts.values())) > 1:
        raise InputError(
            f"{max(jet_counts, key=jet_counts.__getitem__)}: has more jets than another process, "
            "and hepmill does not merge NLO samples by FxFx. Keep one jet multiplicity, or shower "
            "the events elsewhere and name the HepMC file."
        )

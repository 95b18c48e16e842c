"""The contracts of MadGraph's own leading-order generation, and of stages that edit LHE events."""

from dataclasses import dataclass
from typing import Any

from hepmill.contracts.base import Inputs, Parameters, Result, StageSpec
from hepmill.contracts.generation import PartonStatistics
from hepmill.store.artifact import Artifact


class CollierResult(Result):
    """The artifact has the loop reduction library `libcollier.a`, and its Fortran modules."""


@dataclass(frozen=True)
class OutputInputs(Inputs):
    """The library that a loop-induced process links."""

    collier: Artifact[CollierResult] | None = None


class OutputResult(Result):
    """The artifact has the uncompiled directory of the process in the task's cards."""


class GridpackParameters(Parameters):
    """An ordinary MadEvent run, which refines its grids for `event_count` events."""

    event_count: int
    seed: int


@dataclass(frozen=True)
class GridpackInputs(Inputs):
    """The process directory, which all points of a scan share."""

    sources: Artifact[OutputResult]


class GridpackResult(Result):
    """The integrals of a run. With a bias module, they include the bias."""

    cross_section_pb: float
    cross_section_error_pb: float
    absolute_cross_section_pb: float  # the integral of the absolute value
    max_matched_jets: int
    # For the pilots' cost model, as in `PartonStatistics`.
    points_per_event: float
    matrix_line_count: float


class GridrunParameters(Parameters):
    """One chunk of unweighted events."""

    event_count: int
    seed: int


@dataclass(frozen=True)
class GridrunInputs(Inputs):
    """The executables and their grids."""

    gridpack: Artifact[GridpackResult]


class DecayParameters(Parameters):
    """One MadSpin run, with the card and the model in the task's cards."""

    seed: int


class MadSpinResult(Result):
    """The artifact has MadSpin's executables and maximum weights."""


@dataclass(frozen=True)
class DecayInputs(Inputs):
    """The events to decay, and the prepared MadSpin directory if the spin mode can reuse one."""

    events: Artifact[PartonStatistics]
    madspin: Artifact[MadSpinResult] | None = None


class EditParameters(Parameters):
    """The plug-in's `function_name` edits the LHE file `part_name`, or with None the only one."""

    function_name: str
    part_name: str | None
    seed: int


@dataclass(frozen=True)
class EditInputs(Inputs):
    """The events to edit."""

    events: Artifact[Any]


COLLIER = StageSpec(
    "collier",
    1,
    "hepmill.generation.madgraph.gridpack:build_collier",
    "generate",
    program="madgraph",
    is_setup=True,
    parameters_type=Parameters,
    inputs_type=Inputs,
    result_type=CollierResult,
)
OUTPUT = StageSpec(
    "output",
    1,
    "hepmill.generation.madgraph.gridpack:export_process",
    "generate",
    program="madgraph",
    is_setup=True,
    parameters_type=Parameters,
    inputs_type=OutputInputs,
    result_type=OutputResult,
)
GRIDPACK = StageSpec(
    "gridpack",
    1,
    "hepmill.generation.madgraph.gridpack:build_gridpack",
    "generate",
    program="madevent",
    is_setup=True,
    parameters_type=GridpackParameters,
    inputs_type=GridpackInputs,
    result_type=GridpackResult,
)
GRIDRUN = StageSpec(
    "gridrun",
    1,
    "hepmill.generation.madgraph.gridpack:run_gridpack",
    "generate",
    program="madevent",
    parameters_type=GridrunParameters,
    inputs_type=GridrunInputs,
    result_type=PartonStatistics,
)
MADSPIN = StageSpec(
    "madspin",
    1,
    "hepmill.generation.madgraph.madspin:prepare_madspin",
    "generate",
    program="madevent",
    is_setup=True,
    parameters_type=DecayParameters,
    inputs_type=DecayInputs,
    result_type=MadSpinResult,
)
DECAY = StageSpec(
    "decay",
    1,
    "hepmill.generation.madgraph.madspin:decay_chunk",
    "generate",
    program="madevent",
    parameters_type=DecayParameters,
    inputs_type=DecayInputs,
    result_type=PartonStatistics,
)
EDIT = StageSpec(
    "edit",
    1,
    "hepmill.generation.lhe_edits:edit_chunk",
    "generate",
    parameters_type=EditParameters,
    inputs_type=EditInputs,
    result_type=PartonStatistics,
)

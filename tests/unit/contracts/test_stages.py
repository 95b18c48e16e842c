import pkgutil
import typing

import pytest

from hepmill.contracts.base import get_context_types
from hepmill.contracts.stages import STAGES
from hepmill.phases import PHASES, STAGE_NAMES


@pytest.mark.parametrize("stage", STAGES, ids=lambda stage: stage.name)
def test_stage_function_signature_matches_contract(stage):
    function = pkgutil.resolve_name(stage.function)
    assert get_context_types(function) == (stage.parameters_type, stage.inputs_type)
    assert typing.get_type_hints(function)["return"] is stage.result_type


def test_stage_names_match_registry_in_phase_order():
    assert tuple(stage.name for stage in STAGES) == STAGE_NAMES
    phase_indices = [PHASES.index(stage.phase) for stage in STAGES]
    assert phase_indices == sorted(phase_indices)

"""Property tests of task keys, seeds and event weights."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepmill.physics.sampling import thin_weights
from hepmill.physics.weights import WeightSums
from hepmill.store.seeds import derive_seed
from hepmill.store.task import Stage, Task

STAGE = Stage("step", 1, "module:function", "generate")
NAMES = st.text(max_size=4)
JSON_VALUES = st.recursive(
    st.none() | st.integers() | NAMES,
    lambda element: st.lists(element, max_size=3) | st.dictionaries(NAMES, element, max_size=3),
    max_leaves=6,
)
PARAMETERS = st.dictionaries(NAMES, JSON_VALUES, max_size=4)
WEIGHTS = st.lists(st.floats(1e-6, 1e6), min_size=1, max_size=40).map(np.array)


def create_task(parameters):
    return Task(STAGE, "", parameters=parameters)


@given(PARAMETERS)
def test_task_key_ignores_parameter_order(parameters):
    shuffled = dict(random.Random(0).sample(list(parameters.items()), len(parameters)))
    assert create_task(shuffled).key == create_task(parameters).key


@given(PARAMETERS, PARAMETERS)
def test_task_key_identifies_parameters_and_inputs(first_parameters, second_parameters):
    tasks = [create_task(first_parameters), create_task(second_parameters)]
    dependent_tasks = [Task(STAGE, "", inputs={"source": task}) for task in tasks]
    expected_count = 1 if first_parameters == second_parameters else 2
    assert len({task.key for task in tasks}) == expected_count
    assert len({task.key for task in dependent_tasks}) == expected_count


@given(st.integers(0, 2**70), NAMES, NAMES)
def test_derive_seed_depends_on_all_arguments(study_seed, sample, stage):
    seeds = {
        derive_seed(study_seed, sample, stage),
        derive_seed(study_seed + 1, sample, stage),
        derive_seed(study_seed, sample + "a", stage),
        derive_seed(study_seed, sample, "a" + stage),
    }
    assert len(seeds) == 4


@given(WEIGHTS, st.sampled_from([1e-9, 1e9]))
def test_effective_events_invariant_under_scaling_and_splitting(weights, scale):
    effective_count = WeightSums.from_weights(weights).effective_count
    assert 1 - 1e-9 <= effective_count <= len(weights) + 1e-9
    assert WeightSums.from_weights(scale * weights).effective_count == pytest.approx(
        effective_count
    )
    event_ids = np.repeat(np.arange(len(weights)), 3)
    split_sums = WeightSums.from_rows(event_ids, np.repeat(weights / 3, 3))
    assert split_sums.effective_count == pytest.approx(effective_count)


@given(WEIGHTS, st.integers(1, 50), st.integers(0, 9))
def test_thin_weights_keeps_total_and_lowers_no_weight(weights, max_count, seed):
    indices, thinned_weights = thin_weights(weights, max_count, np.random.default_rng(seed))
    assert len(set(indices)) == min(max_count, len(weights))
    assert thinned_weights.sum() == pytest.approx(weights.sum())
    assert (thinned_weights >= weights[indices] * (1 - 1e-9)).all()

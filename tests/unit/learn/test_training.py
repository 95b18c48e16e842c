"""The Keras training loop. Keras is imported inside the tests, to keep collection fast."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hepmill.learn.backends.base import TrainingContext, TrainingProblem
from hepmill.learn.backends.registry import get_backend
from tests.helpers.training import create_parameters, draw_gaussian_examples, fit_classifier

PARAMETERS = create_parameters("dnn", layers=[8], learning_rate=0.05, patience=1)
VALIDATION = draw_gaussian_examples(9, 600)
PROBLEMS = [
    TrainingProblem(draw_gaussian_examples(seed, 3000 * seed), VALIDATION, seed)
    for seed in (1, 2, 3)
]


@pytest.fixture(scope="module")
def networks():
    results = get_backend("dnn").fit_many(PARAMETERS, PROBLEMS, TrainingContext())
    return [network for _, network in results]


def test_cpu_network_independent_of_batch(networks):
    network = fit_classifier(PARAMETERS, PROBLEMS[2])
    scores = network.score(VALIDATION.inputs)
    assert np.array_equal(scores, networks[2].score(VALIDATION.inputs))
    assert network.learning_curve == networks[2].learning_curve
    assert not np.allclose(scores, networks[1].score(VALIDATION.inputs), atol=0.01)


def test_stacked_members_match_single_networks(networks):
    from hepmill.learn.epochs import Member, train_members
    from hepmill.learn.training import draw_variables

    architecture = networks[0].architecture
    members = [
        Member(PARAMETERS, problem, network.scaler.standardise)
        for problem, network in zip(PROBLEMS, networks, strict=True)
    ]
    variables = [draw_variables(architecture.model, member.seed) for member in members]
    with ThreadPoolExecutor(2) as executor:
        results = list(train_members(architecture, members, variables, "cpu", executor))

    assert len(results) == 3
    assert len({member.learning_curve.steps[-1] for member in members}) > 1
    for result in results:
        expected = networks[result.member_index]
        assert members[result.member_index].learning_curve.steps == expected.learning_curve.steps
        rows = expected.scaler.standardise(VALIDATION.inputs)
        scores = architecture.score(result.best_variables, rows, "cpu")
        assert scores == pytest.approx(expected.score(VALIDATION.inputs), abs=1e-3)


def test_shared_architecture_saves_each_networks_weights(networks, tmp_path):
    from hepmill.learn.keras_runtime import keras

    for network in networks[:2]:
        network.save(tmp_path)
        model = keras.saving.load_model(tmp_path / "network.keras")
        assert all(type(layer).__module__.startswith("keras.") for layer in model.layers)
        logits = np.asarray(model(network.scaler.standardise(VALIDATION.inputs)))[:, 0]
        assert logits == pytest.approx(network.score(VALIDATION.inputs), abs=1e-5)


def test_network_scores_empty_input(networks):
    assert networks[0].score(VALIDATION.inputs[:0]).shape == (0,)

"""The `infer` stage, and the registry of analyses that it runs."""

from types import SimpleNamespace

import numpy as np
import pytest

from hepmill.contracts.inference import CROSS_VALIDATED, TEST_SPLIT, InferInputs, SignificanceRow
from hepmill.contracts.training import ScoreResult
from hepmill.formats.features import write_features
from hepmill.infer import registry
from hepmill.infer.estimate import SignificanceEstimate
from hepmill.infer.stage import UNTRAINED_NOTE, run_inference
from hepmill.physics.significance import compute_significance
from hepmill.store.filenames import FEATURES_FILE
from tests.helpers.inference import create_collect_result, create_parameters

EVENT_COUNT = 100


class InclusiveAnalysis:
    """S / √B of all selected events."""

    protocol = "inclusive"

    def __init__(self, context):
        self.context = context

    @staticmethod
    def is_requested(parameters):
        return True

    def compute_estimates(self):
        signal, background = np.bincount(self.context.dataset.sample_index, self.context.row_yields)
        z = signal / background**0.5
        return [
            SignificanceEstimate(SignificanceRow(protocol=self.protocol, systematic=value, z=z))
            for value in self.context.statistics.systematics
        ]


def create_source_artifact(directory, selected_fb):
    directory.mkdir()
    weight_fb = selected_fb / EVENT_COUNT
    with write_features(directory / FEATURES_FILE) as writer:
        writer.append_rows(
            {"weight": np.full(EVENT_COUNT, weight_fb), "event_id": np.arange(EVENT_COUNT)}
        )
    result = create_collect_result(
        selected_fb=selected_fb,
        error_fb=0,
        effective_events=EVENT_COUNT,
        generated_weight_fb=weight_fb,
    )
    return SimpleNamespace(directory=directory, result=result)


def test_run_inference_includes_registered_analysis(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "ANALYSES", [*registry.ANALYSES, InclusiveAnalysis])
    sources = [
        create_source_artifact(tmp_path / "s", 20),
        create_source_artifact(tmp_path / "b", 25),
    ]
    context = SimpleNamespace(
        parameters=create_parameters(fixed_cuts=[], classifier_names=[]),
        inputs=InferInputs(sources, scores=[]),
        output_directory=tmp_path,
    )
    result = run_inference(context)
    z = {row.protocol: row.z for row in result.rows}
    counting_z = float(compute_significance(20, 25))
    assert z == pytest.approx({CROSS_VALIDATED: counting_z, "inclusive": 4})
    assert len(result.by_luminosity.z) == 1


@pytest.mark.parametrize(
    ("is_fit", "protocols"), [(False, [CROSS_VALIDATED, TEST_SPLIT]), (True, [CROSS_VALIDATED])]
)
def test_run_inference_untrained_classifier_gives_empty_rows(is_fit, protocols):
    scores = SimpleNamespace(
        manifest={"key": "score", "cpu_seconds": 1},
        result=ScoreResult(is_trained=False, fold_results=[], training_cpu_seconds={"train": 2}),
    )
    parameters = create_parameters({"paper_protocol": True}, is_fit=is_fit)
    result = run_inference(SimpleNamespace(parameters=parameters, inputs=InferInputs([], [scores])))
    assert [row.protocol for row in result.rows] == protocols
    assert {(row.z, row.note) for row in result.rows} == {(None, UNTRAINED_NOTE)}
    assert result.learning_seconds == {"score": 1, "train": 2}

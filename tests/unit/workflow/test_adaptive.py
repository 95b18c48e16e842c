import math
from dataclasses import dataclass

import pytest

from hepmill.config.site import Site
from hepmill.contracts.inference import INFER
from hepmill.errors import InputError
from hepmill.workflow import adaptive
from hepmill.workflow.adaptive import AdaptiveOutcome, PlanExtension, create_strategy
from hepmill.workflow.loading import load_study
from hepmill.workflow.precision import PrecisionStrategy
from hepmill.workflow.run import Run
from tests.helpers.toy_files import write_study

SCAN_SAMPLES = """
[signal]
files = "signal.root"
cross_section_fb = "mass ** -2"
scan = ["mass"]
points = [[1], [10], [100]]
[backgrounds.top]
files = "top.root"
cross_section_fb = 10
"""


@dataclass(frozen=True)
class ReachStrategy:
    """Adds the next scan point for as long as the last one has a significance above `min_z`."""

    min_z: float
    budget_hours: float | None

    def select_initial_points(self, study):
        return study.point_names[:1]

    def list_required_tasks(self, study, plan):
        return list(plan.inference_tasks.values())

    def propose(self, results):
        *_, last_task = results.plan.inference_tasks.values()
        z = INFER.read_result(results.store.get_artifact(last_task.key)).rows[0].z
        if z < self.min_z:
            return PlanExtension()
        next_index = len(results.extensions) + 1
        return PlanExtension(point_names=[results.study.point_names[next_index]])

    def summarise_rounds(self, results):
        return AdaptiveOutcome([f"Added points: {len(results.extensions)}."])


def test_registered_strategy_adds_scan_points(tmp_path, monkeypatch):
    monkeypatch.setenv("HEPMILL_HOME", str(tmp_path / "home"))
    monkeypatch.setitem(adaptive.STRATEGIES, "reach", f"{__name__}:ReachStrategy")
    study = load_study(write_study(tmp_path, SCAN_SAMPLES))
    site = Site(scheduler="local", workers=1, address="127.0.0.1")
    run = Run(study, site, "infer", strategy=create_strategy(reach=1.0, precision=None))
    summary = run.execute(tmp_path / "out")
    run.require_success()
    assert list(summary.points) == ["1", "10"]
    assert list(summary.samples) == ["1", "10", "top"]
    assert {row.point for row in summary.significances} == {"1", "10"}
    assert summary.remarks[0] == "Added points: 1."


def test_create_strategy_without_option_returns_none():
    assert create_strategy(precision=None, budget_hours=None) is None


def test_create_strategy_passes_value_and_budget():
    assert create_strategy(precision=0.1, budget_hours=2) == PrecisionStrategy(0.1, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget_hours": 5}, r"budget_hours=5 .*requires precision \(--precision\)"),
        ({"precision": 0.1, "budget_hours": 0}, "budget_hours=0 .*positive"),
        ({"precision": 0.1, "budget_hours": math.nan}, "budget_hours=nan .*positive"),
        ({"precision": 0}, "precision=0 "),
        ({"precision": 10}, "precision=10 .*1000%"),
        ({"precision": 0.1, "reach": 2}, "precision and reach cannot be combined"),
    ],
)
def test_create_strategy_rejects_invalid_options(options, message):
    with pytest.raises(InputError, match=message):
        create_strategy(**options)

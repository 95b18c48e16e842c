import pytest

from hepmill.infer.uncertainty import SourceStatistics
from tests.helpers.coverage_toys import measure_coverage
from tests.helpers.inference import create_collect_result

TOY_COUNT = 60


def test_event_weight_converges_to_selected_weight():
    """Truth tagging makes a selected event 1,000 times lighter than a generated one."""
    results = [
        create_collect_result(
            selected_fb=0.001 * count, error_fb=0, effective_events=count, generated_weight_fb=1
        )
        for count in (0, 1, 1000)
    ]
    sources = SourceStatistics.from_results(results, [0, 1, 2], ["a", "b"])
    assert sources.event_weight_fb == pytest.approx([1, 0.001**0.5, 0.001], rel=0.01)


@pytest.mark.parametrize(
    ("distribution", "mean_count"),
    [("equal", 0.5), ("1% are 100 times heavier", 20), ("Pareto, index 1.5", 20)],
)
def test_z_error_covers_sparse_bin(distribution, mean_count):
    coverage = measure_coverage(distribution, mean_count, TOY_COUNT)
    assert coverage.one_sigma_from_squares < 0.5 < 0.68 < coverage.one_sigma
    assert coverage.two_sigma > 0.9


@pytest.mark.parametrize("distribution", ["equal", "100 times lighter in the bin"])
def test_z_error_of_populated_bin_is_small_and_unflagged(distribution):
    coverage = measure_coverage(distribution, 200, TOY_COUNT)
    assert coverage.one_sigma == pytest.approx(0.68, abs=0.12)
    assert coverage.flagged == 0
    assert coverage.median_error < 0.025

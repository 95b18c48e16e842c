"""A sample's cross sections and errors, from the results of its chunks."""

import numpy as np
import pytest

from hepmill.contracts.events import CollectParameters, SelectResult
from hepmill.errors import ProgramError
from hepmill.events.normalisation import compute_cross_section_fb, summarise_chunks


def create_parameters(file_cross_section_fb=None):
    return CollectParameters(
        cross_section_fb=None,
        file_cross_section_fb=file_cross_section_fb,
        cross_section_factor=1,
        cutflow_titles=["all", "cut"],
        region_cut_titles={},
        units={},
        provenance={},
    )


def create_chunk(selected_weight=0.0, **overrides):
    """Return a chunk of 100 events of 2 pb each, with any `overrides` of its fields."""
    fields = {
        "event_count": 100,
        "started_shower_count": 100,
        "stored_shower_count": 100,
        "lost_shower_count": 0,
        "weight_sum": 200,
        "weight_square_sum": 400,
        "cross_section_pb": 2,
        "cross_section_error_pb": 0.1,
        "cutflow": [200, selected_weight],
        "selected_weight_sum": selected_weight,
        "selected_weight_square_sum": 2 * selected_weight,
        "selected_times_generated_sum": 2 * selected_weight,
        "thinning_variance": 0,
    }
    return SelectResult(**fields | overrides)


def draw_matched_chunk(rng, event_count):
    """Return a chunk of weighted events of 2 pb: 40% are vetoed, and 30% are selected."""
    weights = rng.lognormal(-0.18, 0.6, event_count) * 2
    quantiles = rng.random(event_count)
    selected = weights * (quantiles < 0.3)
    return create_chunk(
        selected.sum(),
        event_count=event_count,
        started_shower_count=event_count,
        stored_shower_count=np.count_nonzero(quantiles < 0.6),
        cross_section_pb=weights.mean(),
        cross_section_error_pb=weights.std(ddof=1) / event_count**0.5,
        weight_sum=weights.sum(),
        weight_square_sum=weights @ weights,
        vetoed_weight=weights @ (quantiles >= 0.6),
        cutflow=[weights.sum(), selected.sum()],
        selected_weight_square_sum=selected @ selected,
        selected_times_generated_sum=selected @ selected,
    )


def summarise_generated(*chunks):
    return summarise_chunks(chunks, create_parameters())


def test_summary_counts_chunk_without_selected_events():
    assert summarise_generated(create_chunk(20)).selected_fb == pytest.approx(200)
    assert summarise_generated(create_chunk(20), create_chunk()).selected_fb == pytest.approx(100)


@pytest.mark.fault(12)
def test_summary_matching_veto_preserves_event_weights():
    chunk = create_chunk(20, vetoed_weight=50, lost_shower_count=1, lost_weight=2)
    summary = summarise_generated(chunk)
    assert summary.selected_fb == pytest.approx(200)
    assert summary.cross_section_fb == pytest.approx(1500)
    assert summary.failed_showers_fb == pytest.approx(20)


def test_summary_rejects_complete_matching_veto():
    with pytest.raises(ProgramError, match="vetoes every event"):
        summarise_generated(create_chunk(vetoed_weight=200))


@pytest.mark.parametrize("passing", [slice(20), slice(80, None)], ids=["passes", "fails"])
def test_selected_error_includes_large_weight_only_if_selected(passing):
    weights = np.r_[101.0, np.ones(99)]
    selected = np.zeros(100)
    selected[passing] = weights[passing]
    chunk = create_chunk(
        selected.sum(),
        weight_square_sum=weights @ weights,
        cross_section_error_pb=weights.std() / 10,
        selected_weight_square_sum=selected @ selected,
        selected_times_generated_sum=selected @ selected,
    )
    assert summarise_generated(chunk).selected_error_fb == pytest.approx(1000 * selected.std() / 10)


@pytest.mark.parametrize("cluster_size", [1, 25])
def test_selected_error_covers_clustered_events(cluster_size):
    rng = np.random.default_rng(0)
    summaries = []
    for _ in range(300):
        selected_counts = cluster_size * rng.binomial(25 // cluster_size, 0.2, 20)
        chunks = (
            create_chunk(2.0 * count, round_count=1, cross_section_error_pb=0)
            for count in selected_counts
        )
        summaries.append(summarise_generated(*chunks))
    standard_deviation = np.std([summary.selected_fb for summary in summaries])
    rms_error = np.sqrt(np.mean([summary.selected_error_fb**2 for summary in summaries]))
    assert standard_deviation / rms_error == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("file_cross_section_fb", [None, (2000, 0)], ids=["generated", "file"])
def test_matched_sample_pulls_are_standard_normal(file_cross_section_fb):
    rng = np.random.default_rng(0)
    parameters = create_parameters(file_cross_section_fb)
    toys = [[draw_matched_chunk(rng, count) for count in (400, 400, 50)] for _ in range(500)]
    summaries = [summarise_chunks(chunks, parameters) for chunks in toys]
    cross_section_pulls = [
        (summary.cross_section_fb - 1200) / summary.cross_section_error_fb for summary in summaries
    ]
    selected_pulls = [
        (summary.selected_fb - 600) / summary.selected_error_fb for summary in summaries
    ]
    for pulls in (cross_section_pulls, selected_pulls):
        assert (np.mean(pulls), np.std(pulls)) == pytest.approx((0, 1), abs=0.1)
    first = summaries[0]
    expected = (first.cross_section_fb, first.cross_section_error_fb)
    assert compute_cross_section_fb(toys[0], parameters) == expected

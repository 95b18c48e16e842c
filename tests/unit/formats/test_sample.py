"""The consistency and normalisation of a sample's files."""

import pytest

from hepmill.errors import InputError
from hepmill.formats.files import summarise_file
from hepmill.formats.sample import (
    average_cross_sections_fb,
    compute_weight_scale,
    require_single_sample,
)
from tests.helpers.toy_files import format_lhe, format_random_lhe, write_file


def summarise_texts(directory, *texts):
    """Write each of `texts` into `directory`, and return the summaries by path."""
    paths = [write_file(directory / f"{index}.lhe", text) for index, text in enumerate(texts)]
    return {path: summarise_file(path) for path in paths}


def test_average_cross_sections_weights_by_event_count(tmp_path):
    summaries = summarise_texts(tmp_path, format_lhe([2.5] * 30), format_lhe([0.27] * 10, 2.7))
    assert average_cross_sections_fb(list(summaries.values())).value == pytest.approx(2550)


def test_require_single_sample_rejects_different_cross_sections(tmp_path):
    summaries = summarise_texts(tmp_path, format_lhe([2.5] * 30), format_lhe([9] * 5, init_pb=9))
    with pytest.raises(InputError, match="not one process"):
        require_single_sample(summaries)


def test_require_single_sample_rejects_copy(tmp_path):
    summaries = summarise_texts(tmp_path, format_lhe([2.5] * 30), format_lhe([2.5] * 30))
    with pytest.raises(InputError, match="same events"):
        require_single_sample(summaries)


def test_weight_scale_equal_for_small_nlo_files(tmp_path):
    weights_by_file = [[2, 2, 2, 2], [2, 2, 2, -2], [2, -2, -2, -2]]
    texts = [
        format_random_lhe(weights, seed, init_pb=1.1)
        for seed, weights in enumerate(weights_by_file)
    ]
    summaries = summarise_texts(tmp_path, *texts)
    require_single_sample(summaries)
    assert set(map(compute_weight_scale, summaries.values())) == {0.5}


def test_require_single_sample_rejects_negative_total(tmp_path):
    summaries = summarise_texts(tmp_path, format_random_lhe([2, -2, -2, -2], init_pb=1.1))
    with pytest.raises(InputError, match="sum to -4"):
        require_single_sample(summaries)

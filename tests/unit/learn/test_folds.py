"""Fold assignment."""

import numpy as np
import pytest

from hepmill.learn.folds import assign_folds
from tests.helpers.toy_events import create_gaussian_dataset

DATASET = create_gaussian_dataset(0, 1)
FOLDS = assign_folds(DATASET, 5, 1)


def test_assign_folds_same_for_rows_of_one_event():
    assert (FOLDS[::2] == FOLDS[1::2]).all()


def test_assign_folds_balanced_in_each_sample():
    assert np.bincount(FOLDS + 5 * DATASET.sample_index) == pytest.approx([1200] * 10, rel=0.12)


def test_assign_folds_unchanged_by_added_events():
    larger_dataset = create_gaussian_dataset(0, 1, event_count=5000)
    assert (assign_folds(larger_dataset, 5, 1)[:6000] == FOLDS[:6000]).all()


def test_assign_folds_independent_between_seeds():
    assert (assign_folds(DATASET, 5, 2) == FOLDS).mean() == pytest.approx(0.2, abs=0.03)

"""Synthetic samples whose optimal classifier is known."""

import numpy as np

from hepmill.formats.dataset import join_samples


def create_gaussian_dataset(seed, shift, totals_fb=(30, 500), event_count=3000, rows_per_event=2):
    """Return a signal and backgrounds with `totals_fb`, and the unit Gaussian features x and y.

    Only the signal's x has the mean `shift`. Each of a sample's `event_count` events, drawn with
    `seed`, has `rows_per_event` identical rows.
    """
    rng = np.random.default_rng(seed)
    tables = [
        {
            "x": np.repeat(rng.normal(0 if index else shift, 1, event_count), rows_per_event),
            "y": np.repeat(rng.normal(0, 1, event_count), rows_per_event),
            "weight": np.full(
                event_count * rows_per_event, total_fb / event_count / rows_per_event
            ),
            "event_id": np.repeat(np.arange(event_count) * 7, rows_per_event),
        }
        for index, total_fb in enumerate(totals_fb)
    ]
    return join_samples(tables, ["x", "y"])

r"""Truth tagging: sets of tagged jets, drawn only from those that pass the cut on their number.

Jets are tagged independently, so a set :math:`T` has the probability
:math:`\prod_{j \in T} \epsilon_j \prod_{j \notin T} (1 - \epsilon_j)`.
"""

from typing import NamedTuple

import numpy as np


class TagSets(NamedTuple):
    """Distinct sets of tagged jets, in ascending order of their events.

    Parameters
    ----------
    event_index
        The event of each set, of shape ``(sets,)``.
    is_tagged
        Whether each jet is tagged, of shape ``(sets, jets)``.
    probability
        Each set's share of its event's probability to pass, of shape ``(sets,)``.
    """

    event_index: np.ndarray
    is_tagged: np.ndarray
    probability: np.ndarray


def compute_pass_probabilities(
    rates: np.ndarray, is_counted: np.ndarray, is_allowed: np.ndarray
) -> np.ndarray:
    r"""Compute the probability that an event's number of tags passes a cut.

    :math:`P_j(n)` is the probability of an allowed total, given :math:`n` counted tags among the
    first :math:`j` jets. With :math:`\epsilon_j = 0` for a jet that is not counted,

    .. math::

        P_j(n) = \epsilon_j P_{j+1}(n + 1) + (1 - \epsilon_j) P_{j+1}(n).

    Parameters
    ----------
    rates
        The tagging rates :math:`\epsilon_j`, of shape ``(events, jets)``, padded with 0.
    is_counted
        Whether a jet's tag counts towards the cut, of shape ``(events, jets)``.
    is_allowed
        Whether a total of :math:`n` tags passes, for :math:`n` from 0 to at least ``jets``.

    Returns
    -------
    numpy.ndarray
        :math:`P_j(n)`, of shape ``(jets + 1, events, jets + 2)``. The slice ``[0, :, 0]`` is each
        event's probability to pass.

    Examples
    --------
    At least one tag, among two jets:

    >>> rates, is_counted = np.array([[0.5, 0.5]]), np.ones((1, 2), dtype=bool)
    >>> compute_pass_probabilities(rates, is_counted, np.arange(3) >= 1)[0, :, 0]
    array([0.75])
    """
    event_count, jet_count = rates.shape
    probabilities = np.zeros((jet_count + 1, event_count, jet_count + 2))
    probabilities[jet_count, :, : jet_count + 1] = is_allowed[: jet_count + 1]
    for jet in reversed(range(jet_count)):
        rate = (rates[:, jet] * is_counted[:, jet])[:, None]
        after_jet = probabilities[jet + 1]
        probabilities[jet, :, :-1] = rate * after_jet[:, 1:] + (1 - rate) * after_jet[:, :-1]
    return probabilities


def draw_tag_sets(
    rates: np.ndarray,
    is_counted: np.ndarray,
    pass_probabilities: np.ndarray,
    draw_counts: np.ndarray,
    rng: np.random.Generator,
) -> TagSets:
    """Draw sets of tags that pass the cut, each in proportion to its probability.

    Parameters
    ----------
    rates
        The tagging rates, of shape ``(events, jets)``, padded with 0.
    is_counted
        Whether a jet's tag counts towards the cut, of shape ``(events, jets)``.
    pass_probabilities
        The result of :func:`compute_pass_probabilities` for the same jets.
    draw_counts
        The number of draws for each event, of shape ``(events,)``. It must be 0 for an event that
        cannot pass.
    rng
        The random number generator.

    Returns
    -------
    TagSets
        The distinct sets. An event's probability to pass is shared equally among its draws.

    Examples
    --------
    >>> rates, is_counted = np.array([[0.5, 0.5]]), np.ones((1, 2), dtype=bool)
    >>> probabilities = compute_pass_probabilities(rates, is_counted, np.arange(3) == 1)
    >>> rng = np.random.default_rng(0)
    >>> tag_sets = draw_tag_sets(rates, is_counted, probabilities, np.array([4]), rng)
    >>> tag_sets.is_tagged.astype(int).tolist(), tag_sets.probability.tolist()
    ([[1, 0], [0, 1]], [0.25, 0.25])
    """
    event = np.repeat(np.arange(len(draw_counts)), draw_counts)
    first_draws = np.cumsum(draw_counts) - draw_counts
    draw_index = np.arange(len(event)) - np.repeat(first_draws, draw_counts)
    # An event's draws take evenly spaced quantiles, which are decoded jet by jet. So a likely set
    # gets close to its expected share of the draws, and equal sets are adjacent.
    quantile = (draw_index + rng.random(len(draw_counts))[event]) / draw_counts[event]
    is_tagged = np.zeros((len(event), rates.shape[1]), dtype=bool)
    tag_count = np.zeros(len(event), dtype=int)
    with np.errstate(all="ignore"):
        for jet in range(rates.shape[1]):
            rate = rates[event, jet]
            is_jet_counted = is_counted[event, jet]
            with_tag = rate * pass_probabilities[jet + 1, event, tag_count + is_jet_counted]
            without_tag = (1 - rate) * pass_probabilities[jet + 1, event, tag_count]
            tag_probability = with_tag / (with_tag + without_tag)
            is_jet_tagged = (quantile < tag_probability) | (tag_probability == 1)
            is_tagged[:, jet] = is_jet_tagged
            quantile = np.where(
                is_jet_tagged,
                quantile / tag_probability,
                (quantile - tag_probability) / (1 - tag_probability),
            )
            tag_count += is_jet_tagged & is_jet_counted
    starts_new_set = np.ones(len(event), dtype=bool)
    starts_new_set[1:] = (event[1:] != event[:-1]) | (is_tagged[1:] != is_tagged[:-1]).any(axis=1)
    set_starts = np.flatnonzero(starts_new_set)
    draws_per_set = np.diff(set_starts, append=len(event))
    probability_per_draw = pass_probabilities[0, :, 0] / np.maximum(draw_counts, 1)
    return TagSets(
        event_index=event[set_starts],
        is_tagged=is_tagged[set_starts],
        probability=probability_per_draw[event[set_starts]] * draws_per_set,
    )

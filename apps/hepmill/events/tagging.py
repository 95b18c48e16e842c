"""Truth tagging: rows are weighted by the probability of their b tags, instead of rejected."""

from collections.abc import Mapping, Sequence

import numpy as np

from hepmill.config.cards.tag_formula import TAG_VARIABLES
from hepmill.config.expressions import Scope, parse_expression
from hepmill.config.selection import TagWeights
from hepmill.events.evaluation import RowScope
from hepmill.events.objects import TAG_BITS_FIELD, ObjectCollection
from hepmill.physics.sampling import sample_systematically
from hepmill.physics.tags import TagSets, compute_pass_probabilities, draw_tag_sets
from hepmill.physics.weights import WeightSums

# An entry of typical weight gets this many draws of its tags, and a light one a single draw.
TYPICAL_DRAW_COUNT = 6
MAX_DRAW_COUNT = 16
# Each further stratum adds a row for every entry. So with several strata, entries below this
# fraction of the typical weight are kept at random, which adds at most this fraction to the
# variance.
THINNING_WEIGHT_FRACTION = 0.02
DEFAULT_FLAVOUR = 0


def apply_truth_tagging(rows: RowScope, config: TagWeights, rng: np.random.Generator) -> RowScope:
    """Replace each of `rows` by weighted copies, with tags from `rng` that pass `config`'s cut."""
    objects = rows.selection.objects[config.objects]
    jets = rows.collections[objects.branch]
    max_jet_count = jets.counts.max(initial=0)
    # These arrays have the shape (rows, jets).
    is_jet = np.arange(max_jet_count) < jets.counts[:, None]
    rates = np.zeros(is_jet.shape)
    rates[is_jet] = _compute_tag_rates(jets, config.rates)
    is_counted = np.zeros(is_jet.shape, dtype=bool)
    is_counted[is_jet] = rows.compute_preselection_mask(config.objects)

    strata = _list_strata(max_jet_count, config.condition, rows.selection.tag_conditions)
    tag_sets = _merge_tag_sets(
        [
            _draw_stratum(rows.weight, rates, is_counted, is_allowed, rng, thin=len(strata) > 1)
            for is_allowed in strata
        ]
    )

    row_indices = tag_sets.event_index
    tagged_rows = rows.take_rows(row_indices, rows.weight[row_indices] * tag_sets.probability)
    tag_bits = tag_sets.is_tagged[is_jet[row_indices]].astype(np.int64) << objects.b_tag_bit
    tagged_rows.collections[objects.branch].fields[TAG_BITS_FIELD] = tag_bits
    return tagged_rows


def _compute_tag_rates(jets: ObjectCollection, formulas: Mapping[int, list[str]]) -> np.ndarray:
    """Sum the `formulas` of each jet's flavour. As in Delphes, flavour 0 is the default."""
    terms_by_flavour = {
        flavour: [parse_expression(term) for term in terms]
        for flavour, terms in sorted(formulas.items())
    }
    names = {name for terms in terms_by_flavour.values() for term in terms for name in term.names}
    scope = Scope({name: jets.get_field(name) for name in names.intersection(TAG_VARIABLES)})
    rates = np.zeros(jets.object_count)
    for flavour, terms in terms_by_flavour.items():
        applies = (jets.fields["flavour"] == flavour) | (flavour == DEFAULT_FLAVOUR)
        with np.errstate(invalid="ignore"):
            rates = np.where(applies, sum(term.evaluate(scope) for term in terms), rates)
    return np.clip(np.nan_to_num(rates), 0, 1)


def _list_strata(
    max_jet_count: int, condition: str, region_conditions: Sequence[str]
) -> list[np.ndarray]:
    """Partition the tag counts that pass `condition` by which `region_conditions` they pass.

    Each stratum is a mask over the counts up to `max_jet_count`. It gets separate draws, since a
    rare count would otherwise get almost none.
    """
    scope = Scope({"n_tags": np.arange(max_jet_count + 1)})
    is_allowed = parse_expression(condition).evaluate(scope)
    in_regions = [parse_expression(text).evaluate(scope) for text in region_conditions]
    _, labels = np.unique([is_allowed, *in_regions], axis=1, return_inverse=True)
    return [labels == label for label in np.unique(labels[is_allowed])] or [is_allowed]


def _draw_stratum(
    weight: np.ndarray,
    rates: np.ndarray,
    is_counted: np.ndarray,
    is_allowed: np.ndarray,
    rng: np.random.Generator,
    *,
    thin: bool,
) -> TagSets:
    """Draw sets with a tag count in `is_allowed`, in proportion to each row's passing `weight`."""
    pass_probabilities = compute_pass_probabilities(rates, is_counted, is_allowed)
    passing_weight = np.abs(weight) * pass_probabilities[0, :, 0]
    typical_weight = WeightSums.from_weights(passing_weight).effective_weight or 1
    requested_draws = np.ceil(TYPICAL_DRAW_COUNT * passing_weight / typical_weight)
    draw_counts = np.minimum(requested_draws, MAX_DRAW_COUNT).astype(int)
    if not thin:
        return draw_tag_sets(rates, is_counted, pass_probabilities, draw_counts, rng)
    keep_probability = np.minimum(passing_weight / (THINNING_WEIGHT_FRACTION * typical_weight), 1)
    draw_counts *= sample_systematically(keep_probability, rng)
    tag_sets = draw_tag_sets(rates, is_counted, pass_probabilities, draw_counts, rng)
    return tag_sets._replace(
        probability=tag_sets.probability / keep_probability[tag_sets.event_index]
    )


def _merge_tag_sets(strata: Sequence[TagSets]) -> TagSets:
    """Concatenate the sets of all `strata`, in ascending order of their events."""
    event_index = np.concatenate([tag_sets.event_index for tag_sets in strata])
    order = np.argsort(event_index, kind="stable")
    return TagSets(
        event_index=event_index[order],
        is_tagged=np.concatenate([tag_sets.is_tagged for tag_sets in strata])[order],
        probability=np.concatenate([tag_sets.probability for tag_sets in strata])[order],
    )

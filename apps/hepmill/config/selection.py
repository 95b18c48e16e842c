"""A study's event selection (objects, cuts and features), and what it needs from the detector."""

import ast
from typing import Self

from pydantic import Field

from hepmill.config import schema
from hepmill.config.cards.delphes import DetectorCard
from hepmill.config.expressions import Expression, parse_expression
from hepmill.config.loading import Section
from hepmill.config.plugin import PluginCard
from hepmill.config.plugin_files import WITH_CONTENTS, PluginFiles
from hepmill.errors import InputError

_MOMENTUM_LEAVES = {"pt": "PT", "eta": "Eta", "phi": "Phi"}
_TAG_LEAVES = {"b_tag_bits": "BTag", "tau_tag": "TauTag", "flavour": "Flavor"}
# The ROOT leaf of each field, by Delphes class. The branches with these names are always
# simulated, so that adding or removing a veto on them repeats no simulation.
LEAVES_BY_CLASS = {
    "Jet": _MOMENTUM_LEAVES | _TAG_LEAVES | {"mass": "Mass"},
    "Electron": _MOMENTUM_LEAVES | {"charge": "Charge"},
    "Muon": _MOMENTUM_LEAVES | {"charge": "Charge"},
    "Photon": _MOMENTUM_LEAVES,
    "MissingET": {"pt": "MET", "phi": "Phi"},
}
STORED_LEAVES = {
    "Number",
    "Weight",
    *(leaf for leaves in LEAVES_BY_CLASS.values() for leaf in leaves.values()),
}
# N-subjettiness is stored only for a study that reads it.
SUBSTRUCTURE_INDICES = {"tau1": 0, "tau2": 1, "tau3": 2}
SUBSTRUCTURE_LEAF = "Tau[5]"
LEPTON_FLAVOURS = {"Electron": 11, "Muon": 13}

RESERVED_COLUMNS = ("weight", "event_id")
REGION_COLUMN = "in_{}"
TAG_COUNT_VARIABLE = "n_tags"
ALWAYS_TRUE = "1 > 0"
# The titles of the cutflow steps that hepmill adds. They are in task keys and feature files.
GENERATED_TITLE = "generated"
OVERLAP_CUT_TITLE = "not in another sample"
REGION_TAGS_TITLE = "the tags of any region"
ANY_REGION_TITLE = "any region"


class TagWeights(Section):
    """The rule for truth tagging, which weights events by the probability of their b tags.

    Only events with an allowed number of tagged `objects` can pass the cut titled `cut`, so only
    such combinations of tags are sampled.
    """

    objects: str
    cut: str
    condition: str  # the term of the cut that reads only `count(objects)`, written with `n_tags`
    rates: dict[int, list[str]]  # the terms of the tagging efficiency, by jet flavour


class Selection(Section):
    """All that determines a sample's features. Tasks receive it as JSON.

    Task keys hash that JSON, so the names and the order of the fields are a stored format.
    """

    objects: dict[str, schema.ObjectConfig]
    classes: dict[str, str]  # the Delphes class of each branch
    definitions: dict[str, str]
    cuts: dict[str, str]
    regions: dict[str, dict[str, str]]
    features: dict[str, str]
    plugin: str  # the source code
    plugin_name: str
    tag_weights: TagWeights | None
    why_tags_are_drawn: str = ""  # the reason why direct tagging replaces truth tagging
    plugin_files: PluginFiles | None = Field(default=None, exclude_if=lambda files: files is None)

    @property
    def card(self) -> str:
        """The JSON, including the contents of `plugin_files`."""
        return self.model_dump_json(context=WITH_CONTENTS)

    @property
    def plugin_card(self) -> str:
        """The plug-in alone, as the argument of `Plugin.from_card`."""
        return PluginCard(source=self.plugin, name=self.plugin_name, files=self.plugin_files).text

    @property
    def expressions(self) -> list[Expression]:
        """All expressions of the definitions, cuts, features, regions and objects."""
        tables = (self.definitions, self.cuts, self.features, *self.regions.values())
        texts = [text for table in tables for text in table.values()]
        texts += [config.where for config in self.objects.values() if config.where]
        return [parse_expression(text) for text in texts]

    @property
    def stored_leaves(self) -> set[str]:
        """The ROOT leaves that the detector output must contain."""
        if any(map(self.reads_field, SUBSTRUCTURE_INDICES)):
            return STORED_LEAVES | {SUBSTRUCTURE_LEAF}
        return set(STORED_LEAVES)

    @property
    def cutflow_titles(self) -> list[str]:
        """The titles of the cutflow's steps, in order."""
        titles = [GENERATED_TITLE, *self.cuts]
        if self.regions:
            titles.append(ANY_REGION_TITLE)
        return titles

    @property
    def tag_conditions(self) -> list[str]:
        """The regions' conditions on the number of truth tags, as expressions of `n_tags`."""
        if not self.tag_weights:
            return []
        object_name = self.tag_weights.objects
        terms = self.find_region_count_terms(object_name)
        return [substitute_tag_count(term, object_name) for term in terms if term]

    def find_region_count_terms(self, object_name: str) -> list[str | None]:
        """Return, for each region, its first term that reads only `count(object_name)`, or None."""
        region_terms = []
        for cuts in self.regions.values():
            terms = (find_count_term(text, object_name) for text in cuts.values())
            region_terms.append(next(filter(None, terms), None))
        return region_terms

    def reads_field(self, field: str) -> bool:
        """Return whether an expression, an object definition or the plug-in may read `field`."""
        if any(field in item.names | item.attributes for item in self.expressions):
            return True
        selects_taus = any(config.tau_tagged is not None for config in self.objects.values())
        if field == "tau_tag" and selects_taus:
            return True
        if self.plugin_files is not None and self.plugin_files.contains_text(field):
            return True
        return field in self.plugin

    def with_overlap_cut(self, condition: str | None) -> Self:
        """Return the selection with a sample's `condition` as its overlap-removal step."""
        if not condition:
            return self
        return self.model_copy(update={"cuts": self.cuts | {OVERLAP_CUT_TITLE: condition}})

    def with_direct_tagging(self) -> Self:
        """Return a copy that uses the tags in the detector output instead of truth tagging."""
        return self.model_copy(update={"tag_weights": None})


def substitute_tag_count(text: str, object_name: str) -> str:
    """Replace `count(object_name)` in the normalised expression `text` with `n_tags`."""
    return text.replace(f"count({object_name})", TAG_COUNT_VARIABLE)


def find_count_term(text: str, object_name: str) -> str | None:
    """Return the cut `text`, or a term of its `and`, if that reads only `count(object_name)`."""
    tree = parse_expression(text).tree
    match tree:
        case ast.BoolOp(op=ast.And(), values=terms):
            pass
        case _:
            terms = [tree]
    for term in map(ast.unparse, terms):
        if parse_expression(substitute_tag_count(term, object_name)).names == {TAG_COUNT_VARIABLE}:
            return term
    return None


def slim_detector_card(selection: Selection, card: DetectorCard) -> DetectorCard:
    """Return `card` with only the branches and modules that `selection` can read."""
    branch_names = {*LEAVES_BY_CLASS, *selection.classes} & card.branches.keys()
    return card.with_branches(branch_names, keep_tau_tags=selection.reads_field("tau_tag"))


def require_taggers(selection: Selection, card: DetectorCard) -> None:
    """Require that `card` sets each tag that `selection` reads; Delphes would leave it at 0."""
    for name, config in selection.objects.items():
        bits = {"b_tagged": config.b_tag_bit, "tau_tagged": 0}
        for key, bit in bits.items():
            if getattr(config, key) is None:
                continue
            if not card.find_taggers(config.branch, bit, is_tau_tag=key == "tau_tagged"):
                raise InputError(
                    f"objects.{name}.{key}: no module of {card.path} sets bit {bit} of that tag "
                    f"for {config.branch}. Add one, or choose other jets or another bit."
                )

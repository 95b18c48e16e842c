"""Construction of a `Selection` from a study's keys, validated against its detector card."""

import graphlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from hepmill.config import schema
from hepmill.config.cards.delphes import DetectorCard
from hepmill.config.expressions import parse_expression
from hepmill.config.selection import (
    ALWAYS_TRUE,
    LEAVES_BY_CLASS,
    LEPTON_FLAVOURS,
    OVERLAP_CUT_TITLE,
    REGION_COLUMN,
    REGION_TAGS_TITLE,
    RESERVED_COLUMNS,
    Selection,
    TagWeights,
    find_count_term,
    substitute_tag_count,
)
from hepmill.errors import InputError, suggest_name

MIN_SET_OBJECTS = 2
MAX_DEFINITION_DEPTH = 50

# The values of `Selection.why_tags_are_drawn`. Rewording one changes task keys.
SEVERAL_TAGS_REASON = "the objects use more than one tag"
OVERLAP_REMOVAL_REASON = "some objects must be away from tagged or untagged jets"
UNKNOWN_RATES_REASON = (
    "that bit is not set by one BTagging module, with plain formulas, from the jets as they are "
    "stored"
)
NO_COUNT_CUT_REASON = "no cut fixes the number of tags, as `count(b) >= 2` would"


@dataclass(frozen=True)
class _CountCut:
    """The `condition` on an object count that the cutflow step `title` applies."""

    title: str
    condition: str


def build_selection(
    settings: schema.StudyConfig, plugin_source: str, detector: DetectorCard
) -> Selection:
    """Return the selection of `settings` with `plugin_source`, validated against `detector`."""
    branch_classes: dict[str, str] = {}
    for name, config in settings.objects.items():
        branch_classes |= _get_branch_classes(name, config, detector)
    object_features = _build_object_features(settings, branch_classes)
    _check_unique_names(settings, object_features)
    _check_units(settings)
    _check_dependencies(settings)
    selection = Selection(
        objects=settings.objects,
        classes=branch_classes,
        definitions=settings.definitions,
        cuts=_build_cuts(settings),
        regions=settings.regions,
        features=settings.features | object_features,
        plugin=plugin_source,
        plugin_name=Path(settings.plugin or "").name,
        tag_weights=None,
    )
    return _add_tag_weights(selection, detector) if settings.fast_path.tag_weights else selection


def _get_branch_classes(
    name: str, config: schema.ObjectConfig, detector: DetectorCard
) -> dict[str, str]:
    """Return the Delphes class of each branch of the object definition `name`."""
    readable_classes = {
        branch_name: branch.class_name
        for branch_name, branch in detector.branches.items()
        if branch.class_name in LEAVES_BY_CLASS
    }
    for branch_name in config.collection:
        if branch_name not in readable_classes:
            raise InputError(
                f"objects.{name}.collection: the detector card writes no jets, leptons, photons or "
                f"missing ET called {branch_name!r}. {suggest_name(branch_name, readable_classes)}"
            )
    classes = {branch_name: readable_classes[branch_name] for branch_name in config.collection}
    if len(config.collection) > 1 and not set(classes.values()) <= LEPTON_FLAVOURS.keys():
        raise InputError(
            f"objects.{name}.collection: is {config.collection}, but only lepton branches can be "
            "merged. Name one branch."
        )
    for key in ("b_tagged", "tau_tagged"):
        if getattr(config, key) is not None and classes[config.branch] != "Jet":
            raise InputError(
                f"objects.{name}.{key}: only jets have tags, and {config.branch} has the class "
                f"{classes[config.branch]}. Remove {key}."
            )
    return classes


def _build_object_features(
    settings: schema.StudyConfig, branch_classes: dict[str, str]
) -> dict[str, str]:
    """Return the expression of each per-object column that a set network of `settings` reads."""
    features = {}
    for method_name, method in settings.methods.items():
        if not isinstance(method, schema.SetNetworkMethod):
            continue
        key = f"methods.{method_name}.objects"
        total_count = sum(method.objects.values())
        if not MIN_SET_OBJECTS <= total_count <= schema.MAX_SET_OBJECTS:
            raise InputError(
                f"{key}: the counts add up to {total_count}. Use {MIN_SET_OBJECTS} to "
                f"{schema.MAX_SET_OBJECTS} objects in total."
            )
        for name, count in method.objects.items():
            if name not in settings.objects:
                hint = suggest_name(name, settings.objects)
                raise InputError(f"{key}: [objects] has no {name!r}. {hint}")
            is_missing_et = branch_classes[settings.objects[name].branch] == "MissingET"
            if is_missing_et and count > 1:
                raise InputError(
                    f"{key}.{name}: is {count}, but an event has only one missing ET. Set it to 1."
                )
            for column_name, column in schema.build_object_columns(name, count).items():
                four_vector = name if is_missing_et else f"{name}[{column.index}]"
                features[column_name] = f"{four_vector}.{column.field}"
    return features


def _build_cuts(settings: schema.StudyConfig) -> dict[str, str]:
    """Return the cuts of `settings`, after an overlap-removal step if any sample needs one."""
    sample_configs = (settings.signal, *settings.backgrounds.values())
    if not any(config.keep or config.veto_b_pairs_gev for config in sample_configs):
        return settings.cuts
    if OVERLAP_CUT_TITLE in settings.cuts:
        raise InputError(
            f"cuts.{OVERLAP_CUT_TITLE}: that title is reserved for the samples' `keep`. Rename it."
        )
    return {OVERLAP_CUT_TITLE: ALWAYS_TRUE} | settings.cuts


def _check_unique_names(settings: schema.StudyConfig, object_columns: Iterable[str]) -> None:
    """Require distinct names for objects, definitions, features and generated columns."""
    owners = dict.fromkeys(RESERVED_COLUMNS, "hepmill")
    owners |= dict.fromkeys(object_columns, "a set network's column")
    owners |= dict.fromkeys(map(REGION_COLUMN.format, settings.regions), "a region's column")
    for section in ("objects", "definitions", "features"):
        for name in getattr(settings, section):
            if name in owners:
                raise InputError(
                    f"{section}.{name}: that name is already used by {owners[name]}. Rename it."
                )
            owners[name] = f"[{section}]"


def _check_units(settings: schema.StudyConfig) -> None:
    for name in settings.units:
        if name not in settings.features:
            hint = suggest_name(name, settings.features)
            raise InputError(f"units.{name}: [features] has no {name!r}. {hint}")


def _check_dependencies(settings: schema.StudyConfig) -> None:
    """Reject cyclic or too deeply nested definitions, features and overlap removals."""
    formulas = settings.definitions | settings.features
    dependencies = {
        name: parse_expression(text).names.intersection(formulas) for name, text in formulas.items()
    }
    for name, config in settings.objects.items():
        for other_name in config.away_from:
            if other_name not in settings.objects:
                hint = suggest_name(other_name, settings.objects)
                raise InputError(
                    f"objects.{name}.away_from: [objects] has no {other_name!r}. {hint}"
                )
        dependencies[name] = frozenset(config.away_from)
    try:
        sorted_names = list(graphlib.TopologicalSorter(dependencies).static_order())
    except graphlib.CycleError as error:
        raise InputError(
            f"{' -> '.join(error.args[1])}: these definitions form a cycle. Redefine one of them."
        ) from None
    depths: dict[str, int] = {}
    for name in sorted_names:
        depths[name] = 1 + max((depths[other] for other in dependencies[name]), default=0)
        if depths[name] > MAX_DEFINITION_DEPTH:
            raise InputError(
                f"{name}: definitions nest over {MAX_DEFINITION_DEPTH} deep. Inline some of them."
            )


def _find_count_cut(selection: Selection, object_name: str) -> _CountCut | None:
    """Return the first cut on `count(object_name)`, or the union of one such cut per region."""
    for title, text in selection.cuts.items():
        if term := find_count_term(text, object_name):
            return _CountCut(title, term)
    region_terms = selection.find_region_count_terms(object_name)
    if region_terms and all(region_terms):
        return _CountCut(REGION_TAGS_TITLE, " or ".join(f"({term})" for term in region_terms))
    return None


def _add_tag_weights(selection: Selection, detector: DetectorCard) -> Selection:
    """Return `selection` with truth tagging, or with the reason why it needs direct tagging."""

    def use_direct_tagging(reason: str) -> Selection:
        return selection.model_copy(update={"why_tags_are_drawn": reason})

    tag_dependent = {
        name: config for name, config in selection.objects.items() if config.b_tagged is not None
    }
    if not tag_dependent:
        return selection
    if len({(config.branch, config.b_tag_bit) for config in tag_dependent.values()}) > 1:
        return use_direct_tagging(SEVERAL_TAGS_REASON)
    if any(tag_dependent.keys() & config.away_from.keys() for config in selection.objects.values()):
        return use_direct_tagging(OVERLAP_REMOVAL_REASON)
    for name, config in tag_dependent.items():
        count_cut = _find_count_cut(selection, name) if config.b_tagged else None
        if count_cut is None:
            continue
        rates = detector.get_b_tag_rates(config.branch, config.b_tag_bit)
        if rates is None:
            return use_direct_tagging(UNKNOWN_RATES_REASON)
        tag_weights = TagWeights(
            objects=name,
            cut=count_cut.title,
            condition=substitute_tag_count(count_cut.condition, name),
            rates=rates,
        )
        cuts = dict(selection.cuts)
        cuts.setdefault(count_cut.title, count_cut.condition)
        return selection.model_copy(update={"tag_weights": tag_weights, "cuts": cuts})
    return use_direct_tagging(NO_COUNT_CUT_REASON)

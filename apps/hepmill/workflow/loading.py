"""Loading of a study, with Delphes's stock cards and a snapshot of its plug-in's files."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hepmill.config.cards.madgraph import mark_loop_induced
from hepmill.config.loading import add_error_context, locate_file, merge_tables, read_text
from hepmill.config.plugin import Plugin, TrialPaths
from hepmill.config.plugin_files import snapshot_plugin_files
from hepmill.config.schema import FastPathConfig
from hepmill.config.selection import LEAVES_BY_CLASS, SUBSTRUCTURE_INDICES
from hepmill.config.study import ResolvedStudy, read_study
from hepmill.errors import InputError
from hepmill.generation.registry import validate_cards
from hepmill.toolchain.detector import fetch_stock_cards


class CardError(InputError):
    """The cards of `study` have `problems`. The rest of them is valid input for MadGraph."""

    def __init__(self, study: ResolvedStudy, problems: list[str]) -> None:
        super().__init__("\n".join(problems))
        self.study = study
        self.problems = problems


def load_study(
    name: str | Path,
    *,
    scale: str | None = None,
    only: tuple[str, ...] | None = (),
    seed: int | None = None,
    event_count: int | None = None,
    fast_path: FastPathConfig | None = None,
    changes: Mapping[str, Any] | None = None,
) -> ResolvedStudy:
    """Return the study `name` (a file, a directory or a bundled study) at `scale`.

    `only` selects samples: all of the scale if empty, and none if None. `seed`, `event_count` and
    `fast_path` override the study's, and `changes` is merged into its TOML.
    """
    read_with = functools.partial(
        read_study,
        name,
        fetch_stock_cards,
        scale=scale,
        only=only,
        seed=seed,
        event_count=event_count,
        fast_path=fast_path,
    )
    study = read_with(changes=changes)
    if loop_changes := _find_loop_induced_changes(study):
        resolved_study = read_with(changes=merge_tables(dict(changes or {}), loop_changes))
        study = replace(resolved_study, settings=study.settings)
    inputs = (sample.madgraph_input for sample in (*study.section_samples, *study.samples.values()))
    if problems := dict.fromkeys(text for item in inputs if item for text in item.problems):
        raise CardError(study, list(problems))
    validate_cards(study)
    return _add_plugin_files(study, study.settings.plugin) if study.settings.plugin else study


def _find_loop_induced_changes(study: ResolvedStudy) -> dict[str, Any]:
    """Return the changes that write out each `[QCD]` process of `study` with no Born diagram.

    MadGraph treats one as loop-induced, which takes another run card and generator than NLO.
    """
    changes: dict[str, Any] = {}
    for sample in study.section_samples:
        if not (sample.madgraph_input and sample.madgraph_input.process_card.may_be_loop_induced):
            continue
        from hepmill.generation.madgraph_query import query_default_madgraph  # rarely needed

        answer = query_default_madgraph(sample.madgraph_input.process_card)
        if not (answer and answer.is_loop_induced):
            continue
        settings = study.settings
        config = settings.signal if sample.is_signal else settings.backgrounds[sample.name]
        text = "\n".join(config.process or ())
        if config.process_card:
            text = read_text(locate_file(config.process_card, study.directory))
        section = {"process": mark_loop_induced(text), "process_card": None}
        if sample.is_signal:
            changes["signal"] = section
        else:
            changes.setdefault("backgrounds", {})[sample.name] = section
    return changes


def _add_plugin_files(study: ResolvedStudy, plugin_name: str) -> ResolvedStudy:
    """Return `study` with a snapshot of the files that its plug-in `plugin_name` reads."""
    from hepmill.workflow.validation import call_plugin  # the array libraries are slow to import

    directory = study.directory
    selection = study.selection
    # A selection loads the fields that its plug-in's text names. The plug-in's modules are not
    # known yet, so this text names every field.
    leaf_fields = (field for leaves in LEAVES_BY_CLASS.values() for field in leaves)
    all_fields = " ".join([*SUBSTRUCTURE_INDICES, *leaf_fields])
    with add_error_context(study.path):
        path = locate_file(plugin_name, directory)
        plugin = Plugin(selection.plugin, path.name, trial_paths=TrialPaths(directory, path))
        call_plugin(plugin, selection.model_copy(update={"plugin": all_fields}), study.settings)
        files = snapshot_plugin_files(path, directory, study.settings.plugin_files, plugin.accesses)
    return replace(study, selection=selection.model_copy(update={"plugin_files": files}))

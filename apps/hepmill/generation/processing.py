"""The steps between a generator's LHE chunks and the shower: MadSpin, then the plug-in's edits."""

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import cast

from pydantic import JsonValue

from hepmill.config.loading import add_error_context
from hepmill.config.plugin import Plugin
from hepmill.config.samples import Sample
from hepmill.config.study import ResolvedStudy
from hepmill.contracts.madgraph import (
    DECAY,
    EDIT,
    MADSPIN,
    DecayInputs,
    DecayParameters,
    EditInputs,
    EditParameters,
)
from hepmill.errors import InputError
from hepmill.generation.base import Chunk, EventGenerator, PartonChunk
from hepmill.generation.fast_lo.cards import build_process_cards
from hepmill.generation.lhe_edits import PLUGIN_CARD
from hepmill.generation.madgraph.madspin import MADSPIN_CARD, MADSPIN_COMMANDS
from hepmill.generation.madgraph.madspin_card import REUSABLE_SPIN_MODES, parse_madspin_card
from hepmill.store.seeds import derive_seed
from hepmill.store.task import Task


class ProcessedGenerator(EventGenerator):
    """Applies the `madspin_card` and `edit_lhe` of `sample` in `study` to `source`'s chunks."""

    def __init__(self, study: ResolvedStudy, sample: Sample, source: EventGenerator) -> None:
        self._study = study
        self._sample = sample
        self._source = source
        self.name = source.name
        self.capabilities = source.capabilities
        self.chunk_count = source.chunk_count
        self.event_files = source.event_files
        self.cross_section_fb = source.cross_section_fb
        self._madspin_card = None
        if sample.madgraph_input and (text := sample.madgraph_input.madspin_card):
            self._madspin_card = parse_madspin_card(text, self._format_location("madspin_card"))
        if sample.lhe_editor:
            self._validate_editor(sample.lhe_editor)

    @staticmethod
    def accepts_sample(sample: Sample) -> bool:
        """Return False for any `sample`: the planner adds this to the generator that accepts it."""
        return False

    @staticmethod
    def validate_cards(sample: Sample) -> None:
        """Accept any `sample`: the constructor validates its MadSpin card and its function."""

    def plan_chunks(self, indices: Iterable[int], get_seed: Callable[[int], int]) -> list[Chunk]:
        """Return the processed chunks with `indices`, with seeds derived from `get_seed`."""
        indices = list(indices)
        chunks = self._source.plan_chunks(indices, get_seed)
        return [
            self._process_chunk(cast(PartonChunk, chunk), get_seed(index))
            for index, chunk in zip(indices, chunks, strict=True)
        ]

    def plan_pilot_chunk(self, seed: int) -> PartonChunk:
        """Return the processed events of one pilot round, generated with `seed`."""
        return self._process_chunk(self._source.plan_pilot_chunk(seed), seed)

    def get_provenance(self) -> dict[str, JsonValue]:
        """Return the source's description, with MadSpin's commands and the editing function."""
        provenance = self._source.get_provenance()
        if self._madspin_card:
            provenance["madspin"] = list(self._madspin_card.commands)
        if self._sample.lhe_editor:
            provenance["edit_lhe"] = self._sample.lhe_editor
        return provenance

    def _format_location(self, key: str) -> str:
        return f"{self._study.path}: {key} of {self._sample.name}"

    def _validate_editor(self, function_name: str) -> None:
        location = self._format_location("edit_lhe")
        if not (self.capabilities.needs_shower and self.name != "pythia"):
            raise InputError(f"{location}: the sample has no LHE events to edit. Remove the key.")
        with add_error_context(location):
            plugin = _load_plugin(self._study.selection.plugin_card)
            plugin.require_function(function_name)
            try:
                inspect.signature(plugin.functions[function_name]).bind("event", "rng")
            except TypeError:
                raise InputError(f"define it as `def {function_name}(event, rng)`.") from None

    def _process_chunk(self, chunk: PartonChunk, seed: int) -> PartonChunk:
        if self._madspin_card:
            is_prepared = self._madspin_card.spin_mode in REUSABLE_SPIN_MODES
            task = DECAY.create_task(
                self._sample.name,
                DecayParameters(seed=derive_seed(seed, "", DECAY.name)),
                DecayInputs.link_tasks(
                    events=chunk.task, madspin=self._madspin_setup if is_prepared else None
                ),
                detail=chunk.task.detail,
                cost_seconds=(3 if is_prepared else 60) + 0.005 * chunk.event_count,
                cards=self._madspin_cards,
                commands=MADSPIN_COMMANDS,
            )
            chunk = replace(chunk, task=task)
        if function_name := self._sample.lhe_editor:
            parameters = EditParameters(
                function_name=function_name,
                part_name=chunk.part_name,
                seed=derive_seed(seed, "", EDIT.name),
            )
            task = EDIT.create_task(
                self._sample.name,
                parameters,
                EditInputs.link_tasks(events=chunk.task),
                detail=chunk.task.detail,
                cost_seconds=1 + 0.001 * chunk.event_count,
                cards={PLUGIN_CARD: self._study.selection.plugin_card},
            )
            chunk = replace(chunk, task=task, part_name=None)
        return chunk

    @functools.cached_property
    def _madspin_cards(self) -> dict[str, str]:
        assert self._sample.madgraph_input
        assert self._madspin_card
        cards = build_process_cards(self._sample.madgraph_input.process_card)
        return cards | {MADSPIN_CARD: self._madspin_card.text}

    @functools.cached_property
    def _madspin_setup(self) -> Task:
        """It has events of its own, so that the study's seeds and scales share it."""
        seed = derive_seed(0, "", MADSPIN.name)
        return MADSPIN.create_task(
            self._sample.name,
            DecayParameters(seed=seed),
            DecayInputs.link_tasks(events=self._source.plan_pilot_chunk(seed).task),
            cost_seconds=60,
            cards=self._madspin_cards,
            commands=MADSPIN_COMMANDS,
        )


@functools.lru_cache(maxsize=1)
def _load_plugin(card_text: str) -> Plugin:
    """Execute the plug-in in `card_text` once for all points of a scan."""
    return Plugin.from_card(card_text)

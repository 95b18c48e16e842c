"""Samples: the event source and normalisation of each background and signal point."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hepmill.config import schema
from hepmill.config.beam_setup import resolve_beams
from hepmill.config.cards.pythia import ShowerCard, parse_process_settings, parse_shower_card
from hepmill.config.collider import Beams
from hepmill.config.expressions import StrictScope, parse_expression
from hepmill.config.loading import add_error_context
from hepmill.config.madgraph_input import (
    MadGraphInput,
    is_auto_width,
    read_madgraph_input,
)
from hepmill.config.scan import Point, get_numeric_parameters
from hepmill.config.templates import fill_template, list_template_names
from hepmill.errors import InputError

B_PAIR_VETO_SETTING = "hepmill:bpairveto"  # the shower executable adds it to Pythia's settings
MADGRAPH_ONLY_KEYS = ("run_card", "run", "param_card", "madspin_card", "generator")
FILES_ONLY_KEYS = ("weight",)
# By the key of each event source.
INAPPLICABLE_KEYS = {
    "process": FILES_ONLY_KEYS,
    "process_card": FILES_ONLY_KEYS,
    "pythia_process": (*MADGRAPH_ONLY_KEYS, *FILES_ONLY_KEYS, "edit_lhe"),
    "files": MADGRAPH_ONLY_KEYS,
}
EVENT_SOURCE_KEYS = tuple(INAPPLICABLE_KEYS)


@dataclass(frozen=True)
class Sample:
    """A background or one signal point. It has `madgraph_input`, `files` or a Pythia process."""

    name: str
    chunk_events: int
    chunk_count: int = 0  # applies only to a generated sample
    is_signal: bool = False
    point: Point = field(default_factory=dict)
    madgraph_input: MadGraphInput | None = None
    files: tuple[Path, ...] = ()
    has_pythia_process: bool = False  # which `shower_card` defines
    weight_name: str | None = None
    shower_card: ShowerCard = field(default_factory=ShowerCard)  # applied after the study's
    cross_section_fb: float | None = None  # None to use MadGraph's, or that in the files
    cross_section_factor: float = 1.0  # the K-factor times the branching ratio
    overlap_cut: str | None = None
    pilot_showers: int | None = None
    generator_choice: schema.GeneratorChoice = "auto"  # applies only to `madgraph_input`
    lhe_editor: str | None = None  # the name of the plug-in function of `edit_lhe`


class SampleBuilder:
    """Reads the cards of the section `key` of a study, and builds a sample for each point.

    `config` is that section, and `functions` are those that its expressions may call.
    """

    def __init__(
        self,
        study_path: Path,
        key: str,
        config: schema.SampleConfig,
        beams: Beams,
        functions: Mapping[str, Callable[..., Any]],
    ) -> None:
        self._key = f"{study_path}: {key}"
        self._config = config
        self._functions = functions
        self._directory = study_path.parent
        self._beams = beams
        self._check_event_source()
        scanned_names = list(config.scan) if isinstance(config, schema.SignalConfig) else []
        templates = [*config.run.values(), *config.shower, *(config.pythia_process or ())]
        self._template_names = list_template_names(templates, scanned_names)
        if config.pythia_process:
            self._check_pythia_parameters(scanned_names)
        # The points of a scan share their cards, unless a template varies them.
        self._read_shower_card = functools.cache(self._parse_shower_card)
        self._read_madgraph_input = functools.cache(self._parse_madgraph_input)

    def build_sample(self, name: str, point: Point, event_count: float | None) -> Sample:
        """Return the sample `name` at `point`, with chunks for at least `event_count` events."""
        config = self._config
        values = self._evaluate_parameters(point)
        madgraph_input = None
        if config.process or config.process_card:
            run_settings = tuple(
                (name, self._fill_template(f"run.{name}", value, values))
                if isinstance(value, str)
                else (name, value)
                for name, value in config.run.items()
            )
            auto_widths = {
                width: str(value).lower()
                for width, value in config.parameters.items()
                if is_auto_width(value)
            }
            madgraph_input = self._read_madgraph_input(run_settings).with_parameters(
                {**values, **auto_widths}
            )
        process_text, shower_text = (
            self._fill_template(key, "\n".join(getattr(config, key) or ()), values)
            for key in ("pythia_process", "shower")
        )
        branching_ratio = self._evaluate_number("branching_ratio", config.branching_ratio, values)
        if branching_ratio > 1:
            raise InputError(
                f"{self._key}.branching_ratio: is {branching_ratio:g}. Give it as a fraction."
            )
        cross_section_fb = None
        if config.cross_section_fb:
            cross_section_fb = self._evaluate_number(
                "cross_section_fb", config.cross_section_fb, values
            )
        k_factor = self._evaluate_number("k_factor", config.k_factor, values)
        return Sample(
            name=name,
            chunk_events=config.chunk_events,
            chunk_count=math.ceil((event_count or 0) / config.chunk_events),
            is_signal=isinstance(config, schema.SignalConfig),
            point=point,
            madgraph_input=madgraph_input,
            has_pythia_process=bool(config.pythia_process),
            weight_name=config.weight,
            shower_card=self._read_shower_card(process_text, shower_text),
            cross_section_fb=cross_section_fb,
            cross_section_factor=branching_ratio * k_factor,
            overlap_cut=config.keep,
            pilot_showers=config.pilot_showers,
            generator_choice=config.generator,
            lhe_editor=config.edit_lhe,
        )

    def _check_event_source(self) -> None:
        """Require exactly one event source, and no key that applies only to another."""
        source_keys = [key for key in EVENT_SOURCE_KEYS if getattr(self._config, key)]
        if len(source_keys) != 1:
            actual = " and ".join(source_keys) or "no event source"
            raise InputError(
                f"{self._key}: has {actual}. Set exactly one of {', '.join(EVENT_SOURCE_KEYS)}."
            )
        for key in INAPPLICABLE_KEYS[source_keys[0]]:
            if getattr(self._config, key) != schema.SampleConfig.model_fields[key].default:
                raise InputError(
                    f"{self._key}.{key}: does not apply to a sample with `{source_keys[0]}`. "
                    "Remove it."
                )

    def _check_pythia_parameters(self, scanned_names: list[str]) -> None:
        """Reject `parameters`, and `scanned_names` that would leave Pythia's process unchanged."""
        if self._config.parameters:
            raise InputError(
                f"{self._key}.parameters: does not apply to a sample with `pythia_process`. Write "
                "Pythia's setting there, such as `25:m0 = 125`."
            )
        for name in scanned_names:
            if name not in self._template_names:
                raise InputError(
                    f"{self._key}.scan: no Pythia setting reads {name!r}. Use it in "
                    f"`pythia_process`, as in `25:m0 = {{{name}}}`."
                )

    def _fill_template(self, key: str, text: str, values: Point) -> str:
        """Return the `text` of `key`, with its fields evaluated for the parameter `values`."""
        if not self._template_names:
            return text
        return fill_template(
            text,
            self._template_names,
            lambda expression: self._evaluate_number(
                key, expression, values, require_positive=False
            ),
        )

    def _parse_madgraph_input(self, run_settings: tuple[tuple[str, Any], ...]) -> MadGraphInput:
        """Return MadGraph's cards, with `run_settings` in place of the templates in `run`."""
        changes: dict[str, Any] = {"run": dict(run_settings)}
        if isinstance(self._config, schema.SignalConfig):
            # A name that a template reads need not be a parameter of the model.
            changes["scan"] = [
                name for name in self._config.scan if name not in self._template_names
            ]
        config = self._config.model_copy(update=changes)
        madgraph_input = read_madgraph_input(config, self._key, self._directory, self._beams)
        return resolve_beams(madgraph_input, self._key)

    def _parse_shower_card(self, process_text: str, shower_text: str) -> ShowerCard:
        """Return the settings `process_text` and `shower_text`, and then any b-pair veto."""
        card = parse_shower_card(shower_text, f"{self._key}.shower", [self._directory])
        if self._config.pythia_process:
            key = f"{self._key}.pythia_process"
            card = parse_process_settings(process_text, key, self._directory, self._beams) + card
        if not self._config.veto_b_pairs_gev:
            return card
        veto_line = f"{B_PAIR_VETO_SETTING} = {self._config.veto_b_pairs_gev}"
        return replace(card, lines=(*card.lines, veto_line))

    def _evaluate_parameters(self, point: Point) -> Point:
        """Return all numeric parameters at `point`. An expression may read those before it."""
        values = get_numeric_parameters(self._config.parameters) | point
        for name, text in self._config.parameters.items():
            if isinstance(text, str) and not is_auto_width(text):
                values[name] = self._evaluate_number(
                    f"parameters.{name}", text, values, require_positive=False
                )
        return values

    def _evaluate_number(
        self, key: str, text: str, values: Point, *, require_positive: bool = True
    ) -> float:
        """Return the finite value of the expression `text` of `key`, given parameter `values`."""
        with add_error_context(f"{self._key}.{key}"):
            value = float(parse_expression(text).evaluate(StrictScope(values, self._functions)))
            if not math.isfinite(value) or (require_positive and value <= 0):
                expected = "positive and finite" if require_positive else "finite"
                raise InputError(f"`{text}` evaluates to {value} at {values}. Make it {expected}.")
        return value

"""MadGraph's input for one sample: its process, run settings and model parameters."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from hepmill.config import schema
from hepmill.config.cards import fortran, madgraph, ufo
from hepmill.config.cards.param_card import read_param_card
from hepmill.config.cards.run_card import RunCard, read_run_card
from hepmill.config.collider import Beams
from hepmill.config.expressions import parse_expression
from hepmill.config.loading import add_error_context, locate_file, read_text
from hepmill.config.scan import get_numeric_parameters
from hepmill.errors import InputError, suggest_name

AUTO_WIDTH = "auto"
AUTO_TWO_BODY_WIDTH = "auto_two_body"
AUTO_WIDTH_COST_SECONDS = 60
SCALE_SETTING = "dynamical_scale_choice"
SCALE_FUNCTION = "user_dynamical_scale"
CUSTOM_FUNCTIONS_SETTING = "custom_fcts"
LIST_ELEMENT = re.compile(r"""[^\s,'"\[\]]+""")


@dataclass(frozen=True)
class MadGraphInput:
    """The validated contents of one sample's MadGraph cards."""

    process_card: madgraph.ProcessCard
    run_settings: dict[str, str]
    param_card: str
    shared_parameters: dict[str, float]  # common to all points of a scan
    parameters: dict[str, float | str]  # of one point; a string is an automatic width
    fortran_sources: dict[str, str]  # the text of each file of `custom_fcts`, by its path
    has_cross_section: bool  # whether the study's cross section replaces MadGraph's
    recomputes_widths: bool = True  # whether widths follow changed parameters
    madspin_card: str = ""  # its text
    # The card line or study key that defines each of `run_settings`, for error messages.
    run_setting_locations: dict[str, str] = field(default_factory=dict, compare=False)
    key: str = field(default="", compare=False)  # the study file and the sample's section
    # Error messages for settings and parameters, which are omitted. `load_study` raises them.
    problems: tuple[str, ...] = field(default=(), compare=False)

    @property
    def order(self) -> madgraph.ProcessOrder:
        """Whether the process is tree-level, loop-induced or NLO."""
        return self.process_card.order

    @property
    def source_files(self) -> tuple[str, ...]:
        """The files and directories that the cards name, as arguments for `locate_file`."""
        model_paths = (model.path for model in self.process_card.imports if model.path)
        return (*model_paths, *self.fortran_sources)

    @property
    def is_supersymmetric(self) -> bool:
        """Whether the model has a sparticle spectrum: a neutralino and a stau, by their PDG ids."""
        return {"mass_1000022", "mass_1000015"}.issubset(self.process_card.model.names.entries)

    @property
    def allows_any_width(self) -> bool:
        """Whether a width is fixed by the input, and the cross section does not depend on it."""
        if not self.has_cross_section:
            return False
        model = self.process_card.model
        width_names = {name.lower() for name in model.names.settable_widths}
        sets_width = any(
            name.lower() in width_names and not is_auto_width(value)
            for name, value in self.parameters.items()
        )
        return (
            bool(self.param_card) or sets_width or ufo.has_width_formulas(model.files, model.names)
        )

    @property
    def slow_width_count(self) -> int:
        """The number of `auto` widths, for each of which MadGraph may integrate many-body modes."""
        card_count = len(re.findall(r"^decay \S+ auto", self.param_card, re.MULTILINE))
        return card_count + list(self.parameters.values()).count(AUTO_WIDTH)

    @property
    def width_cost_seconds(self) -> float:
        """The nominal CPU time of the `auto` widths, for the estimate of the remaining time."""
        return AUTO_WIDTH_COST_SECONDS * self.slow_width_count

    @property
    def may_match_jets(self) -> bool:
        """Whether `ickkw` is on, or is unset for several processes, where MadGraph may set it."""
        if "ickkw" in self.run_settings:
            return self.run_settings["ickkw"] != "0"
        return any(line.startswith("add process") for line in self.process_card.lines)

    def with_parameters(self, values: Mapping[str, float | str]) -> Self:
        """Return a copy whose `parameters` are those of `values` that the model has."""
        model_names = {name.lower() for name in self.process_card.model.names.settable}
        parameters = {name: value for name, value in values.items() if name.lower() in model_names}
        return replace(self, parameters=parameters)


def is_auto_width(value: float | str | None) -> bool:
    """Return whether the parameter `value` asks MadGraph to compute a width."""
    return isinstance(value, str) and value.lower() in (AUTO_WIDTH, AUTO_TWO_BODY_WIDTH)


def read_madgraph_input(
    config: schema.SampleConfig, key: str, study_directory: Path, beams: Beams
) -> MadGraphInput:
    """Read the cards of `config` from `study_directory`, and validate them against `beams`.

    Errors in the study file are prefixed with `key`, the sample's section. Those that leave the
    rest of the input readable are not raised, but listed in the result's `problems`.
    """

    def locate_card(field_name: str) -> Path | None:
        name = getattr(config, field_name)
        with add_error_context(f"{key}.{field_name}"):
            return locate_file(name, study_directory) if name else None

    process_path = locate_card("process_card")
    process_text = read_text(process_path) if process_path else "\n".join(config.process or ())
    process_card = madgraph.parse_process_card(
        process_text, process_path or f"{key}.process", study_directory
    )
    run_card = _build_run_card(locate_card("run_card"), config, key, beams, process_card.order)
    with add_error_context(f"{key}: {CUSTOM_FUNCTIONS_SETTING}"):
        custom_functions = run_card.settings.get(CUSTOM_FUNCTIONS_SETTING, "")
        fortran_sources = _read_fortran_sources(custom_functions, config, study_directory)
    _resolve_fortran_settings(run_card, "\n".join(fortran_sources.values()))
    problems = (
        *run_card.problems,
        *_find_unknown_parameters(config, process_card.model.names, key),
        *_find_case_collisions(config, process_card.model.names, key),
    )
    param_path = locate_card("param_card")
    madspin_path = locate_card("madspin_card")
    return MadGraphInput(
        process_card=process_card,
        run_settings=run_card.settings,
        param_card=read_param_card(param_path) if param_path else "",
        shared_parameters=get_numeric_parameters(config.parameters),
        parameters={},
        fortran_sources=fortran_sources,
        has_cross_section=bool(config.cross_section_fb),
        recomputes_widths=config.recompute_widths,
        madspin_card=read_text(madspin_path) if madspin_path else "",
        run_setting_locations={name: run_card.locations[name] for name in run_card.settings},
        key=key,
        problems=problems,
    )


def _build_run_card(
    path: Path | None,
    config: schema.SampleConfig,
    key: str,
    beams: Beams,
    order: madgraph.ProcessOrder,
) -> RunCard:
    """Return the run card at `path` with `config.run` applied, and without the beam energies."""
    card = read_run_card(path, order) if path else RunCard()
    for name, value in config.run.items():
        card.add_setting(name, str(value), order, f"{key}.run")
    settings: dict[str, str] = {}
    for name, value in card.settings.items():
        try:
            settings |= beams.strip_run_settings({name: value})
        except InputError as error:
            card.problems.append(f"{card.locations[name]}: {error}")
    return replace(card, settings=settings)


def _resolve_fortran_settings(card: RunCard, source: str) -> None:
    """Keep the unknown settings of `card` that the Fortran `source` reads, and record problems."""
    identifiers = set(re.findall(r"\w+", source.lower()))
    for name, (value, message) in card.unknown_settings.items():
        if name in identifiers:
            card.settings[name] = value
        else:
            card.problems.append(message)
    has_fixed_scales = card.settings.get("fixed_ren_scale") == "True" and (
        card.settings.get("fixed_fac_scale") == "True"
        or card.settings.get("fixed_fac_scale1") == card.settings.get("fixed_fac_scale2") == "True"
    )
    needs_function = card.settings.get(SCALE_SETTING) == "0" and not has_fixed_scales
    if needs_function and SCALE_FUNCTION not in identifiers:
        card.problems.append(
            f"{card.locations[SCALE_SETTING]}: {SCALE_SETTING} = 0 needs Fortran, or MadEvent "
            'stops with "dynamical scale set to 0, need to be defined via user_hook method". '
            f"Define the function {SCALE_FUNCTION} in a file of {CUSTOM_FUNCTIONS_SETTING}, or "
            "choose a built-in scale: -1, 1, 2, 3 or 4."
        )


def _read_fortran_sources(
    file_list: str, config: schema.SampleConfig, study_directory: Path
) -> dict[str, str]:
    """Read the files in `file_list`, relative to `study_directory` or else to the run card."""
    sources = {}
    for name in LIST_ELEMENT.findall(file_list):
        card_sibling = Path(config.run_card or "").parent / name
        if not (study_directory / name).exists() and (study_directory / card_sibling).exists():
            name = str(card_sibling)
        sources[name] = fortran.read_source(locate_file(name, study_directory))
    return sources


def _list_scanned_names(config: schema.SampleConfig) -> list[str]:
    return list(config.scan) if isinstance(config, schema.SignalConfig) else []


def _find_case_collisions(
    config: schema.SampleConfig, model_names: ufo.ModelNames, key: str
) -> Iterator[str]:
    """Yield a message for names that differ only in letter case, which MadGraph ignores."""
    study_names = sorted({*config.parameters, *_list_scanned_names(config)})
    for name in sorted({name.lower() for name in study_names}):
        entries = {
            other: entry
            for other, entry in zip(model_names.parameters, model_names.entries, strict=True)
            if other.lower() == name
        }
        study_matches = [other for other in study_names if other.lower() == name]
        if len(entries) > 1:
            yield (
                f"{key}: the model's {' and '.join(entries)} differ only in letter case, which "
                f"MadGraph ignores. Set them as {' and '.join(entries.values())}."
            )
        elif entries and len(study_matches) > 1:
            yield (
                f"{key}: {' and '.join(study_matches)} both set the model's {next(iter(entries))}, "
                "since MadGraph ignores letter case. Rename or remove one."
            )


def _find_unknown_parameters(
    config: schema.SampleConfig, model_names: ufo.ModelNames, key: str
) -> Iterator[str]:
    """Yield a message for each name that the model lacks, except scanned ones that are read."""
    formulas = [value for value in config.parameters.values() if isinstance(value, str)]
    referenced_names = {name for text in formulas for name in parse_expression(text).names}
    names_by_section = {
        "parameters": list(config.parameters),
        "scan": [name for name in _list_scanned_names(config) if name not in referenced_names],
    }
    for section, names in names_by_section.items():
        for name in names:
            is_width = is_auto_width(config.parameters.get(name))
            valid_names = model_names.settable_widths if is_width else model_names.settable
            if name.lower() not in map(str.lower, valid_names):
                yield (
                    f"{key}.{section}: the model has no {'width' if is_width else 'parameter'} "
                    f"{name!r}. {suggest_name(name, valid_names)}"
                )

"""The study file of one imported signal."""

import itertools
import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hepmill.config.cards.delphes import read_detector_card
from hepmill.config.cards.madgraph import ProcessOrder
from hepmill.config.cards.pythia import IGNORED_SETTING
from hepmill.config.collider import BEAM_ENERGY_SETTINGS
from hepmill.config.madgraph_input import CUSTOM_FUNCTIONS_SETTING, LIST_ELEMENT
from hepmill.config.scales import choose_chunk_size
from hepmill.config.scan import SIGNAL
from hepmill.config.schema import SampleConfig
from hepmill.errors import InputError
from hepmill.importing import shower_cards
from hepmill.importing.analysis import build_analysis
from hepmill.importing.card_editor import iterate_run_card
from hepmill.importing.files import RUN_FILE_SETTINGS, StudyFiles
from hepmill.importing.launch import Launch, Line
from hepmill.importing.points import RUN_PREFIX, Signal, Values
from hepmill.importing.sources import Kind, Source
from hepmill.toolchain.detector import fetch_stock_cards

DEFAULT_DETECTOR = "delphes_card_CMS.tcl"  # as in MadGraph
DEFAULT_LUMINOSITY_IFB = 300
SCALE_NAME = "imported"
MAX_LINE_LENGTH = 100
# MadGraph's default beam energies.
PROTON_ENERGY_GEV = 6500.0
LEPTON_ENERGY_GEV = 500.0
LEPTON_ON_PROTON_ENERGY_GEV = 1000.0
VECTOR_BOSON_ENERGY_GEV = 15000.0
LEPTON = re.compile(r"(e|mu|l)[+-]|v[emtl]~?|-?1[1-46]")
VECTOR_BOSON = re.compile(r"w[+-]|z")
CARD_KEYS = {Kind.RUN: "run_card", Kind.PARAMETER: "param_card", Kind.MADSPIN: "madspin_card"}
HEADER = """\
# Written by `hepmill import`. Add [cuts], [backgrounds.NAME] and [methods.NAME] to get
# significances; see docs/how-to/write-a-study.md.
"""
COMMENTS = {
    "luminosity_ifb": "not among MadGraph's settings",
    "recompute_widths": 'as in MadGraph, only widths set to "auto" follow the parameters',
    "fast_path": "without cuts these save no time; remove this table when you add some",
}


def write_study_file(
    signal: Signal, path: Path, files: StudyFiles, fortran_paths: list[Path], notes: list[str]
) -> None:
    """Write the study of `signal` to `path` and its cards to `files`, and extend `notes`.

    `fortran_paths` are added to the run card's `custom_fcts`.
    """
    launch = signal.launch
    if launch.uses_reweighting:
        card = launch.cards.get(Kind.REWEIGHT)
        raise InputError(
            f"{card.path if card else launch.location}: hepmill cannot reweight events. Write "
            "`reweight=OFF` or leave out the reweight card, and scan the parameters instead."
        )
    if Kind.MADSPIN in launch.cards and not launch.uses_madspin:
        notes.append(f"{launch.location}: dropped the MadSpin card, since `madspin` is off.")
    cards = {}
    if card := launch.cards.get(Kind.PYTHIA):
        cards["shower"] = files.add_card(Kind.PYTHIA, card)
        _note_ignored_settings(card.text.split("\n"), str(card.path), notes)
    if card := launch.cards.get(Kind.DELPHES):
        cards["detector"] = files.add_card(Kind.DELPHES, card)
        detector_path = files.directory / cards["detector"]
    else:
        cards["detector"] = launch.stock_detector or DEFAULT_DETECTOR
        if not launch.stock_detector:
            notes.append(
                f"There is no Delphes card, so MadGraph's default applies: {DEFAULT_DETECTOR}."
            )
        detector_path = fetch_stock_cards() / cards["detector"]
    event_count = max(signal.event_counts.values())
    signal_table = _build_signal_table(signal, files, fortran_paths)
    if shower_lines := _collect_shower_lines(launch, files, notes):
        signal_table["shower"] = [line.text for line in shower_lines]
    if event_count % (default_size := SampleConfig().chunk_events):
        signal_table["chunk_events"] = choose_chunk_size(event_count, default_size)
    files.register_lines(f"{path}: {SIGNAL}.process", launch.process_lines)
    files.register_lines(f"{path}: {SIGNAL}.shower", shower_lines)
    tables: dict[str, dict[str, Any]] = {
        "collider": _build_collider_table(launch, signal.fixed_values),
        "cards": cards,
        SIGNAL: signal_table,
        f"scales.{SCALE_NAME}": {"events": {SIGNAL: event_count}},
        **build_analysis(read_detector_card(detector_path)),
        "fast_path": dict.fromkeys(("tag_weights", "repeated_showers", "thinning"), False),
    }
    text = "\n".join([HEADER, *itertools.starmap(_format_table, tables.items())])
    path.write_text(text, encoding="utf-8")


def _build_signal_table(
    signal: Signal, files: StudyFiles, fortran_paths: list[Path]
) -> dict[str, Any]:
    launch = signal.launch
    table: dict[str, Any] = {"process": [line.text for line in launch.process_lines]}
    for kind, key in CARD_KEYS.items():
        if kind in launch.cards and (kind is not Kind.MADSPIN or launch.uses_madspin):
            table[key] = files.add_card(kind, launch.cards[kind])
    scan_names = {name: name.replace(RUN_PREFIX, "run_") for name in signal.scanned_names}
    templates = {name: f"{{{scan_name}}}" for name, scan_name in scan_names.items()}
    run_settings = {
        name.removeprefix(RUN_PREFIX): value
        for name, value in (signal.fixed_values | templates).items()
        if name.startswith(RUN_PREFIX) and name.removeprefix(RUN_PREFIX) not in BEAM_ENERGY_SETTINGS
    }
    for name in RUN_FILE_SETTINGS:
        if name in run_settings:
            run_settings[name] = files.add_fortran(str(run_settings[name]), _get_script(launch))
    if fortran_paths:
        _add_custom_functions(run_settings, launch, files, fortran_paths)
    table["run"] = run_settings
    table["parameters"] = {
        name: value
        for name, value in signal.fixed_values.items()
        if not name.startswith(RUN_PREFIX)
    }
    if scan_names:
        points = signal.list_points()
        axes = [list(dict.fromkeys(column)) for column in zip(*points, strict=True)]
        if len(points) == math.prod(map(len, axes)):
            table["scan"] = dict(zip(scan_names.values(), axes, strict=True))
        else:
            table |= {"scan": list(scan_names.values()), "points": list(map(list, points))}
    return {key: value for key, value in table.items() if value} | {"recompute_widths": False}


def _get_script(launch: Launch) -> Path:
    return Path(launch.location.rpartition(", line ")[0])


def _add_custom_functions(
    run_settings: Values, launch: Launch, files: StudyFiles, fortran_paths: list[Path]
) -> None:
    """Add `fortran_paths` to the files of `custom_fcts` in `run_settings`, or in the run card."""
    file_list = str(run_settings.get(CUSTOM_FUNCTIONS_SETTING, ""))
    if not file_list and (card := launch.cards.get(Kind.RUN)):
        values = {name: value for _, name, value in iterate_run_card(card)}
        file_list = files.add_fortran(values.get(CUSTOM_FUNCTIONS_SETTING, ""), card.path)
    names = [*LIST_ELEMENT.findall(file_list), *map(files.add_data, fortran_paths)]
    run_settings[CUSTOM_FUNCTIONS_SETTING] = ", ".join(dict.fromkeys(names))


def _collect_shower_lines(launch: Launch, files: StudyFiles, notes: list[str]) -> list[Line]:
    """Return Pythia's settings from the cards of other showers, and then those of the script."""
    lines = []
    if card := launch.cards.get(Kind.PYTHIA_6):
        if Kind.PYTHIA in launch.cards:
            notes.append(f"{card.path}: dropped the Pythia 6 card in favour of Pythia 8's.")
        else:
            notes.append(f"{card.path}: Pythia 8 replaces Pythia 6, with its own tune and PDFs.")
            lines += shower_cards.translate_card(
                card, shower_cards.translate_pythia_6_setting, notes
            )
    if card := launch.cards.get(Kind.NLO_SHOWER):
        if launch.order is ProcessOrder.NLO:
            lines += shower_cards.translate_card(card, shower_cards.translate_nlo_setting, notes)
        else:
            notes.append(f"{card.path}: dropped, since only NLO processes read it.")
    for line in launch.shower_lines:
        text = files.relocate_references(Kind.PYTHIA, Source(line.text, _get_script(launch)))
        lines.append(line._replace(text=text))
        _note_ignored_settings([text], line.location, notes)
    return lines


def _note_ignored_settings(lines: list[str], location: str, notes: list[str]) -> None:
    """Add to `notes` the settings among Pythia's `lines`, at `location`, that hepmill owns."""
    names = (re.split(r"[\s=]", line.strip())[0] for line in lines)
    if ignored_names := [name for name in names if IGNORED_SETTING.fullmatch(name.lower())]:
        notes.append(f"{location}: dropped {', '.join(dict.fromkeys(ignored_names))}.")


def _build_collider_table(launch: Launch, values: Values) -> dict[str, Any]:
    defaults = _get_default_energies(launch)
    first, second = (
        float(values.get(RUN_PREFIX + name, default))
        for name, default in zip(BEAM_ENERGY_SETTINGS, defaults, strict=True)
    )
    table = {"energy_gev": 2 * first} if first == second else {"beam_energies_gev": [first, second]}
    return {**table, "luminosity_ifb": DEFAULT_LUMINOSITY_IFB}


def _get_default_energies(launch: Launch) -> list[float]:
    """Return the beam energies that MadGraph chooses for the initial state of `launch`."""
    labels: dict[str, list[str]] = {}
    beams: list[list[str]] = [[], []]
    for line in launch.process_lines:
        match re.sub(r"\{.*?\}|[=|]", " ", line.text.lower()).partition(">")[0].split():
            case ["define", label, *members]:
                labels[label] = [
                    name for member in members for name in labels.get(member, [member])
                ]
            case ["generate", first, second] | ["add", "process", first, second]:
                for beam, name in zip(beams, (first, second), strict=True):
                    beam += labels.get(name, [name])
    if any(map(VECTOR_BOSON.fullmatch, itertools.chain(*beams))):
        return [VECTOR_BOSON_ENERGY_GEV] * 2
    is_lepton = [any(map(LEPTON.fullmatch, beam)) for beam in beams]
    if all(is_lepton):
        return [LEPTON_ENERGY_GEV] * 2
    return [LEPTON_ON_PROTON_ENERGY_GEV if flag else PROTON_ENERGY_GEV for flag in is_lepton]


def _format_table(name: str, table: Mapping[str, Any]) -> str:
    def add_comment(line: str, key: str) -> str:
        return f"{line}  # {COMMENTS[key]}" if key in COMMENTS else line

    lines = [add_comment(f"[{name}]", name)]
    long_tables = {}
    for key, value in table.items():
        line = f"{_format_key(key)} = {_format_value(value)}"
        if isinstance(value, dict) and len(line) > MAX_LINE_LENGTH:
            long_tables[f"{name}.{key}"] = value
            continue
        if isinstance(value, list) and (len(line) > MAX_LINE_LENGTH or key == "process"):
            line = "\n".join([f"{key} = [", *(f"  {_format_value(item)}," for item in value), "]"])
        lines.append(add_comment(line, key))
    return "\n".join([*lines, "", *itertools.starmap(_format_table, long_tables.items())])


def _format_key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _format_value(key)


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        items = (f"{_format_key(key)} = {_format_value(item)}" for key, item in value.items())
        return f"{{ {', '.join(items)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_value, value))}]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return json.dumps(value, ensure_ascii=False)  # TOML has JSON's strings, integers and booleans

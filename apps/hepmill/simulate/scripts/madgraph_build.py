"""Set the cards of a MadGraph process directory and compile it, without integrating.

This runs in MadGraph's interpreter, as `madgraph_build.py PROCESS SETTINGS.json RESULT.json`.
It takes the same steps as MadGraph's `survey` does before it submits jobs. An external image
may provide Python 3.7.
"""

# The sibling scripts and MadGraph are importable only when this runs.
# mypy: disable-error-code="import-not-found"

from __future__ import annotations

import json
import logging
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from madgraph_settings import (
    ParameterEditor,
    Problem,
    apply_run_settings,
    convert_spectrum,
    find_overridden_settings,
    list_restrictions,
    read_entries,
)
from madgraph_widths import Decay, WidthUpdater, write_decays

TWO_BODY_WIDTH = "auto_two_body"
LONG_LIVED_WIDTH_GEV = "1d-12"  # a decay length of 0.2 µm


def patch_unseeded_generators(process_directory: Path) -> None:
    """Patch `process_directory`, so that all random numbers come from the seeded generator.

    Two of MadEvent's generators ignore the seed, and so repeat their sequence in every job. They
    choose the kept points and their colour flows, which would be a bias in many short jobs.
    """
    for name, file_name in (("ran1", "dsample.f"), ("xran1", "ran1.f")):
        path = process_directory / "Source" / file_name
        source = path.read_text()
        if "seeded" in source:
            continue
        for pattern, replacement in (
            (rf"(      function {name}\(idum\)\n)", r"\1      double precision seeded\n"),
            (
                rf"      {name}=r\(j\)\n",
                f"      call ntuple(seeded,0d0,1d0,1,1)\n      {name}=seeded\n",
            ),
        ):
            source, match_count = re.subn(pattern, replacement, source)
            if match_count != 1:
                sys.exit(f"Error: cannot patch {file_name} of this MadGraph version")
        path.write_text(source)


def record_long_lived_resonances(process_directory: Path) -> None:
    """Patch `process_directory`, so that every event lists a long-lived s-channel particle.

    MadEvent samples one with an artificial width, and omits it beyond `bwcutoff` of those
    widths. That is 2% of the events, whose decay products would then be prompt.
    """
    path = process_directory / "SubProcesses" / "myamp.f"
    if not path.exists():  # an NLO process
        return
    source = path.read_text()
    if LONG_LIVED_WIDTH_GEV in source:
        return
    indent = " " * 12
    statement = (
        f"{indent}if (prwidth(i,iconfig).lt.{LONG_LIVED_WIDTH_GEV}.and.gForceBW(i,iconfig).eq.0)\n"
        f"     ${indent}onshell = abs(xmass/prmass(i,iconfig)-1d0).lt.0.1d0\n"
    )
    source, match_count = re.subn(r"(?m)^(?= +if ?\(onshell\) ?then)", statement, source)
    if match_count != 1:
        sys.exit("Error: cannot patch myamp.f of this MadGraph version")
    path.write_text(source)


def guard_helicity_filter(process_directory: Path) -> None:
    """Make the survey of `process_directory` keep all helicities if the run that filters crashes.

    MadEvent ignores that run's exit status, and would drop the helicities that it did not reach.
    """
    from internal import gen_ximprove

    filter_helicities = gen_ximprove.gensym.get_helicity
    start_process = gen_ximprove.misc.Popen
    filter_runs = []

    def start_and_record(command: Any, *arguments: Any, **options: Any) -> Any:
        process = start_process(command, *arguments, **options)
        if "../madevent_forhel" in str(command):
            filter_runs.append(process)
        return process

    def filter_unless_crashed(survey: Any) -> Any:
        result = filter_helicities(survey)
        if any(process.returncode for process in filter_runs):
            print("The helicity filter crashed, so all helicities are summed.")
            for path in process_directory.glob("SubProcesses/P*/matrix*_optim.*"):
                path.unlink()
            for path in process_directory.glob("SubProcesses/P*/matrix*_orig.f"):
                shutil.copy(path, path.with_name(path.name.replace("_orig", "_optim")))
        return result

    gen_ximprove.misc.Popen = start_and_record
    gen_ximprove.gensym.get_helicity = filter_unless_crashed


def copy_model_data(model_directory: Path) -> None:
    """Add the UFO model's `.dat` files, which MadGraph omits from its copy `model_directory`."""
    source_directory = Path("cards/model")
    for path in source_directory.rglob("*.dat"):
        if not path.name.startswith("restrict_"):
            shutil.copy(path, model_directory / path.relative_to(source_directory))


def exit_on_problems(problems: list[Problem]) -> None:
    """Exit with the messages of `problems`, if there are any."""
    if problems:
        sys.exit("Error: " + ". ".join(problem.message for problem in problems))


def write_run_card(card_directory: Path, settings: dict[str, str]) -> Any:
    """Write and return the run card in `card_directory`, with `settings`; exit if one is lost."""
    from internal.banner import RunCard

    card = RunCard(str(card_directory / "run_card_default.dat"))
    defaults = dict(type(card)())
    exit_on_problems(apply_run_settings(card, settings))
    requested = {name: card[name] for name in settings if name in card}
    card.write(
        str(card_directory / "run_card.dat"), template=str(card_directory / "run_card_default.dat")
    )
    card = RunCard(str(card_directory / "run_card.dat"))
    exit_on_problems(find_overridden_settings(card, requested, defaults))
    return card


def set_parameters(
    card_directory: Path, baseline_path: Path, values: dict[str, float | str]
) -> dict[int, float | str]:
    """Write the card `baseline_path`, updated with `values`, to `card_directory`.

    Return the widths that `values` set, by PDG id.
    """
    from internal.check_param_card import ParamCard, ParamCardRule

    rule_path = card_directory.parent / "Source" / "MODEL" / "param_card_rule.dat"
    editor = ParameterEditor(
        ParamCard(str(baseline_path)),
        read_entries(card_directory / "ident_card.dat"),
        list_restrictions(ParamCardRule(str(rule_path) if rule_path.exists() else None)),
    )
    default_card = ParamCard(str(card_directory / "param_card_default.dat"))
    exit_on_problems(editor.complete_card(default_card))
    if baseline_path.parent != card_directory:  # the widths are compared with the completed card
        editor.card.write(str(baseline_path))
    card_values = {name: "auto" if isinstance(v, str) else v for name, v in values.items()}
    exit_on_problems(editor.set_values(card_values))
    if baseline_path.parent != card_directory:
        exit_on_problems(editor.find_violations())
    editor.card.write(str(card_directory / "param_card.dat"))
    entries = {name: editor.find_entry(name) for name in values}
    return {
        entry.code[0]: values[name]
        for name, entry in entries.items()
        if entry and entry.block == "decay"
    }


def compute_automatic_widths(madevent: Any, path: Path, two_body_ids: list[int]) -> None:
    """Compute the `auto` widths in the card `path`; for `two_body_ids`, from two-body modes."""
    from internal.check_param_card import ParamCard

    def mark_automatic(pdg_ids: list[int]) -> None:
        card = ParamCard(str(path))
        for pdg_id in pdg_ids:
            card["decay"].get(pdg_id).value = "auto"
        card.write(str(path))

    if two_body_ids:
        entries = ParamCard(str(path))["decay"]
        automatic_ids = [entry.lhacode[0] for entry in entries if isinstance(entry.value, str)]
        print(f"Computing the two-body widths of {two_body_ids}", flush=True)
        id_list = " ".join(map(str, two_body_ids))
        madevent.do_compute_widths(f"{id_list} --body_decay=2 --path={path} -f")
        # MadGraph has replaced the other `auto` values with a placeholder.
        mark_automatic([pdg_id for pdg_id in automatic_ids if pdg_id not in two_body_ids])
    madevent.check_param_card(str(path))


def update_dependent_parameters(process_directory: Path, model: Any) -> None:
    """Update the derived masses and widths of `model` in the card of `process_directory`.

    MadGraph skips this after a timeout of 20 s.
    """
    from internal.check_param_card import ParamCard

    path = process_directory / "Cards" / "param_card.dat"
    rule_path = process_directory / "Source" / "MODEL" / "param_card_rule.dat"
    card = ParamCard(str(path))
    if card.update_dependent(
        model, str(rule_path) if rule_path.exists() else None, logging.WARNING
    ):
        card.write(str(path))


def update_param_card(
    madevent: Any, process_directory: Path, settings: dict[str, Any]
) -> dict[int, Decay]:
    """Write the parameter card of `process_directory` with `settings`, through `madevent`.

    Return the decays that were recomputed, by PDG id.
    """
    from internal.check_param_card import ParamCard

    path = process_directory / "Cards" / "param_card.dat"
    user_path = Path("cards/param_card.dat").resolve()
    baseline_path = path.with_name("param_card_default.dat")
    if user_path.exists():
        baseline_path, problems = convert_spectrum(user_path, ParamCard(str(baseline_path)))
        exit_on_problems(problems)
    widths = set_parameters(path.parent, baseline_path, settings["parameters"])
    entries = ParamCard(str(path)).get("decay", ())
    automatic_ids = {entry.lhacode[0] for entry in entries if isinstance(entry.value, str)}
    two_body_ids = [pdg_id for pdg_id, value in widths.items() if value == TWO_BODY_WIDTH]
    compute_automatic_widths(madevent, path, two_body_ids)
    is_changed = bool(settings["parameters"]) or user_path.exists()
    if not (is_changed or "widths" in settings):
        return {}
    model = madevent.get_model()
    if is_changed:
        update_dependent_parameters(process_directory, model)
    if "widths" not in settings or not entries:
        return {}
    updater = WidthUpdater(
        model,
        process_directory,
        baseline_path,
        set(widths) - automatic_ids,
        automatic_ids,
        keeps_zero_widths=settings["widths"].get("keep_zero_widths", False),
    )
    decays = updater.compute_decays()
    if settings["widths"]["check_branching_ratios"]:
        updater.check_branching_ratios(decays)
    write_decays(path, {key: decay for key, decay in decays.items() if key in updater.external_ids})
    record_long_lived_resonances(process_directory)
    return decays


def configure_process(
    process_directory: Path, settings: dict[str, Any]
) -> tuple[Any, Any, dict[int, Decay]]:
    """Write the cards of `process_directory` with `settings`.

    Return its MadEvent interface, its run card, and the decays that were recomputed.
    """
    sys.path[:0] = [str(process_directory / "bin"), str(process_directory / "bin" / "internal")]
    from madevent_interface import MadEventCmd

    card_directory = process_directory / "Cards"
    model_directory = process_directory / "bin" / "internal" / "ufomodel"
    copy_model_data(model_directory)
    shutil.copy(card_directory / "param_card_default.dat", model_directory / "param_card.dat")
    patch_unseeded_generators(process_directory)
    run_card = write_run_card(card_directory, settings["run"])

    madevent = MadEventCmd(str(process_directory), force_run=True)
    madevent.options.update(nb_core=1, run_mode=0, automatic_html_opening=False)
    madevent.options["mg5_path"] = os.environ["MADGRAPH"]  # which computes automatic widths
    # MadGraph would write other compiler names into its installation.
    madevent.options.update(fortran_compiler="gfortran", cpp_compiler="g++")
    madevent.set_run_name("build", None, "parton", reload_card=True)
    return madevent, run_card, update_param_card(madevent, process_directory, settings)


def build_process(process_directory: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Compile `process_directory` with `settings`, and return the fields of a `CompileResult`."""
    madevent, run_card, decays = configure_process(process_directory, settings)
    from internal.gen_ximprove import gensym  # on the path that `configure_process` has set

    madevent.check_survey([])
    madevent.configure_directory()
    guard_helicity_filter(process_directory)
    survey = gensym(madevent)
    if dict(madevent.proc_characteristics).get("hel_recycling") and run_card["hel_recycling"]:
        survey.get_helicity()
    else:
        for source in process_directory.glob("SubProcesses/P*/matrix*_orig.f"):
            shutil.copy(source, str(source).replace("_orig", "_optim"))
    channels, _ = survey.launch(to_submit=False)
    # For the shower. MadGraph's checks would have reset a width that the model fixes at zero.
    write_decays(process_directory / "Cards" / "param_card.dat", decays)
    return {
        "channels": {Path(directory).name: names for directory, names in channels.items()},
        "beams": run_card.get_banner_init_information(),
        "helicity_sampling": int(run_card["nhel"]),
        "max_n_matched_jets": int(madevent.proc_characteristics["max_n_matched_jets"]),
    }


def main() -> None:
    """Build the directory that the command line names, and write the result file."""
    process_directory, settings_path, result_path = map(Path, sys.argv[1:])
    result = build_process(process_directory.resolve(), json.loads(settings_path.read_text()))
    result_path.write_text(json.dumps(result))


if __name__ == "__main__":
    main()

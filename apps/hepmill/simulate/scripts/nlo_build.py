"""Set the cards of an NLO process directory and compile it, without integrating.

This runs in MadGraph's interpreter, as `nlo_build.py PROCESS SETTINGS.json RESULT.json`. An
external image may provide Python 3.7.
"""

# The sibling scripts and MadGraph are importable only when this runs.
# mypy: disable-error-code="import-not-found"

from __future__ import annotations

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any


def compile_process(process_directory: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Compile `process_directory` with `settings`; return the fields of an `NLOCompileResult`.

    MadGraph also tests the soft and collinear limits, and the cancellation of the poles.
    """
    internal_directory = process_directory / "bin" / "internal"
    if not (internal_directory / "amcatnlo_run_interface.py").exists():
        sys.exit(
            "Error: the process has no tree-level diagram, so it is loop-induced. Write "
            "`[noborn=QCD]`"
        )
    sys.path[:0] = [str(internal_directory.parent), str(internal_directory)]
    from amcatnlo_run_interface import aMCatNLOCmd
    from internal.banner import RunCard
    from madgraph_build import copy_model_data, update_param_card, write_run_card
    from madgraph_widths import write_decays

    card_directory = process_directory / "Cards"
    model_directory = internal_directory / "ufomodel"
    copy_model_data(model_directory)
    shutil.copy(card_directory / "param_card_default.dat", model_directory / "param_card.dat")
    del settings["run"]["use_syst"]  # only the LO run card has it
    if RunCard(str(card_directory / "run_card_default.dat"))["ickkw"]:
        sys.exit(
            "Error: the processes differ in their number of jets, and hepmill does not merge them "
            "by FxFx. Keep one jet multiplicity"
        )
    write_run_card(card_directory, settings["run"])

    interface = aMCatNLOCmd(str(process_directory), force_run=True)
    interface.options.update(nb_core=1, run_mode=0, automatic_html_opening=False)
    interface.options["mg5_path"] = os.environ["MADGRAPH"]  # which computes automatic widths
    # Without FastJet, MadGraph compiles its own copy of fjcore.
    interface.options.update(fortran_compiler="gfortran", cpp_compiler="g++", fastjet=None)
    decays = update_param_card(interface, process_directory, settings)
    options = {"force": True, "parton": True, "reweightonly": False, "nocompile": False}
    interface.compile(interface.ask_run_configuration("noshower", options), options)
    write_decays(card_directory / "param_card.dat", decays)  # for the shower, as at leading order

    subprocess_root = process_directory / "SubProcesses"
    channel_paths = {
        name: subprocess_root / name / "channels.txt"
        for name in (subprocess_root / "subproc.mg").read_text().split()
    }
    return {
        "channel_names": {
            name: path.read_text().split() for name, path in channel_paths.items() if path.exists()
        },
    }


def main() -> None:
    """Build the directory that the command line names, and write the result file."""
    process_directory, settings_path, result_path = map(Path, sys.argv[1:])
    result = compile_process(process_directory.resolve(), json.loads(settings_path.read_text()))
    result_path.write_text(json.dumps(result))


if __name__ == "__main__":
    main()

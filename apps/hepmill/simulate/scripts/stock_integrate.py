"""Integrate a MadGraph process as an ordinary run does, and reduce its directory to a gridpack.

This runs in MadGraph's interpreter, as
`stock_integrate.py PROCESS SETTINGS.json RESULT.json EVENT_COUNT SEED`.
"""

# The sibling scripts and MadGraph are importable only when this runs.
# mypy: disable-error-code="import-not-found"

from __future__ import annotations

import json
import logging
import shutil
import sys
from pathlib import Path
from typing import Any

from madgraph_build import configure_process, guard_helicity_filter
from madgraph_widths import write_decays
from stock_output import configure_logging

# Build products and the integration's own events, none of which a gridpack reads.
UNUSED_FILE_PATTERNS = (
    *("Source/**/*.o", "SubProcesses/**/*.o", "lib/*.a", "SubProcesses/P*/gensym"),
    *("SubProcesses/P*/madevent_forhel", "SubProcesses/PV*/check", "SubProcesses/P*/*ajob*"),
    *("SubProcesses/P*/G*/events.lhe", "SubProcesses/P*/G*/*log*", "RunWeb"),
)
# The survey of a loop-induced process is five times as precise, and a refinement is expensive.
MAX_LOOP_SURVEY_ERROR = 0.01
LOOP_LINE_COST = 400  # of a line that builds a loop, relative to a tree-level line


class DiscardedSettingHandler(logging.Handler):
    """Ends the program when MadGraph warns that it ignores a parameter of the bias module."""

    def emit(self, record: logging.LogRecord) -> None:
        """Exit if `record` is such a warning."""
        if "not supported by the bias module" in str(record.msg):
            sys.exit(f"Error: bias_parameters: {record.getMessage().partition('.')[0]}. Remove it")


def integrate_process(madevent: Any, event_count: int) -> Any:
    """Run the survey and the refinements of `madevent` for `event_count` events.

    Return the results of all channels.
    """
    from internal.gen_ximprove import gen_ximprove, gen_ximprove_v4
    from internal.sum_html import collect_result

    # The refinement that MadEvent prefers for loops needs a survey that was split over cores.
    gen_ximprove.__new__ = staticmethod(lambda *_: object.__new__(gen_ximprove_v4))
    madevent.exec_cmd("survey build", postcmd=False)
    results = collect_result(madevent)
    is_precise = results.xerru <= MAX_LOOP_SURVEY_ERROR * abs(results.xsec)
    if madevent.proc_characteristics["loop_induced"] and is_precise:
        return results
    madevent.exec_cmd(f"refine {event_count}", postcmd=False)
    if madevent.results.current["cross"]:
        threshold = madevent.run_card["second_refine_treshold"]
        madevent.exec_cmd(f"refine {event_count} --treshold={threshold}", postcmd=False)
    return collect_result(madevent)


def estimate_points_per_event(results: Any) -> float:
    """Return the phase-space points that one unweighted event takes, from the run's `results`."""
    channels = [channel for group in results for channel in group if channel.get("nunwgt")]
    total_pb = sum(channel.get("axsec") for channel in channels)
    points_pb = sum(
        item.get("axsec") * item.get("nevents") / item.get("nunwgt") for item in channels
    )
    return float(points_pb / total_pb) if total_pb else 0.0


def count_matrix_lines(process_directory: Path) -> float:
    """Return the cost of a point of `process_directory`, in lines of tree-level Fortran."""
    loop_paths = list(process_directory.glob("SubProcesses/PV*/coef_construction_*.f"))
    paths = loop_paths or list(process_directory.glob("SubProcesses/P*/matrix*_optim.f"))
    line_count = sum(path.read_text().count("\n") for path in paths)
    if loop_paths:
        return LOOP_LINE_COST * line_count / len({path.parent for path in paths})
    return line_count / max(len(paths), 1)


def remove_unused_files(process_directory: Path, channel_directories: list[str]) -> None:
    """Delete what a gridpack does not read, including split jobs beside `channel_directories`."""
    for path in process_directory.glob("SubProcesses/P*/G*"):
        if path.is_dir() and str(path) not in channel_directories:
            shutil.rmtree(path)
    # A gridpack would look for results of the subprocesses that have no phase space.
    names = dict.fromkeys(Path(directory).parent.name for directory in channel_directories)
    (process_directory / "SubProcesses" / "subproc.mg").write_text("\n".join(names) + "\n")
    for pattern in UNUSED_FILE_PATTERNS:
        for path in process_directory.glob(pattern):
            path.unlink()


def main() -> None:
    """Integrate the directory that the command line names, and write the result file."""
    process_directory, settings_path, result_path = (Path(name).resolve() for name in sys.argv[1:4])
    event_count, seed = sys.argv[4:]
    settings = json.loads(settings_path.read_text())
    settings["run"].update(nevents=event_count, iseed=seed, python_seed=seed)
    for module_directory in Path("cards/bias").glob("*"):
        shutil.copytree(module_directory, process_directory / "Source/BIAS" / module_directory.name)
    configure_logging()
    logging.root.addHandler(DiscardedSettingHandler())

    madevent, _, decays = configure_process(process_directory, settings)
    # MadEvent runs a loop-induced process only in its multi-core mode, here with one core.
    madevent.configure_run_mode(2 if madevent.proc_characteristics["loop_induced"] else 0)
    guard_helicity_filter(process_directory)
    results = integrate_process(madevent, int(event_count))
    # For the shower. MadGraph's checks would have reset a width that the model fixes at zero.
    write_decays(process_directory / "Cards" / "param_card.dat", decays)
    remove_unused_files(process_directory, madevent.get_Gdir())
    integrals = {
        "cross_section_pb": results.xsec,
        "cross_section_error_pb": results.xerru,
        "absolute_cross_section_pb": results.axsec,
        "points_per_event": estimate_points_per_event(results),
        "matrix_line_count": count_matrix_lines(process_directory),
        "max_matched_jets": int(madevent.proc_characteristics["max_n_matched_jets"]),
    }
    result_path.write_text(json.dumps(integrals))


if __name__ == "__main__":
    main()

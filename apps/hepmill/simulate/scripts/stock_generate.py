"""Generate unweighted events from the gridpack of `stock_integrate.py`.

This runs in MadGraph's interpreter, as `stock_generate.py PROCESS EVENTS.lhe.gz EVENT_COUNT SEED`.
It takes the steps of MadGraph's `gridrun`, but leaves a bias in the weights for the caller.
"""

# MadGraph is importable only when this runs.
# mypy: disable-error-code="import-not-found"

from __future__ import annotations

import random
import sys
from pathlib import Path


def main() -> None:
    """Run the gridpack that the command line names, and write the event file."""
    process_directory, events_path = (Path(name).resolve() for name in sys.argv[1:3])
    event_count, seed = map(int, sys.argv[3:])
    sys.path.insert(0, str(process_directory / "bin"))
    from internal.madevent_interface import GridPackCmd

    class ChunkRun(GridPackCmd):
        def launch(self, *_: int) -> None:
            self.set_run_name("chunk")
            self.run_card["gridpack"] = True
            random.seed(seed)
            self.refine4grid(event_count)
            self.exec_cmd("combine_events")
            if self.run_card["time_of_flight"] >= 0:
                self.exec_cmd(f"add_time_of_flight --threshold={self.run_card['time_of_flight']}")

        def correct_bias(self) -> None:
            """Do nothing: MadGraph's version skips the bias function of `custom_fcts` here."""

    ChunkRun(me_dir=str(process_directory), nb_event=event_count, seed=seed, gran=1)
    (process_directory / "Events" / "chunk" / "unweighted_events.lhe.gz").replace(events_path)


if __name__ == "__main__":
    main()

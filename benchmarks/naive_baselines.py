"""The scripts that one would write without hepmill, and hepmill's equivalent calls.

`python -m benchmarks.naive_baselines FUNCTION FILE [WARM_UP_FILE]` prints the function's result and
the CPU seconds of the call. Each function imports only what it needs, since whole processes are
timed too.
"""

import functools
import sys
import time
from pathlib import Path
from typing import Any

BLOCK_BYTES = 1 << 22


def inspect_lhe(path: str) -> int:
    """Read the weights of `path` with pylhe, and return the number of events."""
    import pylhe

    events = pylhe.LHEFile.fromfile(path, with_attributes=False).events
    return len([event.eventinfo.weight for event in events])


def inspect_hepmc(path: str) -> int:
    """Read the weights of `path` with pyhepmc, and return the number of events."""
    import pyhepmc

    with pyhepmc.open(path) as file:
        return len([event.weight() for event in file])


def inspect_root(path: str) -> int:
    """Read the weights of `path` with uproot, and return the number of events."""
    import uproot

    return len(uproot.open({path: "Delphes"})["Event.Weight"].array())


def convert_root(path: str) -> int:
    """Compute the features of `path` in an event loop, and return the number of selected events."""
    from benchmarks.loops import read_with_python_loop

    return read_with_python_loop(Path(path))


def read_bytes(path: str) -> int:
    """Only read and decompress `path`, and return the number of bytes."""
    import gzip

    open_file = gzip.open if path.endswith(".gz") else open
    byte_count = 0
    with open_file(path, "rb") as file:
        while block := file.read(BLOCK_BYTES):
            byte_count += len(block)
    return byte_count


def read_leaves(path: str) -> int:
    """Only read the leaves of `path` that hepmill reads, and return the number of events."""
    import uproot

    leaves = [
        *(f"Jet.{leaf}" for leaf in ("PT", "Eta", "Phi", "Mass", "BTag")),
        *(f"{branch}.{leaf}" for branch in ("Electron", "Muon") for leaf in ("PT", "Eta", "Phi")),
        "MissingET.MET",
        "MissingET.Phi",
        "Event.Weight",
    ]
    return sum(map(len, uproot.iterate({path: "Delphes"}, leaves, step_size=25_000)))


def inspect_with_hepmill(path: str) -> int:
    """Summarise `path` with hepmill, and return the number of events."""
    import hepmill

    return hepmill.inspect(path)["events"]


def convert_with_hepmill(path: str) -> int:
    """Convert `path` with hepmill, and return the number of selected events."""
    return _load_study().convert(path, "out.h5").rows


@functools.cache
def _load_study() -> Any:
    import hepmill

    return hepmill.Study("dihiggs-met")


def main() -> None:
    """Time the function that the command line names."""
    function_name, path, *warm_up_paths = sys.argv[1:]
    function = globals()[function_name]
    for warm_up_path in warm_up_paths:
        function(warm_up_path)
    start_seconds = time.process_time()
    result = function(path)
    print(result, time.process_time() - start_seconds)


if __name__ == "__main__":
    main()

"""Decay the events of an LHE file with MadSpin, on one core.

This runs in MadGraph's interpreter, as `stock_madspin.py CARD EVENTS.lhe.gz SEED DIRECTORY`.
MadSpin creates or reuses its executables in DIRECTORY, which may be an empty string.
"""

# The sibling scripts and MadGraph are importable only when this runs.
# mypy: disable-error-code="import-not-found"

from __future__ import annotations

import re
import shutil
import sys
from pathlib import Path
from typing import Any

from stock_output import disable_missing_loop_libraries, import_madgraph


def patch_parameter_reader() -> None:
    """Correct each copy that MadSpin makes of its Fortran reader of the parameter card.

    In MadGraph 3.5.7, one subroutine declares its strings longer than the caller's. No parameter
    is then found, and the matrix elements silently use the model's defaults.
    """
    copy_file = shutil.copyfile

    def copy_and_patch(source: Any, target: Any, **options: Any) -> Any:
        result = copy_file(source, target, **options)
        if Path(source).name == "lha_read_ms.f":
            text = Path(target).read_bytes().replace(b"character*40", b"character*20")
            # This assignment is repeated later, and here it would truncate a long name.
            Path(target).write_bytes(re.sub(rb'.*write\(23,\*\).*,par,"=",val\n', b"", text))
        return result

    shutil.copyfile = copy_and_patch  # type: ignore[assignment]


def main() -> None:
    """Run the commands of the card that the command line names. A rejected one is an error."""
    card_name, events_name, seed, directory_name = sys.argv[1:]
    import_madgraph()
    patch_parameter_reader()
    from MadSpin.interface_madspin import MadSpinInterface

    madspin = MadSpinInterface()
    madspin.mg5cmd.options.update(
        nb_core=1, run_mode=0, auto_update=0, fortran_compiler="gfortran", cpp_compiler="g++"
    )
    disable_missing_loop_libraries(madspin.mg5cmd)
    commands = [f"set seed {seed}", f"import {Path(events_name).resolve()}"]
    if directory_name:
        commands.append(f"set ms_dir {Path(directory_name).resolve()}")
    for command in [*commands, *Path(card_name).read_text().splitlines(), "launch"]:
        try:
            madspin.exec_cmd(command, precmd=True, postcmd=False)
        except (madspin.InvalidCmd, madspin.mg5cmd.InvalidCmd) as error:
            sys.exit(f"Error: MadSpin rejects `{command}`: {' '.join(str(error).split())}")


if __name__ == "__main__":
    main()

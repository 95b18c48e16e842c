"""Write the default param_card.dat here. MadGraph runs this file as a script."""

import importlib
import sys
from pathlib import Path

if __name__ == "__main__":
    folder = Path(__file__).resolve().parent
    sys.path.insert(0, str(folder.parent))
    blocks = {}
    for parameter in importlib.import_module(folder.name).all_parameters:
        if parameter.nature == "external":
            line = f"{parameter.lhacode[0]} {parameter.value:e} # {parameter.name}\n"
            blocks.setdefault(parameter.lhablock, []).append(line)
    widths = "".join(f"DECAY {line}" for line in blocks.pop("DECAY"))
    others = "".join(f"BLOCK {name}\n  {'  '.join(lines)}" for name, lines in blocks.items())
    Path("param_card.dat").write_text(others + widths)

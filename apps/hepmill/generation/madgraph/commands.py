"""The commands of the gridpack generator's tasks. Their text is hashed into task keys."""

from hepmill.generation.fast_lo.cards import PROCESS_CARD, PROCESS_DIRECTORY
from hepmill.store.filenames import EVENTS_FILE

INTEGRALS_FILE = "integrals.json"
COLLIER_COMMANDS = {"compile": ["python", "scripts/stock_collier.py", "output"]}
# MadGraph runs itself with -O, which omits its slow consistency checks.
OUTPUT_COMMANDS = {"output": ["python", "-O", "scripts/stock_output.py", f"cards/{PROCESS_CARD}"]}
GRIDPACK_COMMANDS = {
    "integrate": [
        *("python", "-O", "scripts/stock_integrate.py", PROCESS_DIRECTORY),
        *("cards/settings.json", INTEGRALS_FILE),
    ]
}
GRIDRUN_COMMANDS = {
    "generate": ["python", "-O", "scripts/stock_generate.py", PROCESS_DIRECTORY, EVENTS_FILE]
}

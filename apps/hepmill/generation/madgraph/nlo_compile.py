"""The `nlo_compile` stage: from a process card to the executables of MC@NLO."""

import shutil

from hepmill.contracts.base import Inputs, Parameters
from hepmill.contracts.nlo import NLOCompileResult
from hepmill.errors import ProgramError
from hepmill.generation.fast_lo.cards import BUILD_RESULT_FILE, PROCESS_DIRECTORY
from hepmill.generation.fast_lo.compile import generate_sources
from hepmill.generation.madgraph.nlo_cards import MINT_EXECUTABLE
from hepmill.store.atomic import read_json
from hepmill.store.context import TaskContext

# The cards in the header of an LHE file, by their tags.
HEADER_CARDS = {
    "MG5ProcCard": "proc_card_mg5.dat",
    "MGRunCard": "run_card.dat",
    "slha": "param_card.dat",
}
LOOP_DIRECTORY = "MadLoop5_resources"
PDF_DIRECTORY = "Pdfdata"


def compile_process(context: TaskContext[Parameters, Inputs]) -> NLOCompileResult:
    """Build the process of `context`, and store the files that its executables read."""
    scratch_directory = context.scratch_directory
    process_directory = scratch_directory / PROCESS_DIRECTORY
    generate_sources(context, process_directory)
    context.run_command(context.commands["build"])
    result = NLOCompileResult.model_validate(read_json(scratch_directory / BUILD_RESULT_FILE))
    if not any(result.channel_names.values()):
        raise ProgramError("the process has no integration channel. Check the masses and the cuts.")
    for name in result.channel_names:
        source = process_directory / "SubProcesses" / name
        target = context.output_directory / name
        target.mkdir()
        for path in (source / MINT_EXECUTABLE, *source.glob("*.dat")):
            if path.exists():  # MadGraph also links files that it never writes
                shutil.copy(path, target)
        if (source / LOOP_DIRECTORY).exists():
            shutil.copytree(source / LOOP_DIRECTORY, target / LOOP_DIRECTORY)
    shutil.copytree(
        process_directory / "lib" / PDF_DIRECTORY, context.output_directory / PDF_DIRECTORY
    )
    for card_name in HEADER_CARDS.values():
        shutil.copy(process_directory / "Cards" / card_name, context.output_directory)
    return result

"""The `compile` stage: from a process card to MadEvent's executables."""

import re
import shutil
import tarfile
from pathlib import Path

from hepmill.contracts.generation import CompileInputs, CompileParameters, CompileResult
from hepmill.errors import ProgramError
from hepmill.generation.fast_lo.cards import BUILD_RESULT_FILE, PROCESS_CARD, PROCESS_DIRECTORY
from hepmill.store.atomic import read_json
from hepmill.store.context import TaskContext
from hepmill.store.process import extract_error_line

SOURCE_ARCHIVE = "process.tar.gz"
RUNTIME_FILES = ("madevent", "symfact.dat", "iproc.dat", "dname.mg")
COPY_MODEL_SCRIPT = (
    'cp -RL "$MADGRAPH/models/$1" cards && chmod -R u+w cards && '
    'rm -rf "cards/$1"/*.pkl "cards/$1"/__pycache__'
)
MODEL_IMPORT_PATTERN = re.compile(r"^import model \./cards/(\w+)", re.MULTILINE)


def compile_process(context: TaskContext[CompileParameters, CompileInputs]) -> CompileResult:
    """Build the process of `context` from its card, or from a base build with new parameters."""
    process_directory = context.scratch_directory / PROCESS_DIRECTORY
    if base := context.inputs.base:
        with tarfile.open(base.directory / SOURCE_ARCHIVE) as archive:
            archive.extractall(context.scratch_directory, filter="tar")
    else:
        generate_sources(context, process_directory)
    context.run_command(context.commands["build"])
    result = CompileResult.model_validate(read_json(context.scratch_directory / BUILD_RESULT_FILE))
    output_directory = context.output_directory
    if context.parameters.is_base:
        with tarfile.open(output_directory / SOURCE_ARCHIVE, "w:gz", compresslevel=1) as archive:
            archive.add(process_directory, PROCESS_DIRECTORY)
        return CompileResult()
    if not any(result.channel_names.values()):
        raise ProgramError("the process has no phase space. Check the masses and the cuts.")
    line_counts = {}
    for name in result.channel_names:
        subprocess_directory = process_directory / "SubProcesses" / name
        (output_directory / name).mkdir()
        for file_name in RUNTIME_FILES:
            shutil.copy(subprocess_directory / file_name, output_directory / name)
        line_counts[name] = _count_matrix_lines(subprocess_directory)
    shutil.copytree(process_directory / "lib" / "Pdfdata", output_directory / "Pdfdata")
    for card_name in ("param_card.dat", "run_card.dat"):
        shutil.copy(process_directory / "Cards" / card_name, output_directory)
    return result.model_copy(update={"matrix_line_counts": line_counts})


def generate_sources(context: TaskContext, process_directory: Path) -> None:
    """Run MadGraph's `output`, which writes `process_directory`."""
    for model_name in MODEL_IMPORT_PATTERN.findall(context.read_card(PROCESS_CARD)):
        # MadGraph writes caches into a model's directory, so it gets a copy of a built-in one.
        if not (context.scratch_directory / "cards" / model_name).exists():
            context.run_command(["sh", "-c", COPY_MODEL_SCRIPT, "sh", model_name])
    log = context.run_command(context.commands["output"])
    # A failed script exits with status 0.
    has_output = (process_directory / "Cards" / "param_card_default.dat").exists()
    if "interrupted" in log or not has_output:
        detail_lines = log.partition("interrupted")[2].splitlines()[1:4]
        cause = " ".join(" ".join(detail_lines).split()) or extract_error_line(log)
        raise ProgramError(f"MadGraph could not build the process: {extract_error_line(cause)}")


def _count_matrix_lines(subprocess_directory: Path) -> int:
    """Return the mean line count of the matrix-element files in `subprocess_directory`."""
    optimised_paths = list(subprocess_directory.glob("matrix*_optim.f"))
    paths = optimised_paths or subprocess_directory.glob("matrix*.f")
    line_counts = [path.read_text().count("\n") for path in paths]
    return sum(line_counts) // max(len(line_counts), 1)

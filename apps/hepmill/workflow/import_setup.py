"""`hepmill import`: studies from MadGraph's own files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hepmill.config.site import load_site
from hepmill.errors import InputError
from hepmill.importing.files import StudyFiles
from hepmill.importing.fortran_edits import find_edited_hooks
from hepmill.importing.points import group_launches
from hepmill.importing.script import ScriptInterpreter
from hepmill.importing.search import FileFinder
from hepmill.importing.sources import Sources, collect_sources
from hepmill.importing.study_file import write_study_file
from hepmill.paths import STUDY_FILE
from hepmill.store.output_directory import OutputDirectory
from hepmill.store.output_record import NO_GROUP
from hepmill.workflow.loading import load_study
from hepmill.workflow.madgraph_check import ENVIRONMENT_NAME, find_problems
from hepmill.workflow.run import Run

LOCAL_SITE = "laptop"
OVERRIDDEN_SETTING = re.compile(r"with matching, MadGraph ignores (\w+)\.")


@dataclass(frozen=True)
class ImportResult:
    """The `study_paths` that were written, and `notes` on what was dropped or replaced."""

    study_paths: list[Path]
    notes: list[str]


def import_setup(
    paths: Sequence[Path], directory: Path, model_paths: Sequence[Path] = (), *, force: bool = False
) -> ImportResult:
    """Write into `directory` the studies of the scripts, banners, cards and directories `paths`.

    `model_paths` are UFO models or contain some, and `force` permits replacing existing files.
    Nothing is written unless every study is valid.
    """
    notes: list[str] = []
    sources = collect_sources(paths, notes)
    finder = FileFinder(paths, [*model_paths, *sources.model_paths], sources.process_directories)
    # The files belong to the user, so they join no group and a second import keeps them.
    output = OutputDirectory(directory, NO_GROUP, force=force)
    with output.stage_files() as staging_directory:
        files = StudyFiles(staging_directory.resolve(), finder, notes)
        try:
            study_names = _write_studies(sources, files, notes)
        except InputError as error:
            raise InputError(files.restore_locations(str(error))) from None
        staged_paths = filter(Path.is_file, staging_directory.rglob("*"))
        OutputDirectory(directory, NO_GROUP, force=force, inputs=files.source_paths).check_writable(
            [path.relative_to(staging_directory).as_posix() for path in staged_paths]
        )
    return ImportResult([directory / name for name in study_names], list(dict.fromkeys(notes)))


def _write_studies(sources: Sources, files: StudyFiles, notes: list[str]) -> list[str]:
    """Write and validate the studies of `sources` in `files`, and return their file names."""
    interpreter = ScriptInterpreter(sources.cards, files, notes)
    for script in sources.scripts:
        interpreter.run_script(script)
    signals = group_launches(interpreter.finish())
    fortran_paths = list(sources.fortran_paths)
    for process_directory in files.finder.process_directories:
        fortran_paths += find_edited_hooks(process_directory, notes)
    names = [STUDY_FILE, *(f"study-{number}.toml" for number in range(2, len(signals) + 1))]
    for name, signal in zip(names, signals, strict=True):
        if name != STUDY_FILE:
            notes.append(
                f"{signal.launch.location}: is in {name}, since it differs from the earlier "
                "launches in its process, beams, cards or the names that it sets."
            )
        path = files.directory / name
        write_study_file(signal, path, files, fortran_paths, notes)
        problems = _find_problems(path, notes)
        if overridden_names := _list_overridden_settings(problems):
            # A working script may set these, so they must not stop the study.
            location = signal.launch.location
            notes.append(
                f"{location}: dropped {', '.join(overridden_names)}, which MadGraph resets."
            )
            write_study_file(
                signal.without_settings(overridden_names), path, files, fortran_paths, notes
            )
            problems = _find_problems(path, notes)
        if problems:
            raise InputError("\n".join(problems))
    return names


def _find_problems(path: Path, notes: list[str]) -> list[str]:
    """Load the study at `path`, and return what MadGraph rejects in it, or extend `notes`."""
    study = load_study(path)
    placement = Run(study, load_site(LOCAL_SITE)).builder.placement  # planning validates too
    if placement.provisioner.is_ready(ENVIRONMENT_NAME):
        return find_problems(study, study.section_samples, placement)
    notes.append("MadGraph is not installed, so it has not checked the process and the cards.")
    return []


def _list_overridden_settings(problems: list[str]) -> list[str]:
    return [match[1] for match in map(OVERRIDDEN_SETTING.search, problems) if match]

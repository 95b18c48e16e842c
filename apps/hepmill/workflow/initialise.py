"""`hepmill init`: an editable copy of a study."""

from pathlib import Path

from hepmill.config.copy import copy_study
from hepmill.config.pilots import get_pilot_path
from hepmill.config.study import ResolvedStudy
from hepmill.paths import STUDY_FILE
from hepmill.store.hashing import hash_file
from hepmill.store.output_directory import OutputDirectory
from hepmill.store.output_record import NO_GROUP
from hepmill.workflow.input_files import list_input_files
from hepmill.workflow.pilot_file import PILOT_GROUP


def initialise_study(study: ResolvedStudy, directory: Path, *, force: bool = False) -> Path:
    """Copy `study` into `directory`, and return the path of the new study file.

    `force` permits replacing existing files.
    """
    # The copies belong to the user, so they join no group and a second `init` keeps them.
    output = OutputDirectory(directory, NO_GROUP, force=force, inputs=list_input_files(study))
    with output.stage_files() as staging_directory:
        copy_study(study, staging_directory)
        paths = filter(Path.is_file, staging_directory.rglob("*"))
        output.check_writable([path.relative_to(staging_directory).as_posix() for path in paths])
    study_path = directory / STUDY_FILE
    if get_pilot_path(study.path).exists():
        pilot_path = get_pilot_path(study_path)
        digests = {pilot_path.name: hash_file(pilot_path)}
        OutputDirectory(directory, PILOT_GROUP).record_digests(digests)
    return study_path

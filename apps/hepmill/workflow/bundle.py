"""`hepmill ship`: bundle the backgrounds' parton-level events with a study."""

from collections.abc import Iterable
from contextlib import suppress

from hepmill.execution.bundled import BUNDLE_INDEX_FILE, BundledEvents
from hepmill.paths import BUNDLED_EVENTS_DIRECTORY
from hepmill.store.artifact import has_valid_checksum
from hepmill.store.atomic import read_json
from hepmill.store.filenames import EVENTS_FILE
from hepmill.store.hashing import hash_file
from hepmill.store.output_directory import OutputDirectory, supersede_all
from hepmill.store.task import Task
from hepmill.workflow.input_files import list_input_files
from hepmill.workflow.run import Run

BUNDLE_GROUP = "ship"
INDEX_NAME = f"{BUNDLED_EVENTS_DIRECTORY}/{BUNDLE_INDEX_FILE}"


def bundle_events(run: Run) -> int:
    """Generate the background events of `run`, write them beside its study, and return bytes."""
    study = run.study
    plan = run.create_plan()
    tasks = [
        task
        for name in study.background_names
        if run.planner.sample_planners[name].capabilities.can_add_chunks
        for task in plan.samples[name].generation_tasks
    ]
    output = _open_study_directory(run, tasks)
    run.build_tasks(tasks)
    run.require_success()
    with output.stage_files() as staging_directory:
        bundle = BundledEvents(staging_directory / study.path.name)
        return bundle.replace_events(run.builder.store, tasks)


def _open_study_directory(run: Run, tasks: Iterable[Task]) -> OutputDirectory:
    """Return the study directory of `run`, after checking that bundling `tasks` loses no file."""
    output = OutputDirectory(
        run.study.directory,
        BUNDLE_GROUP,
        force=run.force,
        inputs=list_input_files(run.study),
        supersedes=supersede_all,
    )
    _record_existing_bundle(output)
    output.check_writable([INDEX_NAME, *(_get_events_name(task.key) for task in tasks)])
    return output


def _record_existing_bundle(output: OutputDirectory) -> None:
    """Record the bundle in `output` as hepmill's, if its index is unedited.

    A copied or cloned study has no output record, but its index holds the files' digests.
    """
    index_path = output.directory / INDEX_NAME
    with suppress(OSError, ValueError, LookupError, TypeError):
        manifests = dict(read_json(index_path)["tasks"])
        digests = {
            _get_events_name(key): manifest["files"][EVENTS_FILE]["sha256"]
            for key, manifest in manifests.items()
        }
        is_unedited = all(map(has_valid_checksum, manifests.values()))
        if is_unedited and INDEX_NAME not in output.list_intact_digests():
            output.record_digests(digests | {INDEX_NAME: hash_file(index_path)})


def _get_events_name(key: str) -> str:
    return f"{BUNDLED_EVENTS_DIRECTORY}/{key}.lhe.gz"

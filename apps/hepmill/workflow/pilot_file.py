"""Updates of a study's `pilots.json` that preserve the user's edits."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from hepmill.config.pilots import Pilot, PilotFile, get_pilot_path, read_pilots
from hepmill.contracts.simulation import PILOT
from hepmill.paths import STUDY_FILE, get_data_root
from hepmill.pilots.results import read_pilot
from hepmill.store.atomic import write_text
from hepmill.store.hashing import hash_file
from hepmill.store.output_directory import OutputDirectory
from hepmill.store.output_record import lock_directory
from hepmill.store.store import Store

PILOT_GROUP = "pilot"


def check_pilot_file(
    study_path: Path, sample_names: Collection[str], store: Store, *, force: bool
) -> None:
    """Raise an InputError if new pilots of `sample_names` would overwrite the user's data.

    That is any pilot of `study_path` that was edited or is unknown to `store`, unless `force`.
    """
    pilots = read_pilots(study_path).samples
    if force or pilots.keys().isdisjoint(sample_names):
        return
    path = _resolve_pilot_path(study_path)
    output = OutputDirectory(path.parent, PILOT_GROUP)
    is_recorded = path.name in output.list_intact_digests()
    if not is_recorded and _are_pilots_unedited(pilots.values(), path, store):
        output.record_digests({path.name: hash_file(path)})
    output.check_writable([path.name])


def save_pilots(
    study_path: Path, pilots: Mapping[str, Pilot], *, replace: bool, force: bool
) -> dict[str, Pilot]:
    """Add `pilots` to the pilot file of `study_path`, and return all that it then holds.

    A sample's existing pilot, which another run or the user may just have added, is kept unless
    `replace` is set. Replacing one in an edited file also requires `force`.
    """
    path = _resolve_pilot_path(study_path)
    output = OutputDirectory(path.parent, PILOT_GROUP, force=force)
    if replace and not read_pilots(study_path).samples.keys().isdisjoint(pilots):
        output.check_writable([path.name])
    is_unedited = not path.exists() or path.name in output.list_intact_digests()
    with lock_directory(path.parent):
        existing = read_pilots(study_path).samples
        merged = {**existing, **pilots} if replace else {**pilots, **existing}
        write_text(path, PilotFile(samples=merged).format_json())
        digest = hash_file(path)
    is_fully_replaced = all(pilots.get(name) is pilot for name, pilot in merged.items())
    if is_unedited or is_fully_replaced:
        output.record_digests({path.name: digest})
    return merged


def _resolve_pilot_path(study_path: Path) -> Path:
    return get_pilot_path(study_path).resolve()  # studies may share one through a symbolic link


def _are_pilots_unedited(pilots: Iterable[Pilot], path: Path, store: Store) -> bool:
    """Return whether each of `pilots`, read from `path`, is in a bundled study or in `store`."""
    unmatched = set(map(_serialise_pilot, pilots))
    for study_path in get_data_root().glob(f"studies/*/{STUDY_FILE}"):
        if _resolve_pilot_path(study_path) != path:
            unmatched -= set(map(_serialise_pilot, read_pilots(study_path).samples.values()))
    for artifact in map(store.get_artifact, store.list_keys()):
        if not unmatched:
            break
        with suppress(OSError, ValueError, KeyError):  # a corrupt artifact matches nothing
            if artifact.manifest["stage"]["name"] == PILOT.name:
                unmatched.discard(_serialise_pilot(read_pilot(artifact)))
    return not unmatched


def _serialise_pilot(pilot: Pilot) -> str:
    return pilot.model_dump_json(exclude={"cpu_seconds"})

"""Self-contained copies of a study and the files that it reads, excluding event files."""

import os
import shutil
from pathlib import Path

from hepmill.config.cards.card_files import get_relative_paths
from hepmill.config.loading import expand_home, locate_file
from hepmill.config.pilots import get_pilot_path
from hepmill.config.plugin_files import ABSOLUTE_PREFIXES
from hepmill.config.study import ResolvedStudy, is_stock_card
from hepmill.errors import InputError
from hepmill.paths import BUNDLED_EVENTS_DIRECTORY, STUDY_FILE, get_data_root

RELOCATE_HINT = "Move it into that directory, or use its absolute path."


def copy_study(study: ResolvedStudy, directory: Path) -> Path:
    """Copy `study` into `directory`, overwriting no file, and return the new study file's path."""
    study_copy = directory / STUDY_FILE
    sources = {
        study_copy: study.path,
        **_map_named_files(study, directory),
        **_map_dependencies(study, directory),
    }
    optional_sources = {
        get_pilot_path(study_copy): get_pilot_path(study.path),
        directory / BUNDLED_EVENTS_DIRECTORY: study.directory / BUNDLED_EVENTS_DIRECTORY,
    }
    sources |= {target: source for target, source in optional_sources.items() if source.exists()}
    for target in sources:
        if target.exists():
            raise InputError(f"{target}: already exists. Choose another directory.")
    for target, source in sources.items():
        _copy_recursively(source, target)
    return study_copy


def _list_file_names(study: ResolvedStudy) -> list[str]:
    """Return the paths in the study file and in its MadGraph cards, as they are written there."""
    settings = study.settings
    names = [settings.plugin, settings.cards.shower]
    if not is_stock_card(settings.cards.detector, study.directory):
        names.append(settings.cards.detector)
    names += [table.file for table in settings.tables.values()]
    names += settings.reference.model_dump(exclude={"name"}).values()
    for config in (settings.signal, *settings.backgrounds.values()):
        names += [config.process_card, config.run_card, config.param_card]
    for sample in study.samples.values():
        if sample.madgraph_input:
            names += sample.madgraph_input.source_files
    return [name for name in names if name]


def _map_named_files(study: ResolvedStudy, directory: Path) -> dict[Path, Path]:
    """Map each target in `directory` to a file that `study` names by a relative path."""
    sources = {}
    for name in _list_file_names(study):
        if ".." in Path(name).parts:
            raise InputError(
                f"{study.path}: {name} is outside the study's directory, so it cannot be copied. "
                f"{RELOCATE_HINT}"
            )
        if not expand_home(name).is_absolute():
            sources[directory / name] = locate_file(name, study.directory)
    return sources


def _map_dependencies(study: ResolvedStudy, directory: Path) -> dict[Path, Path]:
    """Map each target in `directory` to a file that a card or the plug-in of `study` reads."""
    paths = [*get_relative_paths(study.list_card_files()), *study.detector.sourced_files]
    if plugin_files := study.selection.plugin_files:
        paths += [
            study.directory / name
            for name in plugin_files.contents
            if not name.startswith(ABSOLUTE_PREFIXES)
        ]
    roots = (study.directory, get_data_root())
    sources = {}
    for path in paths:
        root = next(filter(path.is_relative_to, roots), None)
        if root is None:  # it belongs to a card with an absolute path, or to a stock Delphes card
            continue
        source = Path(os.path.normpath(path))
        if not source.is_relative_to(root):
            raise InputError(
                f"{study.path}: the study reads {source}, which is outside its directory, so it "
                f"cannot be copied. {RELOCATE_HINT}"
            )
        sources[directory / source.relative_to(root)] = source
    return sources


def _copy_recursively(source: Path, target: Path) -> None:
    """Copy the file or directory `source` to `target`, without bytecode caches."""
    for path in source.rglob("*") if source.is_dir() else [source]:
        if path.is_file() and "__pycache__" not in path.parts:
            destination = target / path.relative_to(source)
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, destination)

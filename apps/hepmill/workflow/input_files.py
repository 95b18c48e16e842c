"""The user's files that a command reads, which no output may replace."""

from collections.abc import Iterator
from pathlib import Path

from hepmill.config.pilots import get_pilot_path
from hepmill.config.site import Site
from hepmill.config.study import ResolvedStudy


def list_input_files(study: ResolvedStudy, site: Site | None = None) -> list[Path]:
    """Return the file of `study`, the files that it and its cards name, and those of `site`."""
    directory = study.directory
    paths = [study.path, study.detector.path, get_pilot_path(study.path)]
    # Any string in the study may name a file, such as an option of a plug-in's model.
    for text in set(_iterate_strings(study.settings.model_dump())):
        if path := _find_file(text, directory):
            paths.append(path)
    paths += [file.path for file in study.list_card_files() if file.path]
    paths += study.detector.sourced_files
    if plugin_files := study.selection.plugin_files:
        paths += [directory / Path(name).expanduser() for name in plugin_files.contents]
    paths += {path for sample in study.samples.values() for path in sample.files}
    if site:
        paths += [Path(site.path), Path(site.toolchain)]
    return paths


def _find_file(name: str, directory: Path) -> Path | None:
    try:
        path = directory / Path(name).expanduser()
    except RuntimeError, ValueError:  # an expression may start with "~"
        return None
    return path if path.is_file() else None


def _iterate_strings(value: object) -> Iterator[str]:
    """Yield the strings in `value` and, recursively, in its items."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _iterate_strings(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _iterate_strings(item)

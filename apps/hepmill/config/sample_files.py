"""Expansion of the `files` patterns of a study's samples."""

import fnmatch
import glob
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from hepmill.config import schema
from hepmill.config.loading import expand_home
from hepmill.config.samples import Sample
from hepmill.config.scan import SIGNAL, Point, build_scan_points, format_parameter
from hepmill.errors import InputError, suggest_name

PLACEHOLDER = re.compile(r"\{(\w+)\}")
WILDCARD = re.compile(r"\*+/?|\?|\[.+?\]")
# Private-use characters, which no escaping changes.
VALUE_START = "\ue000"
VALUE_END = "\ue001"


@dataclass(frozen=True)
class _FilePattern:
    """One entry of `files`, for one sample."""

    sample_name: str
    config: schema.SampleConfig
    template: str
    point: Point

    @property
    def is_signal(self) -> bool:
        return isinstance(self.config, schema.SignalConfig)

    @property
    def key(self) -> str:
        section = SIGNAL if self.is_signal else f"backgrounds.{self.sample_name}"
        return f"{section}.files"

    def format_glob(self, *, mark_values: bool = False) -> str:
        """Substitute the placeholders. `mark_values` marks where a number adjoins a `*`."""
        values = {"point": self.sample_name}
        values |= {name: format_parameter(value) for name, value in self.point.items()}

        def format_placeholder(match: re.Match[str]) -> str:
            value = values.get(match[1], match[0])
            if not mark_values:
                return value
            if value[0].isdigit() and self.template[: match.start()].endswith("*"):
                value = VALUE_START + value
            if value[-1].isdigit() and self.template[match.end() :].startswith("*"):
                value += VALUE_END
            return value

        return str(expand_home(PLACEHOLDER.sub(format_placeholder, self.template)))


class _FileMatcher:
    """Expands patterns for the study at `study_path`, and rejects files shared by accident."""

    def __init__(self, study_path: Path) -> None:
        self._study_path = study_path
        self._matches_by_glob: dict[str, dict[str, Path]] = {}
        # The patterns that match each file, by their study key and their glob.
        self._patterns_by_file: dict[Path, dict[tuple[str, str], _FilePattern]] = {}

    def assign_files(self, patterns: Iterable[_FilePattern]) -> tuple[Path, ...]:
        """Return the distinct files that one sample's `patterns` match, and record their use."""
        paths: dict[Path, None] = {}  # an ordered set
        for pattern in patterns:
            matches = self._match_files(pattern)
            if not matches:
                literal = self._study_path.parent / pattern.format_glob()
                hint = suggest_name(literal.name, [path.name for path in literal.parent.glob("*")])
                raise InputError(
                    f"{self._study_path}: {pattern.key}: no file matches {literal}. {hint}"
                )
            self._reject_partial_values(pattern, matches)
            for path in matches.values():
                if path not in paths:
                    paths[path] = None
                    self._check_sharing(pattern, path)
                    users = self._patterns_by_file.setdefault(path, {})
                    users.setdefault((pattern.key, pattern.format_glob()), pattern)
        return tuple(paths)

    def check_unselected(self, patterns: Iterable[_FilePattern]) -> None:
        """Check the assigned files against the `patterns` of the samples that will not run.

        A run of some samples must not accept a file that a run of all samples would reject.
        """
        # Searching these for a pattern's literal parts avoids a directory listing for each point.
        matched_names = "\n".join(
            name for matches in self._matches_by_glob.values() for name in matches
        )
        for pattern in patterns:
            if all(part in matched_names for part in WILDCARD.split(pattern.format_glob())):
                for path in self._match_files(pattern).values():
                    self._check_sharing(pattern, path)

    def _match_files(self, pattern: _FilePattern) -> dict[str, Path]:
        glob_text = pattern.format_glob()
        if glob_text not in self._matches_by_glob:
            self._matches_by_glob[glob_text] = _expand_glob(glob_text, self._study_path.parent)
        return self._matches_by_glob[glob_text]

    def _reject_partial_values(self, pattern: _FilePattern, names: Iterable[str]) -> None:
        """Reject a name in which `*` extends a number, as `m{mass}*` at 100 matches `m1000`."""
        marked_glob = pattern.format_glob(mark_values=True)
        if marked_glob == pattern.format_glob():
            return
        regex = fnmatch.translate(marked_glob.replace("**/", "*"))
        regex = regex.replace(VALUE_START, r"(?<!\d)").replace(VALUE_END, r"(?!\d)")
        for name in names:
            if not re.match(regex, name):
                raise InputError(
                    f"{self._study_path}: {pattern.key}: at the point {pattern.sample_name}, "
                    f"{pattern.template!r} also matches {name}, which is named for another value. "
                    "Put a separator between the placeholder and the `*`, as in `m{mass}_*`."
                )

    def _check_sharing(self, pattern: _FilePattern, path: Path) -> None:
        """Raise `InputError` if `pattern` shares the file `path` with another by accident."""
        users = self._patterns_by_file.get(path, {})
        glob_text = pattern.format_glob()
        if (pattern.key, glob_text) in users:  # points that differ in no placeholder of the pattern
            return
        for other in users.values():
            other_glob = other.format_glob()
            involves_signal = pattern.is_signal or other.is_signal
            is_same_literal = glob_text == other_glob and not WILDCARD.search(
                glob_text + other_glob
            )
            if are_distinct_views(pattern.config, other.config):
                continue
            if is_same_literal and involves_signal:
                continue
            hint = "Make each pattern match only the files of its sample"
            if not involves_signal:
                hint += ", or give the two samples complementary `keep` cuts"
            raise InputError(
                f"{self._study_path}: {pattern.key}: {path} would feed both {other.sample_name} "
                f"({other_glob!r}) and {pattern.sample_name} ({glob_text!r}). {hint}."
            )


def get_sample_config(settings: schema.StudyConfig, sample_name: str) -> schema.SampleConfig:
    """Return the section of `settings` that defines the background or point `sample_name`."""
    return settings.backgrounds.get(sample_name) or settings.signal


def are_distinct_views(first: schema.SampleConfig, second: schema.SampleConfig) -> bool:
    """Return whether `first` and `second` derive different samples from the same events."""
    are_slices = bool(first.keep and second.keep) and first.keep != second.keep
    return (
        are_slices
        or first.weight != second.weight
        or first.shower != second.shower
        or first.veto_b_pairs_gev != second.veto_b_pairs_gev
    )


def attach_files(
    samples: Mapping[str, Sample], settings: schema.StudyConfig, study_path: Path
) -> dict[str, Sample]:
    """Return `samples` with the files that `settings` names for them, relative to `study_path`.

    The files of the study's other samples need not exist.
    """
    matcher = _FileMatcher(study_path)
    samples_with_files = dict(samples)
    unselected_patterns = []
    for name, patterns in _build_patterns(settings).items():
        if name not in samples:
            unselected_patterns += patterns
        elif patterns:
            samples_with_files[name] = replace(samples[name], files=matcher.assign_files(patterns))
    matcher.check_unselected(unselected_patterns)
    return samples_with_files


def _build_patterns(settings: schema.StudyConfig) -> dict[str, list[_FilePattern]]:
    """Return the file patterns in `settings` by sample name."""
    signal_points = build_scan_points(settings.signal) if settings.signal.files else {}
    points: dict[str, Point] = signal_points | {name: {} for name in settings.backgrounds}
    patterns = {}
    for name, point in points.items():
        config = get_sample_config(settings, name)
        templates = config.files or ()
        patterns[name] = [_FilePattern(name, config, template, point) for template in templates]
    return patterns


def _expand_glob(glob_text: str, directory: Path) -> dict[str, Path]:
    """Return the resolved path of each file in `directory` that matches `glob_text`, by name."""
    if (directory / glob_text).is_file():  # a literal path may contain glob characters
        names = [glob_text]
    else:  # so may `directory`, which is therefore passed as `root_dir`
        names = glob.glob(glob_text, root_dir=directory, recursive=True)  # noqa: PTH207
    paths = {name: (directory / name).resolve() for name in sorted(names, key=Path)}
    return {name: path for name, path in paths.items() if path.is_file()}

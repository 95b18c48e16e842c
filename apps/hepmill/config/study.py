"""A resolved study: its file and cards, validated against each other, for one scale."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hepmill.config import schema
from hepmill.config.cards.card_files import CardFile
from hepmill.config.cards.delphes import (
    STOCK_CARD_NAME,
    DetectorCard,
    find_stock_card,
    read_detector_card,
)
from hepmill.config.cards.pythia import ShowerCard, parse_shower_card
from hepmill.config.expressions import MATH_FUNCTIONS
from hepmill.config.loading import add_error_context, locate_file, read_text, read_toml
from hepmill.config.methods import (
    MethodInstance,
    build_method_instances,
    check_methods,
    group_backgrounds,
)
from hepmill.config.reference import PublishedValues, read_reference
from hepmill.config.sample_files import attach_files
from hepmill.config.samples import Sample, SampleBuilder
from hepmill.config.scales import apply_event_count, resolve_scale
from hepmill.config.scan import SIGNAL, Point, build_scan_points
from hepmill.config.selection import Selection
from hepmill.config.selection_builder import build_selection
from hepmill.config.tables import TableInterpolator
from hepmill.errors import InputError, require_known
from hepmill.paths import STUDY_FILE, find_study

MAX_CHUNKS = 1_000_000


@dataclass(frozen=True, eq=False)
class ResolvedStudy:
    """The study file at `path` and its cards, with the `samples` selected from `scale`."""

    path: Path
    settings: schema.StudyConfig
    scale: str
    samples: dict[str, Sample]
    scale_sample_names: tuple[str, ...]  # all samples of `scale`, including unselected ones
    # The first point and each background, selected or not, so that all cards can be validated.
    section_samples: tuple[Sample, ...]
    shower_card: ShowerCard
    detector: DetectorCard
    selection: Selection
    reference_values: PublishedValues

    @property
    def name(self) -> str:
        """The stem of the study file, or the name of its directory if that is `study.toml`."""
        return self.directory.name if self.path.name == STUDY_FILE else self.path.stem

    @property
    def directory(self) -> Path:
        """The directory that relative paths in the study file start from."""
        return self.path.parent

    @property
    def point_names(self) -> list[str]:
        """The names of the selected signal points."""
        return [name for name, sample in self.samples.items() if sample.is_signal]

    @property
    def background_names(self) -> list[str]:
        """The names of the selected backgrounds."""
        return [name for name, sample in self.samples.items() if not sample.is_signal]

    @property
    def methods(self) -> dict[str, MethodInstance]:
        """The method instances by name."""
        return build_method_instances(self.settings)

    @property
    def background_groups(self) -> dict[str, list[str]]:
        """The names of all backgrounds by group."""
        return group_backgrounds(self.settings)

    def list_card_files(self) -> list[CardFile]:
        """Return the files that the shower and detector cards name or include."""
        files = []
        with suppress(InputError):  # planning raises it again if the detector is to run
            files += self.detector.get_data_files(self.directory)
        for card in {self.shower_card, *(sample.shower_card for sample in self.samples.values())}:
            files += [*card.data_files, *card.included_files]
        return files


def is_stock_card(name: str, study_directory: Path) -> bool:
    """Return whether `name` denotes a card of Delphes, and not a file in `study_directory`."""
    return bool(STOCK_CARD_NAME.fullmatch(name)) and not (study_directory / name).exists()


def read_study(
    name: str | Path,
    get_stock_card_directory: Callable[[], Path],
    *,
    scale: str | None = None,
    only: tuple[str, ...] | None = (),
    seed: int | None = None,
    event_count: int | None = None,
    fast_path: schema.FastPathConfig | None = None,
    changes: Mapping[str, Any] | None = None,
) -> ResolvedStudy:
    """Read and validate a study.

    Parameters
    ----------
    name
        The study's file, its directory, or the name of a bundled study.
    get_stock_card_directory
        Returns the directory of Delphes's cards. It is called only if the study names one.
    scale
        The name of a scale; by default the first.
    only
        The samples to select. An empty tuple selects all samples of the scale, and None no sample.
    seed, fast_path
        Replace the keys of those names, unless None.
    event_count
        Replaces the number of events of every generated sample, unless None.
    changes
        Tables to merge into the study file before validation. A value of None removes a key.
    """
    path = find_study(str(name))
    settings = read_toml(path, schema.StudyConfig, changes)
    if seed is not None:
        settings = settings.model_copy(update={"seed": seed})
    if fast_path is not None:
        settings = settings.model_copy(update={"fast_path": fast_path})
    scale = scale or next(iter(settings.scales))
    if event_count is not None:
        require_known(scale, settings.scales, f"{path}: --scale", "scale")
        with add_error_context(path):
            settings = apply_event_count(settings, scale, event_count)
    reader = _StudyReader(path, settings)
    detector = reader.read_detector_card(get_stock_card_directory)
    plugin_source = reader.read_plugin_source()
    shower_card = reader.read_shower_card()
    with add_error_context(path):
        selection = build_selection(settings, plugin_source, detector)
    samples: dict[str, Sample] = {}
    scale_sample_names: tuple[str, ...] = ()
    section_samples: tuple[Sample, ...] = ()
    if only is not None:
        all_samples = reader.build_samples(scale)
        samples = reader.select_samples(all_samples, scale, only)
        scale_sample_names = reader.list_sample_names(scale)
        first_point_name = next(iter(all_samples))
        section_samples = tuple(
            all_samples[name] for name in (first_point_name, *settings.backgrounds)
        )
    return ResolvedStudy(
        path=path,
        settings=settings,
        scale=scale,
        samples=samples,
        scale_sample_names=scale_sample_names,
        section_samples=section_samples,
        shower_card=shower_card,
        detector=detector,
        selection=selection,
        reference_values=read_reference(settings, reader.locate_file),
    )


class _StudyReader:
    """Validates the names in `settings`, and reads the files that the study at `path` names."""

    def __init__(self, path: Path, settings: schema.StudyConfig) -> None:
        self._path = path
        self._settings = settings
        self._functions: dict[str, Callable[..., Any]] = dict(MATH_FUNCTIONS)
        for name, table in settings.tables.items():
            table_path = self.locate_file(f"tables.{name}.file", table.file)
            self._functions[name] = TableInterpolator(table_path, table)
        with add_error_context(path):
            self._points = build_scan_points(settings.signal)
            self._check_background_names()
            self._scales = {
                name: resolve_scale(settings, name, self._points) for name in settings.scales
            }
            if settings.methods and not settings.backgrounds:
                raise InputError(
                    f"methods.{next(iter(settings.methods))}: a significance needs a background. "
                    "Add a [backgrounds.NAME] table, or remove the methods."
                )
            check_methods(settings, self._points)
            self._check_figure_keys()

    def locate_file(self, key: str, name: str) -> Path:
        """Return the path of the file `name`, which is the value of `key`."""
        with add_error_context(f"{self._path}: {key}"):
            return locate_file(name, self._path.parent)

    def read_detector_card(self, get_stock_card_directory: Callable[[], Path]) -> DetectorCard:
        """Read `cards.detector`, from `get_stock_card_directory()` if it is one of Delphes's."""
        name = self._settings.cards.detector
        directory = self._path.parent
        with add_error_context(f"{self._path}: cards.detector"):
            if is_stock_card(name, directory):
                directory = get_stock_card_directory()
                name = find_stock_card(name, directory)
            card_path = locate_file(name, directory)
        return read_detector_card(card_path)

    def read_plugin_source(self) -> str:
        """Return the source of the plug-in, or an empty string if there is none."""
        name = self._settings.plugin
        return read_text(self.locate_file("plugin", name)) if name else ""

    def read_shower_card(self) -> ShowerCard:
        """Return the contents of `cards.shower`, or an empty card if there is none."""
        name = self._settings.cards.shower
        if not name:
            return ShowerCard()
        card_path = self.locate_file("cards.shower", name)
        search_directories = (card_path.parent, self._path.parent)
        return parse_shower_card(read_text(card_path), card_path, search_directories)

    def list_sample_names(self, scale: str) -> tuple[str, ...]:
        """Return the names of the points of `scale`, and then those of the backgrounds."""
        return (*self._scales[scale].point_names, *self._settings.backgrounds)

    def build_samples(self, scale: str) -> dict[str, Sample]:
        """Return all points of the scan and then all backgrounds, sized by `scale`."""
        settings = self._settings
        require_known(scale, settings.scales, f"{self._path}: --scale", "scale")
        samples = self._build_section_samples(SIGNAL, settings.signal, self._points, scale)
        for name, config in settings.backgrounds.items():
            samples |= self._build_section_samples(f"backgrounds.{name}", config, {name: {}}, scale)
        return samples

    def select_samples(
        self, all_samples: Mapping[str, Sample], scale: str, only: tuple[str, ...]
    ) -> dict[str, Sample]:
        """Return those of `all_samples` in `only`, or else those of `scale`, with their files."""
        for name in only:
            require_known(name, all_samples, f"{self._path}: --only", "sample")
        selected_names = set(only or self.list_sample_names(scale))
        samples = {name: sample for name, sample in all_samples.items() if name in selected_names}
        if sum(sample.chunk_count for sample in samples.values()) > MAX_CHUNKS:
            raise InputError(
                f"{self._path}: scales.{scale}: needs more than {MAX_CHUNKS:,} chunks. "
                "Reduce `events`, or increase `chunk_events`."
            )
        return attach_files(samples, self._settings, self._path)

    def _build_section_samples(
        self, key: str, config: schema.SampleConfig, points: Mapping[str, Point], scale: str
    ) -> dict[str, Sample]:
        """Return a sample of the section `key` for each of `points`, sized by `scale`."""
        beams = self._settings.collider.beams
        builder = SampleBuilder(self._path, key, config, beams, self._functions)
        return {
            name: builder.build_sample(name, point, self._scales[scale].get_event_count(name))
            for name, point in points.items()
        }

    def _check_background_names(self) -> None:
        signal_names = {SIGNAL, *self._points}
        for name, background in self._settings.backgrounds.items():
            for candidate in (name, background.group):
                if candidate in signal_names:
                    raise InputError(
                        f"backgrounds.{name}: the signal has the name {candidate!r}. Choose "
                        "another."
                    )

    def _check_figure_keys(self) -> None:
        signal = self._settings.signal
        for point_name in signal.shown or ():
            require_known(point_name, self._points, "signal.shown", "point")
        for parameter_name in signal.labels:
            require_known(parameter_name, signal.scan, "signal.labels", "scanned parameter")

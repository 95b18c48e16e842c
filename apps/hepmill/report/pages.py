"""The catalogue of a report's figures. Each panel has a name, and can be drawn on any axes."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import numpy as np
from matplotlib.axes import Axes

from hepmill.contracts.inference import CROSS_VALIDATED
from hepmill.report import classifiers, contours, limits, significance_figures
from hepmill.report.data import ReportData, group_by
from hepmill.report.features import draw_feature
from hepmill.report.figures import assign_styles
from hepmill.report.fits import draw_fit_bins
from hepmill.report.protocol_steps import draw_steps
from hepmill.report.summary import SignificanceSummary

DEFAULT_COLUMN_COUNT = 3
MAX_FEATURES_PER_PAGE = 12
MAX_OVERLAID_SIGNALS = 4
MAX_OVERLAID_METHODS = 3
MAX_POINTS_ON_NARROW_AXIS = 4
MAX_POINTS_ON_AXIS = 40
MIN_POINTS_FOR_CONTOURS = 3
PLANE_LEGEND = (
    "A hatched area is outside the scan's allowed region. "
    "At a hollow point, MC statistics limit the result."
)
CONTOURS_CAPTION = (
    "contours of the expected significance, whose logarithm is interpolated linearly within the "
    f"grey area. {PLANE_LEGEND}"
)

DrawPanel = Callable[[Axes], None]
Panels = dict[str, DrawPanel]


@dataclass(frozen=True)
class Page:
    """One figure file: a grid of panels, with its caption and its section of the HTML page."""

    section: str
    name: str
    caption: str
    panels: Panels
    column_count: int = DEFAULT_COLUMN_COUNT
    shares_legend: bool = False
    is_shown: bool = True  # if not, its panels are only available from Python
    group: str = ""  # the pages of a group collapse together


def list_pages(data: ReportData) -> list[Page]:
    """Return the pages of `data` that have any panel, in the order of the report."""
    return [page for page in _PageCatalogue(data).iterate_pages() if page.panels]


def _select_evenly(names: Sequence[str], max_count: int) -> list[str]:
    positions = np.linspace(0, len(names) - 1, min(len(names), max_count))
    return [names[round(position)] for position in positions]


def _select_methods(
    rows: Sequence[SignificanceSummary], methods: Sequence[str]
) -> list[SignificanceSummary]:
    return [row for method in methods for row in rows if row.method == method]


def _create_systematic_panels[Row](
    name: str, draw: Callable[..., None], rows: Iterable[Row]
) -> Panels:
    """Return a panel `name/SYSTEMATIC` that calls `draw` on the `rows` of each systematic."""
    return {
        f"{name}/{systematic:g}": partial(draw, rows=systematic_rows)
        for systematic, systematic_rows in group_by(rows, attrgetter("key.systematic")).items()
    }


class _PageCatalogue:
    def __init__(self, data: ReportData) -> None:
        self._data = data
        kinds = {name: method.kind for name, method in data.metadata.methods.items()}
        classifier_names = [name for name, kind in kinds.items() if kind not in ("cuts", "count")]
        # A method that selects among other classifiers comes first.
        self._classifier_names = sorted(classifier_names, key=lambda name: kinds[name] != "best")
        self._leading_methods = (self._classifier_names or list(kinds))[:MAX_OVERLAID_METHODS]
        self._styles = assign_styles(dict.fromkeys([*self._classifier_names, *kinds]))
        self._point_count = len(data.points)
        self._has_contours = self._point_count >= MIN_POINTS_FOR_CONTOURS

    def iterate_pages(self) -> Iterator[Page]:
        data = self._data
        is_plane = len(data.scan_axes) == 2
        if is_plane:
            yield from self._create_contour_pages()
        yield self._create_significance_page()
        yield self._create_steps_page()
        methods_with_limits = [
            method
            for method in self._leading_methods
            if any(row.limit for row in data.rows if row.method == method)
        ]
        if is_plane:
            yield self._create_exclusion_page(methods_with_limits)
        yield self._create_limits_page(methods_with_limits[:1])
        if is_plane:
            yield self._create_selected_page()
        yield from self._create_feature_pages()
        detailed_points = _select_evenly(list(data.points), data.metadata.max_detailed_points)
        for point in data.points:
            for page in self._create_point_pages(point):
                yield replace(page, is_shown=point in detailed_points, group=point)

    def _count_point_axis_columns(self) -> int:
        """Return the column count of a page whose panels have a tick for each point."""
        return DEFAULT_COLUMN_COUNT if self._point_count <= MAX_POINTS_ON_NARROW_AXIS else 1

    def _create_contour_pages(self) -> Iterator[Page]:
        data = self._data
        create_page = partial(Page, is_shown=self._has_contours)
        if len(self._classifier_names) > 1:
            draw = partial(contours.draw_overlaid_contours, data=data, styles=self._styles)
            for section, name, subject, rows in (
                ("significances", "contours", "Classifiers", data.rows),
                ("comparison", "paper-protocol-contours", "Test split", data.test_split_rows),
            ):
                leading_rows = _select_methods(rows, self._leading_methods)
                panels = _create_systematic_panels(name, draw, leading_rows)
                yield create_page(section, name, f"{subject}: {CONTOURS_CAPTION}", panels)
        draw = partial(contours.draw_method_contours, data=data)
        for method, rows in group_by(data.rows, attrgetter("method")).items():
            panels = _create_systematic_panels(f"contours/{method}", draw, rows)
            caption = f"{method}: {CONTOURS_CAPTION}"
            yield create_page("significances", f"contours-{method}", caption, panels)

    def _create_significance_page(self) -> Page:
        is_line_scan = len(self._data.scan_axes) == 1
        draw: Callable[..., None] = significance_figures.draw_point_significances
        if is_line_scan:
            draw = partial(significance_figures.draw_significance_curves, data=self._data)
        draw = partial(draw, styles=self._styles)
        return Page(
            "significances",
            "significances",
            "Expected discovery significances. The dotted lines are at 3σ and 5σ.",
            _create_systematic_panels("significances", draw, self._data.rows),
            DEFAULT_COLUMN_COUNT if is_line_scan else self._count_point_axis_columns(),
            shares_legend=True,
            is_shown=is_line_scan or self._point_count <= MAX_POINTS_ON_AXIS,
        )

    def _create_steps_page(self) -> Page:
        rows = [row for row in self._data.protocol_steps if row.z_by_step[CROSS_VALIDATED]]
        return Page(
            "steps",
            "steps",
            "Z at each step, relative to the cross-validated Z: the median over the scan points, "
            "and their central 68% interval.",
            _create_systematic_panels("steps", partial(draw_steps, styles=self._styles), rows),
            shares_legend=True,
        )

    def _create_exclusion_page(self, methods: Sequence[str]) -> Page:
        draw = partial(limits.draw_exclusion_contours, data=self._data, styles=self._styles)
        return Page(
            "limits",
            "exclusion",
            f"Expected exclusion contours at 95% CL. {PLANE_LEGEND}",
            _create_systematic_panels("exclusion", draw, _select_methods(self._data.rows, methods)),
            is_shown=self._has_contours,
        )

    def _create_limits_page(self, methods: Sequence[str]) -> Page:
        draw = partial(limits.draw_cross_section_limits, data=self._data)
        return Page(
            "limits",
            "limits",
            "Expected 95% CL upper limits on the signal cross section.",
            _create_systematic_panels("limits", draw, _select_methods(self._data.rows, methods)),
            self._count_point_axis_columns(),
            shares_legend=True,
            is_shown=self._point_count <= MAX_POINTS_ON_AXIS,
        )

    def _create_selected_page(self) -> Page:
        return Page(
            "samples",
            "selected",
            "The signal cross section after the event selection, in fb.",
            {"selected": partial(contours.draw_selected_cross_sections, data=self._data)},
            column_count=2,
            is_shown=self._has_contours,
        )

    def _create_feature_pages(self) -> Iterator[Page]:
        metadata = self._data.metadata
        signal_points = metadata.highlighted_points or _select_evenly(
            list(metadata.points), MAX_OVERLAID_SIGNALS
        )
        draw = partial(draw_feature, data=self._data, signal_points=signal_points)
        for region in metadata.regions or [None]:
            suffix = f"@{region}" if region else ""
            location = f", in {region}" if region else ""
            batches = itertools.batched(metadata.feature_units, MAX_FEATURES_PER_PAGE, strict=False)
            for page_number, features in enumerate(batches, 1):
                yield Page(
                    "features",
                    f"features-{page_number}{suffix}",
                    f"{features[0]} to {features[-1]}{location}, normalised to unit area. "
                    "The first and last bins include the underflow and overflow.",
                    {
                        f"feature/{feature}{suffix}": partial(draw, feature=feature, region=region)
                        for feature in features
                    },
                    shares_legend=True,
                )

    def _create_point_pages(self, point: str) -> Iterator[Page]:
        yield Page(
            "points",
            f"luminosity-{point}",
            f"{point}: the significance against the integrated luminosity. Thresholds are "
            "re-optimised at each luminosity; the bins of a fit are not.",
            self._create_luminosity_panels(point),
            shares_legend=True,
        )
        yield Page(
            "points",
            f"bins-{point}",
            f"{point}: the expected yields in the bins of each fit. Within a region, the score "
            "increases to the right.",
            self._create_fit_panels(point),
            column_count=2,
            shares_legend=True,
        )
        yield from self._create_classifier_pages(point)

    def _create_luminosity_panels(self, point: str) -> Panels:
        results = self._data.metadata.inferences[point]
        draw = partial(
            significance_figures.draw_luminosity_curves, results=results, styles=self._styles
        )
        for result in results.values():
            if result.by_luminosity:
                rows = result.rows[: len(result.by_luminosity.z)]
                return {
                    f"luminosity/{point}/{row.systematic:g}": partial(draw, systematic_index=index)
                    for index, row in enumerate(rows)
                }
        return {}

    def _create_fit_panels(self, point: str) -> Panels:
        # Each method's panel is for the last systematic uncertainty at which it has a fit.
        fitted = {row.method: row for row in self._data.rows_by_point.get(point, ()) if row.fit}
        return {
            f"bins/{point}/{method}": partial(draw_fit_bins, row=fitted[method])
            for method in dict.fromkeys([*self._classifier_names, *fitted])
            if method in fitted
        }

    def _create_classifier_pages(self, point: str) -> Iterator[Page]:
        metadata = self._data.metadata
        results = metadata.inferences[point]
        score_panels: Panels = {}
        importance_panels: Panels = {}
        training_panels: Panels = {}
        if any(result.roc for result in results.values()):
            score_panels[f"roc/{point}"] = partial(
                classifiers.draw_roc_curves, results=results, styles=self._styles
            )
        for method, result in results.items():
            if not result.folds:
                continue
            name = f"{point}/{method}"
            if result.folds[0].learning_curve:
                training_panels[f"learning/{name}"] = partial(
                    classifiers.draw_learning_curves, result=result, method=method
                )
            if result.folds[0].importance is None:  # rectangular cuts have no continuous score
                continue
            training_panels[f"overtraining/{name}"] = partial(
                classifiers.draw_overtraining, result=result, method=method
            )
            score_panels[f"score/{name}"] = partial(
                classifiers.draw_score_distributions,
                result=result,
                method=method,
                sample_names=[point, *self._data.backgrounds],
            )
            importance_panels[f"importance/{name}"] = partial(
                classifiers.draw_importance,
                result=result,
                method=method,
                features=metadata.methods[method].features,
            )
        caption = f"{point}: ROC curves and normalised score distributions, on the test folds."
        yield Page("points", f"scores-{point}", caption, score_panels)
        caption = f"{point}: the importance of each feature, averaged over the folds' models."
        yield Page("points", f"importance-{point}", caption, importance_panels)
        yield Page(
            "points",
            f"training-{point}",
            f"{point}: each fold's learning curve, with a dot at its best validation AUC, and the "
            "scores of the training and test events. Error bars are the standard error of the "
            "mean over the folds.",
            training_panels,
            # An even count keeps each method's two panels in one row.
            column_count=4 if len(training_panels) > DEFAULT_COLUMN_COUNT else DEFAULT_COLUMN_COUNT,
        )

"""All that the report shows. It is kept with the report, so that any figure can be redrawn."""

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hepmill.contracts.inference import CROSS_VALIDATED, TEST_SPLIT
from hepmill.contracts.report import ReportInputs, ReportParameters
from hepmill.errors import InputError
from hepmill.report.file_names import list_report_files
from hepmill.report.metadata import (
    SHARED_DEFINITION_FORMAT_VERSION,
    ReportMetadata,
    build_metadata,
    read_report_json,
)
from hepmill.report.summary import SignificanceKey, SignificanceSummary, summarise_significances
from hepmill.store.context import TaskContext
from hepmill.store.filenames import FEATURES_FILE, REPORT_DATA_FILE


def group_by[Row, Key: Hashable](
    rows: Iterable[Row], key: Callable[[Row], Key]
) -> dict[Key, list[Row]]:
    """Group `rows` by `key`, in the order of first appearance."""
    import pandas as pd  # slow to import

    series = pd.Series(list(rows), dtype=object)
    keys = pd.Series(list(map(key, series)), dtype=object)
    groups = series.groupby(keys, sort=False, dropna=False).agg(list)
    return {key(group[0]): group for group in groups}


def average_folds(values: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of `values`, which are [fold, ...], and its standard error."""
    by_fold = np.asarray(values)
    return by_fold.mean(axis=0), by_fold.std(axis=0, ddof=1) / np.sqrt(len(by_fold))


@dataclass(frozen=True)
class ProtocolSteps:
    """One result's Z under each protocol, and at each `ProtocolStep` between and after them."""

    key: SignificanceKey
    z_by_step: Mapping[str, float | None]


@dataclass(frozen=True)
class ReportData:
    """The contents of `report.json`, and each sample's feature file."""

    metadata: ReportMetadata
    feature_paths: Mapping[str, Path]

    @classmethod
    def from_context(cls, context: TaskContext[ReportParameters, ReportInputs]) -> Self:
        """Collect the data from the `context` of a report task."""
        feature_paths = {
            name: artifact.directory / FEATURES_FILE
            for name, artifact in context.inputs.samples.items()
        }
        return cls(build_metadata(context.parameters, context.inputs), feature_paths)

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Read the data from the results `directory` of a run."""
        if not (directory / REPORT_DATA_FILE).exists():
            raise InputError(
                f"{directory}: has no {REPORT_DATA_FILE}. Run the study without --until or --only."
            )
        metadata = read_report_json(directory / REPORT_DATA_FILE)
        feature_paths = {name: directory / "features" / f"{name}.h5" for name in metadata.samples}
        return cls(metadata, feature_paths)

    def list_files(self) -> set[str]:
        """Return a superset of the relative paths that the report writes."""
        metadata = self.metadata
        feature_count = len(metadata.feature_units)
        return list_report_files(self.points, metadata.methods, metadata.regions, feature_count)

    @property
    def points(self) -> dict[str, dict[str, float]]:
        """Each point's scanned parameters."""
        return self.metadata.points

    @property
    def backgrounds(self) -> list[str]:
        """The names of the backgrounds, with a group counted as one."""
        return list(self.metadata.background_groups)

    @property
    def has_earlier_definition(self) -> bool:
        """Whether Z and the limits are defined as in hepmill 0.4.0."""
        return self.metadata.format_version < SHARED_DEFINITION_FORMAT_VERSION

    @functools.cached_property
    def scan_axes(self) -> dict[str, str]:
        """The label of each scanned parameter that differs between the points."""
        return {
            name: label
            for name, label in self.metadata.axis_labels.items()
            if len({point[name] for point in self.points.values()}) > 1
        }

    @functools.cached_property
    def all_rows(self) -> list[SignificanceSummary]:
        """The significances of every protocol."""
        methods = self.metadata.methods
        return [
            row
            for point, results in self.metadata.inferences.items()
            for method, result in results.items()
            for row in summarise_significances(
                point, method, methods[method].region, result, self.backgrounds
            )
        ]

    @functools.cached_property
    def rows(self) -> list[SignificanceSummary]:
        """The cross-validated significances."""
        return [row for row in self.all_rows if row.protocol == CROSS_VALIDATED]

    @functools.cached_property
    def test_split_rows(self) -> list[SignificanceSummary]:
        """The significances at a test-split threshold."""
        return [row for row in self.all_rows if row.protocol == TEST_SPLIT]

    @functools.cached_property
    def rows_by_point(self) -> dict[str, list[SignificanceSummary]]:
        """The cross-validated significances of each point that has any."""
        return group_by(self.rows, attrgetter("point"))

    @functools.cached_property
    def protocol_steps(self) -> list[ProtocolSteps]:
        """The steps between the two protocols, for the methods that choose a threshold."""
        all_steps = []
        for point, results in self.metadata.inferences.items():
            for method, result in results.items():
                if result.fixed_cuts is not None or result.steps is None:
                    continue
                fold_rows = [row for row in result.rows if row.protocol == CROSS_VALIDATED]
                split_rows = [row for row in result.rows if row.protocol == TEST_SPLIT]
                for row, split_row, steps in zip(fold_rows, split_rows, result.steps, strict=True):
                    z_by_step = {CROSS_VALIDATED: row.z, TEST_SPLIT: split_row.z}
                    z_by_step.update(steps.items())
                    key = SignificanceKey(point, method, row.systematic)
                    all_steps.append(ProtocolSteps(key, z_by_step))
        return all_steps

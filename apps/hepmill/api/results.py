"""The output directory of a run: its features, tables, models and figures."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hepmill.api.classifier import Classifier
from hepmill.api.features import read_features
from hepmill.errors import InputError, require_known
from hepmill.report.data import ReportData
from hepmill.report.file_names import RESULTS_JSON
from hepmill.report.sample_tables import build_regions_table, build_samples_table
from hepmill.report.significance_tables import build_significance_table
from hepmill.report.summary import RunSummary, SelectedSample, read_results_json
from hepmill.store.filenames import ALL_POINTS
from hepmill.store.output_directory import OutputDirectory, finish_pending
from hepmill.workflow.output_names import get_feature_name
from hepmill.workflow.results_directory import EXPORT_FORMATS, open_export_directory

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from hepmill.report.pages import Page

EXPORTED_TABLES = ("samples", "cutflow", "significances")  # properties of `Results`


class Results:
    """The output directory of a run. It needs no store, so it can be copied to another machine.

    Parameters
    ----------
    folder
        The directory that was passed as ``--out``.

    Attributes
    ----------
    folder : pathlib.Path
        That directory.
    summary : dict
        The contents of ``results.json``.

    Raises
    ------
    InputError
        If `folder` has no valid ``results.json``, or one in a newer format.

    Examples
    --------
    >>> results = Results("studies/dihiggs-met/published")
    >>> results.summary["luminosity_ifb"]
    1000.0
    >>> results.summary["points"]["750_350"]
    {'MS1': 750.0, 'MS2': 350.0}
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        finish_pending(self.folder)
        self.summary: dict[str, Any] = read_results_json(self.folder)

    def __repr__(self) -> str:
        return f"Results({str(self.folder)!r})"

    @property
    def feature_files(self) -> dict[str, Path]:
        """The path of each sample's feature file, for the samples that have one."""
        paths = {name: self.folder / get_feature_name(name) for name in self.summary["samples"]}
        return {name: path for name, path in paths.items() if path.exists()}

    def features(
        self, samples: str | Sequence[str] | None = None, columns: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Read the selected events of one or more samples into one table.

        Parameters
        ----------
        samples
            The names of signal points and backgrounds, by default of all.
        columns
            The features to read, by default all.

        Returns
        -------
        pandas.DataFrame
            The features, ``weight`` in fb, ``event_id``, the categorical ``sample``, and
            ``is_signal``. Rows with the same ``sample`` and ``event_id`` come from one parton-level
            event, and are not independent. ``attrs["units"]`` has the columns' units.

        Raises
        ------
        InputError
            If a sample or a column does not exist, or the run ended before the features.

        Examples
        --------
        >>> events = results.features(columns=["met"])  # doctest: +SKIP
        >>> events.query("met > 300").groupby("sample").weight.sum()  # doctest: +SKIP
        """
        paths = self.feature_files
        names = [samples] if isinstance(samples, str) else list(samples or paths)
        if not names:
            raise InputError(
                f"{self.folder}: has no feature files. Run the study at least to the stage "
                "`features`."
            )
        for name in names:
            require_known(name, paths, self.folder, "sample")
        sample_tables = [read_features(paths[name], columns) for name in names]
        sample_indices = np.repeat(np.arange(len(names)), list(map(len, sample_tables)))
        # Older results have no `points`, and name them only in their significances.
        points = self.summary.get("points") or {
            row["point"] for row in self.summary["significances"]
        }
        table = pd.concat(sample_tables, ignore_index=True).assign(
            sample=pd.Categorical.from_codes(sample_indices, names),
            is_signal=np.array([name in points for name in names])[sample_indices],
        )
        table.attrs = {"units": sample_tables[0].attrs["units"]}
        return table

    @property
    def samples(self) -> pd.DataFrame:
        """The cross sections in fb, event counts and CPU times in seconds, indexed by sample.

        Examples
        --------
        >>> samples = Results("studies/dihiggs-met/published").samples
        >>> round(samples.cross_section_fb["zbbjj"])
        979
        """
        records = build_samples_table(self._run_summary.samples).records
        return pd.DataFrame(records).set_index("sample")

    @property
    def cutflow(self) -> pd.DataFrame:
        """Each sample's cross section after each cut. ``region`` is empty for the common cuts.

        Examples
        --------
        >>> cutflow = Results("studies/dihiggs-met/published").cutflow
        >>> cutflow.query("sample == '750_275'").round(2)
            sample region                   cut  cross_section_fb
        0  750_275                    generated              7.97
        1  750_275                    no lepton              7.96
        2  750_275         missing ET > 200 GeV              4.20
        3  750_275                  four b tags              0.29
        """
        samples = {
            name: sample
            for name, sample in self._run_summary.samples.items()
            if isinstance(sample, SelectedSample)
        }
        common_records = [
            {"sample": name, "region": "", **step.model_dump()}
            for name, sample in samples.items()
            for step in sample.cutflow
        ]
        return pd.DataFrame([*common_records, *build_regions_table(samples).records])

    @property
    def significances(self) -> pd.DataFrame:
        """One row for each point, method, protocol and systematic uncertainty.

        The columns are the scanned parameters, and the scalar fields of ``significances`` in
        ``results.json``. ``z`` is the expected discovery significance, with the standard error
        ``z_error``; it is NaN where no result meets the minimum yields. ``signal`` and
        ``background`` are expected events, and ``systematic`` is a fraction.

        Examples
        --------
        >>> table = Results("studies/dihiggs-met/published").significances
        >>> rows = table.query("MS1 == 750 and MS2 == 350 and protocol == 'blind'")
        >>> z = rows.pivot(index="systematic", columns="method", values="z")
        >>> bool((z["xgboost"] > z["cuts"]).all())
        True
        """
        summary = self._run_summary
        records = build_significance_table(summary.significances).records
        return pd.DataFrame(
            [{**summary.points.get(str(record["point"]), {}), **record} for record in records]
        )

    def classifier(self, point: str, method: str) -> Classifier:
        """Load the trained models of a method.

        Parameters
        ----------
        point
            The name of a signal point, such as ``"750_350"``.
        method
            The name of a trained method of the study.

        Returns
        -------
        Classifier
            The models of all folds. A parameterised model is evaluated at `point`.

        Raises
        ------
        InputError
            If the directory has no model for `point` and `method`.
        """
        from hepmill.learn.models import load_model  # slow to import

        points = self.summary.get("points", {})
        directory = self.folder / "models"
        is_parameterised = point in points and (directory / ALL_POINTS / method).is_dir()
        point_name = ALL_POINTS if is_parameterised else point
        directory = _require_subdirectory(directory, point_name, "point with a model named")
        directory = _require_subdirectory(directory, method, "trained method")
        fold_directories = sorted(
            directory.glob("fold-*"), key=lambda path: int(path.name.removeprefix("fold-"))
        )
        return Classifier(list(map(load_model, fold_directories)), points.get(point, {}))

    @property
    def figures(self) -> list[str]:
        """The names of all panels of the report, such as ``"feature/met"``, for :meth:`draw`."""
        return list(self._pages_by_panel)

    def draw(self, figure: str, axes: Axes | None = None) -> Axes:
        """Draw one panel of the report with Matplotlib.

        Parameters
        ----------
        figure
            One of :attr:`figures`.
        axes
            The axes to draw on, by default pyplot's current ones.

        Returns
        -------
        matplotlib.axes.Axes
            Those axes.

        Raises
        ------
        InputError
            If there is no panel `figure`, or the run ended before the report.

        Examples
        --------
        >>> results.draw("roc/750_350").figure.savefig("roc.pdf")  # doctest: +SKIP
        """
        require_known(figure, self._pages_by_panel, self.folder, "figure")
        page = self._pages_by_panel[figure]
        if axes is None:
            from matplotlib import pyplot

            axes = pyplot.gca()
        page.panels[figure](axes)
        if page.shares_legend:
            axes.legend(fontsize="small")
        return axes

    def export(
        self, folder: str | Path, form: str = "parquet", *, force: bool = False
    ) -> list[Path]:
        """Export the results, replacing an earlier export in the same format.

        Parameters
        ----------
        folder
            The output directory.
        form
            ``"parquet"`` or ``"csv"`` for the features and tables, ``"pyhf"`` for the likelihoods
            as workspaces, or ``"hepdata"`` for a submission.
        force
            Whether to replace files that hepmill did not write, or that have been edited.

        Returns
        -------
        list of pathlib.Path
            The files that were written.

        Raises
        ------
        InputError
            If `form` is unknown, or the export would replace a file of the user's.

        Examples
        --------
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     paths = Results("studies/dihiggs-met/published").export(directory, "csv")
        >>> [path.name for path in paths]
        ['samples.csv', 'cutflow.csv', 'significances.csv']
        """
        require_known(form, EXPORT_FORMATS, "export", "format")
        sources = [self.folder / RESULTS_JSON, *self.feature_files.values()]
        output = open_export_directory(Path(folder), form, force=force, inputs=sources)
        with output.stage_files(sources=sources) as staging_directory:
            # A later run may have replaced the files since `self.summary` was read.
            staged_paths = _write_export(Results(self.folder), form, output, staging_directory)
            return [
                Path(folder) / path.resolve().relative_to(staging_directory.resolve())
                for path in staged_paths
            ]

    @functools.cached_property
    def _run_summary(self) -> RunSummary:
        return RunSummary.model_validate(self.summary)

    @functools.cached_property
    def _pages_by_panel(self) -> dict[str, Page]:
        from hepmill.report.pages import list_pages  # Matplotlib is slow to import

        pages = list_pages(ReportData.from_directory(self.folder))
        return {panel: page for page in pages for panel in page.panels}


def _require_subdirectory(directory: Path, name: str, description: str) -> Path:
    """Return `directory / name`, or raise an InputError that there is no such `description`."""
    names = [path.name for path in directory.glob("*")]
    return directory / require_known(name, names, directory, description)


def _write_export(
    results: Results, export_format: str, output: OutputDirectory, staging_directory: Path
) -> list[Path]:
    """Write `results` into the `staging_directory` of `output`. Each writer is slow to import."""
    if export_format == "pyhf":
        from hepmill.api.likelihoods import export_workspaces

        return export_workspaces(ReportData.from_directory(results.folder), staging_directory)
    if export_format == "hepdata":
        from hepmill.api.hepdata import export_hepdata

        return export_hepdata(ReportData.from_directory(results.folder), staging_directory)
    from hepmill.api.export import export_tables, list_export_names

    feature_paths = results.feature_files
    output.check_writable(list_export_names(feature_paths, EXPORTED_TABLES, export_format))
    tables = {name: getattr(results, name) for name in EXPORTED_TABLES}
    return export_tables(feature_paths, tables, staging_directory, export_format)

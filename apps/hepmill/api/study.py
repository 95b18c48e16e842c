"""A study, to validate, modify and run."""

import functools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hepmill.api.results import Results
from hepmill.config.site import load_site
from hepmill.errors import InputError, require_known
from hepmill.events.convert import ConversionResult
from hepmill.execution.progress import install_log_handler
from hepmill.phases import PHASES
from hepmill.workflow.adaptive import AdaptiveStrategy, create_strategy
from hepmill.workflow.convert import convert_files
from hepmill.workflow.estimate import Forecast, estimate_run
from hepmill.workflow.loading import load_study
from hepmill.workflow.run import Run
from hepmill.workflow.validation import check_expressions


class Study:
    """A study, which is read and validated on construction.

    Progress is logged to standard error through the logger ``hepmill``.

    Parameters
    ----------
    name
        A study file, a directory that contains ``study.toml``, or the name of a bundled study.
    scale
        One of the study's ``[scales]``, by default the first.
    changes
        Nested dictionaries in the shape of the study file, which are merged into it. A value of
        None removes the key.

    Raises
    ------
    InputError
        If the study or one of its cards is invalid.

    Examples
    --------
    >>> study = Study("dihiggs-met", changes={"features": {"ht_b": "ht(b)"}})
    >>> study.points["750_350"]
    {'MS1': 750.0, 'MS2': 350.0}
    >>> study.features[-1]
    'ht_b'
    """

    def __init__(
        self,
        name: str | Path,
        *,
        scale: str | None = None,
        changes: Mapping[str, Any] | None = None,
    ) -> None:
        self._changes = dict(changes or {})
        self._study = load_study(name, scale=scale, changes=self._changes)
        check_expressions(self._study)

    def __repr__(self) -> str:
        return f"Study({str(self._study.path)!r}, scale={self._study.scale!r})"

    @property
    def points(self) -> dict[str, dict[str, float]]:
        """The values of the scanned parameters, by the name of each signal point of the scale."""
        return {name: dict(self._study.samples[name].point) for name in self._study.point_names}

    @property
    def backgrounds(self) -> list[str]:
        """The names of the background samples."""
        return self._study.background_names

    @property
    def features(self) -> list[str]:
        """The names of the features, in the order of the feature files' columns."""
        return list(self._study.selection.features)

    def with_method(self, name: str, model: Any, features: Sequence[str], **keys: Any) -> Study:
        """Add a scikit-learn classifier or a Keras model as a method.

        Only its hyperparameters or its architecture are used: a new copy is trained for each point
        and fold.

        Parameters
        ----------
        name
            The method's name in the results.
        model
            An estimator of scikit-learn's or XGBoost's classes, or a Keras model with one output.
        features
            The classifier's inputs, as expressions of the study's features.
        **keys
            Further keys of the method's table in a study file, such as ``learning_rate``.

        Returns
        -------
        Study
            A copy with the method. This study is unchanged.

        Raises
        ------
        InputError
            If `name` is in use, or `model` cannot be stored without a pickle.

        Examples
        --------
        >>> from sklearn.linear_model import LogisticRegression
        >>> study = Study("dihiggs-met").with_method("linear", LogisticRegression(), ["log(met)"])
        >>> results = study.run()  # doctest: +SKIP
        """
        if name in self._study.methods:
            raise InputError(
                f"{self._study.path}: already has a method {name!r}. Choose another name."
            )
        method = {**_serialize_model(model), "features": list(features), **keys}
        methods = {**self._changes.get("methods", {}), name: method}
        changes = self._changes | {"methods": methods}
        return Study(self._study.path, scale=self._study.scale, changes=changes)

    def run(
        self,
        out: str | Path | None = None,
        *,
        site: str | Path = "laptop",
        until: str = "report",
        only: str | Sequence[str] = (),
        seed: int | None = None,
        events: int | None = None,
        workers: int | None = None,
        precision: float | None = None,
        budget_hours: float | None = None,
        force: bool = False,
    ) -> Results:
        """Run the study, as ``hepmill run`` does. Tasks that are in the store are reused.

        Parameters
        ----------
        out
            The output directory, by default ``results/STUDY-SCALE``.
        site
            A site file, or the name of a bundled site.
        until
            The last stage: ``"generate"``, ``"simulate"``, ``"features"``, ``"train"``,
            ``"infer"`` or ``"report"``.
        only
            The signal points and backgrounds to run, by default all of the scale.
        seed
            Overrides the study's seed.
        events
            The number of parton-level events of every generated sample, by default the scale's.
        workers
            The number of concurrent tasks on this machine, by default the site's.
        precision
            The target for the relative error of each significance, such as 0.1. Chunks of events
            are added until it is met.
        budget_hours
            The limit on the CPU time that `precision` may add, in hours.
        force
            Whether to replace files in `out` that hepmill did not write, or that have been edited.

        Returns
        -------
        Results
            The output directory.

        Raises
        ------
        InputError
            If an argument is invalid, or the run would replace a file of the user's.
        HepmillError
            If a task fails. All tasks that do not depend on it are finished first.

        Examples
        --------
        >>> results = Study("starter").run("results/starter", precision=0.1)  # doctest: +SKIP
        """
        sample_names = (only,) if isinstance(only, str) else tuple(only)
        strategy = create_strategy(precision=precision, budget_hours=budget_hours)
        for name, count in {"events": events, "workers": workers}.items():
            if count is not None and not (isinstance(count, int) and count > 0):
                raise InputError(f"run: {name}={count!r} is not a positive integer.")
        run = self._create_run(
            site, until, sample_names, seed, strategy, force=force, events=events, workers=workers
        )
        output_directory = Path(out) if out else run.default_output_directory
        run.execute(output_directory, keep_other_samples=bool(sample_names))
        run.require_success()
        return Results(output_directory)

    def convert(
        self,
        files: str | Path | Sequence[str | Path],
        output: str | Path,
        *,
        cross_section_fb: float | None = None,
        weight: str | None = None,
        site: str | Path = "laptop",
        force: bool = False,
    ) -> ConversionResult:
        """Apply the study's cuts and features to event files, as ``hepmill convert`` does.

        LHE files are showered, and LHE and HepMC files pass through Delphes. There is one row for
        each selected event, in the order of the files.

        Parameters
        ----------
        files
            The LHE, HepMC or Delphes ROOT files of one sample.
        output
            The feature file to write.
        cross_section_fb
            The cross section before the cuts, in fb; by default that of the files. If they
            determine none, the weights are fractions of the input events.
        weight
            The name of HepMC files' nominal weight, if it is not a standard one.
        site
            A site file, or the name of a bundled site, for the simulation.
        force
            Whether to replace an `output` that hepmill did not write, or that has been edited.

        Returns
        -------
        ConversionResult
            The numbers of ``events`` read and ``rows`` written, their total ``weight``, and whether
            that ``is_in_fb``.

        Raises
        ------
        InputError
            If a file is invalid, or the files are not of one sample.

        Examples
        --------
        >>> Study("starter").convert("top.root", "top.h5", cross_section_fb=830)  # doctest: +SKIP
        """
        paths = [Path(files)] if isinstance(files, str | Path) else list(map(Path, files))
        if not paths:
            raise InputError("convert: files is empty. Pass at least one event file.")
        if cross_section_fb is not None and not 0 < cross_section_fb < math.inf:
            raise InputError(
                f"convert: cross_section_fb={cross_section_fb} is not a positive finite number."
            )
        install_log_handler()
        site_config = load_site(str(site))
        return convert_files(
            paths, self._study, site_config, Path(output), cross_section_fb, weight, force=force
        )

    def estimate(self, *, site: str | Path = "laptop") -> Forecast:
        """Forecast a run's cost from a small trial, as ``hepmill run --estimate`` does.

        Parameters
        ----------
        site
            A site file, or the name of a bundled site. The trial runs there.

        Returns
        -------
        Forecast
            The ``tasks``, ``cpu_seconds`` and ``disk_bytes`` of each stage, and the
            ``left_cpu_seconds``, ``left_disk_bytes`` and ``left_wall_seconds`` of the tasks that
            are not yet in the store.
        """
        return estimate_run(self._create_run(site, "report"))

    def _create_run(
        self,
        site: str | Path,
        until: str,
        sample_names: tuple[str, ...] = (),
        seed: int | None = None,
        strategy: AdaptiveStrategy | None = None,
        *,
        force: bool = False,
        events: int | None = None,
        workers: int | None = None,
    ) -> Run:
        require_known(until, PHASES, "until", "stage")
        install_log_handler()
        reload_study = functools.partial(
            load_study,
            self._study.path,
            scale=self._study.scale,
            seed=seed,
            event_count=events,
            changes=self._changes,
        )
        return Run(
            reload_study(only=sample_names),
            load_site(str(site), workers=workers),
            until,
            strategy=strategy,
            force=force,
            reload_study=reload_study,
        )


def _serialize_model(model: Any) -> dict[str, Any]:
    """Return the keys that define `model` in a method's table of a study file."""
    if hasattr(model, "get_params"):
        from hepmill.learn.backends.estimator import CLASS_KEY, OPTIONS_KEY, serialize_estimator

        estimator = serialize_estimator(model)
        return {"kind": "sklearn", "model": estimator[CLASS_KEY], "options": estimator[OPTIONS_KEY]}
    if hasattr(model, "to_json"):
        from hepmill.learn.keras_classifier import serialize_model  # Keras is slow to import

        return {"kind": "keras", "model": serialize_model(model)}
    raise InputError(
        f"with_method: model={model!r} is neither a scikit-learn estimator nor a Keras model."
    )

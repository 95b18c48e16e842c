"""A user's scikit-learn classifier, stored by skops instead of pickle: `kind = "sklearn"`."""

import inspect
import pydoc
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hepmill.config.plugin import Plugin
from hepmill.contracts.training import ClassifierParameters, ClassifierSummary
from hepmill.errors import InputError, suggest_name
from hepmill.learn.backends.base import (
    ClassifierBackend,
    FittedClassifier,
    TrainingContext,
    TrainingProblem,
)
from hepmill.learn.diagnostics import PERMUTATION_IMPORTANCE, compute_permutation_importance
from hepmill.learn.examples import WeightedExamples

ESTIMATOR_FILE = "estimator.skops"
# skops calls a trusted name with arguments from the file, so almost no function can be trusted.
TRUSTED_CLASS_PREFIXES = ("sklearn.", "xgboost.", "numpy.dtype", "numpy.random.", "scipy.sparse.")
TRUSTED_FUNCTION_PREFIXES = ("sklearn.feature_selection.", "sklearn.metrics.")
CLASS_KEY = "class"
OPTIONS_KEY = "options"
PROBABILITY_EPSILON = 1e-7  # keeps the logit finite


class EstimatorParameters(ClassifierParameters):
    """`model`, a qualified class name or a plug-in function, is called with `options`."""

    model: str
    options: dict[str, Any]


@dataclass(frozen=True)
class SklearnClassifier:
    """A fitted `estimator`, preceded by an `imputer` if it does not accept NaN."""

    imputer: Any | None
    estimator: Any

    def score(self, inputs: np.ndarray) -> np.ndarray:
        """Return the decision function of each row of `inputs`, or else its logit."""
        if not len(inputs):
            return np.zeros(0)
        if self.imputer:
            inputs = self.imputer.transform(inputs)
        if hasattr(self.estimator, "decision_function"):
            return self.estimator.decision_function(inputs)
        probability = self.estimator.predict_proba(inputs)[:, 1].astype(float)
        return np.log((probability + PROBABILITY_EPSILON) / (1 - probability + PROBABILITY_EPSILON))

    def save(self, directory: Path) -> None:
        """Write the imputer and the estimator to `directory`."""
        import skops.io

        skops.io.dump([self.imputer, self.estimator], directory / ESTIMATOR_FILE)

    def summarise(self, test_examples: WeightedExamples, seed: int) -> ClassifierSummary:
        """Return the importances on `test_examples`, permuted with `seed`."""
        return ClassifierSummary(
            importance=compute_permutation_importance(self.score, test_examples, seed),
            importance_kind=PERMUTATION_IMPORTANCE,
            device="cpu",
        )


def _is_trusted(name: str) -> bool:
    if name.startswith(TRUSTED_FUNCTION_PREFIXES):
        return True
    return name.startswith(TRUSTED_CLASS_PREFIXES) and isinstance(pydoc.locate(name), type)


def _get_default_options(estimator_class: type) -> dict[str, Any]:
    signature = inspect.signature(estimator_class)
    return {name: parameter.default for name, parameter in signature.parameters.items()}


def serialize_estimator(value: Any) -> Any:
    """Return `value`, an estimator or one of its options, as the tables and lists of a study file.

    An estimator becomes its class name and those of its options that differ from the defaults.
    """
    if hasattr(value, "get_params"):
        defaults = _get_default_options(type(value))
        options = {
            name: serialize_estimator(option)
            for name, option in value.get_params(deep=False).items()
            if name not in defaults or repr(option) != repr(defaults[name])
        }
        class_name = f"{type(value).__module__}.{type(value).__qualname__}"
        return {CLASS_KEY: class_name, OPTIONS_KEY: options}
    if isinstance(value, list | tuple):
        return [serialize_estimator(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, str | float | int | dict | None):
        raise InputError(
            f"the option value {value!r} cannot be serialised for a task. Build the model in the "
            "study's plug-in."
        )
    return value


def _deserialize_option(value: Any) -> Any:
    if isinstance(value, dict) and CLASS_KEY in value:
        return _instantiate_estimator(value[CLASS_KEY], value.get(OPTIONS_KEY, {}))
    if isinstance(value, list):  # a pipeline's steps are tuples
        items = map(_deserialize_option, value)
        return [tuple(item) if isinstance(item, list) else item for item in items]
    return value


def _instantiate_estimator(class_name: str, serialized_options: dict[str, Any]) -> Any:
    estimator_class: Any = pydoc.locate(class_name)
    if not hasattr(estimator_class, "get_params"):
        module_name, _, name = class_name.rpartition(".")
        module = pydoc.locate(module_name)
        hint = suggest_name(name, dir(module) if module else ())
        raise InputError(f"{class_name} is not an importable estimator class. {hint}")
    try:
        options = {name: _deserialize_option(value) for name, value in serialized_options.items()}
        for name, default in _get_default_options(estimator_class).items():
            if isinstance(default, tuple) and isinstance(options.get(name), list):
                options[name] = tuple(options[name])
        return estimator_class(**options)
    except TypeError as error:
        raise InputError(f"{error}. Check `options`.") from None


def build_estimator(parameters: EstimatorParameters, plugin: Plugin) -> Any:
    """Return the unfitted estimator of `parameters`, which may name a function of `plugin`."""
    import skops.io

    if "." in parameters.model:
        estimator = _instantiate_estimator(parameters.model, parameters.options)
    else:
        estimator = plugin.call_function(parameters.model, **parameters.options)
    if not (hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")):
        raise InputError(
            f"{parameters.model} has neither predict_proba nor decision_function. Use a classifier "
            "that gives scores."
        )
    type_names = skops.io.get_untrusted_types(data=skops.io.dumps(estimator))
    if untrusted := [name for name in type_names if not _is_trusted(name)]:
        raise InputError(
            f"{parameters.model} holds {', '.join(untrusted)}, which cannot be stored safely. Use "
            "only classes of scikit-learn and XGBoost, and compute features in the study."
        )
    return estimator


def _fit_estimator(estimator: Any, examples: WeightedExamples, seed: int) -> SklearnClassifier:
    """Fit `estimator` to `examples`, resampled by weight if it takes no `sample_weight`."""
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import Pipeline
    from sklearn.utils import get_tags
    from sklearn.utils.validation import has_fit_parameter

    seeds = {
        name: seed
        for name, value in estimator.get_params().items()
        if "random_state" in name and value is None
    }
    estimator.set_params(**seeds)
    inputs = examples.inputs
    labels = examples.is_signal.astype(int)
    imputer = None
    if not get_tags(estimator).input_tags.allow_nan:
        imputer = SimpleImputer(keep_empty_features=True)
        inputs = imputer.fit_transform(inputs)

    final_estimator = estimator
    keyword = "sample_weight"
    if isinstance(estimator, Pipeline):
        step_name, final_estimator = estimator.steps[-1]
        keyword = f"{step_name}__sample_weight"
    if has_fit_parameter(final_estimator, "sample_weight"):
        fitted = estimator.fit(inputs, labels, **{keyword: examples.weight})
    else:
        probabilities = examples.weight.astype(float) / examples.weight.sum(dtype=float)
        rows = np.random.default_rng(seed).choice(len(labels), len(labels), p=probabilities)
        fitted = estimator.fit(inputs[rows], labels[rows])
    return SklearnClassifier(imputer, fitted)


class EstimatorBackend(ClassifierBackend[EstimatorParameters]):
    """Any classifier with scikit-learn's interface that skops can store safely."""

    parameters_type = EstimatorParameters
    typical_training_seconds = 5
    uses_plugin = True

    def validate_model(self, parameters: EstimatorParameters, plugin: Plugin) -> None:
        """Build the estimator of `parameters` and `plugin` once."""
        build_estimator(parameters, plugin)

    def fit_many(
        self,
        parameters: EstimatorParameters,
        problems: Iterable[TrainingProblem],
        context: TrainingContext,
    ) -> Iterator[tuple[int, SklearnClassifier]]:
        """Fit a new estimator, built from `parameters` and `context`, to each of `problems`."""
        for index, problem in enumerate(problems):
            estimator = build_estimator(parameters, context.load_plugin())
            yield index, _fit_estimator(estimator, problem.training, problem.seed)

    def load(
        self, directory: Path, device: str = "cpu", template: FittedClassifier | None = None
    ) -> SklearnClassifier:
        """Read the estimator in `directory`, or raise InputError if it names untrusted code."""
        import skops.io

        path = directory / ESTIMATOR_FILE
        type_names = skops.io.get_untrusted_types(file=path)
        if untrusted := [name for name in type_names if not _is_trusted(name)]:
            raise InputError(
                f"{path}: holds {', '.join(untrusted)}, which could run arbitrary code. If you "
                "trust the file, load it with skops.io.load."
            )
        return SklearnClassifier(*skops.io.load(path, trusted=type_names))

"""The `train` stage, which fits one classifier, and the `score` stage, for one point's events."""

import functools
import itertools
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from hepmill.config.expressions import list_referenced_columns
from hepmill.contracts.training import (
    ScoreInputs,
    ScoreParameters,
    ScoreResult,
    TrainInputs,
    TrainParameters,
    TrainResult,
)
from hepmill.formats.dataset import Dataset, join_samples
from hepmill.formats.features import Columns
from hepmill.learn.backends.base import FittedClassifier, TrainingContext, TrainingProblem
from hepmill.learn.backends.registry import get_backend
from hepmill.learn.diagnostics import compute_score_distribution
from hepmill.learn.examples import (
    PointValues,
    TooFewEventsError,
    WeightedExamples,
    build_input_matrix,
    draw_point_examples,
)
from hepmill.learn.folds import split_rows
from hepmill.learn.models import TrainedModel, load_model
from hepmill.learn.reading import FeatureFiles, concatenate_blocks, read_training_data
from hepmill.store.artifact import Artifact
from hepmill.store.context import TaskContext
from hepmill.store.filenames import FEATURES_FILE, MODEL_DIRECTORY, PLUGIN_CARD, SCORES_FILE

MAX_ROWS_IN_THREADS = 4_000_000  # each thread needs temporary arrays as long as the data

TrainContext = TaskContext[TrainParameters, TrainInputs]
ScoreContext = TaskContext[ScoreParameters, ScoreInputs]


@dataclass(frozen=True)
class ExampleSets:
    """The examples of one model."""

    training: WeightedExamples
    validation: WeightedExamples
    test: WeightedExamples


@dataclass(frozen=True)
class _RunningFit:
    """A problem that the back end has read, and not yet finished."""

    context_index: int
    examples: ExampleSets
    start_cpu_seconds: float


def _get_feature_files(context: TrainContext | ScoreContext) -> FeatureFiles:
    paths = [sample.directory / FEATURES_FILE for sample in context.inputs.samples]
    return FeatureFiles(paths, context.parameters.region_columns)


def _list_stored_columns(expressions: Sequence[str], point: PointValues) -> list[str]:
    return [name for name in list_referenced_columns(expressions) if name not in point]


def _draw_model_examples(dataset: Dataset, parameters: TrainParameters) -> ExampleSets | None:
    """Return None if the training, validation or test set has too few events."""
    rng = np.random.default_rng(parameters.seed)
    masks = split_rows(dataset, parameters)
    draw_examples = functools.partial(
        draw_point_examples, dataset, parameters.input_expressions, parameters.points, rng=rng
    )
    try:
        return ExampleSets(*map(draw_examples, (masks.training, masks.validation, masks.test)))
    except TooFewEventsError:
        return None


def draw_example_sets(contexts: Sequence[TrainContext]) -> Iterator[ExampleSets | None]:
    """Yield the examples of each of `contexts`, or None if it has too few events.

    Consecutive tasks with the same feature files read them once.
    """
    for files, grouped_contexts in itertools.groupby(contexts, _get_feature_files):
        all_parameters = [context.parameters for context in grouped_contexts]
        first = all_parameters[0]
        column_names = _list_stored_columns(first.input_expressions, first.points[0])
        dataset = read_training_data(files, column_names, len(first.points), first.fold_seed)
        max_thread_count = max(MAX_ROWS_IN_THREADS // (len(dataset.event_index) + 1), 1)
        thread_count = min(contexts[0].thread_count, max_thread_count)
        with ThreadPoolExecutor(thread_count) as executor:
            for batch in itertools.batched(all_parameters, thread_count):
                yield from executor.map(functools.partial(_draw_model_examples, dataset), batch)
        del dataset  # before the next group's is read


def _save_classifier(
    context: TrainContext, classifier: FittedClassifier, examples: ExampleSets, fit_seconds: float
) -> TrainResult:
    """Write `classifier` to the output of `context`, and evaluate it on `examples`."""
    parameters = context.parameters
    model = TrainedModel(parameters.classifier.kind, parameters.input_expressions, classifier)
    model.save(context.output_directory / MODEL_DIRECTORY)
    return TrainResult(
        is_trained=True,
        example_count=examples.training.row_count,
        fit_seconds=fit_seconds,
        training_scores=compute_score_distribution(classifier.score, examples.training),
        test_scores=compute_score_distribution(classifier.score, examples.test),
        **dict(classifier.summarise(examples.test, parameters.seed)),
    )


def train_batch(contexts: Sequence[TrainContext]) -> Iterator[tuple[int, TrainResult]]:
    """Train the classifiers of `contexts`, all of one method; yield each one's index and result."""
    first = contexts[0]
    backend = get_backend(first.parameters.classifier.kind)
    parameters = backend.select_parameters(first.parameters.classifier)
    plugin_card = first.read_card(PLUGIN_CARD) if backend.uses_plugin else ""
    training_context = TrainingContext(first.device, first.thread_count, plugin_card)
    running_fits: dict[int, _RunningFit] = {}  # by problem index
    untrained_indices = []

    def create_problems() -> Iterator[TrainingProblem]:
        problem_indices = itertools.count()
        for index, examples in enumerate(draw_example_sets(contexts)):
            if examples is None:
                untrained_indices.append(index)
                continue
            running_fits[next(problem_indices)] = _RunningFit(index, examples, time.process_time())
            seed = contexts[index].parameters.seed
            yield TrainingProblem(examples.training, examples.validation, seed)

    classifiers = backend.fit_many(parameters, create_problems(), training_context)
    concurrent_count = 1  # networks in a stack share its time
    for problem_index, classifier in classifiers:
        concurrent_count = max(concurrent_count, len(running_fits))
        fit = running_fits.pop(problem_index)
        fit_seconds = (time.process_time() - fit.start_cpu_seconds) / concurrent_count
        context = contexts[fit.context_index]
        yield fit.context_index, _save_classifier(context, classifier, fit.examples, fit_seconds)
    for index in untrained_indices:
        yield index, TrainResult(is_trained=False)


def train_classifier(context: TrainContext) -> TrainResult:
    """Train and save the classifier of `context`."""
    ((_, result),) = train_batch([context])
    return result


@dataclass(frozen=True)
class _FoldModel:
    """A loaded model, and the parameters that define its test and validation folds."""

    model: TrainedModel
    parameters: TrainParameters

    def score_rows(self, inputs: np.ndarray, row_mask: np.ndarray) -> np.ndarray:
        """Return the scores of the `inputs` in `row_mask`, and 0 for the others."""
        scores = np.zeros(len(inputs), np.float32)
        if row_mask.any():
            scores[row_mask] = self.model.classifier.score(inputs[row_mask])
        return scores


class _ModelLoader:
    """Loads models of one method, all of which reuse the compiled code of the first."""

    def __init__(self) -> None:
        self.template: TrainedModel | None = None

    def load_artifact(self, artifact: Artifact[TrainResult], device: str) -> _FoldModel:
        """Load the model in `artifact`, to score on `device`."""
        directory = artifact.directory / MODEL_DIRECTORY
        model = load_model(directory, device=device, template=self.template)
        self.template = self.template or model
        return _FoldModel(model, TrainParameters.model_validate(artifact.manifest["params"]))


def _score_block(
    block: Dataset,
    point: PointValues,
    fold_models: Sequence[_FoldModel],
    split_model: _FoldModel | None,
) -> Columns:
    """Return the arrays that `ScoreResult` describes, for the rows of `block` at `point`."""
    inputs = build_input_matrix(fold_models[0].model.features, {**block.columns, **point})
    columns: Columns = {
        "fold": np.zeros(len(inputs), np.int8),
        "raw": np.zeros(len(inputs), np.float32),
        "second": np.zeros(len(inputs), np.float32),
    }
    for fold_index, fold_model in enumerate(fold_models):
        masks = split_rows(block, fold_model.parameters)
        scores = fold_model.score_rows(inputs, masks.validation | masks.test)
        columns["fold"][masks.test] = fold_index
        columns["raw"][masks.test] = scores[masks.test]
        columns["second"][masks.validation] = scores[masks.validation]
    if split_model:
        test_mask = split_rows(block, split_model.parameters).test
        columns["tested"] = test_mask
        columns["test_scores"] = split_model.score_rows(inputs, test_mask)
    return columns


def _write_scores(context: ScoreContext, loader: _ModelLoader) -> float:
    """Write the scores file of `context`; return the CPU seconds, without loading the models."""
    inputs = context.inputs
    fold_models = [loader.load_artifact(each, context.device) for each in inputs.fold_models]
    split_model = None
    if inputs.split_model:
        split_model = loader.load_artifact(inputs.split_model, context.device)

    start_cpu_seconds = time.process_time()
    point = context.parameters.point
    column_names = _list_stored_columns(fold_models[0].model.features, point)
    blocks = [
        _score_block(join_samples([block], column_names), point, fold_models, split_model)
        for _, block in _get_feature_files(context).read_blocks(column_names)
    ]
    np.savez(
        context.output_directory / SCORES_FILE, allow_pickle=False, **concatenate_blocks(blocks)
    )
    return time.process_time() - start_cpu_seconds


def score_batch(contexts: Sequence[ScoreContext]) -> Iterator[tuple[int, ScoreResult]]:
    """Score the points of `contexts`, all with one method; yield each one's index and result."""
    loader = _ModelLoader()
    for index, context in enumerate(contexts):
        artifacts = list(context.inputs.fold_models)
        if context.inputs.split_model:
            artifacts.append(context.inputs.split_model)
        is_trained = all(artifact.result.is_trained for artifact in artifacts)
        result = ScoreResult(
            is_trained=is_trained,
            fold_results=[artifact.result for artifact in context.inputs.fold_models],
            training_cpu_seconds={
                artifact.manifest["key"]: artifact.manifest["cpu_seconds"] for artifact in artifacts
            },
            scoring_seconds=_write_scores(context, loader) if is_trained else None,
        )
        yield index, result


def score_events(context: ScoreContext) -> ScoreResult:
    """Score the signal and background events of `context` with its folds' models."""
    ((_, result),) = score_batch([context])
    return result

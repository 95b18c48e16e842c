"""The `infer` stage: from one method's out-of-fold scores at one point to its significances."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hepmill.config.expressions import list_referenced_columns
from hepmill.contracts.inference import (
    CROSS_VALIDATED,
    FIXED_CUTS_CANDIDATE,
    InferInputs,
    InferParameters,
    InferResult,
    LuminosityCurves,
    RocCurve,
)
from hepmill.formats.dataset import Dataset, load_dataset
from hepmill.infer.analysis import AnalysisContext
from hepmill.infer.estimate import LUMINOSITY_FACTORS, SignificanceEstimate, create_missing_row
from hepmill.infer.registry import select_analyses
from hepmill.infer.scores import (
    FoldScores,
    calibrate_candidates,
    calibrate_test_split,
    read_scores,
    score_fixed_cuts,
)
from hepmill.infer.uncertainty import SourceStatistics
from hepmill.physics.roc import compute_roc_curve, compute_score_histogram
from hepmill.store.artifact import Artifact
from hepmill.store.context import TaskContext
from hepmill.store.filenames import FEATURES_FILE, INFLUENCE_FILE, SCORES_FILE

ROC_SIGNAL_EFFICIENCIES = np.arange(2, 101) / 100
UNTRAINED_NOTE = "too few selected events to train on; simulate several times more"
# Rows with less than this fraction of the largest influence are not stored.
MIN_RELATIVE_INFLUENCE = 1e-3


def run_inference(context: TaskContext[InferParameters, InferInputs]) -> InferResult:
    """Run each analysis that the parameters of `context` request, on its inputs."""
    parameters = context.parameters
    score_artifacts = context.inputs.scores
    analysis_types = select_analyses(parameters)
    learning_seconds = _collect_learning_seconds(score_artifacts)
    if not all(artifact.result.is_trained for artifact in score_artifacts):
        rows = [
            create_missing_row(analysis_type.protocol, systematic, UNTRAINED_NOTE)
            for analysis_type in analysis_types
            for systematic in parameters.statistics.systematics
        ]
        return InferResult(
            fixed_cuts=parameters.fixed_cuts, learning_seconds=learning_seconds, rows=rows
        )

    analysis_context = _load_analysis_context(parameters, context.inputs)
    estimates = [
        estimate
        for analysis_type in analysis_types
        for estimate in analysis_type(analysis_context).compute_estimates()
    ]
    dataset = analysis_context.dataset
    _write_influence(context.output_directory / INFLUENCE_FILE, dataset, estimates)
    auc = roc = scores_fb = None
    if score_artifacts:
        auc, roc = _measure_roc(dataset, analysis_context.scores)
        scores_fb = _histogram_scores(analysis_context)
    return InferResult(
        auc=auc,
        fixed_cuts=parameters.fixed_cuts,
        learning_seconds=learning_seconds,
        roc=roc,
        scores_fb=scores_fb,
        rows=[estimate.row for estimate in estimates],
        steps=[each.protocol_steps for each in estimates if each.protocol_steps is not None]
        or None,
        folds=score_artifacts[0].result.fold_results if len(score_artifacts) == 1 else [],
        by_luminosity=_collect_luminosity_curves(estimates, parameters.luminosity_ifb),
    )


def _collect_learning_seconds(score_artifacts: Sequence[Artifact]) -> dict[str, float]:
    """Return the CPU time of `score_artifacts` and of the trainings behind them, by task key."""
    seconds = {
        artifact.manifest["key"]: artifact.manifest["cpu_seconds"] for artifact in score_artifacts
    }
    for artifact in score_artifacts:
        seconds |= artifact.result.training_cpu_seconds
    return seconds


def _load_analysis_context(parameters: InferParameters, inputs: InferInputs) -> AnalysisContext:
    """Read the features and scores of `inputs`, and calibrate the scores."""
    column_names = [
        name
        for name in list_referenced_columns(parameters.fixed_cuts or ())
        if name not in parameters.point_values
    ]
    feature_paths = [artifact.directory / FEATURES_FILE for artifact in inputs.sources]
    dataset = load_dataset(feature_paths, column_names, parameters.region_columns)
    dataset = dataset.group_sources(parameters.sample_of_source)
    sources = SourceStatistics.from_results(
        [artifact.result for artifact in inputs.sources],
        parameters.sample_of_source,
        parameters.background_names,
    )
    if not inputs.scores:
        candidates = {FIXED_CUTS_CANDIDATE: score_fixed_cuts(dataset, parameters)}
        return AnalysisContext(parameters, dataset, sources, candidates)

    raw_scores = {
        name: read_scores(artifact.directory / SCORES_FILE)
        for name, artifact in zip(parameters.classifier_names, inputs.scores, strict=True)
    }
    candidates = calibrate_candidates(dataset, parameters.statistics.fold_count, raw_scores)
    test_split = calibrate_test_split(dataset, next(iter(raw_scores.values())))
    return AnalysisContext(parameters, dataset, sources, candidates, test_split)


def _measure_roc(dataset: Dataset, scores: FoldScores) -> tuple[float, RocCurve]:
    """Return the AUC of `scores`, and their ROC curve at ROC_SIGNAL_EFFICIENCIES."""
    signal, background = compute_roc_curve(-scores.efficiency, dataset.is_signal, dataset.weight_fb)
    interpolated = np.interp(ROC_SIGNAL_EFFICIENCIES, signal, background)
    curve = RocCurve(ROC_SIGNAL_EFFICIENCIES.tolist(), interpolated.tolist())
    return float(np.trapezoid(signal, background)), curve


def _histogram_scores(context: AnalysisContext) -> list[list[float]]:
    """Return each sample's histogram of the raw scores of `context`, in fb."""
    dataset = context.dataset
    histograms = []
    for sample_index in range(context.sample_count):
        in_sample = dataset.sample_index == sample_index
        raw_scores = context.scores.raw[in_sample]
        histograms.append(compute_score_histogram(raw_scores, dataset.weight_fb[in_sample]))
    return [histogram.tolist() for histogram in histograms]


def _collect_luminosity_curves(
    estimates: Sequence[SignificanceEstimate], luminosity_ifb: float
) -> LuminosityCurves:
    """Return the curves of the cross-validated `estimates`, which are at `luminosity_ifb`."""
    return LuminosityCurves(
        luminosity_ifb=[factor * luminosity_ifb for factor in LUMINOSITY_FACTORS],
        z=[
            estimate.z_by_luminosity or [None] * len(LUMINOSITY_FACTORS)
            for estimate in estimates
            if estimate.row.protocol == CROSS_VALIDATED
        ],
    )


def _write_influence(
    path: Path, dataset: Dataset, estimates: Sequence[SignificanceEstimate]
) -> None:
    """Write Σ (∂ ln Z / ∂w)² of the most influential background rows, for importance sampling."""
    influence = np.zeros(len(dataset.event_index))
    for estimate in estimates:
        if estimate.row_gradients is not None and estimate.row.z:
            influence += (estimate.row_gradients / estimate.row.z) ** 2
    influence[dataset.is_signal] = 0
    is_stored = influence > MIN_RELATIVE_INFLUENCE * influence.max(initial=0)
    np.savez_compressed(
        path,
        square=influence[is_stored].astype(np.float32),
        source=dataset.source_index[is_stored].astype(np.int32),
        row=dataset.row_index[is_stored].astype(np.int32),
    )

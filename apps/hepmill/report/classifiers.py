"""Figures of one point's classifiers: scores, ROC curves, importance and overtraining."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hepmill.contracts.inference import InferResult
from hepmill.physics.roc import SCORE_BIN_EDGES
from hepmill.report.data import average_folds
from hepmill.report.figures import BLUE, COLOURS, LINE_STYLES, RED, MethodStyles, escape_label

MAX_RANKED_FEATURES = 20
MAX_REJECTION = 1e4
# Of a score distribution at unit area, with space above it for the legend.
FRACTION_LIMITS = (1e-4, 30)


def draw_score_distributions(
    axes: Axes, result: InferResult, method: str, sample_names: Sequence[str]
) -> None:
    """Draw the scores of `method` in `result` at unit area. The first of `sample_names` is bold."""
    colours = itertools.chain(["black"], itertools.cycle(COLOURS))
    histograms = map(np.array, result.scores_fb or ())
    for name, histogram, colour in zip(sample_names, histograms, colours, strict=False):
        axes.stairs(
            histogram / (histogram.sum() or 1),
            SCORE_BIN_EDGES,
            color=colour,
            linewidth=1.8 if colour == "black" else 1.2,
            label=escape_label(name),
        )
    _format_score_axes(axes, method)
    axes.legend(ncols=2, loc="upper center", fontsize=8)


def draw_roc_curves(axes: Axes, results: Mapping[str, InferResult], styles: MethodStyles) -> None:
    """Draw the background rejection against the signal efficiency of each method's `results`."""
    for method, result in results.items():
        if result.roc:
            signal_efficiency, background_efficiency = np.array(result.roc)
            has_background = background_efficiency > 0
            axes.plot(
                signal_efficiency[has_background],
                1 / background_efficiency[has_background],
                styles[method].line_style,
                color=styles[method].colour,
                label=f"{escape_label(method)} (AUC {result.auc:.3f})",
            )
    axes.set(xlabel="Signal efficiency", ylabel="Background rejection", yscale="log", xlim=(0, 1))
    axes.set_ylim(1, min(axes.get_ylim()[1], MAX_REJECTION))
    axes.legend(fontsize=9)


def draw_importance(axes: Axes, result: InferResult, method: str, features: Sequence[str]) -> None:
    """Draw the most important `features` of `method`, averaged over the folds of `result`."""
    importance, errors = average_folds(np.array([fold.importance for fold in result.folds]))
    ranked = np.argsort(importance)[-MAX_RANKED_FEATURES:]
    positions = range(len(ranked))
    axes.barh(positions, importance[ranked], xerr=errors[ranked], color=BLUE)
    axes.set_yticks(positions, [escape_label(features[index]) for index in ranked], fontsize=8)
    axes.tick_params(axis="y", which="both", left=False, right=False)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.set_xlabel(f"{escape_label(method)}: {result.folds[0].importance_kind}")


def draw_learning_curves(axes: Axes, result: InferResult, method: str) -> None:
    """Draw the training and validation AUC of each fold of `result`, and mark the saved model."""
    curves = [fold.learning_curve for fold in result.folds if fold.learning_curve]
    for name, colour, line_style in zip(
        ("training", "validation"), COLOURS, LINE_STYLES, strict=False
    ):
        for index, curve in enumerate(curves):
            label = name if index == 0 else None
            auc = getattr(curve, name)
            axes.plot(curve.steps, auc, line_style, color=colour, linewidth=1, label=label)
    for curve in curves:
        best_index = np.argmax(curve.validation)
        axes.plot(curve.steps[best_index], curve.validation[best_index], ".", color="black")
    axes.set_xlabel(f"{escape_label(method)}: {curves[0].unit.lower()}")
    axes.set(ylabel="AUC", xlim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.legend(fontsize=9, loc="lower right")


def draw_overtraining(axes: Axes, result: InferResult, method: str) -> None:
    """Draw the scores of `method` on the training and the test folds of `result`."""
    training_shapes, _ = average_folds([each.histograms for each in result.training_scores])
    test_shapes, test_errors = average_folds([each.histograms for each in result.test_scores])
    bin_centres = (SCORE_BIN_EDGES[1:] + SCORE_BIN_EDGES[:-1]) / 2
    classes = (("signal", RED, "o"), ("background", BLUE, "s"))
    for index, (name, colour, marker) in enumerate(classes):
        axes.stairs(
            training_shapes[index],
            SCORE_BIN_EDGES,
            color=colour,
            linewidth=1.3,
            label=f"{name}, training",
        )
        axes.errorbar(
            bin_centres,
            test_shapes[index],
            test_errors[index],
            fmt=marker,
            markersize=3,
            color=colour,
            label=f"{name}, test",
        )
    _format_score_axes(axes, method)
    axes.legend(ncols=2, loc="upper center", fontsize=8, columnspacing=0.8, handlelength=1.2)


def _format_score_axes(axes: Axes, method: str) -> None:
    axes.set(xlabel=f"{escape_label(method)} score", ylabel="Fraction of events", yscale="log")
    axes.set(xlim=(0, 1), ylim=FRACTION_LIMITS)

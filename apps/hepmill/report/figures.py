"""The style of the report's figures, and the elements that several of them share."""

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import matplotlib.style
import mplhep
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes

from hepmill.report.formatting import format_percent
from hepmill.report.latex import format_code_point

# Petroff's colour-blind safe sequence (arXiv:2107.02681).
COLOURS = (
    "#3f90da",
    "#ffa90e",
    "#bd1f01",
    "#94a4a2",
    "#832db6",
    "#a96b59",
    "#e76300",
    "#b9ac70",
    "#717581",
    "#92dadd",
)
BLUE = COLOURS[0]
RED = COLOURS[2]
GREY = COLOURS[3]
LINE_STYLES = ("-", "--", ":", "-.")
MARKERS = "osD^v<>"
FONT = "DejaVu Sans"
GUIDE_LINE: dict[str, Any] = {"color": "grey", "linestyle": ":", "linewidth": 0.8}
GUIDE_SIGNIFICANCES = (3, 5)
SIGNIFICANCE_LABEL = "Expected significance"
MAX_HORIZONTAL_TICK_LABELS = 4
ZERO_WIDTH_SPACE = "\u200b"
RC_PARAMETERS = {
    "font.family": FONT,
    "font.size": 11,
    "mathtext.fontset": "dejavusans",
    "axes.labelsize": 12,
    "axes.titlesize": 12,
    "axes.linewidth": 0.9,
    "legend.fontsize": 10,
    "xtick.labelsize": 10,
    "xtick.major.size": 5,
    "xtick.minor.size": 2.5,
    "ytick.labelsize": 10,
    "ytick.major.size": 5,
    "ytick.minor.size": 2.5,
}


class PlotStyle(NamedTuple):
    """The appearance of one method, which is the same in every figure."""

    colour: str
    line_style: str
    marker: str


MethodStyles = Mapping[str, PlotStyle]


def use_report_style() -> AbstractContextManager[None]:
    """Return a context in which Matplotlib has the report's style."""
    return matplotlib.style.context([mplhep.style.ROOT, RC_PARAMETERS])


def assign_styles(methods: Iterable[str]) -> MethodStyles:
    """Return a style for each of `methods`. Grey is reserved for guide lines."""
    colours = itertools.cycle(colour for colour in COLOURS if colour != GREY)
    styles = map(PlotStyle, colours, itertools.cycle(LINE_STYLES), itertools.cycle(MARKERS))
    return dict(zip(methods, styles, strict=False))


@functools.cache
def _load_code_points() -> frozenset[int]:
    """Return the code points that FONT has a glyph for."""
    return frozenset(font_manager.get_font(font_manager.findfont(FONT)).get_charmap())


def escape_label(label: str) -> str:
    """Return a user's `label` in a form that Matplotlib shows literally.

    A character that FONT lacks becomes its code point, since empty boxes would all look alike.
    """
    code_points = _load_code_points()
    characters = [
        character
        if ord(character) in code_points or character == "\n"
        else format_code_point(character)
        for character in label
    ]
    escaped = "".join(characters).replace("$", r"\$")
    # A legend omits the labels that start with an underscore.
    return ZERO_WIDTH_SPACE + escaped if escaped.startswith("_") else escaped


def format_systematic_title(systematic: float) -> str:
    """Return the title of a panel at the relative uncertainty `systematic`."""
    return f"{format_percent(systematic)} systematic uncertainty"


def format_method_title(method: str, systematic: float) -> str:
    """Return the title of a panel of one `method` at the relative uncertainty `systematic`."""
    return f"{escape_label(method)}, {format_percent(systematic)} systematic"


def draw_stack(axes: Axes, edges: np.ndarray, histograms: Mapping[str, np.ndarray]) -> np.ndarray:
    """Draw `histograms`, which have the bin `edges`, on top of each other. Return their sum."""
    baseline = np.zeros(len(edges) - 1)
    for (name, values), colour in zip(histograms.items(), itertools.cycle(COLOURS)):
        top = baseline + values
        axes.stairs(
            top, edges, baseline=baseline, fill=True, color=colour, label=escape_label(name)
        )
        baseline = top
    return baseline


def label_point_axis(axes: Axes, points: Sequence[str]) -> None:
    """Label the x positions 0, 1, ... of `axes` with the names of `points`."""
    rotation = 60 if len(points) > MAX_HORIZONTAL_TICK_LABELS else 0
    axes.set_xticks(range(len(points)), list(map(escape_label, points)), rotation=rotation)
    axes.tick_params(axis="x", which="minor", bottom=False, top=False)
    axes.set_xlim(-0.5, len(points) - 0.5)

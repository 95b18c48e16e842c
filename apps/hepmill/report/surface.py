"""Interpolation between the points (x, y) of a two-parameter scan."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.tri import Triangulation

from hepmill.report.data import ReportData

CONTOUR_LEVELS = (2, 3, 5)  # of the significance
# A value that is not positive has no logarithm, and is replaced by this fraction of the largest.
MIN_RELATIVE_VALUE = 1e-3


@dataclass(frozen=True)
class Reach:
    """The extent along x of the area in which a surface is at or above a level."""

    max_x: float
    y_at_max_x: float
    is_at_edge: bool  # the scan ends at `max_x`, so the true reach is larger
    max_x_for_all_y: float | None  # up to here, the level is reached at every scanned y


@dataclass(frozen=True)
class Surface:
    """A triangulation of the points that have a value. Its logarithm is linear in each triangle."""

    triangulation: Triangulation
    log_values: np.ndarray  # at each vertex

    def find_reach(self, level: float) -> Reach | None:
        """Return the reach of `level`, or None if the surface is below it everywhere."""
        # The area is a polygon, so its extremes are at vertices, or where an edge crosses `level`.
        vertices = np.c_[self.triangulation.x, self.triangulation.y]
        edges = self.triangulation.edges
        excess = self.log_values - np.log(level)
        start, end = edges[(excess[edges] >= 0).sum(1) == 1].T
        fractions = excess[start] / (excess[start] - excess[end])
        crossings = vertices[start] + fractions[:, None] * (vertices[end] - vertices[start])
        connected = np.unique(edges)
        is_inside = excess[connected] >= 0
        inside = np.r_[vertices[connected[is_inside]], crossings]
        outside = np.r_[vertices[connected[~is_inside]], crossings]
        if not len(inside):
            return None
        scanned_x = vertices[connected, 0]
        max_x, y_at_max_x = inside[np.lexsort(inside.T[::-1])[-1]]
        first_outside_x = outside[:, 0].min(initial=scanned_x.max())
        return Reach(
            max_x=max_x,
            y_at_max_x=y_at_max_x,
            is_at_edge=bool(max_x >= scanned_x.max()),
            max_x_for_all_y=first_outside_x if first_outside_x > scanned_x.min() else None,
        )


def get_coordinates(data: ReportData, points: Collection[str]) -> np.ndarray:
    """Return the scanned parameters of the `points` of `data`, as [axis, point]."""
    return np.array([[data.points[point][axis] for point in points] for axis in data.scan_axes])


def interpolate_surface(data: ReportData, values: Mapping[str, float | None]) -> Surface | None:
    """Interpolate `values`, keyed by the points of `data`. Return None if they span no area."""
    coordinates = get_coordinates(data, values)
    extents = np.ptp(coordinates, axis=1, keepdims=True)
    unit_coordinates = (coordinates - coordinates.min(1, keepdims=True)) / extents
    if np.linalg.matrix_rank(unit_coordinates - unit_coordinates[:, :1]) < 2:
        return None
    point_values = np.array(list(values.values()), dtype=float)
    triangles = Triangulation(*unit_coordinates).triangles
    triangles = triangles[np.isfinite(point_values[triangles]).all(axis=1)]
    if not len(triangles):
        return None
    min_value = MIN_RELATIVE_VALUE * np.nanmax(point_values, initial=1e-300)
    log_values = np.log(np.where(point_values > 0, point_values, min_value))
    vertices = np.r_[coordinates, [log_values]].T
    vertices, triangles = _split_quadrilaterals(vertices, unit_coordinates.T, triangles)
    return Surface(Triangulation(vertices[:, 0], vertices[:, 1], triangles), vertices[:, 2])


def _split_quadrilaterals(
    vertices: np.ndarray, unit_coordinates: np.ndarray, triangles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `vertices` (x, y, value) and `triangles`, with a new vertex in each quadrilateral.

    Two triangles that share their longest side could equally be split along the other diagonal,
    and the choice would put notches in a contour. They become four triangles around the crossing
    of the diagonals, whose value is the mean of both. Lengths are measured in `unit_coordinates`.
    """
    corners = unit_coordinates[triangles]
    side_lengths = np.linalg.norm(np.roll(corners, 1, 1) - np.roll(corners, -1, 1), axis=2)
    # Each triangle as the two ends of its longest side, and then the opposite vertex.
    order = (side_lengths.argmax(1)[:, None] + np.arange(1, 4)) % 3
    ordered = np.take_along_axis(triangles, order, 1)
    ordered[:, :2].sort(axis=1)
    ordered = ordered[np.lexsort(ordered.T[::-1])]
    pairs = np.flatnonzero((ordered[1:, :2] == ordered[:-1, :2]).all(1))
    # The diagonals ab and cd cross at a + s (b − a) = c + t (d − c).
    a, b, c = ordered[pairs].T
    d = ordered[pairs + 1, 2]
    diagonals = np.stack(
        [unit_coordinates[b] - unit_coordinates[a], unit_coordinates[c] - unit_coordinates[d]],
        axis=2,
    )
    offsets = (unit_coordinates[c] - unit_coordinates[a])[..., None]
    s, t = np.linalg.solve(diagonals, offsets).swapaxes(0, 1)
    centres = (
        (1 - s) * vertices[a] + s * vertices[b] + (1 - t) * vertices[c] + t * vertices[d]
    ) / 2
    centre_indices = len(vertices) + np.arange(len(pairs))
    quarters = [np.c_[end, tip, centre_indices] for end in (a, b) for tip in (c, d)]
    unpaired = np.delete(ordered, np.r_[pairs, pairs + 1], axis=0)
    return np.r_[vertices, centres], np.concatenate([unpaired, *quarters])

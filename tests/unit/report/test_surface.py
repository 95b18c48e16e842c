import numpy as np
import pytest

from hepmill.report.data import ReportData
from hepmill.report.metadata import ReportMetadata
from hepmill.report.surface import Reach, interpolate_surface


def create_grid(x_values, y_values):
    points = {f"{x}_{y}": {"x": x, "y": y} for x in x_values for y in y_values}
    metadata = ReportMetadata.model_construct(points=points, axis_labels={"x": "x", "y": "y"})
    return ReportData(metadata, feature_paths={})


def test_find_reach_of_exponential_surface():
    data = create_grid((0, 100, 300), (0, 10))
    z = {
        name: 5 * np.exp((150 + 4 * point["y"] - point["x"]) / 100)
        for name, point in data.points.items()
    }
    surface = interpolate_surface(data, z)
    reach = surface.find_reach(5)
    assert (reach.max_x, reach.y_at_max_x, reach.max_x_for_all_y) == pytest.approx((190, 10, 150))
    assert not reach.is_at_edge
    at_edge = Reach(max_x=300, y_at_max_x=10, is_at_edge=True, max_x_for_all_y=300)
    assert surface.find_reach(0.1) == at_edge
    assert surface.find_reach(100) is None
    truncated = interpolate_surface(data, z | {"300_0": None, "300_10": None})
    assert truncated.find_reach(5).max_x == 100


@pytest.mark.parametrize("z", [[9, 1, 1, 9], [1, 9, 9, 1]])
def test_interpolate_surface_is_independent_of_diagonal(z):
    data = create_grid((0, 1), (0, 1))
    surface = interpolate_surface(data, dict(zip(data.points, z, strict=True)))
    centre = surface.triangulation.x[-1], surface.triangulation.y[-1]
    assert centre == pytest.approx((0.5, 0.5))
    assert np.exp(surface.log_values[-1]) == pytest.approx(3)

"""The table of how far each significance level extends in a two-parameter scan."""

from collections.abc import Sequence
from operator import attrgetter

from hepmill.report.data import ReportData, group_by
from hepmill.report.formatting import (
    MISSING_VALUE,
    format_number,
    format_percent,
    format_protocol,
)
from hepmill.report.summary import SignificanceSummary
from hepmill.report.surface import CONTOUR_LEVELS, Reach, Surface, interpolate_surface
from hepmill.report.tables import CsvRecord, ReportTable


def build_reach_table(data: ReportData) -> ReportTable:
    """Return the reach of each protocol, method and systematic uncertainty of `data`."""
    if len(data.scan_axes) != 2:
        return ReportTable("reach", [], [], [])
    rows = []
    records = []
    groups = group_by(data.all_rows, attrgetter("protocol", "method", "systematic"))
    for (protocol, method, systematic), significances in groups.items():
        nominal = _interpolate_z(data, significances, error_shift=0)
        if nominal is None:
            continue
        lowered = _interpolate_z(data, significances, error_shift=-1)
        raised = _interpolate_z(data, significances, error_shift=1)
        for level in CONTOUR_LEVELS:
            reach = nominal.find_reach(level)
            low = lowered.find_reach(level) if lowered else None
            high = raised.find_reach(level) if raised else None
            rows.append(
                [
                    method,
                    format_protocol(protocol),
                    format_percent(systematic),
                    f"{level}σ",
                    _format_max_x(reach),
                    f"{_format_max_x(low)} to {_format_max_x(high)}" if high else MISSING_VALUE,
                    format_number(reach.y_at_max_x if reach else None),
                    format_number(reach.max_x_for_all_y if reach else None),
                ]
            )
            labels = {"method": method, "protocol": protocol, "systematic": systematic, "z": level}
            records.append({**labels, **_build_record(reach, low, high)})
    x_name, y_name = data.scan_axes
    header = ["Method", "Threshold", "Systematic", "Level", f"{x_name} up to", "Within errors"]
    header += [f"at {y_name}", f"For all {y_name}, up to"]
    return ReportTable("reach", header, rows, records, text_column_count=2)


def _interpolate_z(
    data: ReportData, significances: Sequence[SignificanceSummary], error_shift: int
) -> Surface | None:
    """Interpolate `significances`, with each nonzero Z moved by `error_shift` times its error."""
    shifted_z = {
        row.point: row.z + error_shift * (row.z_error or 0) if row.z else row.z
        for row in significances
    }
    return interpolate_surface(data, shifted_z)


def _format_max_x(reach: Reach | None) -> str:
    if reach is None:
        return MISSING_VALUE
    text = format_number(reach.max_x)
    return f"≥ {text}" if reach.is_at_edge else text


def _build_record(reach: Reach | None, low: Reach | None, high: Reach | None) -> CsvRecord:
    record: dict[str, float | bool | None] = {}
    if reach:
        record = {
            "farthest": reach.max_x,
            "at": reach.y_at_max_x,
            "is_at_edge": reach.is_at_edge,
            "whole_up_to": reach.max_x_for_all_y,
        }
    record["farthest_low"] = low.max_x if low else None
    record["farthest_high"] = high.max_x if high else None
    return record

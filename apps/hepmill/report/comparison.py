"""Tables of a study's results beside the published values of its `[reference]`."""

from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np

from hepmill.contracts.report import ReferenceAcceptances
from hepmill.physics.significance import compute_significance
from hepmill.report.data import ReportData, group_by
from hepmill.report.formatting import (
    KEY_HEADER,
    format_key,
    format_number,
    format_percent,
    format_with_error,
)
from hepmill.report.summary import SignificanceKey
from hepmill.report.tables import CsvRecord, ReportTable


class ReferenceZ(NamedTuple):
    """A published Z: `quoted`, `implied` by acceptances, or a lower `bound` that they imply."""

    z: float
    source: Literal["quoted", "implied", "bound"]

    def format_cell(self) -> str:
        """Return the value, with an asterisk unless it is quoted."""
        template = {"quoted": "{}", "implied": "{} *", "bound": "≥ {} *"}[self.source]
        return template.format(format_number(self.z))


class _Ratio(NamedTuple):
    value: float | None = None
    error: float | None = None


def _compute_ratio(value: float | None, error: float | None, reference: float | None) -> _Ratio:
    if value is None or not reference:
        return _Ratio()
    return _Ratio(value / reference, (error or 0) / reference)


def collect_reference_z(data: ReportData) -> dict[SignificanceKey, ReferenceZ]:
    """Return the published significances of `data`. A quoted value overrides an implied one."""
    reference = data.metadata.reference
    reference_z = {}
    for row in reference.acceptances:
        if implied := _derive_reference_z(data, row):
            reference_z[SignificanceKey(row.point, row.method, row.systematic)] = implied
    for quoted in reference.significances:
        key = SignificanceKey(quoted.point, quoted.method, quoted.systematic)
        reference_z[key] = ReferenceZ(quoted.z, "quoted")
    return reference_z


def _derive_reference_z(data: ReportData, row: ReferenceAcceptances) -> ReferenceZ | None:
    """Return the Z that `row` and the published cross sections imply, if they determine one."""
    cross_sections = data.metadata.reference.cross_sections
    acceptances = [row.acceptances.get(name) for name in ("signal", *data.backgrounds)]
    selected_fb = [
        cross_sections[name].selected_fb if name in cross_sections else None
        for name in (row.point, *data.backgrounds)
    ]
    if None in (*acceptances, *selected_fb) or "signal" in row.upper_bounds:
        return None
    yields = data.metadata.collider.luminosity_ifb * np.array(acceptances) * np.array(selected_fb)
    z = float(compute_significance(yields[0], yields[1:].sum(), row.systematic))
    return ReferenceZ(z, "bound" if row.upper_bounds else "implied") if np.isfinite(z) else None


def list_unmatched_references(data: ReportData) -> list[str]:
    """Return the samples, methods and systematic uncertainties that only the reference has."""
    metadata = data.metadata
    reference = metadata.reference
    published_rows = [*reference.significances, *reference.acceptances]
    names = [
        *reference.cross_sections,
        *(row.point for row in published_rows),
        *(row.method for row in published_rows),
        *(name for row in reference.acceptances for name in row.unknown_columns),
    ]
    if systematics := {row.systematic for row in data.rows}:
        for systematic in sorted({row.systematic for row in published_rows} - systematics):
            names.append(f"{format_percent(systematic)} systematic uncertainty")
    known_names = {*metadata.samples, *metadata.methods}
    return [name for name in dict.fromkeys(names) if name not in known_names]


def build_compared_cross_sections_table(data: ReportData) -> ReportTable:
    """Return the cross sections of `data`, before and after the cuts, over the published ones."""
    reference = data.metadata.reference
    rows = []
    records: list[CsvRecord] = []
    for name, sample in data.metadata.samples.items():
        published = reference.cross_sections.get(name)
        if published is None or not published.model_dump():
            continue
        cells = [name]
        for quantity in ("cross_section", "selected"):
            value_fb = getattr(sample, f"{quantity}_fb")
            error_fb = getattr(sample, f"{quantity}_error_fb")
            reference_fb = getattr(published, f"{quantity}_fb")
            ratio = _compute_ratio(value_fb, error_fb, reference_fb)
            cells.append(format_with_error(value_fb, error_fb))
            cells.append(format_number(reference_fb, "g"))
            cells.append(format_with_error(*ratio))
            records.append(
                {
                    "sample": name,
                    "quantity": quantity,
                    "value_fb": value_fb,
                    "error_fb": error_fb,
                    "reference_fb": reference_fb,
                    "ratio": ratio.value,
                    "ratio_error": ratio.error,
                }
            )
        rows.append(cells)
    reference_header = [reference.name, "Ratio"]
    header = ["Sample", "Cross section [fb]", *reference_header, "Selected [fb]", *reference_header]
    return ReportTable("compared-cross-sections", header, rows, records)


def build_compared_significances_table(data: ReportData) -> ReportTable:
    """Return the significances of `data` under each protocol, over the published ones."""
    reference_z = collect_reference_z(data)
    compared_rows = [row for row in data.all_rows if row.key in reference_z]
    rows = []
    records = []
    for key, significances in group_by(compared_rows, attrgetter("key")).items():
        published = reference_z[key]
        cells = [*format_key(key), published.format_cell()]
        for row in significances:
            ratio = _compute_ratio(row.z, row.z_error, published.z)
            is_upper_bound = published.source == "bound" and ratio.value is not None
            ratio_text = format_with_error(*ratio)
            cells.append(format_with_error(row.z, row.z_error))
            cells.append(f"≤ {ratio_text}" if is_upper_bound else ratio_text)
            records.append(
                {
                    **key._asdict(),
                    "protocol": row.protocol,
                    "z": row.z,
                    "z_error": row.z_error,
                    "reference_z": published.z,
                    "source": published.source,
                    "ratio": ratio.value,
                    "ratio_error": ratio.error,
                }
            )
        rows.append(cells)
    header = [*KEY_HEADER, data.metadata.reference.name, "Cross-validated", "Ratio"]
    if data.test_split_rows:
        header += ["Test split", "Ratio"]
    return ReportTable("compared-significances", header, rows, records, text_column_count=2)

"""Tables of the significances, and of the yields and acceptances behind them."""

from collections.abc import Sequence
from operator import attrgetter

from hepmill.contracts.report import ReferenceAcceptances
from hepmill.report.data import ReportData, group_by
from hepmill.report.formatting import (
    KEY_HEADER,
    format_key,
    format_number,
    format_percent,
    format_protocol,
    format_with_error,
    mark_mc_statistics,
)
from hepmill.report.summary import SignificanceKey, SignificanceSummary
from hepmill.report.tables import CsvRecord, ReportTable

NESTED_SIGNIFICANCE_FIELDS = {
    "acceptances",
    "acceptance_errors",
    "score_thresholds",
    "signal_efficiency_thresholds",
    "limit",
    "limit_with_simulation_error",
}
# The title of each field in the table of yields.
YIELD_TITLES = {
    "signal": "S",
    "background": "B",
    "effective_background_events": "Effective events in B",
    "unseen_background": "Unseen B",
    "z": "Z",
    "z_with_simulation_error": "Z with MC stat.",
}


def build_significance_table(
    significances: Sequence[SignificanceSummary], name: str = "significances"
) -> ReportTable:
    """Return the table `name`, with a row for each point and method of `significances`."""
    rows: dict[tuple[str, str], list[str]] = {}
    for row in significances:
        leading_cells = [row.point, row.method, format_number(row.auc, ".3f")]
        cell = mark_mc_statistics(format_with_error(row.z, row.z_error), row)
        rows.setdefault((row.point, row.method), leading_cells).append(cell)
    systematics = dict.fromkeys(row.systematic for row in significances)
    header = ["Point", "Method", "AUC"]
    header += [f"Z at {format_percent(systematic)}" for systematic in systematics]
    records = [row.model_dump(exclude=NESTED_SIGNIFICANCE_FIELDS) for row in significances]
    return ReportTable(name, header, list(rows.values()), records, text_column_count=2)


def build_yields_table(significances: Sequence[SignificanceSummary]) -> ReportTable:
    """Return the expected events and the note of each of `significances`."""
    rows = []
    records = []
    for row in significances:
        values = {field: getattr(row, field) for field in YIELD_TITLES}
        rows.append([*format_key(row.key), *map(format_number, values.values()), row.note])
        records.append({**row.key._asdict(), **values, "note": row.note})
    header = [*KEY_HEADER, *YIELD_TITLES.values(), "Note"]
    return ReportTable("yields", header, rows, records, text_column_count=2, ends_in_text=True)


def build_acceptance_table(data: ReportData) -> ReportTable:
    """Return the fraction of each selected sample that passes, followed by any published one."""
    sample_names = ["signal", *data.backgrounds]
    reference = data.metadata.reference
    published_rows = {
        SignificanceKey(row.point, row.method, row.systematic): row for row in reference.acceptances
    }
    rows = []
    records: list[CsvRecord] = []

    def add_records(
        key: SignificanceKey,
        protocol: str,
        acceptances: Sequence[float | None],
        errors: Sequence[float | None],
    ) -> None:
        labels = {**key._asdict(), "protocol": protocol}
        for name, acceptance, error in zip(sample_names, acceptances, errors, strict=True):
            records.append({**labels, "sample": name, "acceptance": acceptance, "error": error})

    for key, significances in group_by(data.all_rows, attrgetter("key")).items():
        for row in significances:
            if row.acceptances and row.acceptance_errors:
                acceptances = list(row.acceptances.values())
                errors = list(row.acceptance_errors.values())
                add_records(key, row.protocol, acceptances, errors)
                cells = map(format_with_error, acceptances, errors, strict=True)
                rows.append([*format_key(key), format_protocol(row.protocol), *cells])
        if published := published_rows.get(key):
            values = [published.acceptances.get(name) for name in sample_names]
            add_records(key, reference.name, values, [None] * len(sample_names))
            published_cells = [_format_published(published, name) for name in sample_names]
            rows.append([*format_key(key), reference.name, *published_cells])
    header = [*KEY_HEADER, "Threshold", *sample_names]
    return ReportTable("acceptances", header, rows, records, text_column_count=4)


def _format_published(published: ReferenceAcceptances, sample_name: str) -> str:
    text = format_number(published.acceptances.get(sample_name), "g")
    return f"< {text}" if sample_name in published.upper_bounds else text

"""Tables of the samples: cross sections, cutflows, seeds and CPU time."""

from collections.abc import Mapping

from hepmill.report.formatting import MISSING_VALUE, format_number, format_with_error
from hepmill.report.summary import SampleRow, SelectedSample
from hepmill.report.tables import CsvRecord, ReportTable

MAX_SAMPLE_COLUMNS = 40
SECONDS_PER_HOUR = 3600
NESTED_SAMPLE_FIELDS = {"cutflow", "regions", "undecayed_ids", "constant_features"}


def build_samples_table(samples: Mapping[str, SampleRow]) -> ReportTable:
    """Return the cross sections, effective events and CPU time of `samples`."""
    rows = []
    for name, sample in samples.items():
        selected = effective_events = MISSING_VALUE
        if isinstance(sample, SelectedSample):
            selected = format_with_error(sample.selected_fb, sample.selected_error_fb)
            effective_events = format_number(sample.effective_events, ".0f")
        cross_section = format_with_error(sample.cross_section_fb, sample.cross_section_error_fb)
        cpu_time = format_number(sample.cpu_seconds, ".0f")
        rows.append([name, cross_section, selected, effective_events, cpu_time])
    records = [
        {"sample": name, **sample.model_dump(exclude=NESTED_SAMPLE_FIELDS)}
        for name, sample in samples.items()
    ]
    header = ["Sample", "Cross section [fb]", "Selected [fb]", "Effective events", "CPU [s]"]
    return ReportTable("samples", header, rows, records)


def build_simulation_table(samples: Mapping[str, SelectedSample]) -> ReportTable:
    """Return the event and shower counts of `samples`, and the effect of thinning."""
    rows = [
        [
            name,
            format_number(sample.generated_event_count, "d"),
            format_number(sample.started_shower_count, "d"),
            format_number(sample.simulated_shower_count, "d"),
            format_number(sample.thinning_precision, ".0%"),
            format_number(sample.pilot_thinning_precision, ".0%"),
            format_number(sample.setup_cpu_seconds, ".0f"),
        ]
        for name, sample in samples.items()
    ]
    records: list[CsvRecord] = [
        {
            "sample": name,
            "generated_events": sample.generated_event_count,
            "showers_started": sample.started_shower_count,
            "showers_simulated": sample.simulated_shower_count,
            "thinning_precision": sample.thinning_precision,
            "pilot_thinning_precision": sample.pilot_thinning_precision,
            "setup_cpu_seconds": sample.setup_cpu_seconds,
        }
        for name, sample in samples.items()
    ]
    header = [
        "Sample",
        "Parton-level events",
        "Showers started",
        "Showers completed",
        "Thinning precision",
        "Pilot prediction",
        "Set-up CPU [s]",
    ]
    return ReportTable("simulation", header, rows, records)


def build_cutflow_table(samples: Mapping[str, SelectedSample]) -> ReportTable:
    """Return the cross section of `samples` after each cut that all regions share."""
    cuts = [step.cut for step in next(iter(samples.values())).cutflow]
    rows = [
        [name, *(format_number(step.cross_section_fb) for step in sample.cutflow)]
        for name, sample in samples.items()
    ]
    records = [
        {"sample": name, **step.model_dump()}
        for name, sample in samples.items()
        for step in sample.cutflow
    ]
    return ReportTable("cutflow", ["Sample", *cuts], rows, records)


def build_regions_table(samples: Mapping[str, SelectedSample]) -> ReportTable:
    """Return each region's cutflow, with a column for each of `samples`, or rows if too many."""
    wide_rows: dict[tuple[str, str], list[str]] = {}
    long_rows = []
    records = []
    for name, sample in samples.items():
        for region_name, region in sample.regions.items():
            for step in region.cutflow:
                error_fb = region.selected_error_fb if step is region.cutflow[-1] else None
                cell = format_with_error(step.cross_section_fb, error_fb)
                wide_rows.setdefault((region_name, step.cut), [region_name, step.cut]).append(cell)
                long_rows.append([name, region_name, step.cut, cell])
                records.append({"sample": name, "region": region_name, **step.model_dump()})
    if len(samples) > MAX_SAMPLE_COLUMNS:
        header = ["Sample", "Region", "Cut", "Cross section [fb]"]
        return ReportTable("regions", header, long_rows, records, text_column_count=3)
    header = ["Region", "Cut", *samples]
    return ReportTable("regions", header, list(wide_rows.values()), records, text_column_count=2)


def build_seed_table(seeds: Mapping[str, Mapping[str, int]]) -> ReportTable:
    """Return the table of `seeds`, which has each sample's chunk count and first seeds."""
    records: list[CsvRecord] = [{"sample": name, **values} for name, values in seeds.items()]
    rows = [list(map(str, record.values())) for record in records]
    return ReportTable("seeds", [column.capitalize() for column in records[0]], rows, records)


def build_cpu_table(cpu_seconds: Mapping[str, float]) -> ReportTable:
    """Return the table of `cpu_seconds`, which is keyed by the kind of work, with its total."""
    with_total = {**cpu_seconds, "All": sum(cpu_seconds.values())}
    rows = [[work, f"{seconds / SECONDS_PER_HOUR:.3f}"] for work, seconds in with_total.items()]
    records: list[CsvRecord] = [
        {"work": work, "cpu_seconds": seconds} for work, seconds in with_total.items()
    ]
    return ReportTable("cpu", ["Work", "CPU-hours"], rows, records)

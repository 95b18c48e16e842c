"""CPU time per effective selected event, first integration, disk use, and agreement."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import TOP_PAIRS, format_table
from hepmill.config.schema import NO_FAST_PATH
from hepmill.config.study import ResolvedStudy
from hepmill.formats.features import read_features
from hepmill.physics.weights import Estimate
from hepmill.store.task import walk_graph
from hepmill.workflow.loading import load_study
from hepmill.workflow.run import Run
from tests.helpers import agreement
from tests.helpers.closure import ClassifierTail
from tests.helpers.measurement import run_to_features
from tests.helpers.stock_chain import FIRST_RUN_EVENTS, StockChain

PAPER_STUDY = "dihiggs-met"
TAIL_POINT = "750_350"
# The baseline's event counts: for its gridpack, and for DelphesPythia8.
SMALL_PROCESS_EVENTS = (4000, 600)
LARGE_PROCESS_EVENTS = (500, FIRST_RUN_EVENTS)
# zbbjj is half of the background, and one pass selects only about 20 effective events of it.
PASS_COUNTS = {"zbbjj": 5}


@dataclass
class StockMeasurement:
    """A sample in the stock `chain`, with the results of its generation and its simulation."""

    chain: StockChain
    generation: dict[str, Any]
    simulation: dict[str, Any]


@dataclass
class SampleComparison:
    """One sample in the stock chain and in hepmill."""

    stock: StockMeasurement
    stock_features: agreement.FeatureTable
    summary: dict[str, Any]  # as in results.json
    stored_bytes: int
    features: agreement.FeatureTable


type Comparisons = Mapping[str, SampleComparison]


def measure_stock(study_name: str, sample_name: str, work_directory: Path) -> StockMeasurement:
    """Run `sample_name` of `study_name` through the stock chain, under `work_directory`."""
    study = load_study(study_name, only=(sample_name,), fast_path=NO_FAST_PATH)
    sample = study.samples[sample_name]
    is_small = study_name != PAPER_STUDY or sample.is_signal
    chain = StockChain(study, sample, work_directory / "stock" / sample_name, full_survey=is_small)
    generated_count, simulated_count = SMALL_PROCESS_EVENTS if is_small else LARGE_PROCESS_EVENTS
    return StockMeasurement(
        chain,
        chain.generate_events(generated_count),
        chain.simulate_events(simulated_count, PASS_COUNTS.get(sample_name, 1)),
    )


def _count_stored_bytes(run: Run, sample_name: str) -> int:
    """Return the size of the artifacts of `sample_name`, without those of set-up stages."""
    features_task = run.create_plan().samples[sample_name].features
    tasks = walk_graph([features_task], stop=lambda task: task.stage.is_setup)
    artifacts = [
        run.builder.store.get_artifact(task.key) for task in tasks if not task.stage.is_setup
    ]
    return sum(path.stat().st_size for item in artifacts for path in item.directory.iterdir())


def _compare_samples(
    study_name: str, study: ResolvedStudy, work_directory: Path, worker_count: int | None
) -> dict[str, SampleComparison]:
    output_directory = work_directory / "hepmill" / study.name
    run, summaries = run_to_features(study, output_directory, worker_count)
    comparisons = {}
    for name, summary in summaries.items():
        stock = measure_stock(study_name, name, work_directory)
        comparisons[name] = SampleComparison(
            stock=stock,
            stock_features=stock.chain.select_features(
                study, stock.simulation["events"], PASS_COUNTS.get(name, 1)
            ),
            summary=summary,
            stored_bytes=_count_stored_bytes(run, name),
            features=read_features(output_directory / "features" / f"{name}.h5"),
        )
    return comparisons


def _format_speed_table(comparisons: Comparisons) -> str:
    """With direct tagging each selected event of the baseline is one effective event.

    Both sides have the same acceptance, and hepmill's estimate of it is the more precise.
    """
    rows = []
    for name, comparison in comparisons.items():
        summary = comparison.summary
        acceptance = summary["selected_fb"] / summary["cross_section_fb"]
        generation_ms = 1e3 * comparison.stock.generation["seconds_per_event"]
        simulation_ms = 1e3 * comparison.stock.simulation["seconds_per_event"]
        hepmill_ms = 1e3 * summary["cpu_seconds"] / summary["effective_events"]
        baseline_ms = (generation_ms + simulation_ms) / acceptance
        rows.append(
            [
                f"`{name}`",
                f"{generation_ms:.1f} + {simulation_ms:.1f}",
                f"{acceptance:.2g}",
                f"{baseline_ms:,.0f}",
                f"{hepmill_ms:.0f}",
                f"**{baseline_ms / hepmill_ms:.1f}**",
                f"{simulation_ms / acceptance / hepmill_ms:.1f}",
            ]
        )
    header = ["Sample", "Baseline, ms per event: MadGraph + the rest", "Acceptance"]
    header += ["Baseline [ms]", "hepmill [ms]", "Ratio", "Ratio without the baseline's MadGraph"]
    return format_table("CPU time per effective selected event", header, rows)


def _format_integration_table(study: ResolvedStudy, comparisons: Comparisons) -> str:
    seconds = {}
    for name in study.background_names:
        summary = comparisons[name].summary
        seconds[f"`{name}`"] = [
            comparisons[name].stock.chain.build_gridpack()["cpu_seconds"],
            summary["setup_cpu_seconds"] - summary["pilot_cpu_seconds"],
            summary["pilot_cpu_seconds"],
        ]
    seconds["total"] = list(np.sum(list(seconds.values()), axis=0))
    rows = [
        [label, f"{stock:,.0f}", f"{hepmill:,.0f}", f"**{stock / hepmill:.1f}**", f"{pilot:.0f}"]
        for label, (stock, hepmill, pilot) in seconds.items()
    ]
    header = ["Sample", "Baseline [s]", "hepmill [s]", "Ratio", "Pilot [s]"]
    return format_table("First integration", header, rows)


def _format_disk_table(study: ResolvedStudy, comparisons: Comparisons) -> str:
    rows = []
    for label, names in (("signal", study.point_names), ("backgrounds", study.background_names)):
        group = [comparisons[name] for name in names]
        stock_bytes = np.mean([item.stock.simulation["bytes_per_event"] for item in group])
        total_bytes = sum(item.stored_bytes for item in group)
        row = [label, f"{stock_bytes:,.0f}"]
        for count_name in ("showers_started", "showers_simulated"):
            shower_bytes = total_bytes / sum(item.summary[count_name] for item in group)
            row += [f"{shower_bytes:,.0f}", f"**{stock_bytes / shower_bytes:.0f}**"]
        rows.append(row)
    header = ["Samples", "Baseline [B]", "hepmill, per started shower [B]", "Ratio"]
    header += ["hepmill, per completed shower [B]", "Ratio"]
    return format_table("Disk space per event", header, rows)


def _format_agreement_table(comparisons: Comparisons) -> str:
    rows = []
    for name, comparison in comparisons.items():
        summary = comparison.summary
        stock = comparison.stock
        selected = Estimate(summary["selected_fb"], summary["selected_error_fb"])
        baseline = agreement.estimate_yield(comparison.stock_features, stock.simulation["events"])
        shapes = agreement.compute_total_chi_square(comparison.features, comparison.stock_features)
        ratio = summary["cross_section_fb"] / stock.chain.cross_section_fb
        ratio_error = summary["cross_section_error_fb"] / stock.chain.cross_section_fb
        rows.append(
            [
                f"`{name}`",
                f"{ratio:.3f} ± {ratio_error:.3f}" if ratio_error else "given",
                *(f"{value:.3g} ± {error:.2g}" for value, error in (baseline, selected)),
                f"{agreement.compute_pull(selected, baseline):+.1f}",
                f"{shapes.value:.0f} / {shapes.degrees_of_freedom}",
            ]
        )
    header = ["Sample", "Cross section, hepmill ÷ baseline", "Selected, baseline [fb]"]
    header += ["Selected, hepmill [fb]", "Pull", "Shapes: χ² / degrees of freedom"]
    return format_table("Agreement with the baseline", header, rows)


def _concatenate_samples(tables: Sequence[agreement.FeatureTable]) -> agreement.FeatureTable:
    """Join `tables`, with each one's index in the high bits of its event ids."""
    tables = [
        table | {"event_id": table["event_id"] + (index << 56)}
        for index, table in enumerate(tables)
    ]
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def _format_tail_table(study: ResolvedStudy, comparisons: Comparisons) -> str:
    backgrounds = [comparisons[name] for name in study.background_names]
    background_features = _concatenate_samples([item.features for item in backgrounds])
    stock_background = _concatenate_samples([item.stock_features for item in backgrounds])
    tail = ClassifierTail(comparisons[TAIL_POINT].features, background_features)
    tables = {"all backgrounds": (stock_background, background_features)}
    for name in (*study.background_names, TAIL_POINT):
        tables[f"`{name}`"] = (comparisons[name].stock_features, comparisons[name].features)
    rows = []
    for label, (stock_features, features) in tables.items():
        baseline = tail.estimate_fraction(stock_features)
        fraction = tail.estimate_fraction(features, is_training_sample=True)
        cells = [f"{value:.3f} ± {error:.3f}" for value, error in (baseline, fraction)]
        rows.append([label, *cells, f"{agreement.compute_pull(fraction, baseline):+.1f}"])
    header = ["Sample", "Baseline", "hepmill", "Pull"]
    return format_table("Fraction in the tail of a classifier's score", header, rows)


def run_benchmark(work_directory: Path, worker_count: int | None) -> Iterator[str]:
    """Yield the tables, measured in `work_directory` with `worker_count` workers."""
    sample_names = tuple(load_study(PAPER_STUDY, scale="laptop").samples)
    study = load_study(PAPER_STUDY, scale="quick", only=sample_names)
    comparisons = _compare_samples(PAPER_STUDY, study, work_directory, worker_count)
    comparisons |= _compare_samples(TOP_PAIRS, load_study(TOP_PAIRS), work_directory, worker_count)
    yield _format_speed_table(comparisons)
    yield _format_integration_table(study, comparisons)
    yield _format_disk_table(study, comparisons)
    yield _format_agreement_table(comparisons)
    yield _format_tail_table(study, comparisons)

"""The names of the files that a report may consist of, known before it is drawn."""

from collections.abc import Collection, Iterable

from hepmill.store.filenames import REPORT_DATA_FILE

RESULTS_JSON = "results.json"
REPORT_HTML = "report.html"
FIGURES_DIRECTORY = "figures"
TABLES_DIRECTORY = "tables"
TABLE_NAMES = (
    "samples",
    "simulation",
    "cutflow",
    "regions",
    "significances",
    "yields",
    "paper-protocol",
    "reach",
    "acceptances",
    "cuts",
    "training",
    "limits",
    "fits",
    "gains",
    "seeds",
    "cpu",
    "compared-cross-sections",
    "compared-significances",
    "steps",
)
FIGURE_NAMES = (
    "significances",
    "steps",
    "limits",
    "exclusion",
    "selected",
    "contours",
    "paper-protocol-contours",
)
POINT_FIGURE_PREFIXES = ("luminosity", "bins", "scores", "importance", "training")


def list_report_files(
    points: Iterable[str], methods: Iterable[str], regions: Collection[str], feature_count: int
) -> set[str]:
    """Return a superset of the paths, relative to the results directory, that a report writes.

    `points`, `methods` and `regions` are the study's names, and it has `feature_count` features.
    """
    region_suffixes = [f"@{region}" for region in regions] or [""]
    page_numbers = range(1, feature_count + 1)
    figure_names = [
        *FIGURE_NAMES,
        *(f"contours-{method}" for method in methods),
        *(f"{prefix}-{point}" for point in points for prefix in POINT_FIGURE_PREFIXES),
        *(f"features-{number}{suffix}" for number in page_numbers for suffix in region_suffixes),
    ]
    paths = {REPORT_HTML, REPORT_DATA_FILE}
    for suffix in ("csv", "tex"):
        paths.update(f"{TABLES_DIRECTORY}/{name}.{suffix}" for name in TABLE_NAMES)
    for suffix in ("pdf", "png"):
        paths.update(f"{FIGURES_DIRECTORY}/{name}.{suffix}" for name in figure_names)
    return paths


def is_drawn_file(name: str) -> bool:
    """Return whether the relative path `name` is of the kind that `hepmill report` writes."""
    return name == REPORT_HTML or name.startswith((f"{FIGURES_DIRECTORY}/", f"{TABLES_DIRECTORY}/"))

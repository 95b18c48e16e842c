"""Inputs and output formatting that the benchmarks share."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from tests.helpers.measurement import measure_program

TOP_PAIRS = str(Path(__file__).with_name("top-pairs"))


def concatenate_copies(delphes_file: Path, copy_count: int, output_path: Path) -> Path:
    """Return `output_path`, a file of `copy_count` copies of the events in `delphes_file`."""
    if not output_path.exists():
        command = ["hadd", "-f", "-k", "partial.root", *[delphes_file] * copy_count]
        measure_program("delphes", command, output_path.parent, "hadd.log")
        output_path.with_name("partial.root").rename(output_path)
    return output_path


def format_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown section `title` with a table of `header` and `rows`."""
    lines = (header, ["---"] * len(header), *rows)
    return f"## {title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)

import subprocess

import pandas as pd

from hepmill.contracts.events import CutflowStep, RegionSummary
from hepmill.report.sample_tables import build_regions_table
from hepmill.report.summary import SelectedSample
from hepmill.report.tables import ReportTable
from tests.helpers.clusters import require_debian_packages


def assert_compiles(table, directory):
    require_debian_packages("pdflatex")
    table.write_files(directory)
    body = rf"\begin{{document}}\input{{{table.name}}}\end{{document}}"
    (directory / "main.tex").write_text(r"\documentclass{article}" + body)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "main"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=120)
    assert process.returncode == 0, process.stdout[-2000:]
    assert "Missing character" not in (directory / "main.log").read_text("latin-1")


def test_write_files_escapes_latex_and_formulas(tmp_path):
    name = "=a_b<c&\\d"
    ReportTable("t", ["Sample"], [[name]], [{"sample": name, "value": -1}]).write_files(tmp_path)
    assert r"=a\_b$<$c\&\textbackslash{}d \\" in (tmp_path / "t.tex").read_text()
    assert (tmp_path / "t.csv").read_text().splitlines() == ["sample,value", f"'{name},-1"]


def test_table_with_any_character_compiles(tmp_path):
    code_points = [*range(0x20, 0x530), *range(0x1D00, 0x2300), 0x4E2D, 0xFF04, 0x1D6FC, 0x1F600]
    characters = "".join(map(chr, code_points))
    names = [characters[index : index + 8] for index in range(0, len(characters), 8)]
    names += [f"{character}\u0304\u0327" for character in "[*\\<φ⁺中\u2032°"]
    table = ReportTable("names", ["Name"], [[name] for name in names], [{"name": "Z→ττ"}])
    assert_compiles(table, tmp_path)
    assert pd.read_csv(tmp_path / "names.csv").name.tolist() == ["Z→ττ"]


def test_regions_table_of_large_scan_compiles(tmp_path):
    region = RegionSummary(
        cutflow=[CutflowStep(cut="all", cross_section_fb=1)],
        selected_fb=1,
        selected_error_fb=0.1,
        effective_events=100,
    )
    sample = SelectedSample.model_construct(regions={"r": region})
    table = build_regions_table({f"p{index}": sample for index in range(3000)})
    assert (len(table.header), len(table.rows)) == (4, 3000)
    assert_compiles(table, tmp_path)

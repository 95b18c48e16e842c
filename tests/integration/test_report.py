"""The report of the tiny study: its comparison, its cuts, and its page in a real browser."""

import html
import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from hepmill import Results
from hepmill.contracts.inference import CROSS_VALIDATED
from tests.helpers.clusters import require_debian_packages
from tests.helpers.files import replace_in_file
from tests.helpers.tiny_study import BACKGROUND, POINT

pytestmark = pytest.mark.programs

# Once the page has loaded, this replaces its body with measurements of it.
PROBE_SCRIPT = """<script>addEventListener("load", () => {
  document.querySelectorAll("details").forEach(element => element.open = true);
  document.body.textContent = JSON.stringify({
    windowWidth: innerWidth,
    pageWidth: document.documentElement.scrollWidth,
    imageWidths: [...document.images].map(image => image.naturalWidth),
    fetchedUrls: performance.getEntriesByType("resource").map(entry => entry.name),
    sampleNames: [...document.querySelectorAll("#table-samples td:first-child")]
      .map(cell => cell.textContent),
    brokenLinks: [...document.links].map(link => link.hash)
      .filter(hash => !document.getElementById(hash.slice(1))),
  });
})</script>"""
OFFLINE_CHROMIUM = [
    "chromium",
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
]
REFERENCE_TOML = """[reference]
cross_sections = "cross_sections.csv"
acceptances = "acceptances.csv"
[methods.none]
kind = "count"
[statistics]
paper_protocol = true
"""


def test_comparison_with_reference(completed_run):
    root = completed_run.directory
    study_directory = shutil.copytree(root / "study", root / "compared")
    samples = completed_run.first_results["samples"]
    (study_directory / "cross_sections.csv").write_text(
        "sample,cross_section_fb,selected_fb\n"
        f"{POINT},10,{samples[POINT]['selected_fb']}\n"
        f"{BACKGROUND},,{samples[BACKGROUND]['selected_fb']}\n"
        "other,1,1\n"
    )
    (study_directory / "acceptances.csv").write_text(
        f"point,method,systematic,signal,{BACKGROUND}\n{POINT},cuts,0,0.5,<0.01\n"
    )
    replace_in_file(study_directory / "study.toml", "[statistics]\n", REFERENCE_TOML)

    rows = completed_run.run_study("compared", out="compared-out")["significances"]

    def select_values(significances):
        # A reused store can hold notes in an earlier wording.
        return [
            row | {"note": bool(row["note"])}
            for row in significances
            if row["protocol"] == CROSS_VALIDATED and row["method"] != "none"
        ]

    def read_table(name):
        return pd.read_csv(root / "compared-out" / "tables" / f"{name}.csv")

    assert select_values(rows) == select_values(completed_run.first_results["significances"])
    assert len(rows) == 2 * 5 * 2  # protocols, methods and systematic uncertainties
    assert read_table("compared-cross-sections").ratio.dropna().tolist() == pytest.approx([2, 1, 1])
    assert read_table("compared-significances").source.tolist() == ["bound"] * 2
    steps = read_table("steps")
    assert steps.reference_cross_sections.tolist() == pytest.approx(steps.paper.tolist())
    assert "lacks them: other." in (root / "compared-out" / "report.html").read_text()


def test_cuts_table_reproduces_signal_yield(completed_run):
    luminosity_ifb = completed_run.first_results["luminosity_ifb"]
    directory = completed_run.directory / "first"
    results = Results(directory)
    events = results.features(POINT)
    cuts = pd.read_csv(directory / "tables" / "cuts.csv").query("method == 'cuts'")
    assert len(cuts)
    for systematic, fold_rows in cuts.groupby("systematic"):
        passing_fb = [
            events.query(text.replace(",", " and")).weight.sum() for text in fold_rows.cuts
        ]
        row = results.significances.query(f"method == 'cuts' and systematic == {systematic}")
        assert luminosity_ifb * np.mean(passing_fb) == pytest.approx(row.signal.item(), rel=0.15)


@pytest.mark.parametrize("window_width", [1400, 500])
def test_html_page_renders_offline(completed_run, tmp_path, window_width):
    require_debian_packages("chromium")
    directory = completed_run.directory / "first"
    page_path = tmp_path / "report.html"
    page_path.write_text((directory / "report.html").read_text() + PROBE_SCRIPT)
    options = [f"--window-size={window_width},900", f"--user-data-dir={tmp_path}", "--dump-dom"]
    process = subprocess.run(
        [*OFFLINE_CHROMIUM, *options, page_path.as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    )
    probe = json.loads(html.unescape(re.search(r"<body>(.*)</body>", process.stdout, re.S)[1]))
    assert probe["pageWidth"] <= probe["windowWidth"] == window_width
    assert len(probe["imageWidths"]) == len(list(directory.glob("figures/*.png")))
    assert min(probe["imageWidths"]) > 400
    assert probe["sampleNames"] == [POINT, BACKGROUND]
    assert probe["fetchedUrls"] == []
    assert probe["brokenLinks"] == []

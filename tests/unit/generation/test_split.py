"""The division of an external LHE file into chunks."""

import re

from hepmill.contracts.generation import SPLIT
from hepmill.store.store import Store
from tests.helpers.generation import create_sample_planner, read_lhe_text, write_generated_study
from tests.helpers.tasks import run_in_process

EVENT_COUNT = 250


def write_lhe_file(path):
    """Write events with Fortran exponents, the weights 1, 2, ..., and a weight variation."""
    events = "".join(
        f"<event>\n1 1 {index}D0 91 0.007 0.1\n23 1 0 0 0 0 0 0 {index} 500 91 0 9\n"
        "<rwgt><wgt id='up'>3</wgt></rwgt>\n</event>\n"
        for index in range(1, EVENT_COUNT + 1)
    )
    path.write_text(
        '<LesHouchesEvents version="3.0">\n<header>\n</header>\n<init>\n'
        f"2212 2212 6500 6500 0 0 0 0 3 1\n2.5 0.01 1 1\n</init>\n{events}</LesHouchesEvents>\n"
    )


def test_split_file_keeps_order_and_only_nominal_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("HEPMILL_HOME", str(tmp_path / "home"))
    write_lhe_file(tmp_path / "top.lhe")
    path = write_generated_study(tmp_path, 'files = "top.lhe"\ncross_section_fb = 5')
    (task,) = create_sample_planner(path, "top").plan_tasks(None).generation_tasks
    artifact = run_in_process(task, Store(tmp_path / "store"))
    parts = SPLIT.read_result(artifact).parts
    names = ["0.lhe.gz", "1.lhe.gz", "2.lhe.gz"]
    assert [parts[name].event_count for name in names] == [83, 84, 83]
    assert sum(parts[name].weight_sum for name in names) == EVENT_COUNT * (EVENT_COUNT + 1) / 2
    text = "".join(read_lhe_text(artifact.directory, name) for name in names)
    weights = re.findall(r"<event>\n1 1 (\S+)", text)
    assert weights == [f"{index}e0" for index in range(1, EVENT_COUNT + 1)]
    assert "rwgt" not in text

import pytest

from hepmill.errors import InputError
from hepmill.report.summary import GeneratedSample, RunSummary, SelectedSample, read_results_json
from tests.helpers.files import REPOSITORY_ROOT

PUBLISHED_DIRECTORY = REPOSITORY_ROOT / "studies" / "dihiggs-met" / "published"
GENERATED_SAMPLE = {
    "cross_section_fb": 2.0,
    "cross_section_error_fb": 0.1,
    "shipped_chunks": 0,
    "added_chunks": 0,
    "aimed_chunks": 0,
    "has_own_tags": False,
    "pilot_cpu_seconds": 0,
    "pilot_thinning_precision": 1.0,
    "cpu_seconds": 3.0,
    "setup_cpu_seconds": 4.0,
}


def test_run_summary_round_trips_stored_values():
    stored = read_results_json(PUBLISHED_DIRECTORY)
    stored["samples"]["unfinished"] = GENERATED_SAMPLE
    summary = RunSummary.model_validate(stored)
    *finished, unfinished = summary.samples.values()
    assert {type(sample) for sample in finished} == {SelectedSample}
    assert type(unfinished) is GeneratedSample
    dumped = summary.model_dump(mode="json")
    assert list(dumped) == list(stored)
    assert list(dumped["samples"]["unfinished"].items()) == list(GENERATED_SAMPLE.items())
    for row, stored_row in zip(dumped["significances"], stored["significances"], strict=True):
        assert stored_row.items() <= row.items()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "has no valid results.json"),
        ('{"format"', "has no valid results.json"),
        ("[]", "has no valid results.json"),
        ('{"format": 99}', "has format version 99"),
    ],
    ids=["absent", "truncated", "not an object", "newer"],
)
def test_read_results_json_rejects_invalid_file(tmp_path, text, message):
    if text is not None:
        (tmp_path / "results.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_results_json(tmp_path)

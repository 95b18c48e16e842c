"""The model of `results.json`, and its construction from a run's artifacts."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ConfigDict, Field

from hepmill.contracts.base import Result
from hepmill.contracts.events import COLLECT, CollectResult
from hepmill.contracts.generation import is_none
from hepmill.contracts.inference import (
    CROSS_VALIDATED,
    FitDetails,
    InferResult,
    SignificanceValues,
    StoredYields,
)
from hepmill.contracts.report import Number, SampleNotes
from hepmill.errors import InputError
from hepmill.report.file_names import RESULTS_JSON
from hepmill.store.artifact import Artifact
from hepmill.store.atomic import read_json
from hepmill.versions import check_format_version

RESULTS_FORMAT_VERSION = 1


class CpuTime(Result):
    """The CPU time of the tasks behind some artifacts, whether they ran or were reused."""

    cpu_seconds: Number
    setup_cpu_seconds: Number  # of compilation, integration and pilots


class _CrossSection(Result):
    cross_section_fb: float
    cross_section_error_fb: float


class _Origin(Result):
    # "fast", "madgraph", "pythia" or "files". The report and older files lack it.
    generator: str | None = Field(default=None, exclude_if=is_none)


# A model serialises the fields of its last base class first.
class GeneratedSample(_Origin, CpuTime, SampleNotes, _CrossSection):
    """A sample of a run that ended before the event selection."""

    model_config = ConfigDict(extra="ignore")


class SelectedSample(_Origin, CpuTime, SampleNotes, CollectResult):
    """A sample whose features have been collected."""

    model_config = ConfigDict(extra="ignore")


SampleRow = SelectedSample | GeneratedSample


class SignificanceKey(NamedTuple):
    """What identifies a significance among those of one protocol."""

    point: str
    method: str
    systematic: float


class _SignificanceLabel(Result):
    point: str
    method: str
    region: str | None


class SignificanceSummary(SignificanceValues[dict[str, float]], _SignificanceLabel):
    """A significance with its point and method. Acceptances are keyed by sample name."""

    auc: float | None
    device: str
    # The report shows these details, and `results.json` omits them.
    bins: StoredYields | None = Field(default=None, exclude=True)
    fit: FitDetails | None = Field(default=None, exclude=True)

    @property
    def key(self) -> SignificanceKey:
        """The point, method and systematic uncertainty."""
        return SignificanceKey(self.point, self.method, self.systematic)


class TaskCounts(Result):
    """How many of a run's tasks were executed, found in the store, or failed."""

    ran: int
    reused: int
    failed: int


class PrecisionOutcome(Result):
    """How far `--precision` got. Errors are relative to Z."""

    requested: float = Field(alias="asked")
    is_reached: bool
    largest_error: float | None  # None if a result has no significance
    round_count: int = Field(alias="rounds")
    cpu_seconds: Number
    note: str


class RunSummary(Result):
    """The contents of `results.json`."""

    format_version: int = Field(default=RESULTS_FORMAT_VERSION, alias="format")
    hepmill_version: str = Field(alias="hepmill")
    versions: dict[str, str]  # of the simulation programs
    study: str
    scale: str
    seed: int
    luminosity_ifb: float
    points: dict[str, dict[str, Number]] = {}
    samples: dict[str, SampleRow]
    significances: list[SignificanceSummary]
    remarks: list[str]
    tasks: TaskCounts
    precision: PrecisionOutcome | None = None


def read_results_json(directory: Path) -> dict[str, Any]:
    """Return the unvalidated `results.json` of `directory`, after checking its format version."""
    path = directory / RESULTS_JSON
    try:
        contents = read_json(path)
    except OSError, ValueError:
        contents = None
    if not isinstance(contents, dict):
        raise InputError(
            f"{directory}: has no valid {RESULTS_JSON}. Give the --out directory of a run."
        )
    check_format_version(path, contents.get("format"), RESULTS_FORMAT_VERSION)
    return contents


def sum_cpu_time(artifacts: Iterable[Artifact], pilot_seconds: float) -> CpuTime:
    """Return the CPU time behind `artifacts`, each task counted once, plus `pilot_seconds`."""
    history = {
        key: cost for artifact in artifacts for key, cost in artifact.manifest["history"].items()
    }
    setup_seconds = sum(seconds for is_setup, seconds in history.values() if is_setup)
    return CpuTime(
        cpu_seconds=sum(seconds for is_setup, seconds in history.values() if not is_setup),
        setup_cpu_seconds=pilot_seconds + setup_seconds,
    )


def summarise_sample(artifact: Artifact, notes: SampleNotes) -> SelectedSample:
    """Return the summary of the sample with these `notes`, from its `collect` `artifact`."""
    cpu_time = sum_cpu_time([artifact], notes.pilot_cpu_seconds)
    return SelectedSample(**vars(COLLECT.read_result(artifact)), **vars(notes), **vars(cpu_time))


def summarise_generated_sample(
    chunks: Iterable[Artifact], cross_section_fb: float, error_fb: float, notes: SampleNotes
) -> GeneratedSample:
    """Return the summary of a sample of `chunks`, which give `cross_section_fb` ± `error_fb`."""
    return GeneratedSample(
        cross_section_fb=cross_section_fb,
        cross_section_error_fb=error_fb,
        **vars(notes),
        **vars(sum_cpu_time(chunks, notes.pilot_cpu_seconds)),
    )


def summarise_significances(
    point: str, method: str, region: str | None, result: InferResult, backgrounds: Sequence[str]
) -> list[SignificanceSummary]:
    """Label the rows of `result` with `point`, `method`, `region` and the `backgrounds`' names."""

    def key_by_sample(values: list[float] | None) -> dict[str, float] | None:
        return dict(zip((point, *backgrounds), values, strict=True)) if values else None

    devices = sorted({fold.device for fold in result.folds if fold.device})
    return [
        SignificanceSummary.model_validate(
            vars(row)
            | {
                "point": point,
                "method": method,
                "region": region,
                "acceptances": key_by_sample(row.acceptances),
                "acceptance_errors": key_by_sample(row.acceptance_errors),
                "auc": result.auc if row.protocol == CROSS_VALIDATED else None,
                "device": ", ".join(devices) or "cpu",
            }
        )
        for row in result.rows
    ]

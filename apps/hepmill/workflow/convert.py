"""`convert`: one sample's event files to one feature file, with simulation where they need it."""

import dataclasses
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from hepmill.config.samples import Sample
from hepmill.config.schema import SampleConfig
from hepmill.config.site import Site
from hepmill.config.study import ResolvedStudy
from hepmill.contracts.events import CollectResult
from hepmill.errors import InputError
from hepmill.events.convert import ConversionResult, convert_delphes_files
from hepmill.events.normalisation import build_column_units, serialize_cutflow
from hepmill.formats.features import read_features, read_metadata, write_features
from hepmill.formats.files import detect_format, load_cached_summary
from hepmill.formats.root import open_delphes_tree
from hepmill.formats.sample import average_cross_sections_fb
from hepmill.formats.summary import DELPHES
from hepmill.generation.files import read_event_files
from hepmill.store.output_directory import write_output_file
from hepmill.workflow.input_files import list_input_files
from hepmill.workflow.output_names import get_feature_name
from hepmill.workflow.validation import check_expressions

SAMPLE_NAME = "converted"
# Without these techniques there is one row for each selected event, in the files' order.
DISABLED_TECHNIQUES = {"tag_weights": False, "repeated_showers": False, "thinning": False}


def convert_files(
    files: Sequence[Path],
    study: ResolvedStudy,
    site: Site,
    output_path: Path,
    cross_section_fb: float | None,
    weight_name: str | None = None,
    *,
    force: bool = False,
) -> ConversionResult:
    """Write the features of `study` for the events in `files` to `output_path`.

    LHE and HepMC files are first simulated at `site`. `cross_section_fb` overrides the files',
    `weight_name` selects a HepMC weight, and `force` allows replacing a file of the user's.
    """
    check_expressions(study)
    paths = tuple(path.resolve() for path in files)
    for path, count in Counter(paths).items():
        if count > 1:
            raise InputError(
                f"{path}: is listed {count} times, which would repeat its events. List it once."
            )
    inputs = [*paths, *list_input_files(study, site)]
    with write_output_file(output_path, "convert", force=force, inputs=inputs) as temporary_path:
        if {detect_format(path) for path in paths} == {DELPHES}:
            return _convert_without_simulation(paths, study, temporary_path, cross_section_fb)
        return _convert_with_simulation(
            paths, study, site, temporary_path, cross_section_fb, weight_name
        )


def _convert_without_simulation(
    paths: tuple[Path, ...], study: ResolvedStudy, output_path: Path, cross_section_fb: float | None
) -> ConversionResult:
    # The sample serves only to validate the files, which requires some cross section.
    sample = Sample(
        SAMPLE_NAME, chunk_events=0, files=paths, cross_section_fb=cross_section_fb or 1
    )
    with open_delphes_tree(paths[0]):  # parsed once, for both validation and conversion
        summaries = {file.path: file.summary for file in read_event_files(study, sample)}
        return convert_delphes_files(
            summaries, study.selection, study.settings.units, output_path, cross_section_fb
        )


def _convert_with_simulation(
    paths: tuple[Path, ...],
    study: ResolvedStudy,
    site: Site,
    output_path: Path,
    cross_section_fb: float | None,
    weight_name: str | None,
) -> ConversionResult:
    from hepmill.workflow.run import Run  # slow to import, and Delphes files do not need it

    summaries = [load_cached_summary(path, weight_name) for path in paths]
    is_in_fb = bool(cross_section_fb or average_cross_sections_fb(summaries))
    sample = Sample(
        name=SAMPLE_NAME,
        files=paths,
        weight_name=weight_name,
        cross_section_fb=cross_section_fb if is_in_fb else 1.0,  # which makes weights fractions
        chunk_events=SampleConfig().chunk_events,
    )
    run = Run(_build_single_sample_study(study, sample), site, until="features")
    with tempfile.TemporaryDirectory() as directory:
        run_summary = run.execute(Path(directory))
        run.require_success()
        result = run_summary.samples[SAMPLE_NAME]
        assert isinstance(result, CollectResult)
        features_path = Path(directory) / get_feature_name(SAMPLE_NAME)
        metadata = read_metadata(features_path)
        with write_features(output_path) as writer:
            writer.append_rows(read_features(features_path))
            writer.write_metadata(
                build_column_units(metadata.units, is_in_fb=is_in_fb),
                serialize_cutflow(result.cutflow, is_in_fb=is_in_fb),
                metadata.provenance,
            )
    return ConversionResult(
        events=result.generated_event_count,
        rows=result.row_count,
        weight=result.selected_fb,
        is_in_fb=is_in_fb,
    )


def _build_single_sample_study(study: ResolvedStudy, sample: Sample) -> ResolvedStudy:
    """Return `study` with only `sample`, and without the `DISABLED_TECHNIQUES`."""
    fast_path = study.settings.fast_path.model_copy(update=DISABLED_TECHNIQUES)
    return dataclasses.replace(
        study,
        settings=study.settings.model_copy(update={"fast_path": fast_path}),
        samples={sample.name: sample},
        selection=study.selection.with_direct_tagging(),
    )

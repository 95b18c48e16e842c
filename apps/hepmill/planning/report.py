"""The task that writes a study's report."""

import json
from collections.abc import Iterable, Mapping, Sequence

from hepmill.config.methods import MethodInstance
from hepmill.config.samples import Sample
from hepmill.config.scan import SIGNAL, get_numeric_parameters
from hepmill.config.schema import TrainableMethod
from hepmill.config.study import ResolvedStudy
from hepmill.contracts.report import (
    REPORT,
    ColliderSettings,
    MethodDescription,
    ReferenceValues,
    ReportInputs,
    ReportParameters,
    SampleNotes,
)
from hepmill.learn.backends.registry import get_backend
from hepmill.store.seeds import SeedTable
from hepmill.store.task import Task, walk_graph

MAX_DETAILED_POINTS = 16
# The cost model of the report, which mostly draws figures.
BASE_SECONDS = 4
SECONDS_PER_FEATURE = 0.15
SECONDS_PER_DETAILED_RESULT = 0.7


def plan_report(
    study: ResolvedStudy,
    feature_tasks: Mapping[str, Task],
    inference_tasks: Mapping[tuple[str, str], Task],
    versions: Mapping[str, str],
    notes: Mapping[str, SampleNotes],
    seed_tables: Mapping[str, SeedTable],
    remarks: Sequence[str] = (),
) -> Task:
    """Return the report task of `study`.

    `feature_tasks` and `notes` are keyed by sample, `inference_tasks` by point and method,
    `versions` by simulation program and `seed_tables` by stage. `remarks` head the report.
    """
    settings = study.settings
    signal = settings.signal
    parameters = ReportParameters(
        title=settings.title or study.name,
        scale=study.scale,
        seed=settings.seed,
        collider=ColliderSettings(
            energy_gev=settings.collider.energy_gev, luminosity_ifb=settings.collider.luminosity_ifb
        ),
        points={name: dict(study.samples[name].point) for name in study.point_names},
        max_detailed_points=MAX_DETAILED_POINTS,
        highlighted_points=[name for name in signal.shown or () if name in study.samples],
        axis_labels={name: signal.labels.get(name, name) for name in signal.scan},
        scan_condition=signal.where,
        fixed_parameters=get_numeric_parameters(signal.parameters),
        background_names=study.background_names,
        background_groups=study.background_groups,
        baseline_methods=settings.statistics.baseline,
        remarks=list(remarks),
        methods={name: _describe_method(study, method) for name, method in study.methods.items()},
        feature_units={name: settings.units.get(name, "") for name in settings.features},
        cuts=study.selection.cuts,
        regions=settings.regions,
        name_order=[*study.samples, *study.methods, *signal.scan],
        fast_path=settings.fast_path.model_dump(),
        direct_tagging_reason=study.selection.why_tags_are_drawn,
        reference=ReferenceValues.model_validate(study.reference_values.model_dump()),
        versions={**versions, **_collect_library_versions(inference_tasks.values())},
        cards=_collect_cards(study),
        seeds={
            name: {
                "chunks": len(task.inputs),
                **{stage: table.get_seed(name, 0) for stage, table in seed_tables.items()},
            }
            for name, task in feature_tasks.items()
        },
        notes=dict(notes),
    )
    inputs = ReportInputs.link_tasks(
        samples=feature_tasks,
        inferences={f"{point}/{method}": task for (point, method), task in inference_tasks.items()},
    )
    return REPORT.create_task("", parameters, inputs, cost_seconds=_estimate_seconds(study))


def _estimate_seconds(study: ResolvedStudy) -> float:
    detailed_point_count = min(len(study.point_names), MAX_DETAILED_POINTS)
    return (
        BASE_SECONDS
        + SECONDS_PER_FEATURE * len(study.settings.features)
        + SECONDS_PER_DETAILED_RESULT * detailed_point_count * len(study.methods)
    )


def _describe_method(study: ResolvedStudy, instance: MethodInstance) -> MethodDescription:
    method = instance.method
    features = []
    if isinstance(method, TrainableMethod):
        backend = get_backend(method.kind)
        scan_names = list(study.settings.signal.scan)
        features = list(
            backend.input_spec(backend.select_parameters(method), scan_names).expressions
        )
    return MethodDescription(kind=method.kind, region=instance.region_label, features=features)


def _collect_library_versions(inference_tasks: Iterable[Task]) -> dict[str, str]:
    """Return the versions that `inference_tasks` and the trainings behind them depend on."""
    tasks = walk_graph(inference_tasks, stop=lambda task: task.stage.phase == "features")
    return {library: version for task in tasks for library, version in task.versions.items()}


def _collect_cards(study: ResolvedStudy) -> dict[str, str]:
    """Return the non-empty cards of `study` by title. The first point represents the signal."""
    settings = study.settings.model_dump(mode="json", exclude_defaults=True)
    cards = {
        "Study": json.dumps(settings, indent=1, ensure_ascii=False),
        "Plug-in": study.selection.plugin,
        "Shower": "\n".join(study.shower_card.lines),
        "Detector": study.detector.text,
    }
    for name in (study.point_names[0], *study.background_names):
        cards |= _collect_sample_cards(study.samples[name])
    return {title: text for title, text in cards.items() if text}


def _collect_sample_cards(sample: Sample) -> dict[str, str]:
    cards = {
        "shower settings": "\n".join(sample.shower_card.lines),
        "keep": sample.overlap_cut or "",
    }
    if madgraph := sample.madgraph_input:
        parameters = madgraph.shared_parameters if sample.is_signal else madgraph.parameters
        run_settings = madgraph.run_settings
        cards |= {
            "process": "\n".join(madgraph.process_card.lines),
            "run card": "\n".join(f"{value} = {name}" for name, value in run_settings.items()),
            "parameter card": madgraph.param_card,
            "parameters": "\n".join(f"{name} = {value}" for name, value in parameters.items()),
        }
    sample_title = SIGNAL if sample.is_signal else sample.name
    return {f"{sample_title}: {title}": text for title, text in cards.items()}

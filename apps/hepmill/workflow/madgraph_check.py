"""MadGraph's verdict on a study's input, as error messages with files, lines and remedies."""

import logging
from collections.abc import Iterable, Iterator, Sequence

from hepmill.config.madgraph_input import AUTO_TWO_BODY_WIDTH, MadGraphInput
from hepmill.config.samples import Sample
from hepmill.config.study import ResolvedStudy
from hepmill.errors import InputError, ProgramError, suggest_name
from hepmill.execution.placement import Placement
from hepmill.generation.madgraph_query import Answer, Problem, Request, query_madgraph
from hepmill.store.task import Task

ENVIRONMENT_NAME = "madgraph"

logger = logging.getLogger(__name__)


def find_problems(
    study: ResolvedStudy, samples: Iterable[Sample], placement: Placement
) -> list[str]:
    """Return an error message for everything that MadGraph rejects in `samples` of `study`.

    The MadGraph of `placement` must be installed.
    """
    inputs = [sample.madgraph_input for sample in samples if sample.madgraph_input]
    requests = [Request.from_input(item, study.settings.collider.beams) for item in inputs]
    environment = placement.provisioner.get_environment(ENVIRONMENT_NAME)
    answers = query_madgraph(requests, placement.toolchain, environment)
    pairs = zip(inputs, answers, strict=True)
    return list(dict.fromkeys(text for pair in pairs for text in _format_problems(*pair)))


def check_pending_tasks(study: ResolvedStudy, placement: Placement, tasks: Sequence[Task]) -> None:
    """Raise an InputError if MadGraph rejects a sample of `study` for which `tasks` would run it.

    The first of a scan's pending points stands for all. The builds check each point's values.
    """
    names = {task.sample for task in tasks if task.stage.program == ENVIRONMENT_NAME}
    samples = [sample for name, sample in study.samples.items() if name in names]
    points = [sample for sample in samples if sample.is_signal]
    backgrounds = [sample for sample in samples if not sample.is_signal]
    if not samples:
        return
    checked_samples = [*points[:1], *backgrounds]
    try:
        problems = find_problems(study, checked_samples, placement)
    except ProgramError as error:  # the build has a log, in which the same cause can be found
        logger.warning("%s", error)
        return
    if problems:
        raise InputError("\n".join(problems))
    for sample in checked_samples:
        if sample.madgraph_input and (width_count := sample.madgraph_input.slow_width_count):
            logger.info(
                '%s: MadGraph computes each "auto" width (%d here) with many-body modes, which can '
                'take minutes for each point. "%s" is much faster.',
                sample.name,
                width_count,
                AUTO_TWO_BODY_WIDTH,
            )


def _format_problems(madgraph_input: MadGraphInput, answer: Answer) -> Iterator[str]:
    card = madgraph_input.process_card
    for name, command in answer.unknown_particles:
        hint = _suggest_particle(name, answer)
        yield f"{card.locations[command]}: MadGraph: No particle {name} in model. {hint}"
    for problem in answer.problems:
        yield f"{_locate_problem(madgraph_input, problem)}: {problem.message}."
    if answer.is_loop_induced:
        yield (
            f"{next(iter(card.process_locations.values()))}: MadGraph finds no Born diagram, so "
            "the process is loop-induced. Write `noborn=` in its brackets, as in `[noborn=QCD]`."
        )


def _suggest_particle(name: str, answer: Answer) -> str:
    """Return a hint for the unknown particle `name`, which may be one that MadGraph has renamed."""
    names_by_id = {pdg_id: other for other, pdg_id in answer.particle_ids.items()}
    if new_name := names_by_id.get(answer.ufo_particle_ids.get(name.lower(), 0)):
        return f"MadGraph renames it to {new_name!r}. Write that, or import with `--modelname`."
    return suggest_name(name, [*answer.particle_ids, *answer.labels])


def _locate_problem(madgraph_input: MadGraphInput, problem: Problem) -> str:
    """Return the file and line, or the study key, that `problem` of `madgraph_input` is about."""
    key = madgraph_input.key
    card = madgraph_input.process_card
    match problem.kind:
        case "command":
            return card.locations.get(problem.name, card.model_location)
        case "setting":
            return madgraph_input.run_setting_locations.get(problem.name, f"{key}.run")
        case "parameter":
            return f"{key}.parameters"
        case "param_card":
            return f"{key}.param_card"

"""Explain the choice of each sample's generator, and fall back if the fast one fails."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from hepmill.config.study import ResolvedStudy
from hepmill.contracts.generation import COMPILE, GENERATE
from hepmill.execution.dispatch import TaskFailure
from hepmill.generation.fast_lo.limitations import find_limitation
from hepmill.planning.graph import Planner
from hepmill.store.atomic import write_text
from hepmill.store.hashing import hash_json
from hepmill.store.store import Store
from hepmill.store.task import KEY_LENGTH, Task

logger = logging.getLogger(__name__)

FALLBACK_DIRECTORY = "fallbacks"
# A rejected card, a kill or a full disk would fail with either generator, so they are not listed.
BUILD_FAILURE_PATTERN = re.compile(
    r"compilation error|make: |cannot patch|helicit|crashed|\b[a-z]+error: ", re.IGNORECASE
)
NEGATIVE_RESULT_PATTERN = re.compile(r"cross section of -\d|negative", re.IGNORECASE)
MAX_LISTED_SAMPLES = 3


class Fallbacks:
    """The samples on which the fast generator has failed, recorded in `store`.

    A record is addressed by the keys of the sample's set-up tasks, so any change of its cards or
    of the programs gives the fast generator another attempt.
    """

    def __init__(self, store: Store) -> None:
        self._directory = store.root / FALLBACK_DIRECTORY
        self.causes: dict[str, str] = {}  # by the name of each sample that `apply` has switched

    def apply(self, planner: Planner) -> Planner:
        """Return `planner`, or one in which its recorded samples use MadGraph's generation."""
        if not self._directory.exists():
            return planner
        samples = dict(planner.study.samples)
        has_changed = False
        for name, setup_tasks in _list_fast_setup_tasks(planner).items():
            path = self._directory / _compute_record_name(setup_tasks)
            if path.exists():
                self.causes[name] = path.read_text(encoding="utf-8")
                samples[name] = replace(samples[name], generator_choice="madgraph")
                has_changed = True
        if not has_changed:
            return planner
        return Planner(replace(planner.study, samples=samples), planner.toolchain)

    def record_failures(self, planner: Planner, failures: Iterable[TaskFailure]) -> bool:
        """Record the samples of `planner` that `failures` rule out. Return whether any is."""
        specific_failures = list(filter(_is_specific_to_fast_generator, failures))
        if not specific_failures:
            return False
        from hepmill.generation.madgraph.backend import can_run_gridpacks

        if not can_run_gridpacks(planner.toolchain):
            return False
        has_recorded = False
        for name, setup_tasks in _list_fast_setup_tasks(planner).items():
            setup_keys = {task.key for task in setup_tasks}
            for failure in specific_failures:
                task = failure.task
                if task.key in setup_keys or (task.stage is GENERATE and task.sample == name):
                    self._directory.mkdir(exist_ok=True)
                    cause = failure.cause.partition(". ")[0].rstrip(".")
                    write_text(self._directory / _compute_record_name(setup_tasks), cause)
                    has_recorded = True
        return has_recorded


def log_generator_choices(planner: Planner, fallback_causes: Mapping[str, str]) -> None:
    """Log why samples of `planner` use MadGraph's generation, given the `fallback_causes`."""
    names_by_reason = defaultdict(list)
    for name, sample_planner in planner.sample_planners.items():
        if sample_planner.generator_name == "madgraph":
            names_by_reason[_explain_choice(planner.study, name, fallback_causes)].append(name)
    for reason, names in names_by_reason.items():
        listed = ", ".join(names[:MAX_LISTED_SAMPLES])
        if len(names) > MAX_LISTED_SAMPLES:
            listed += f" and {len(names) - MAX_LISTED_SAMPLES} more"
        logger.info("%s: using MadGraph's own event generation, because %s.", listed, reason)


def _explain_choice(study: ResolvedStudy, name: str, fallback_causes: Mapping[str, str]) -> str:
    if name in fallback_causes:
        return f"the fast generator failed ({fallback_causes[name]})"
    madgraph_input = study.samples[name].madgraph_input
    limitation = madgraph_input and find_limitation(madgraph_input)
    return limitation.reason if limitation else 'the study sets generator = "madgraph"'


def _is_specific_to_fast_generator(failure: TaskFailure) -> bool:
    is_build = failure.task.stage is COMPILE
    pattern = BUILD_FAILURE_PATTERN if is_build else NEGATIVE_RESULT_PATTERN
    return bool(pattern.search(failure.cause))


def _list_fast_setup_tasks(planner: Planner) -> dict[str, list[Task]]:
    """Return the set-up tasks of each sample of `planner` that was left to the fast generator."""
    return {
        name: sample_planner.list_setup_tasks()
        for name, sample_planner in planner.sample_planners.items()
        if sample_planner.generator_name == "fast"
        and planner.study.samples[name].generator_choice == "auto"
    }


def _compute_record_name(setup_tasks: Iterable[Task]) -> str:
    return hash_json(sorted(task.key for task in setup_tasks))[:KEY_LENGTH]

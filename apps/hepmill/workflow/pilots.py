"""The pilots of a run: planning and building them, and keeping them in the study's pilot file."""

import logging
from collections.abc import Container, Mapping

from hepmill.config.pilots import Pilot, get_pilot_path, read_pilots
from hepmill.config.study import ResolvedStudy
from hepmill.execution.builder import ArtifactBuilder
from hepmill.pilots.results import read_pilot
from hepmill.planning.graph import Planner
from hepmill.store.task import Task
from hepmill.workflow.pilot_file import save_pilots

logger = logging.getLogger(__name__)


def plan_pilots(planner: Planner, sample_names: Container[str]) -> dict[str, Task]:
    """Return the pilot task of each of `sample_names` in `planner` that hepmill showers."""
    return {
        name: sample_planner.plan_pilot()
        for name, sample_planner in planner.sample_planners.items()
        if name in sample_names and sample_planner.capabilities.needs_shower
    }


class PilotManager:
    """The pilots of `study`, which `builder` builds. `force` permits replacing edited ones."""

    def __init__(self, study: ResolvedStudy, builder: ArtifactBuilder, *, force: bool) -> None:
        self._study = study
        self._builder = builder
        self._force = force
        self._pilots = dict(read_pilots(study.path).samples)

    @property
    def active_pilots(self) -> Mapping[str, Pilot]:
        """By sample name. It is empty if the study's fast path uses no pilot."""
        return self._pilots if self._study.settings.fast_path.needs_pilot else {}

    def plan_missing_pilots(self, planner: Planner) -> dict[str, Task]:
        """Return the tasks of the pilots that the samples of `planner` need but lack."""
        if not self._study.settings.fast_path.needs_pilot:
            return {}
        return plan_pilots(planner, planner.study.samples.keys() - self._pilots.keys())

    def build_pilots(self, tasks: Mapping[str, Task], *, replace: bool = False) -> None:
        """Build the pilot `tasks`, keyed by sample, and save those that succeed.

        A pilot that is already in the pilot file is overwritten only if `replace` is set.
        """
        if not tasks:
            return
        path = get_pilot_path(self._study.path)
        logger.info("Running pilots for %s. They are saved in %s", ", ".join(tasks), path)
        self._builder.build_targets(list(tasks.values()))
        new_pilots = {
            name: self._read_pilot(task)
            for name, task in tasks.items()
            if self._builder.is_stored(task.key)
        }
        if not new_pilots:
            return
        self._pilots |= new_pilots
        try:
            self._pilots = save_pilots(
                self._study.path, new_pilots, replace=replace, force=self._force
            )
        except OSError as error:
            logger.warning(
                "Cannot write %s (%s), so a change of cuts will need new pilots and new showers. "
                "Work on a copy: `hepmill init DIR --from STUDY`.",
                path,
                error.strerror,
            )

    def _read_pilot(self, task: Task) -> Pilot:
        """Return the pilot of `task`, whose CPU time includes that of generating its events."""
        artifact = self._builder.store.get_artifact(task.key)
        keys = {task.key, *(events.key for events in task.inputs.values())}
        history = artifact.manifest["history"]
        cpu_seconds = sum(seconds for key, (_, seconds) in history.items() if key in keys)
        return read_pilot(artifact, round(cpu_seconds, 1))

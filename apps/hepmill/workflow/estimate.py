"""`--estimate`: forecast a run's CPU time, wall time and disk space from a trial.

The trial is each sample's set-up and first chunk, and one point's analysis. Its simulation is part
of the full run, which reuses it.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from hepmill.planning.graph import Plan
from hepmill.store.task import Task, walk_graph
from hepmill.workflow.cost_model import CostModel
from hepmill.workflow.run import Run

MAX_TRIAL_POINTS = 3
CORE_UTILISATION = 0.93  # in a run on one machine
WORKER_START_SECONDS = 3


@dataclass
class Forecast:
    """The expected cost of a run, which is also the contents of `estimate.json`.

    Attributes
    ----------
    tasks : collections.Counter
        The number of tasks, by stage.
    cpu_seconds : dict
        The CPU time in seconds, by stage.
    disk_bytes : dict
        The size of the artifacts in bytes, by stage.
    left_cpu_seconds, left_disk_bytes, left_wall_seconds : float
        The totals of the tasks that are not yet in the store. The wall time excludes queueing.
    workers : int
        The number of concurrent tasks in the largest pool.
    """

    tasks: Counter[str] = field(default_factory=Counter)
    cpu_seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    disk_bytes: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    left_cpu_seconds: float = 0
    left_disk_bytes: float = 0
    left_wall_seconds: float = 0
    workers: int = 0


def build_trial(run: Run) -> Plan:
    """Build the trial of `run`, and return its plan. A failed task raises a HepmillError."""
    study = run.study
    point_count = len(study.point_names)
    indices = np.linspace(0, point_count - 1, min(point_count, MAX_TRIAL_POINTS))
    point_names = [study.point_names[round(index)] for index in indices]
    sample_names = [*point_names, *study.background_names]
    run.build_missing_pilots(sample_names)
    pilots = run.pilots.active_pilots
    planners = run.planner.sample_planners
    trial = Plan(
        {
            name: planners[name].plan_tasks(pilots.get(name), max_chunk_count=1)
            for name in sample_names
        }
    )
    if run.includes_training:
        central_point = point_names[len(point_names) // 2]
        notes = run.collect_notes(trial)
        reported_notes = {name: notes[name] for name in (central_point, *study.background_names)}
        trial = run.planner.plan_methods(trial, [central_point])
        trial = run.planner.plan_report(trial, reported_notes)
    run.build_tasks(list_trial_targets(run, trial))
    run.require_success()
    return trial


def list_trial_targets(run: Run, trial: Plan) -> list[Task]:
    """Return the targets of the `trial` of `run`, and each sample's first unbundled chunk.

    A bundled chunk does not show what generating it costs on this site.
    """
    targets = trial.list_targets("report")
    for name in trial.samples:
        sample = run.planner.sample_planners[name].plan_tasks(run.pilots.active_pilots.get(name))
        unbundled = [t for t in sample.generation_tasks if t not in run.builder.bundled_events]
        targets += unbundled[:1]
    return targets


def estimate_run(run: Run) -> Forecast:
    """Build the trial of `run`, and extrapolate it to all tasks of the scale."""
    builder = run.builder
    trial = build_trial(run)
    plan = run.create_plan()
    targets = [*run.plan_missing_pilots().values(), *plan.list_targets(run.until)]
    cost_model = CostModel(run.planner, builder, plan, trial, list_trial_targets(run, trial))
    pending_keys = {task.key for task in builder.list_pending(targets)}

    forecast = Forecast()
    seconds_by_pool: dict[str, float] = defaultdict(float)
    path_seconds: dict[str, float] = {}  # of the longest chain of pending tasks that ends in a key
    for task in walk_graph(targets, stop=lambda task: task in builder.bundled_events):
        if task.key not in pending_keys and not builder.is_done(task):
            continue  # it leads only to finished tasks
        cost = cost_model.estimate_cost(task)
        forecast.tasks[task.stage.name] += 1
        forecast.cpu_seconds[task.stage.name] += cost.cpu_seconds
        forecast.disk_bytes[task.stage.name] += cost.disk_bytes
        if task.key in pending_keys:
            seconds_by_pool[builder.placement.get_pool_name(task)] += cost.cpu_seconds
            forecast.left_disk_bytes += cost.disk_bytes
            input_seconds = (path_seconds.get(item.key, 0) for item in task.inputs.values())
            path_seconds[task.key] = cost.cpu_seconds + max(input_seconds, default=0)

    slot_counts = {
        name: pool.slot_count * pool.max_jobs for name, pool in builder.placement.pools.items()
    }
    saturated_seconds = sum(
        seconds / slot_counts[name] / CORE_UTILISATION for name, seconds in seconds_by_pool.items()
    )
    critical_path_seconds = max(path_seconds.values(), default=0)
    forecast.left_cpu_seconds = sum(seconds_by_pool.values())
    forecast.left_wall_seconds = WORKER_START_SECONDS + max(
        saturated_seconds, critical_path_seconds
    )
    forecast.workers = max(slot_counts.values())
    return forecast

"""Rewrite the snapshot of the bundled studies' task keys: `python -m tests.generate_task_keys`.

Each line holds a scale, a stage, a sample, the task count and a hash of those tasks' keys.
"""

from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from hepmill.config.site import load_site
from hepmill.paths import STUDY_FILE, get_data_root
from hepmill.phases import sort_stage_names
from hepmill.store.hashing import hash_json
from hepmill.store.task import walk_graph
from hepmill.toolchain.python import get_library_version
from hepmill.workflow.loading import load_study
from hepmill.workflow.run import Run

SNAPSHOT_DIRECTORY = Path(__file__).parent / "task_keys"
STUDY_NAMES = sorted(path.parent.name for path in get_data_root().glob(f"studies/*/{STUDY_FILE}"))
LIBRARY_VERSIONS = {
    "keras": "3.16.0",
    "pyhf": "0.7.6",
    "scikit-learn": "1.10.0",
    "tensorflow": "2.22.1",
    "xgboost": "3.4.1",
}


@contextmanager
def pin_library_versions():
    """Plan with `LIBRARY_VERSIONS`, so that keys do not depend on what is installed."""
    get_library_version.cache_clear()
    try:
        with mock.patch("importlib.metadata.version", lambda name: LIBRARY_VERSIONS.get(name, "0")):
            yield
    finally:
        get_library_version.cache_clear()


def plan_tasks(study):
    """Return every task of `study`, including the pilots that its `pilots.json` makes needless."""
    with pin_library_versions():
        run = Run(study, load_site("laptop"))
        pilots = [planner.plan_pilot() for planner in run.planner.sample_planners.values()]
        return walk_graph([*pilots, *run.list_targets()])


def format_snapshot(study_name):
    """Return the snapshot text of every scale of the bundled study `study_name`."""
    lines = []
    for scale in load_study(study_name, only=None).settings.scales:
        keys = defaultdict(lambda: defaultdict(list))
        for task in plan_tasks(load_study(study_name, scale=scale)):
            keys[task.stage.name][task.sample or "-"].append(task.key)
        lines += [
            f"{scale} {stage} {sample} {len(group)} {hash_json(sorted(group))[:12]}\n"
            for stage in sort_stage_names(keys)
            for sample, group in sorted(keys[stage].items())
        ]
    return "".join(lines)


if __name__ == "__main__":
    SNAPSHOT_DIRECTORY.mkdir(exist_ok=True)
    for name in STUDY_NAMES:
        (SNAPSHOT_DIRECTORY / f"{name}.txt").write_text(format_snapshot(name))

"""The schedulers, by the name that a site file's `scheduler` key gives them."""

from hepmill.execution.schedulers.base import Scheduler
from hepmill.execution.schedulers.htcondor import HtcondorScheduler
from hepmill.execution.schedulers.local import LocalScheduler
from hepmill.execution.schedulers.slurm import SlurmScheduler

SCHEDULERS: dict[str, Scheduler] = {
    "local": LocalScheduler(),
    "slurm": SlurmScheduler(),
    "htcondor": HtcondorScheduler(),
}


def get_scheduler(name: str | None) -> Scheduler:
    """Return the scheduler registered as `name`, the `scheduler` of a resolved pool."""
    assert name, "the pool has not been resolved against its site"
    return SCHEDULERS[name]

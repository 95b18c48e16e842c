"""Adding a scheduler."""

import subprocess
import sys

import pytest
from parsl.providers import LocalProvider

from hepmill.config.site import LOOPBACK_ADDRESS, SCHEDULER_KEYS, PoolConfig, SchedulerKeys, Site
from hepmill.errors import InputError
from hepmill.execution.pools.manager import validate_pools
from hepmill.execution.records import RunRecord
from hepmill.execution.schedulers.base import BatchJob, BatchJobState
from hepmill.execution.schedulers.registry import SCHEDULERS

PENDING_JOB = BatchJob(BatchJobState.PENDING)


class MemoryScheduler:
    """A minimal `Scheduler`, whose queue is a set of job names."""

    def __init__(self):
        self.job_names = set()

    def create_provider(self, pool, job_name):
        return LocalProvider()

    def write_submit_script(self, pool, job_name, command, directory, stem):
        (directory / stem).write_text(command)
        return directory / stem

    def validate_submission(self, pool, script_path):
        assert "process_worker_pool" in script_path.read_text()
        return "too many cores" if pool.cores > 4 else None

    def list_jobs(self, job_name):
        return {"1": PENDING_JOB} if job_name in self.job_names else {}

    def cancel_jobs(self, job_name):
        self.job_names.discard(job_name)


@pytest.fixture
def scheduler(monkeypatch):
    monkeypatch.setitem(SCHEDULER_KEYS, "memory", SchedulerKeys())
    monkeypatch.setitem(SCHEDULERS, "memory", MemoryScheduler())
    return SCHEDULERS["memory"]


@pytest.mark.usefixtures("scheduler")
def test_registered_scheduler_validates_pools():
    site = Site(scheduler="memory", address=LOOPBACK_ADDRESS)
    validate_pools({"small": site.resolve_pool(PoolConfig(cores=4))}, site)
    with pytest.raises(InputError, match=r"pools\.large: too many cores.*cores = 8"):
        validate_pools({"large": site.resolve_pool(PoolConfig(cores=8))}, site)


@pytest.mark.usefixtures("store")
def test_registered_scheduler_lists_and_cancels_jobs(scheduler):
    record = RunRecord.create(study_path="", study_name="", scale="", scheduler_names=["memory"])
    scheduler.job_names = {record.job_name, "other"}
    assert record.list_jobs() == [PENDING_JOB]
    record.cancel_jobs()
    assert scheduler.job_names == {"other"}


def test_registry_has_every_configurable_name():
    assert SCHEDULER_KEYS.keys() == SCHEDULERS.keys()


def test_registry_imports_neither_parsl_nor_pydantic():
    script = "import sys, hepmill.execution.records; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "hepmill.execution.schedulers.registry" in module_names
    assert not {"parsl", "pydantic"} & set(module_names)

"""Detecting a pool whose jobs will never run a task."""

import time
from types import SimpleNamespace

import pytest
from parsl.jobs.states import JobState, JobStatus

from hepmill.config.site import PoolConfig, Site
from hepmill.execution.pools.health import HealthMonitor


class FakeExecutor:
    """An executor whose block 0 was submitted, and `connection_count` of whose jobs connected."""

    def __init__(self, connection_count, **site_keys):
        self.provider = SimpleNamespace(max_blocks=10)
        self.blocks_to_job_id = {"0": "7"}
        site = Site(scheduler="slurm", **site_keys)
        self.monitor = HealthMonitor(PoolConfig(), site, "ADDRESS", lambda: connection_count)

    def report_states(self, *states):
        statuses = {
            str(block_id): JobStatus(state, "sbatch: error")
            for block_id, state in enumerate(states)
        }
        self.monitor(self, statuses)


def advance_clock(monkeypatch, seconds):
    later_time = time.monotonic() + seconds
    monkeypatch.setattr(time, "monotonic", lambda: later_time)


@pytest.mark.fault(24)
def test_monitor_connection_timeout_names_address(monkeypatch):
    executor = FakeExecutor(0, connect_timeout_seconds=10)
    executor.report_states(JobState.RUNNING)
    assert not executor.monitor.failure_reason
    advance_clock(monkeypatch, 11)
    executor.report_states(JobState.RUNNING)
    assert "check the site's `address`" in executor.monitor.failure_reason


def test_monitor_scheduler_outage_pauses_then_fails(monkeypatch):
    executor = FakeExecutor(1)
    executor.report_states(JobState.RUNNING)
    states = [JobState.SCALED_IN, *[JobState.FAILED] * 30]

    executor.report_states(*states)
    assert executor.provider.max_blocks == 0
    assert not executor.monitor.failure_reason

    advance_clock(monkeypatch, 400)
    executor.report_states(*states)
    assert executor.provider.max_blocks == 10
    assert not executor.monitor.rejection_reason

    advance_clock(monkeypatch, 3600)
    executor.report_states(*states)
    assert "no job for an hour" in executor.monitor.rejection_reason

"""Tests of the validation of site files."""

import pytest

from hepmill.config.site import SCHEDULER_KEYS, SchedulerKeys, load_site
from hepmill.errors import InputError
from hepmill.execution.directories import validate_directories
from hepmill.execution.placement import Placement


def load_site_text(directory, scheduler, text):
    path = directory / "site.toml"
    path.write_text(f'scheduler = "{scheduler}"\n{text}\n')
    return load_site(str(path))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[pools.a]\npartition = "x; y"', "pools.a.partition: .* not valid in a batch script"),
        ('[pools.a]\npartiton = "x"', "Did you mean 'partition'"),
        ('[pools.a]\nscheduler = "slrum"', "pools.a.scheduler: .*Did you mean 'slurm'"),
        ('[pools.a]\nwalltime = "4h"', "HH:MM:SS"),
        ('[pools.a]\nwalltime = "00:00:00"', "at least a minute"),
        ('[pools.a]\nwalltime = "00:10:00"\ndrain_minutes = 10', "no time for tasks"),
        ('[pools.a]\nsetup = ["a\\nb"]', "line break"),
        ('[pools.a]\nscheduler = "htcondor"\nqos = "x"', "qos does not apply"),
        ('[pools.a]\nscheduler = "local"\nmax_jobs = 2', "max_jobs does not apply"),
        ('[pools.a]\ndirectives = ["--clusters=other"]', "SLURM_CLUSTERS"),
        ('[pools."a b"]', "cannot name a pool"),
        ('driver = "a"\n[pools.a]\nscheduler = "htcondor"', "'a' cannot run the coordinator"),
        ('[stages]\ntrian = "cpu"', "Did you mean 'train'"),
        ('[stages]\ntrain = "gpu"', "no pool 'gpu'"),
        ('[images]\nsimulation = "a.sif"', 'container = "apptainer"'),
        ('container = "apptainer"\n[images]\nsimulation = "$UNSET/a.sif"', "'UNSET' is not set"),
    ],
)
def test_load_site_rejects_invalid_cluster_keys(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"site\.toml: .*{message}"):
        load_site_text(tmp_path, "slurm", text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('address = "0.0.0.0"', r"127\.0\.0\.1"),
        ("worker = 2", r"'workers'\?"),
        ('scratch = "/no/such"', "/no/such"),
    ],
)
def test_site_check_rejects_invalid_local_keys(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"site\.toml.*{message}"):
        validate_directories(Placement(load_site_text(tmp_path, "local", text)))


def test_load_site_accepts_registered_scheduler(tmp_path, monkeypatch):
    monkeypatch.setitem(SCHEDULER_KEYS, "pbs", SchedulerKeys(frozenset({"account"})))
    site = load_site_text(tmp_path, "pbs", '[pools.a]\naccount = "physics"')
    assert site.resolved_pools["a"].scheduler == "pbs"
    with pytest.raises(InputError, match="qos does not apply to the scheduler 'pbs'"):
        load_site_text(tmp_path, "pbs", '[pools.a]\nqos = "high"')

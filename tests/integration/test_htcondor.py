"""The tiny study on a real single-machine HTCondor, where its daemons are installed."""

import pytest

from tests.helpers.cli import list_shower_processes
from tests.helpers.clusters import HtcondorCluster, wait_until
from tests.helpers.tiny_study import assert_same_features

pytestmark = [pytest.mark.programs, pytest.mark.cluster]


@pytest.fixture(scope="module")
def htcondor(tmp_path_factory):
    cluster = HtcondorCluster(tmp_path_factory.mktemp("condor"))
    try:
        cluster.start_daemons()
        yield cluster
    finally:
        cluster.stop_daemons()


@pytest.mark.parametrize("shared_filesystem", ["true", "false"])
def test_run_with_removed_jobs_matches_local_features(
    htcondor, completed_run, integrated_store_cli, shared_filesystem
):
    cli = integrated_store_cli.use_cluster(htcondor)
    site = cli.write_file(
        "site.toml",
        'scheduler = "htcondor"\naddress = "127.0.0.1"\nlost_after_seconds = 10\n'
        f'scratch = "{cli.directory}"\n'
        f"[pools.cpu]\ncores = 1\nmax_jobs = 2\nshared_filesystem = {shared_filesystem}\n",
    )
    arguments = ("study", "--site", site, "--until", "features", "--out", "out")
    with cli.start_process("run", *arguments) as coordinator:
        wait_until(lambda: list_shower_processes(cli))
        htcondor.run_command("condor_rm", "-all")
        assert coordinator.wait(300) == 0, coordinator.stderr.read()
    assert_same_features(completed_run, cli)
    wait_until(lambda: not htcondor.list_jobs())

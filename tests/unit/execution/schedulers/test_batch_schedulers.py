"""SLURM and HTCondor, against fake command-line tools."""

import pytest
from parsl.jobs.states import JobState

from hepmill.config.site import PoolConfig, Site
from hepmill.errors import HepmillError
from hepmill.execution.schedulers.base import BatchJob, BatchJobState
from hepmill.execution.schedulers.registry import get_scheduler
from hepmill.execution.schedulers.submit import submit_job
from tests.helpers.tasks import install_fake_program


@pytest.mark.parametrize(
    ("name", "program", "queue_text"),
    [
        ("slurm", "squeue", "1 R None\n2 PD Priority\n3 PD InvalidAccount\n4 CG None"),
        ("htcondor", "condor_q", "1 2 None\n2 1 Priority\n3 5 InvalidAccount\n4 3 None"),
    ],
)
def test_list_jobs_parses_queue(tmp_path, monkeypatch, name, program, queue_text):
    install_fake_program(monkeypatch, tmp_path, program, f"echo '{queue_text}'")
    assert get_scheduler(name).list_jobs("job") == {
        "1": BatchJob(BatchJobState.RUNNING, "None"),
        "2": BatchJob(BatchJobState.PENDING, "Priority"),
        "3": BatchJob(BatchJobState.STUCK, "InvalidAccount"),
    }
    install_fake_program(monkeypatch, tmp_path, program, "exit 1")
    assert get_scheduler(name).list_jobs("job") is None


@pytest.mark.parametrize(("name", "program"), [("slurm", "sbatch"), ("htcondor", "condor_submit")])
def test_rejected_submission_quotes_scheduler(tmp_path, monkeypatch, name, program):
    install_fake_program(monkeypatch, tmp_path, program, "echo over quota >&2; exit 1")
    pool = Site(scheduler=name).resolve_pool(PoolConfig())
    reason = get_scheduler(name).validate_submission(pool, tmp_path / "script")
    assert reason == f"{program} rejects its jobs (over quota)"


def test_submit_job_rejection_raises(tmp_path, monkeypatch):
    install_fake_program(monkeypatch, tmp_path, "sbatch", "echo over quota >&2; exit 1")
    pool = Site(scheduler="slurm").resolve_pool(PoolConfig())
    with pytest.raises(HepmillError, match="rejects the job coordinator: over quota"):
        submit_job(pool, "coordinator", "true", tmp_path)


def test_htcondor_provider_tracks_and_cancels_job(tmp_path, monkeypatch):
    submit_output = "echo '1 job(s) submitted to cluster 7.'"
    install_fake_program(monkeypatch, tmp_path, "condor_submit", submit_output)
    install_fake_program(monkeypatch, tmp_path, "condor_q", "echo 7.0 2 undefined")
    install_fake_program(monkeypatch, tmp_path, "condor_rm", f'echo "$@" >{tmp_path}/arguments')
    pool = Site(scheduler="htcondor").resolve_pool(PoolConfig())
    provider = get_scheduler("htcondor").create_provider(pool, "job")
    provider.script_dir = str(tmp_path)
    job_id = provider.submit("true", 1)
    assert provider.status([job_id])[0].state == JobState.RUNNING
    provider.cancel([job_id])
    assert (tmp_path / "arguments").read_text() == "7.0\n"
    assert provider.status([job_id])[0].state == JobState.CANCELLED

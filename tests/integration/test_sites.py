"""The commands and batch scripts of a site, with no scheduler and no program installed."""

import os

import pytest

from hepmill.config.site import load_site
from hepmill.paths import get_data_root
from hepmill.store.task import walk_graph
from hepmill.workflow.loading import load_study
from hepmill.workflow.run import Run

BUNDLED_SITES = sorted(path.stem for path in get_data_root().glob("sites/*.toml"))
ISOLATION_OPTIONS = "--containall --cleanenv --no-home --net --network none"


def write_dry_run(hepmill, *arguments):
    hepmill("run", "dihiggs-met", "--dry-run", "--out", "out", *arguments)
    return hepmill.directory / "out" / "dry-run"


def list_task_keys(site_name, stage_name=None, **overrides):
    run = Run(load_study("dihiggs-met"), load_site(site_name, **overrides))
    tasks = walk_graph(run.list_targets())
    return {task.key for task in tasks if stage_name in (None, task.stage.name)}


@pytest.mark.fault(27)
@pytest.mark.parametrize("site", BUNDLED_SITES)
def test_dry_run_of_bundled_site_gives_gpu_only_to_training(hepmill, site):
    directory = write_dry_run(hepmill, "--site", site)
    assert not hepmill.home.exists()
    for script_path in directory.glob("*/*/commands.sh"):
        commands = script_path.read_text()
        uses_gpu = site == "slurm-gpu" and script_path.parent.name in ("train", "score")
        assert ("--nv" in commands) == uses_gpu
        assert (ISOLATION_OPTIONS in commands) == (site != "laptop")
    job_scripts = "".join(path.read_text() for path in directory.glob("batch-jobs/*"))
    assert ("--gres=gpu:1" in job_scripts) == (site == "slurm-gpu")
    assert "--exclusive" not in job_scripts
    assert ("--drain_period=12600" in job_scripts) == ("laptop" not in site)


def test_task_keys_independent_of_site():
    assert list_task_keys("laptop") == list_task_keys("slurm-gpu") == list_task_keys("htcondor")


def test_task_keys_depend_on_toolchain():
    generate_keys = list_task_keys("laptop", "generate")
    simulate_keys = list_task_keys("laptop", "simulate")
    assert generate_keys == list_task_keys("laptop", "generate", toolchain="pythia8244")
    assert not simulate_keys & list_task_keys("laptop", "simulate", toolchain="pythia8244")
    assert not list_task_keys("laptop") & list_task_keys("laptop", toolchain="paper")


def test_batch_script_has_quoted_pool_settings(hepmill):
    pool_keys = (
        'partition = "p"\naccount = "a"\nqos = "q"\ncores = 3\nwalltime = "1-02:00:30"\n'
        'gpus = 2\ngpu_type = "a100"\nmodules = ["gcc/13", "x*"]\ndirectives = ["--nice=5"]'
    )
    site = hepmill.write_file("site.toml", f'scheduler = "slurm"\n[pools.all]\n{pool_keys}')
    script = (write_dry_run(hepmill, "--site", site) / "batch-jobs" / "all.sbatch").read_text()
    lines = {line.removeprefix("#SBATCH --") for line in script.splitlines()}
    assert lines >= {"partition=p", "account=a", "qos=q", "cpus-per-task=3", "mem=6g"}
    assert lines >= {"time=1561", "gres=gpu:a100:2", "nice=5"}
    assert "module load gcc/13 'x*' || exit 1" in lines


def test_foreign_address_rejected_before_submission(hepmill):
    site = hepmill.write_file("site.toml", 'scheduler = "slurm"\naddress = "192.0.2.1"')
    assert "address: '192.0.2.1'" in hepmill("run", "dihiggs-met", "--site", site, status=2).stderr


@pytest.mark.fault(32)
def test_local_gpu_detected_unless_hidden(hepmill):
    hepmill.write_file("nvidia-smi", "#!/bin/sh\necho 'GPU 0: stand-in'\n")
    (hepmill.directory / "nvidia-smi").chmod(0o755)
    hepmill.environment["PATH"] = f"{hepmill.directory}:{os.environ['PATH']}"
    assert "python-cuda" in (write_dry_run(hepmill) / "750_350/train/commands.sh").read_text()
    hepmill.environment["CUDA_VISIBLE_DEVICES"] = ""
    stderr = hepmill("run", "dihiggs-met", "--device", "gpu", "--dry-run", status=2).stderr
    assert '"gpu" requires a GPU' in stderr


def test_missing_installation_rejected_before_install(hepmill):
    hepmill.environment.pop("DELPHES_DIR", None)
    stderr = hepmill("run", "dihiggs-met", "--toolchain", "paper", status=2).stderr
    assert "paper.toml: delphes.path: " in stderr
    assert "'DELPHES_DIR' is not set" in stderr
    assert not (hepmill.home / "toolchains").exists()

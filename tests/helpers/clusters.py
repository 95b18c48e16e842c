"""A real SLURM and a real HTCondor on this machine, reachable only over loopback."""

import os
import shutil
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

DEBIAN_PACKAGES = {
    "slurmctld": "slurm-wlm",
    "munged": "munge",
    "debootstrap": "debootstrap",
    "ip": "iproute2",
    "chromium": "chromium",
    "pdflatex": "texlive-latex-base",
}
SEARCH_PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"
SLURM_NODE_SETTINGS = "NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000"
SLURM_CONFIG_TEMPLATE = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={directory}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/%n
SlurmctldPidFile={directory}/ctld.pid
SlurmdPidFile={directory}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
JobCompType=jobcomp/filetxt
JobCompLoc={directory}/jobs.txt
KillWait=3
GresTypes=gpu
NodeName=c1 Port=7001 {node_settings}
NodeName=c2 Port=7002 {node_settings}
NodeName=g1 Port=7003 {node_settings} Gres=gpu:2
NodeName=far1 Port=7004 {node_settings}
PartitionName=cpu Nodes=c1,c2 Default=YES
PartitionName=gpu Nodes=g1
PartitionName=closed Nodes=c1 AllowAccounts=physics
PartitionName=short Nodes=c1 MaxTime=5
PartitionName=grid Nodes=far1
"""
CONDOR_CONFIG_TEMPLATE = """
use ROLE : Personal
LOCAL_DIR = {directory}
LOG = {directory}/log
SPOOL = {directory}/spool
EXECUTE = {directory}/execute
LOCK = {directory}/log
RUN = {directory}/log
RELEASE_DIR = /usr
LIBEXEC = /usr/libexec/condor
CONDOR_HOST = 127.0.0.1
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = False
NO_DNS = True
DEFAULT_DOMAIN_NAME = test
UID_DOMAIN = test
TRUST_UID_DOMAIN = True
ALLOW_WRITE = *
ALLOW_READ = *
ALLOW_DAEMON = *
ALLOW_ADMINISTRATOR = *
NUM_CPUS = 2
NEGOTIATOR_INTERVAL = 3
NEGOTIATOR_CYCLE_DELAY = 1
SCHEDD_MIN_INTERVAL = 1
RUNBENCHMARKS = False
BASE_CGROUP =
"""


def skip_unavailable(reason):
    """Skip the test for `reason`, or fail it under `.ci/run`, which permits no skips."""
    if os.environ.get("HEPMILL_TEST_EVERYTHING"):
        pytest.fail(reason)
    pytest.skip(reason)


def require_debian_packages(*programs):
    """Install the packages of the missing `programs`, or skip the test if that is impossible."""
    packages = [
        DEBIAN_PACKAGES[program]
        for program in programs
        if not shutil.which(program, path=SEARCH_PATH)
    ]
    if not packages:
        return
    package_list = ", ".join(packages)
    if os.getuid() or not shutil.which("apt-get"):
        skip_unavailable(f"needs Debian's {package_list}, which only root on Debian can install")
    variables = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    subprocess.run(["apt-get", "update"], env=variables, capture_output=True)
    command = ["apt-get", "install", "-y", "--no-install-recommends", *packages]
    process = subprocess.run(command, env=variables, capture_output=True)
    if process.returncode:
        skip_unavailable(f"apt-get could not install {package_list}: {process.stderr[-300:]}")


def wait_until(condition, timeout_seconds=120):
    """Poll `condition` for up to `timeout_seconds`, and return its first true value."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(0.1)
    return value


class Cluster:
    """Daemons with their state in `directory`.

    `prefix` starts a command in their network namespace, and `variables` point it to them.
    """

    def __init__(self, directory):
        self.directory = directory
        self.prefix = []
        self.variables = {"PATH": SEARCH_PATH}
        self._daemons = []

    def start_daemon(self, *command):
        """Start `command` in the cluster's namespace, and return its process."""
        with (self.directory / "daemons.log").open("a") as log:
            process = psutil.Popen(
                [*self.prefix, *map(str, command)],
                env=os.environ | self.variables,
                stdout=log,
                stderr=log,
            )
        self._daemons.append(process)
        return process

    def run_command(self, *command):
        """Run `command` in the cluster's namespace, and return its standard output."""
        return subprocess.run(
            [*self.prefix, *map(str, command)],
            env=os.environ | self.variables,
            capture_output=True,
            text=True,
        ).stdout

    def stop_daemons(self):
        """Kill the daemons and their descendants."""
        for daemon in reversed(self._daemons):
            with suppress(psutil.Error):
                for process in (*daemon.children(recursive=True), daemon):
                    with suppress(psutil.Error):
                        process.kill()
            daemon.wait()


class SlurmCluster(Cluster):
    """Four nodes, of which `far1` cannot access `hidden_directory`."""

    def __init__(self, directory, hidden_directory):
        super().__init__(directory)
        self.hidden_directory = hidden_directory

    def start_daemons(self):
        """Start the cluster and wait until its nodes are idle, or skip the test."""
        if os.getuid():
            skip_unavailable("a SLURM with several nodes on one machine needs root")
        require_debian_packages("slurmctld", "munged", "ip")
        self._create_network_namespace()
        self._write_config()
        self._start_munge()
        self.start_daemon("slurmctld", "-D")
        for node_name in ("c1", "c2", "g1"):
            self.start_daemon("slurmd", "-D", "-N", node_name)
        script = 'mount -t tmpfs none "$0" && exec slurmd -D -N far1'
        self.start_daemon("unshare", "--mount", "sh", "-c", script, self.hidden_directory)
        wait_until(lambda: self._list_node_states() == {"idle"}, timeout_seconds=40)

    def _create_network_namespace(self):
        # With no IPv4 address but 127.0.0.1, SLURM's address lookups would find nothing.
        script = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && exec sleep infinity"
        process = self.start_daemon("unshare", "--net", "sh", "-c", script)
        wait_until(lambda: process.poll() is not None or process.name() == "sleep")
        if process.poll() is not None:
            skip_unavailable("this machine allows no network namespace for the test cluster")
        self.prefix = ["nsenter", f"--target={process.pid}", "--net"]

    def _write_config(self):
        config_path = self.directory / "slurm.conf"
        config_path.write_text(
            SLURM_CONFIG_TEMPLATE.format(
                directory=self.directory, node_settings=SLURM_NODE_SETTINGS
            )
        )
        self.variables["SLURM_CONF"] = str(config_path)
        (self.directory / "gres.conf").write_text(
            "NodeName=g1 Name=gpu File=/dev/null\nNodeName=g1 Name=gpu File=/dev/zero\n"
        )

    def _start_munge(self):
        key_path = self.directory / "munge.key"
        key_path.write_bytes(os.urandom(128))
        key_path.chmod(0o600)
        socket_path = self.directory / "munge.socket"
        options = [
            f"--{name}-file={self.directory}/munge.{name}" for name in ("key", "pid", "seed")
        ]
        self.start_daemon("munged", "--foreground", "--force", f"--socket={socket_path}", *options)
        wait_until(socket_path.exists)

    def _list_node_states(self):
        return set(self.run_command("sinfo", "-hN", "-o", "%t").split())

    def list_jobs(self, output_format="%i"):
        """Return a line in squeue's `output_format` for each queued or running job."""
        return self.run_command("squeue", "-h", "-o", output_format).splitlines()

    def list_ended_jobs(self):
        """Return the fields of each line of the job completion log."""
        lines = (self.directory / "jobs.txt").read_text().splitlines()
        return [
            dict(token.split("=", 1) for token in line.split() if "=" in token) for line in lines
        ]


class HtcondorCluster(Cluster):
    """A personal pool. It needs an ordinary user, since HTCondor runs no job of root's."""

    def start_daemons(self):
        """Start the pool and wait until it accepts jobs, or skip the test."""
        if not shutil.which("condor_master", path=SEARCH_PATH) or not os.getuid():
            pytest.skip("needs HTCondor's daemons (Debian 13's `condor`), and an ordinary user")
        for name in ("log", "spool", "execute"):
            (self.directory / name).mkdir()
        config_path = self.directory / "condor_config"
        config_path.write_text(CONDOR_CONFIG_TEMPLATE.format(directory=self.directory))
        self.variables["CONDOR_CONFIG"] = str(config_path)
        self.start_daemon("condor_master", "-f")
        wait_until(lambda: "Unclaimed" in self.run_command("condor_status"))
        wait_until(lambda: "Total" in self.run_command("condor_q"))

    def list_jobs(self):
        """Return the ID of each job in the queue."""
        return self.run_command("condor_q", "-af", "ClusterId").split()

"""Sweeps on a real one-node Slurm: apt-get install slurmctld slurmd slurm-client munge, and run as root.

The cluster lives in a scratch folder and in a network namespace of its own, which has only a loopback interface.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest

from disvae_cli import open_sweep, train
from disvae_cli.config.sweep import Grid
from disvae_cli.runs.run import open_run
from disvae_cli.sweeps.slurm import _sbatch_options

pytestmark = pytest.mark.on_request

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={root}/munge.socket,cred_expire=10
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/slurmd.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=low Nodes=ALL Default=YES PriorityTier=1
PartitionName=high Nodes=ALL PriorityTier=2 PreemptMode=off
"""
LONG = {"steps": 8000, "checkpoint_every": 10**6, "optimiser": "adam"}


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


class Cluster:
    def __init__(self, root, namespace, stack):
        self.root, self.stack, self.enter = root, stack, ["nsenter", f"--net=/proc/{namespace}/ns/net"]
        self.environment = os.environ | {"SLURM_CONF": str(root / "slurm.conf")}

    def start(self, *words, **streams):
        process = subprocess.Popen(
            [*self.enter, *map(str, words)], env=self.environment, cwd=self.root, text=True, **streams
        )
        self.stack.callback(process.wait)
        self.stack.callback(process.terminate)
        return process

    def ask(self, *words):
        return self.start(*words, stdout=subprocess.PIPE).communicate()[0].strip()

    def sweep(self, out, *words, **options):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        common = ["sweep", "--slurm", "--json", "--data=table.npy", "--metrics=kl", "--out", out]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return self.start(sys.executable, "-m", "disvae_cli", *common, *words, *flags, **pipes)

    def training(self, out):
        """Wait until the sweep's one job is in its training loop, and return its id and its log."""
        log = until(lambda: [log for log in out.glob("slurm/*.out") if "Training" in log.read_text()])[0]
        time.sleep(1)
        return log.name.partition("_")[0], log


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    tools = ("munged", "slurmctld", "slurmd", "sbatch", "unshare", "nsenter", "ip")
    if not all(map(shutil.which, tools)) or os.geteuid() or subprocess.run(["unshare", "--net", "true"]).returncode:
        pytest.skip("needs Slurm, munge, and root with the right to make a network namespace")
    root = tmp_path_factory.mktemp("slurm")
    (root / "slurm.conf").write_text(CONFIG.format(root=root, host=socket.gethostname().partition(".")[0]))
    (root / "munge.key").write_bytes(os.urandom(128))
    (root / "munge.key").chmod(0o600)
    np.save(root / "table.npy", np.random.default_rng(0).normal(size=(200, 2)) @ [[1, 0, 1, 2], [0, 1, 1, -1]])
    with ExitStack() as stack:
        # Without a second address, the C library takes the machine to have no IPv4, and resolves nothing.
        script = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo ready && read line"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = stack.enter_context(subprocess.Popen(["unshare", "--net", "sh", "-c", script], **pipes))
        assert holder.stdout.readline() == b"ready\n"
        cluster = Cluster(root, holder.pid, stack)
        log = {"stdout": stack.enter_context((root / "daemons.log").open("w")), "stderr": subprocess.STDOUT}
        files = [f"--{name}-file={root}/munge.{name}" for name in ("key", "pid", "seed")]
        cluster.start("munged", "--foreground", "--force", f"--socket={root}/munge.socket", *files, **log)
        until((root / "munge.socket").exists, 20)
        cluster.start("slurmctld", "-D", **log)
        cluster.start("slurmd", "-D", **log)
        until(lambda: "idle" in cluster.ask("sinfo", "--noheader", "--format=%T"), 40)
        yield cluster
        cluster.ask("scancel", "--user=root")
        until(lambda: not cluster.ask("squeue", "--noheader"))


def test_runs_are_one_job_array(cluster):
    out = cluster.root / "an array"
    call = cluster.sweep(
        out, "--lr=0.001,1e30", "--sbatch=comment=trial", seeds=2, steps=20, partition="high", time_limit=30
    )
    jobs = until(lambda: cluster.ask("squeue", "--noheader", "--array", "--format=%F %P %l %k"))
    printed, said = call.communicate(timeout=300)
    assert call.returncode == 1, said
    assert [line.split()[1:] for line in set(jobs.splitlines())] == [["high", "30:00", "trial"]]
    runs = json.loads(printed)["runs"]
    assert [run["status"] for run in runs] == ["finished", "finished", "failed", "failed"]
    assert "diverged" in runs[2]["error"] and runs[0]["udr"] is not None


def test_a_preempted_job_saves_and_is_requeued(cluster):
    """First by Slurm for a job of higher priority, then by the warning that comes before the time limit."""
    out = cluster.root / "preempted"
    call = cluster.sweep(out, seeds=1, **LONG)
    job, log = cluster.training(out)
    cluster.ask("sbatch", "--partition=high", "--exclusive", "--wrap=true")
    folder = until(lambda: list(out.glob("*/checkpoint.h5")))[0].parent
    first = open_run(folder).step
    until(lambda: log.read_text().count("Training") == 2)
    time.sleep(1)
    cluster.ask("scancel", "--signal=USR2", job)
    until(lambda: "Requeued" in log.read_text() or log.read_text().count("Training") == 3)
    assert 0 < first < open_run(folder).step < LONG["steps"]
    _, said = call.communicate(timeout=300)
    assert call.returncode == 0, said
    unbroken = train(data=cluster.root / "table.npy", out=cluster.root / "unbroken", **LONG)
    assert open_run(folder).weights_id == unbroken.weights_id


def test_ctrl_c_saves_and_empties_the_queue(cluster):
    out = cluster.root / "stopped"
    call = cluster.sweep(out, seeds=1, **LONG | {"steps": 10**6})
    cluster.training(out)
    call.send_signal(signal.SIGINT)
    _, said = call.communicate(timeout=120)
    assert call.returncode == 130, said
    assert not cluster.ask("squeue", "--noheader")
    result = open_sweep(out)
    assert result.runs[0].status == "unfinished" and open_run(result.path(result.runs[0])).step > 0


def test_a_cancelled_job_is_a_failed_run(cluster):
    out = cluster.root / "cancelled"
    call = cluster.sweep(out, seeds=1, **LONG | {"steps": 10**6})
    cluster.ask("scancel", cluster.training(out)[0])
    printed, said = call.communicate(timeout=120)
    assert call.returncode == 1, said
    assert "ended before the run did" in json.loads(printed)["runs"][0]["error"]


def test_a_refusal_by_slurm_is_passed_on(cluster):
    call = cluster.sweep(cluster.root / "refused", partition="absent")
    _, said = call.communicate(timeout=120)
    assert call.returncode == 1 and "nvalid partition" in said and "Traceback" not in said


def test_an_sbatch_value_may_hold_commas():
    cluster = Grid.from_dict({"slurm": True, "sbatch": "exclude=n1,n[2,5],exclusive,export=ALL,A=1,mem=8G"}).cluster
    assert _sbatch_options(cluster) == {"exclude": "n1,n[2,5]", "exclusive": True, "export": "ALL,A=1", "mem": "8G"}

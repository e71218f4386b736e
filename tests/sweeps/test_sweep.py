"""Sweeps, driven through the command and from Python."""

import csv
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from disvae_cli import evaluate, open_sweep, sweep, train
from disvae_cli.metrics.udr import udr
from disvae_cli.runs.run import open_run
from disvae_cli.sweeps.task import perform
from disvae_cli.sweeps.workers import Hardware

SHORT = ("--steps", 20, "--optimiser", "adam", "--latents", 3)
FACTORS = np.random.default_rng(0).integers(5, size=(120, 2))
ITEMS = FACTORS @ [[1, 0, 1, 2], [0, 1, 1, -1]] + np.random.default_rng(1).normal(0, 0.1, (120, 4))


def write_table(path, factors=FACTORS, items=ITEMS):
    np.savetxt(path, np.c_[items, factors], "%g", ",", header="a,b,c,d,u,v", comments="")
    return ("--data", path, "--factor-columns", "u,v")


def weights(folder):
    return {path.parent.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in Path(folder).glob("*/check*.h5")}


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "table.csv")


@pytest.fixture
def performed(monkeypatch):
    """Do the tasks in this process, which has torch already, and list their folders."""
    names = []

    def run_here(tasks, runs, jobs, advance, finish):
        for task in tasks:
            names.append(task.folder.name)
            finish(task, perform(task, lambda share, task=task: advance(task, share)))

    monkeypatch.setattr("disvae_cli.sweeps.session.run_here", run_here)
    return names


def test_several_methods_are_compared_and_one_run_is_chosen(disvae, table, performed):
    words = ("sweep", *table, *SHORT, "--method", "vae,beta-vae", "--beta", "2,4", "--metrics", "mig", "--out", "s")
    shown = disvae(*words).out
    result = open_sweep("s")
    assert [setting.label for setting in result.settings] == ["vae", "beta-vae beta=2", "beta-vae beta=4"]
    assert "recipe table and plain-table" in shown and max(map(len, shown.splitlines())) <= 80
    for setting in result.settings:
        runs = [open_run(result.path(run)) for run in setting.runs]
        assert [run.config.seed for run in runs] == [0, 1, 2]
        assert all(np.array_equal(run.sample_rows, runs[0].sample_rows) for run in runs)
        assert [run.udr for run in setting.runs] == udr([run.sample for run in runs]).tolist()
        migs = sorted(evaluate(run, metrics="mig").scores["mig"] for run in runs)
        assert setting.scores["mig"].median == migs[1]
        assert setting.scores["mig"].spread == pytest.approx((migs[2] - migs[0]) / 2)
    enough = 0.9 * max(run.scores["explained"] for run in result.runs)
    assert result.chosen.udr == max(run.udr for run in result.runs if run.scores["explained"] >= enough)
    assert f"Chosen without labels: {result.path(result.chosen)}" in shown
    rows = list(csv.DictReader(Path("s/runs.csv").read_text().splitlines()))
    assert [float(row["score_mig"]) for row in rows] == [run.scores["mig"] for run in result.runs]
    assert disvae(*words, "--json").json == result.to_json()
    assert len(performed) == 9


def test_it_is_extended_moved_and_scored_again_without_training_twice(disvae, table, performed):
    disvae("sweep", *table, *SHORT, "--seeds", 1, "--beta", 4, "--metrics", "mig", "--out", "s")
    first = weights("s")
    disvae("sweep", *table, *SHORT, "--seeds", 2, "--beta", "1,4", "--metrics", "mig", "--out", "s")
    assert len(performed) == 4 and first.items() < (before := weights("s")).items()

    shutil.move("s", "moved [é]")
    shutil.move("table.csv", "a,b.csv")
    runs = disvae("sweep", "--resume", "moved [é]", "--data", "a,b.csv", "--metrics", "irs", "--json").json["runs"]
    assert [set(run["scores"]) for run in runs] == [{"mig", "irs", "active_latents", "explained", "reconstruction"}] * 4
    assert weights("moved [é]") == before


def test_other_settings_or_data_are_never_taken_for_these(disvae, table, performed):
    words = ("sweep", *table, *SHORT, "--seeds", 1, "--metrics", "kl", "--out", "s", "--json")
    first = disvae(*words)
    assert first.json["chosen"] is None and "too few" in first.err
    before = weights("s")
    longer = disvae(*words, "--steps", 25)
    assert "other settings" in longer.err and open_run(Path("s", longer.json["runs"][0]["folder"])).step == 25
    assert disvae(*words).json == first.json
    write_table("table.csv", items=ITEMS[::-1])
    disvae(*words)
    assert len(set(performed)) == len(performed) == 3 and before.items() < weights("s").items()


def test_labels_change_the_scores_but_never_the_choice(disvae, table, performed):
    words = ("sweep", *table, *SHORT, "--metrics", "mig", "--out", "s")
    disvae(*words)
    labelled, before = open_sweep("s"), weights("s")
    write_table("table.csv", FACTORS[::-1])
    disvae(*words)
    shuffled = open_sweep("s")
    assert weights("s") == before and shuffled.runs[0].scores != labelled.runs[0].scores
    np.savetxt("bare.csv", ITEMS, "%g", ",", header="a,b,c,d", comments="")
    bare = sweep(data="bare.csv", steps=20, optimiser="adam", latents=3, metrics="mig", out="bare")
    assert bare.skipped == {"mig": "needs labels"}
    assert [run.udr for run in labelled.runs] == [run.udr for run in shuffled.runs] == [run.udr for run in bare.runs]


def test_a_method_that_learns_from_labels_is_recognised_until_they_change(disvae, table, performed):
    words = ("sweep", *table, *SHORT, "--method", "ada-gvae", "--seeds", 1, "--metrics", "kl", "--out", "s")
    disvae(*words)
    disvae(*words)
    assert len(performed) == 1
    write_table("table.csv", FACTORS[::-1])
    disvae(*words)
    assert len(set(performed)) == 2


def test_a_failed_run_is_reported_and_the_others_finish(disvae, table, performed):
    outcome = disvae("sweep", *table, *SHORT, "--lr", "1e30,1e-3", "--seeds", 1, "--metrics", "kl", status=1)
    assert "diverged" in outcome.out and "1 of 2 runs failed" in outcome.err
    assert [run.status for run in open_sweep("sweeps/table-beta-vae").runs] == ["failed", "finished"]


def test_a_damaged_run_is_left_alone_and_trained_anew(disvae, table, performed):
    words = ("sweep", *table, *SHORT, "--seeds", 1, "--metrics", "kl", "--out", "s")
    disvae(*words)
    (checkpoint := Path("s", performed[0], "checkpoint.h5")).write_bytes(b"cut")
    assert "damaged" in disvae(*words).err
    assert checkpoint.read_bytes() == b"cut" and len(set(performed)) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--method vae,qlae --beta 1,4", "--beta does not apply to vae or qlae"),
        ("--beta 1,x", "must be a number"),
        ("--beta ,", "at least one value"),
        ("--method vae,beta-tcvae --batch-size 8,1", "beta-tcvae batch_size=1: "),
        ("--arch mlp,burgess", "A table takes --arch residual or mlp"),
        ("--method lsbd-vae --latents 5", "one circle for each factor"),
        ("--metrics mog", "Did you mean mig"),
        ("--exclude-factors w", "no factor 'w'"),
        ("--seed 1,2 --seeds 3", "either"),
        ("--seeds 1e15", "10,000 runs"),
        ("--device cpu,cuda", "one value"),
        ("--partition gpu", "Add --slurm"),
        ("--data table.csv,./table.csv", "the same models"),
        ("--resume s", "has no sweep.yaml"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_work(disvae, table, words, message):
    assert message in disvae("sweep", *table, *words.split(), "--out", "s", status=2).err
    assert not Path("s").exists()


def test_a_users_own_file_is_not_replaced(disvae, table):
    Path("sweep.yaml").write_text("beta: [1, 4]")
    assert "would be replaced" in disvae("sweep", *table, "--config", "sweep.yaml", "--out", ".", status=2).err


@pytest.mark.parametrize(
    ("hardware", "runs", "jobs", "expected"),
    [
        (Hardware("cpu", 0, 8), 20, None, (8, 1)),
        (Hardware("cpu", 0, 8), 2, None, (2, 4)),
        (Hardware("cuda", 4, 16), 20, None, (4, 4)),
        (Hardware("cuda", 1, 2), 20, 3, (3, 1)),
    ],
)
def test_the_hardware_is_shared_out(hardware, runs, jobs, expected):
    assert hardware.share(runs, jobs) == expected


def test_a_script_needs_no_main_guard_and_may_pass_an_array(tmp_path):
    script = """
import sys, numpy, disvae_cli
items = numpy.random.default_rng(0).normal(size=(50, 3))
result = disvae_cli.sweep(data=items, beta=numpy.array([1, 2]), seed=[7], steps=5, metrics="kl", jobs=1, out="s")
print([(run.status, run.seed) for run in result.runs], "torch" in sys.modules)
"""
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "[('finished', 7), ('finished', 7)] False\n", done.stderr


class Live:
    """A real sweep in a process group of its own, once its first `jobs` runs are training."""

    def __init__(self, folder, table, steps, jobs):
        self.out = folder / "s"
        self.words = [*table, *SHORT, "--steps", steps, "--seeds", 2, "--metrics", "kl", "--out", self.out]
        command = [sys.executable, "-m", "disvae_cli", "sweep", *map(str, self.words), f"--jobs={jobs}"]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
        while len(list(self.out.glob("*/config.yaml"))) < jobs:
            assert self.process.poll() is None
            time.sleep(0.02)
        time.sleep(0.2)

    def workers(self):
        children = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()
        return [int(pid) for pid in children if b"popen_loky" in Path(f"/proc/{pid}/cmdline").read_bytes()]

    def end(self):
        """Every descendant holds the pipe, so this returns only when no orphan is left."""
        try:
            said = self.process.communicate(timeout=120)[1]
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            raise
        assert "Traceback" not in said
        return self.process.returncode


linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@linux
def test_ctrl_c_saves_every_run_and_they_resume_bit_for_bit(disvae, tmp_path, table, performed):
    live = Live(tmp_path, table, steps=600, jobs=2)
    os.killpg(live.process.pid, signal.SIGINT)
    assert live.end() == 130
    result = open_sweep(live.out)
    assert "unfinished" in [run.status for run in result.runs]
    assert all(open_run(result.path(run)).step > 0 for run in result.runs)
    disvae("sweep", *live.words)
    stopped = next(run for run in result.runs if run.status == "unfinished")
    unbroken = train(config=result.path(stopped) / "config.yaml", out="unbroken")
    assert open_run(result.path(stopped)).weights_id == unbroken.weights_id


@linux
@pytest.mark.parametrize(
    ("number", "status"), [pytest.param("SIGTERM", 130, marks=pytest.mark.on_request), ("SIGKILL", -9)]
)
def test_workers_save_and_leave_with_the_parent(tmp_path, table, number, status):
    live = Live(tmp_path, table, steps=10**6, jobs=1)
    live.process.send_signal(signal.Signals[number])
    assert live.end() == status
    assert [open_run(path).step > 0 for path in live.out.glob("*/checkpoint.h5")] == [True]


@linux
def test_a_worker_that_dies_fails_only_its_run(tmp_path, table):
    live = Live(tmp_path, table, steps=600, jobs=1)
    os.kill(*live.workers(), signal.SIGKILL)
    assert live.end() == 1
    killed, other = open_sweep(live.out).runs
    assert "SIGKILL" in killed.error and other.status == "finished"

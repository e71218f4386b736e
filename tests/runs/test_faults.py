"""What goes wrong in real life, done to the real command."""

import os
import random
import resource
import shutil
import signal
import sys
import time

import numpy as np
import pytest

from disvae_cli import open_run, train
from disvae_cli.files.atomic import PARTIAL
from tests.support import assert_same_run, blobs, finish, start, wait_for

# glibc fills new memory with rubbish, so that using it fails every time. Python would cache cut-off bytecode.
FULL_DISK = {"MALLOC_PERTURB_": "165", "PYTHONDONTWRITEBYTECODE": "1"}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "blobs.npz"
    pictures, positions = blobs(200, side=8)
    np.savez(path, images=pictures, factors=positions)
    return path


def saved_step(folder):
    return open_run(folder).step if (folder / "checkpoint.h5").exists() else 0


def kill_and_resume(images, folder, kills, method):
    """Under the default recipes: two optimisers, a warm-up, a falling learning rate and alignment."""
    steps = 6 * kills + 24
    words = ["--data", images, "--method", method, "--steps", steps, "--batch-size", 8, "--alignments", steps // 4]
    assert finish(start("train", *words, "--out", folder / "whole"))[0] == 0
    rng, run, mid_write = random.Random(kills), folder / "killed", 0
    process = start("train", *words, "--checkpoint-every", 1, "--out", run)
    for kill in range(kills):
        checkpoint = run / "checkpoint.h5"
        before = checkpoint.stat().st_mtime_ns if checkpoint.exists() else 0
        wait_for(lambda c=checkpoint, b=before: c.exists() and c.stat().st_mtime_ns != b, process)
        if kill % 2:
            time.sleep(rng.uniform(0, 0.25 if method == "factor-vae" else 0.05))
        else:
            wait_for(lambda: any(run.glob(f"{PARTIAL}*.h5")), process)
        process.kill()
        assert finish(process)[0] == -signal.SIGKILL
        mid_write += any(run.glob(f"{PARTIAL}*"))
        process = start("train", "--resume", run)
    assert finish(process)[0] == 0
    assert_same_run(open_run(run), open_run(folder / "whole"))
    assert not any(run.glob(f"{PARTIAL}*"))
    return mid_write


def test_a_few_kills_change_nothing(images, tmp_path):
    kill_and_resume(images, tmp_path, 2, "beta-vae")


@pytest.mark.on_request
def test_fifty_kills_change_nothing(images, tmp_path):
    assert kill_and_resume(images, tmp_path, 50, "factor-vae") >= 10


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_running_job_locks_its_folder_can_be_read_and_saves_when_stopped(stop, images, tmp_path, disvae):
    run = tmp_path / "run"
    process = start("train", "--data", images, "--steps", 10**6, "--checkpoint-every", 3, "--out", run)
    try:
        wait_for(lambda: saved_step(run), process)
        steps = [disvae("info", run, "--json").json["step"] for _ in range(10)]
        disvae("encode", run, "-o", "latents.h5")
        assert "Another process" in disvae("train", "--resume", run, status=2).err
        assert "Another process" in disvae("train", "--data", images, "--out", run, "--force", status=2).err
    finally:
        process.send_signal(stop)
    status, out, err = finish(process)
    assert (status, out) == (130, "")
    assert f"Stopped at step {saved_step(run):,}" in err and "--resume" in err
    assert steps == sorted(steps)


def test_a_run_killed_before_its_first_checkpoint_starts_again(images, tmp_path):
    whole = train(data=images, steps=4, out=tmp_path)
    (tmp_path / "checkpoint.h5").unlink()
    assert_same_run(train(resume=tmp_path), whole)


@pytest.mark.parametrize(
    "words",
    [
        "train --resume run --steps 9",
        "encode run -o result.h5",
        "decode run -o result.h5",
        "traverse run -o result.gif",
        "evaluate run --metrics mig -o result.h5",
        "align run -o aligned",
    ],
)
def test_a_full_disk_keeps_the_checkpoint_and_leaves_nothing_half_written(words, images, tmp_path):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600))

    run = train(data=images, steps=4, out=tmp_path / "run")
    status, _, err = finish(start(*words.split(), cwd=tmp_path, preexec_fn=fill_disk, env=os.environ | FULL_DISK))
    assert status == 1 and "Could not write" in err and "Traceback" not in err
    assert_same_run(open_run(tmp_path / "run"), run)
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} <= {"checkpoint.h5", "config.yaml", ".lock"}


FILL_AT_EVERY_POINT = """
import resource
from pathlib import Path
import numpy as np
from disvae_cli.config.errors import JobError
from disvae_cli.files.hdf5 import write_rows

def write():
    blocks = [{"values": np.ones((2000, 3)), "ids": ["an item's name " * 30] * 2000}] * 3
    write_rows(Path("rows.h5"), 6000, blocks, {"/": {"format": "rows"}})

write()
whole = Path("rows.h5").read_bytes()
for room in np.geomspace(1, len(whole) - 1, 100).astype(int).tolist():
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
    try:
        write()
    except JobError as error:
        print(error, Path("rows.h5").read_bytes() == whole)
"""


def test_the_disk_may_fill_at_any_point_of_an_hdf5_file(tmp_path):
    """HDF5 reads back what it has written, and follows the addresses that it finds there."""
    process = start("-c", FILL_AT_EVERY_POINT, program=[sys.executable], cwd=tmp_path, env=os.environ | FULL_DISK)
    status, out, err = finish(process)
    assert (status, err) == (0, "")
    assert out.splitlines() == ["Could not write rows.h5: File too large. Nothing was replaced. True"] * 100
    assert [path.name for path in tmp_path.iterdir()] == ["rows.h5"]


@pytest.mark.parametrize("command", ["train", "encode", "decode", "traverse", "evaluate", "align", "report"])
def test_an_output_that_cannot_be_written_is_found_first(command, sprites_run, disvae, tmp_path, monkeypatch):
    (tmp_path / "file").write_text("mine")
    monkeypatch.setattr("disvae_cli.training.runtime.Runtime", None)  # any work with a model would now fail
    name = {"traverse": "x.png", "report": "x.html"}.get(command, "x.h5")
    outcome = disvae(command, *([] if command == "train" else [sprites_run]), "-o", f"file/{name}", status=2)
    assert "Cannot write" in outcome.err


def test_divergence_names_the_step_and_term_and_keeps_the_last_checkpoint(images, disvae):
    words = ["--data", images, "--recipe", "paper", "--steps", 300, "--lr", 10, "--out", "run"]
    error = disvae("train", *words, status=1).err
    assert "diverged at step 2" in error and "the term '" in error and "--lr" in error


def test_a_late_divergence_leaves_a_usable_run(images, disvae, monkeypatch):
    from disvae_cli.training import feed

    controls = feed.controls
    monkeypatch.setattr(
        feed, "controls", lambda c, steps: controls(c, steps) | {"lr": np.where(steps < 5, 1e-3, 1e27).astype("f")}
    )
    error = disvae("train", "--data", images, "--steps", 20, "--checkpoint-every", 2, "--out", "run", status=1).err
    assert "diverged at step 6" in error
    assert open_run("run").step == 4
    disvae("encode", "run", "-o", "latents.h5")


def test_collapse_is_reported_with_advice(images, disvae):
    outcomes = [
        disvae("train", "--data", images, "--beta", 10_000, "--warm-up", 0, "--steps", 80, "--out", "run"),
        disvae("traverse", "run"),
        disvae("evaluate", "run", "--metrics", "mig,kl"),
    ]
    assert all("Every latent has collapsed" in outcome.out + outcome.err for outcome in outcomes)


@pytest.mark.parametrize(
    "environment", [{"NO_COLOR": "1"}, {"PYTHONIOENCODING": "cp1252"}, {"PYTHONIOENCODING": "ascii"}]
)
def test_odd_paths_print_as_they_are(environment, sprites_run, tmp_path):
    name = "my run [bold] é [seed=1] :smile:"
    shutil.copytree(sprites_run, tmp_path / name)
    encoding = environment.get("PYTHONIOENCODING", "utf-8")
    process = start("info", name, cwd=tmp_path, env=os.environ | environment | {"COLUMNS": "80"}, encoding=encoding)
    status, out, _ = finish(process)
    assert status == 0 and name.encode(encoding, "backslashreplace").decode(encoding) in out
    assert "\x1b" not in out and max(map(len, out.splitlines())) <= 80


def test_a_closed_pipe_is_no_error_message(sprites_run):
    process = start("info", sprites_run)
    process.stdout.close()
    assert process.stderr.read() == ""
    process.wait()


# Runs under torchrun, keeps a copy of the run from halfway, and has every rank save the weights that it ended with.
EACH_RANK = """
import os, shutil, sys, numpy, disvae_cli
from disvae_cli.runs.sessions import session

def copy_halfway(status):
    if status.step == 60:  # the last checkpoint is not written yet
        shutil.copytree(sys.argv[2], sys.argv[2] + "-halfway")

session.STATUS_SECONDS = -1
options = dict(method="beta-tcvae", steps=60, batch_size=8, alignments=6, checkpoint_every=30)
run = disvae_cli.train(data=sys.argv[1], out=sys.argv[2], progress=copy_halfway, **options)
numpy.savez(f"{sys.argv[2]}/rank{os.environ['RANK']}.npz", **run.arrays["model"])
"""
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--rdzv-conf=is_host=1"]


def torchrun(*words):
    return start(*words, program=TORCHRUN, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""})


def assert_resumes_to(whole, part):
    status, out, err = finish(torchrun("-m", "disvae_cli", "train", "--json", "--resume", part))
    assert status == 0 and out.count('"world_size": 2') == 1 and err.count("Training beta-tcvae") == 1
    assert_same_run(open_run(part), open_run(whole))


@pytest.fixture(scope="module")
def two_process_run(images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "ranks.py").write_text(EACH_RANK)
    status, _, err = finish(torchrun(folder / "ranks.py", images, folder / "whole"))
    assert status == 0, err
    return folder / "whole"


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_agree_and_resume(two_process_run, disvae):
    whole, halfway = two_process_run, two_process_run.with_name("whole-halfway")
    np.testing.assert_equal(dict(np.load(whole / "rank0.npz")), dict(np.load(whole / "rank1.npz")))
    assert saved_step(halfway) == 30
    assert "2 process" in disvae("train", "--resume", halfway, status=2).err
    assert_resumes_to(whole, halfway)


@pytest.mark.on_request
@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers through /proc")
def test_two_processes_resume_after_a_kill(two_process_run, tmp_path):
    whole, killed = two_process_run, tmp_path / "killed"
    words = ["-m", "disvae_cli", "train", "--json"]
    process = torchrun(*words, "--config", whole / "config.yaml", "--checkpoint-every", 2, "--out", killed)
    wait_for(lambda: saved_step(killed), process)
    with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
        for worker in children.read().split():
            os.kill(int(worker), signal.SIGKILL)
    assert finish(process)[0] != 0 and saved_step(killed) < 60
    assert_resumes_to(whole, killed)

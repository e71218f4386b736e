"""No output replaces an input, or becomes part of one."""

import os
import shutil
import signal
from pathlib import Path

import h5py
import pytest
from PIL import Image

from disvae_cli import open_run, sweep, train
from disvae_cli.files.names import RUN_PARTS, SWEEP_PARTS
from disvae_cli.sweeps.exports import EXPORTS, FIGURES
from disvae_cli.sweeps.task import SWEEP_SCORES
from tests.support import blobs, finish, start, wait_for


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, (images, positions) = tmp_path_factory.mktemp("inputs"), blobs(24, side=8)
    (folder / "photos/cats").mkdir(parents=True)
    for number, image in enumerate(images):
        Image.fromarray(image[..., 0]).save(folder / f"photos/cats/{number}.png")
    (folder / "photos/cats/0.png").rename(folder / "elsewhere.png")
    (folder / "photos/cats/0.png").symlink_to(folder / "elsewhere.png")
    (folder / "alias").symlink_to(folder / "photos")
    with h5py.File(folder / "data.h5", "w") as file:
        file.update(images=images, factors=positions)
    (folder / "labels.csv").write_text("file,row\n" + "".join(f"{n}.png,{p[0]}\n" for n, p in enumerate(positions)))
    (folder / "pairs.csv").write_text("a,b\n0,1\n2,3\n")
    (folder / "config.yaml").write_text("# mine\nsteps: 2\n")
    train(data=folder / "photos", factors=folder / "labels.csv", steps=2, out=folder / "photo-run")
    train(data=folder / "data.h5", method="ada-gvae", pairs=folder / "pairs.csv", steps=2, out=folder / "pair-run")
    sweep(data=folder / "data.h5", steps=2, seeds=1, metrics="kl", out=folder / "sweep")
    return folder


@pytest.mark.parametrize(
    "words",
    [
        "evaluate pair-run -o data.h5",
        "evaluate pair-run -o pair-run/checkpoint.h5",
        "evaluate photo-run --heat-map photos/cats/1.png",
        "traverse photo-run -o photos/cats/1.png",
        "traverse photo-run -o alias/cats/1.png",
        "traverse photo-run -o photos/new/grid.png",
        "traverse photo-run -o elsewhere.png",
        "decode photo-run -o photos/cats/1.png",
        "decode photo-run -o photos/decoded/",
        "decode pair-run --reconstruct --data photos -o photos/cats/1.png",
        "encode pair-run -o pairs.csv",
        "encode photo-run -o labels.csv",
        "train --config config.yaml --out .",
        "train --steps 2 --out sweep",
        "train --data photos --steps 2 --out photos/cats",
        "align pair-run -o sweep",
        "data export data.h5 -o data.h5",
    ],
)
def test_force_does_not_reach_an_input(words, made, disvae, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in made.rglob("*") if path.is_file()}

    monkeypatch.chdir(made)
    before = contents()
    error = disvae(*words.split(), "--force", status=2).err
    assert ("input" in error or "holds a sweep" in error) and contents() == before


def test_force_does_not_reach_another_run_or_a_sweep(made, disvae):
    shutil.copytree(made / "sweep", "sweep")
    shutil.copytree(made / "photo-run", "run")
    shutil.copy("run/checkpoint.h5", "lone.h5")
    Path("sweep/array-0123abcd.csv").write_text("a,b\n1,2\n")
    parts = [Path("lone.h5"), Path("run/checkpoint.h5"), Path("sweep/sweep.h5"), *Path("sweep").glob("*.csv")]
    parts += [*Path("sweep").glob("*/checkpoint.h5"), *Path("sweep").glob("*/sweep_scores.h5")]
    assert len(parts) == 8
    for part in parts:
        before = part.read_bytes()
        assert "part of a run" in disvae("encode", made / "pair-run", "-o", part, "--force", status=2).err
        assert part.read_bytes() == before
    for _ in range(2):  # a result that is kept beside a checkpoint is no part of the run
        disvae("encode", made / "pair-run", "-o", "run/codes.h5", "--force")


def test_everything_that_a_sweep_writes_is_spared():
    assert {SWEEP_SCORES, *EXPORTS, *FIGURES} <= {*RUN_PARTS, *SWEEP_PARTS}


def test_a_run_inside_its_data_is_no_part_of_it(made, disvae):
    shutil.copytree(made / "photos/cats", ".", dirs_exist_ok=True)
    disvae("train", "--data", ".", "--steps", 2)
    disvae("traverse")
    disvae("decode")
    encoded = disvae("encode", "-o", "latents.csv")
    assert "Wrote 24 codes" in encoded.out and "changed" not in encoded.err


def test_a_closed_pipe_does_not_end_the_run(made, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    process = start("train", "--data", made / "data.h5", "--steps", 5, "--out", tmp_path, stdout=writer, stderr=writer)
    os.close(writer)
    assert finish(process)[0] == 0 and open_run(tmp_path).step == 5


def test_a_closed_terminal_saves_the_run(made, tmp_path):
    words = ["--data", made / "data.h5", "--steps", 10**6, "--checkpoint-every", 20, "--out", tmp_path]
    process = start("train", *words, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    wait_for((tmp_path / "checkpoint.h5").exists, process)
    process.send_signal(signal.SIGHUP)
    status, _, err = finish(process)
    assert status == 130 and f"Stopped at step {open_run(tmp_path).step:,}" in err


def test_a_run_folder_need_not_have_a_utf8_name(made, disvae):
    run = Path(shutil.copytree(made / "photo-run", os.fsdecode(b"caf\xe9")))
    for words in (["report"], ["traverse"], ["encode"], ["evaluate", "--heat-map", "map.png"]):
        disvae(words[0], run, *words[1:])
    assert "caf\\xe9" in (run / "report.html").read_text()

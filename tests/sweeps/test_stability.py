"""`disvae stability`: its runs, its figures, and where they appear."""

import csv
import os
import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

from disvae_cli import DisvaeError, align, encode, name, open_run, stability, sweep, train, traverse
from disvae_cli.store.latents_input import read_latents
from disvae_cli.store.latents_output import write_latents
from disvae_cli.sweeps.task import perform
from tests.support import blobs, finish, flat_table, start, wait_for


@pytest.fixture
def performed(monkeypatch, tmp_path):
    """Do the tasks in this process, which has torch already, and list their folders."""
    names = []

    def run_here(tasks, runs, jobs, advance, finish):
        for task in tasks:
            names.append(task.folder.name)
            finish(task, perform(task, lambda share, task=task: advance(task, share)))

    monkeypatch.chdir(tmp_path)
    for module in ("session", "stability"):
        monkeypatch.setattr(f"disvae_cli.sweeps.{module}.run_here", run_here)
    return names


def others_of(run):
    return [open_run(run.path.parent / folder) for folder in run.stability.others]


def test_pca_of_gaussian_factors_recurs_only_as_a_group(disvae, performed):
    rng = np.random.default_rng(0)
    factors = np.c_[rng.exponential(size=1000) - 1, rng.normal(size=(1000, 3))]
    items = np.repeat(factors, 4, axis=1) + rng.normal(0, 0.1, (1000, 16))
    np.save("items.npy", items)
    run = train(data="items.npy", recipe="linear", out="run")
    true = np.abs(factors[:, 0] @ encode(run).encoded.mean).argmax()
    rest = [latent for latent in range(4) if latent != true]

    found = disvae("stability", "run", "--json").json
    assert found["stability"][true] > 0.95 and found["stability"][4:] == [None] * 6
    assert found["groups"] == [rest] and max(found["stability"][latent] for latent in rest) < 0.9
    shown = disvae("stability", "run").out
    assert f"Recur: z{true}." in shown and "as a group: z{} + z{} + z{}.".format(*rest) in shown
    assert len(performed) == 4
    disvae("stability", "run", "--seeds", 5)
    assert performed[4:] == ["seed-5"]


def test_the_other_runs_differ_only_in_seed_and_items(performed):
    items = flat_table(450)
    run = train(data=items, beta=0.5, latents=3, steps=30, seed=7, out="run")
    run = replace(run, config=replace(run.config, automatic=run.config.automatic | {"steps"}))  # as if by the recipe
    for wrong, message in [({}, "Give it as `data`"), ({"data": items + 1}, "not the data")]:
        with pytest.raises(DisvaeError, match=message):
            stability(run, **wrong)
    stability(run, data=items, seeds=2)
    first, second = others_of(run)
    for seed, other in enumerate([first, second], 8):
        settings = other.config.to_dict()
        changed = {key for key, value in run.config.to_dict().items() if settings[key] != value}
        assert changed == {"data", "seed", "subsample", "subsample_seed"} and other.config.seed == seed
        assert other.preprocessing == run.preprocessing
        assert set(other.sample_rows) < set(run.sample_rows) and len(set(other.sample_rows)) == other.facts.items == 324
        assert np.array_equal(other.arrays["seen"]["held_out"], run.arrays["seen"]["held_out"])
    assert set(first.sample_rows) != set(second.sample_rows)


def test_the_figures_appear_everywhere_until_the_weights_change(disvae, performed, table):
    run = open_run(shutil.copytree(table / "run", "run"))
    assert disvae("info", "run", "--json").json["stability"] is None
    figures = stability(run, seeds=1).stability
    best = int(run.sample.order()[0])
    name(run, {best: "size"})
    assert figures[best] > 0.9 and disvae("info", "run", "--json").json["stability"] == figures
    assert "Recur: size" in disvae("info", "run").out
    assert traverse("run").latents[0].stability == figures[best]
    text = f"stability {figures[best]:.2f}"
    assert text in disvae("traverse", "run", "-o", "sweeps.svg").out
    disvae("report", "run", "-o", "report.html")
    assert text in Path("report.html").read_text() and "Recur: size" in Path("report.html").read_text()

    labels = encode("run", output="codes.h5").factors.names
    encode("run", output="codes.csv")
    with h5py.File("codes.h5") as file:
        np.testing.assert_equal(file["mean"].attrs["stability"], np.array(figures, float))
    first_row = next(csv.DictReader(Path("codes.csv").read_text().splitlines()))
    assert float(first_row[f"stability{best}"]) == round(figures[best], 3)
    assert read_latents("codes.csv").factors.names == labels

    assert open_run(align("run").output).stability is None
    assert train(resume="run", steps=run.step + 5).stability is None


def test_a_guided_run_with_a_covariate(performed):
    items = flat_table(200)
    np.savetxt("t.csv", np.c_[items, np.arange(200) % 2], "%g", ",", header="dose,a,b,c,d,e,f,g,h,i,site", comments="")
    run = train(data="t.csv", factor_columns="dose,site", guide="dose", covariates="site", steps=40, out="run")
    assert stability(run, seeds=1).stability[0] > 0.9
    assert others_of(run)[0].config.supervision == run.config.supervision


def test_a_lone_checkpoint_of_pictures(disvae, performed):
    np.save("blobs.npy", blobs(side=8)[0])
    run = train(data="blobs.npy", image_size=8, arch="mlp", optimiser="adam", latents=3, steps=30, out="run")
    shutil.copy(run.path, "model.h5")
    figures = disvae("stability", "model.h5", "--seeds", 1, "--json").json["stability"]
    assert [figure is not None for figure in figures] == open_run("model.h5").sample.active().tolist()
    assert "Stability" in disvae("traverse", "model.h5").out


def test_a_sweep_gives_them_to_its_choice_unless_that_is_pca(performed):
    np.save("items.npy", flat_table(200))
    result = sweep(data="items.npy", beta=0.5, latents=3, steps=20, metrics="kl", out="networks")
    kept = open_run(result.path(result.chosen)).stability
    assert len(performed) == 3 and len(kept.others) == 2 and "not resampled" in kept.sentences(["a", "b", "c"])[0]
    result = sweep(data="items.npy", recipe="linear", seeds=2, metrics="kl", out="linear")
    assert open_run(result.path(result.chosen)).stability is None


def test_it_goes_on_after_a_kill(performed):
    np.save("items.npy", flat_table(200))
    run = train(data="items.npy", beta=0.5, latents=3, steps=50, checkpoint_every=5, out="run")
    expected = stability(shutil.copytree("run", "copy"), seeds=2)
    process = start("stability", "run", "--seeds", 2, "--jobs", 1, env=os.environ | {"OMP_NUM_THREADS": "1"})
    wait_for(lambda: any(Path("run").glob("stability/*/seed-1/checkpoint.h5")), process)
    process.kill()
    finish(process)  # its worker holds the pipes until it has saved
    assert run.stability is None
    assert stability(run, seeds=2) == expected


def test_a_csv_with_some_names_and_no_log_variances_reads_back(table, tmp_path):
    latents = encode(table / "run")
    named = tuple(replace(one, name=new) for one, new in zip(latents.encoded.latents, ["a", "z1", "b"], strict=True))
    bare = replace(latents, encoded=replace(latents.encoded, logvar=None, latents=named))
    write_latents(tmp_path / "codes.csv", len(bare.ids), iter([bare]), {})
    read = read_latents(tmp_path / "codes.csv")
    assert read.encoded.latents == named and read.factors.names == bare.factors.names

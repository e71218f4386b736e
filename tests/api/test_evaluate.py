"""`disvae evaluate`, on latents files and on runs."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest
from PIL import Image

from disvae_cli import DisvaeError, evaluate, train
from disvae_cli.runs.inference import Inference
from disvae_cli.runs.run import open_run
from disvae_cli.runs.scores.kept_scores import kept_evaluation
from disvae_cli.store.scores import read_scores, write_scores

NAMES = ["[bold]size/é", r"$\oops$"]


@pytest.fixture
def latents(tmp_path):
    rng = np.random.default_rng(0)
    factors = rng.integers(3, size=(1500, 2))
    with h5py.File(path := tmp_path / "my [codes].h5", "w") as file:
        file["mean"] = np.c_[rng.normal(size=1500), factors[:, ::-1] + 0.1 * rng.normal(size=factors.shape)]
        file["factors"] = factors
        file["factors"].attrs["names"] = NAMES
    return path


@pytest.fixture
def run(sprites_run, tmp_path):
    return shutil.copytree(sprites_run, tmp_path / "runs" / "first")


def test_the_report_and_its_files(disvae, latents, tmp_path):
    shown = disvae("evaluate", latents, "-o", "scores.h5", "--heat-map", "map.png", "--repeats", 2, "--details").out
    assert all(text in shown for text in (*NAMES, latents.name, "DCI completeness", "better", "Std. dev.", "Skipped"))
    assert max(map(len, shown.splitlines())) <= 80
    assert min(Image.open(tmp_path / "map.png").size) > 400
    stored = read_scores(tmp_path / "scores.h5")
    assert stored.to_json() | {"levels": {}} == disvae("evaluate", latents, "--json", "--repeats", 2).json
    assert stored.best_latents() == {NAMES[0]: 2, NAMES[1]: 1}
    assert [stored.best_factor(latent) for latent in range(3)] == [None, NAMES[1], NAMES[0]]
    assert (stored.settings["train_rows"], stored.settings["test_rows"], stored.settings["bins"]) == (1000, 500, 20)
    assert "run" in stored.skipped["reconstruction"]


def test_choosing_metrics_and_factors(disvae, latents):
    found = disvae("evaluate", latents, "--json", "--metrics", "mig,infoc", "--exclude-factors", NAMES[0]).json
    assert list(found["scores"]) == ["mig", "infoc"]
    assert list(found["factors"]) == NAMES[1:]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--metrics", "mgi"], "Did you mean mig"),
        (["--exclude-factors", "colour"], "no factor 'colour'"),
        (["--repeats", "0"], "at least 1"),
        (["--data", "sprites"], "does not apply"),
        (["-o", "scores.csv"], ".h5"),
        (["-o", "my [codes].h5", "--force"], "replace the input"),
    ],
)
def test_wrong_calls(disvae, latents, words, message):
    assert message in disvae("evaluate", latents, *words, status=2).err


def test_an_output_is_replaced_only_by_force(disvae, latents, tmp_path):
    (output := tmp_path / "scores.h5").write_text("mine")
    disvae("evaluate", latents, "--metrics", "mig", "-o", output, status=2)
    assert output.read_text() == "mine"
    disvae("evaluate", latents, "--metrics", "mig", "-o", output, "--force")
    assert list(read_scores(output).scores) == ["mig"]


def test_without_labels_it_says_how_to_add_them(disvae):
    np.savez("codes.npz", mean=np.random.default_rng(0).normal(size=(50, 2)), logvar=np.zeros((50, 2)))
    outcome = disvae("evaluate", "codes.npz", "--json")
    assert {"kl", "active_units", "gaussian_tc", "kl_total_correlation"} <= outcome.json["scores"].keys()
    assert outcome.json["skipped"]["mig"] == "needs labels"
    assert "--factors" in outcome.err
    assert "KL, nats" in disvae("evaluate", "codes.npz", "--details").out


def test_arrays_of_unequal_length_are_refused():
    with pytest.raises(DisvaeError, match="10 codes but 9"):
        evaluate(np.zeros((10, 2)), factors=np.zeros((9, 2)))


def test_a_file_is_scored_in_ascii_without_heavy_imports(latents):
    script = (
        "import sys; from disvae_cli.cli.app import main\n"
        "try: main()\n"
        "finally: assert not {'torch', 'sklearn', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    words = [sys.executable, "-c", script, "evaluate", latents, "--metrics", "mig,sap,dci,factor"]
    done = subprocess.run(words, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    assert b"DCI informativeness" in done.stdout


def test_a_run_keeps_its_scores(disvae, run):
    assert kept_evaluation(open_run(run)) is None
    found = disvae("evaluate", "--json", "--metrics", "mig,factor,reconstruction,kl,elbo").json
    scores = found["scores"]
    assert scores["elbo"] == pytest.approx(-scores["reconstruction"] - scores["kl"])
    assert open_run(run).title in found["title"]
    assert list(found["factors"]) == list(open_run(run).dataset().factors.names)
    evaluate(run, metrics="mig")
    stored = kept_evaluation(open_run(run))
    assert stored.scores == scores
    write_scores(run / "scores.h5", replace(stored, weights_id="earlier"))
    assert kept_evaluation(open_run(run)) is None
    (run / "scores.h5").write_bytes(b"damaged")
    assert kept_evaluation(open_run(run)) is None


def test_a_run_is_scored_as_its_codes_are_and_other_data_is_not_kept(run):
    opened = open_run(run)
    dataset, rows = opened.dataset(), np.arange(0, 737_280, 2459)
    images, factors = dataset.items[rows], dataset.factors.take(rows)
    direct = evaluate(run, data=images, factors=factors, metrics="mig,kl,elbo,log_likelihood", likelihood_samples=8)
    from_codes = evaluate(Inference(opened).encode(images), factors=factors, metrics="mig,kl")
    assert from_codes.scores == pytest.approx({name: direct.scores[name] for name in ("mig", "kl")}, abs=1e-3)
    assert 0 < direct.scores["log_likelihood"] - direct.scores["elbo"] < 30
    assert not (run / "scores.h5").exists()


def test_a_folder_that_cannot_keep_the_scores_is_no_error(run):
    (run / "scores.h5" / "in the way").mkdir(parents=True)
    assert evaluate(run, metrics="kl").scores["kl"] > 0


def test_a_run_on_a_cyclic_grid_gets_d_lsbd(tmp_path):
    train(data="square", steps=20, out=tmp_path / "square")
    assert 0 < evaluate(tmp_path / "square", metrics="d_lsbd").scores["d_lsbd"] <= 1


def test_a_tables_elbo_has_the_likelihoods_constant(tmp_path):
    table = np.random.default_rng(0).normal(size=(200, 6)).astype(np.float32)
    train(data=table, steps=50, latents=2, likelihood="gaussian", out=tmp_path / "table")
    scores = evaluate(tmp_path / "table", data=table, metrics="all", likelihood_samples=50).scores
    assert scores["elbo"] == pytest.approx(-scores["reconstruction"] - scores["kl"] - 6 * np.log(np.pi) / 2)
    assert scores["elbo"] - 0.2 < scores["log_likelihood"] < scores["elbo"] + 3

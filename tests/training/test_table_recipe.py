"""What a table gets with no options."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from disvae_cli import DisentangledVAE, decode, encode, evaluate, open_run, train
from disvae_cli.config.errors import DisvaeError
from tests.support import assert_same_run, flat_table, interrupted

RNG = np.random.default_rng(5)
CAUSES = RNG.uniform(-1, 1, (1500, 2))
BENT = np.sin(CAUSES @ RNG.normal(size=(2, 16)) + RNG.normal(size=16)) + RNG.normal(0, 0.03, (1500, 16))


def test_it_finds_the_factors_and_fills_the_gaps(disvae):
    gappy = np.where(np.random.default_rng(0).random(BENT.shape) < 0.25, np.nan, BENT.round(4))
    frame = pd.DataFrame(gappy).add_prefix("x").assign(note=[f"=row {n % 1400}" for n in range(1500)])
    frame.rename_axis("id").to_csv("gaps.csv")
    run = train(data="gaps.csv", holdout=0, out="run")  # KNNImputer too has every row
    scores = evaluate(run, factors=CAUSES, metrics="mig,active_latents,explained,explained_pca").scores
    assert (
        scores["active_latents"] == 2 and scores["mig"] > 0.4 and scores["explained"] > scores["explained_pca"] + 0.05
    )

    disvae("decode", "run", "--fill", "-o", "filled.csv")
    filled, gaps = pd.read_csv("filled.csv"), np.isnan(gappy)
    assert list(filled) == ["id", *frame] and filled["note"][3] == "=row 3"
    values = filled.filter(like="x").to_numpy()
    assert np.array_equal(values[~gaps], gappy[~gaps])
    assert np.std((values - BENT)[gaps]) < 0.8 * np.std((KNNImputer().fit_transform(gappy) - BENT)[gaps])
    disvae("report", "run")


def test_noise_has_no_structure(disvae):
    np.save("noise.npy", RNG.normal(size=(100, 150)))
    outcome = disvae("train", "--data", "noise.npy", "--steps", 60, "--json")
    assert outcome.json["active_latents"] == 0 and "no structure" in outcome.err


@pytest.mark.parametrize(("table", "is_linear"), [(load_wine().data, True), (BENT[:600], False)])
def test_a_table_is_never_worse_than_scikit_learns_pca_on_new_rows(table, is_linear, tmp_path):
    old, new = np.delete(table, np.s_[::4], 0), table[::4]
    run = train(data=old, holdout=0, steps=400, out=tmp_path)
    pca = make_pipeline(StandardScaler(), PCA(run.sample.active().sum())).fit(old)
    guesses = decode(run, encode(run, data=new)).expected, pca.inverse_transform(pca.transform(new))
    own, plain = (np.square((guess - new) / old.std(0)).mean() for guess in guesses)
    assert run.facts.is_linear == is_linear and own < (1.02 if is_linear else 0.8) * plain


def test_an_explicit_beta_or_likelihood_keeps_the_papers_loss(tmp_path):
    for number, (given, beta) in enumerate([({"beta": 2}, 2), ({"likelihood": "gaussian"}, 4)]):
        config = train(data=BENT, steps=1, out=tmp_path / str(number), **given).config
        assert (config.likelihood, config.prior, config.method_options["beta"]) == ("gaussian", "normal", beta)


def test_cells_are_decoded_to_their_type_and_the_run_resumes_exactly(disvae, monkeypatch):
    frame = (
        pd.DataFrame(BENT[:400, :6])
        .add_prefix("x")
        .assign(
            member=(CAUSES[:400, 0] > 0) + 1,
            size=np.take([16, 22, 38], np.digitize(CAUSES[:400, 1], [-0.3, 0.3])),
            spend=np.exp(3 * CAUSES[:400, 0]),
            plan=np.where(CAUSES[:400, 1] > 0, "pro", "basic"),
        )
    )
    frame.to_csv("people.csv", index=False)
    assert (
        "Binary: 1 column(s), 'member'"
        in disvae("train", "--data", "people.csv", "--categorical", "plan", "--steps", 300, "-o", "run").err
    )
    interrupted("parts", monkeypatch, at_step=250, data="people.csv", categorical="plan", steps=300)
    assert_same_run(train(resume="parts"), open_run("run"))
    disvae("decode", "run", "--count", 500, "-o", "made.csv")
    made = pd.read_csv("made.csv")
    assert all(set(made[name]) == set(frame[name]) for name in ("member", "size", "plan")) and made["spend"].min() >= 0
    disvae("decode", "run", "--reconstruct", "--count", 400, "-o", "again.csv")
    again = pd.read_csv("again.csv")
    assert all((again[name] == again[f"{name}_decoded"]).mean() > 0.9 for name in ("member", "plan"))
    assert "basic" in disvae("traverse", "run").out
    frame.assign(plan="gold").to_csv("new.csv", index=False)
    assert "'gold'" in disvae("encode", "run", "--data", "new.csv", status=2).err


def test_counts_ignore_the_rows_depth_and_may_be_sparse(tmp_path):
    rng = np.random.default_rng(0)
    shares = np.exp(CAUSES[:800] @ rng.normal(size=(2, 40)))
    depth = rng.lognormal(5, 0.7, (800, 1))
    counts = rng.poisson(shares / shares.sum(1, keepdims=True) * depth)
    run = train(data=sparse.csr_array(counts), steps=400, out=tmp_path)
    codes = encode(run, data=counts).encoded
    assert run.config.likelihood == "counts" and codes.active().sum() == 2
    assert np.abs(np.corrcoef(np.log(depth).T, codes.mean[:, codes.active()].T)[0, 1:]).max() < 0.15
    again = decode(run, reconstruct=True, data=counts, count=800)
    assert (again.values >= 0).all() and not (again.values % 1).any()
    np.testing.assert_allclose(again.expected.sum(1), counts.sum(1), rtol=1e-3)
    with pytest.raises(DisvaeError, match="held counts"):
        encode(run, data=counts / counts.sum(1, keepdims=True) * 1e6)


def test_numeric_headers_are_an_axis(disvae):
    pd.DataFrame(BENT[:200], columns=np.arange(400, 720, 20)).to_csv("spectra.csv", index=False)
    disvae("train", "--data", "spectra.csv", "--steps", 30)
    disvae("traverse", "-o", "curves.svg")
    assert "<!-- 550 -->" in (drawn := Path("curves.svg").read_text()) and "std. devs." not in drawn


def test_the_transformer_stands_where_pca_does():
    check_estimator(DisentangledVAE(2, steps=3))
    wine = load_wine(as_frame=True).data
    pipeline = make_pipeline(DisentangledVAE(3, steps=200)).set_output(transform="pandas")
    codes = pipeline.fit_transform(wine)
    assert list(codes) == [f"disentangledvae{n}" for n in range(3)]
    assert np.square((pipeline.inverse_transform(codes) - wine) / wine.std()).to_numpy().mean() < 0.36


def test_a_table_that_hardly_bends_becomes_pca_without_training(tmp_path):
    run = train(data=flat_table(500), out=tmp_path / "flat")
    assert (run.step, run.recipe, run.sample.active().sum()) == (1, "linear", 2)
    assert_same_run(train(resume=tmp_path / "flat", data=flat_table(500)), run)
    assert train(data=flat_table(500), steps=5, out=tmp_path / "asked").step == 5

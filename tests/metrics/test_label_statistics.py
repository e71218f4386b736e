"""The plain statistics of users' labels."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from sklearn.decomposition import PCA

from disvae_cli import evaluate, report, train
from disvae_cli.metrics.readout import Target, read_out
from disvae_cli.records.codes import Encoded, Latents
from disvae_cli.records.latents import PERIODS, Latent
from disvae_cli.store.latents_input import factors_from_array
from disvae_cli.store.scores import read_scores


def statistics(codes, labels):
    return evaluate(codes, factors=labels, metrics="mig", statistics=True)


def read(codes, values, classes=()):
    return read_out(Encoded(codes), np.ones(codes.shape[1], bool), Target(values, classes))


def test_known_relations_get_their_figures_and_directions():
    rng = np.random.default_rng(0)
    codes = rng.normal(size=(3000, 4))
    fat = 50 - 20 * codes[:, 1] + 10 * codes[:, 2] + 10 * rng.normal(size=3000)
    ill = rng.random(3000) < 0.3
    codes[:, 3] -= ill
    result = statistics(codes, {"fat": fat, "state": np.where(ill, "ill", "healthy")})
    assert result.best_latents() == {"fat": 1, "state": 3}
    number, state = result.labels["fat"].own, result.labels["state"].own
    assert (number.direction, state.direction) == ("falls", "ill < healthy")
    assert [number.best[0], number.whole[0], number.rmse[0]] == pytest.approx([4 / 6, 5 / 6, 10], rel=0.03)
    assert state.best[0] == pytest.approx(ndtr(0.5**0.5), abs=0.02)
    assert result.labels["state"].chance == pytest.approx(1 - ill.mean())
    assert list(result.labels["fat"].readouts) == ["code"] and not result.variance_shares()


def test_random_labels_score_at_chance_among_many_latents():
    rng = np.random.default_rng(1)
    numbers = [read(rng.normal(size=(100, 30)), rng.normal(size=100)) for _ in range(30)]
    classes = [read(rng.normal(size=(100, 30)), rng.integers(2, size=100), ("a", "b")) for _ in range(30)]
    assert sum(one.latent is not None for one in numbers + classes) <= 2
    assert np.mean([one.best[0] for one in numbers]) < 0 and np.mean([one.whole[0] for one in numbers]) < 0
    assert np.mean([[one.best[0], one.whole[0]] for one in classes], 0) == pytest.approx(0.5, abs=0.05)


def test_intervals_from_100_rows_cover_the_truth():
    rng, covered = np.random.default_rng(2), []
    for _ in range(60):
        codes, ill = rng.normal(size=(100, 3)), rng.integers(2, size=100)
        number = read(codes, codes[:, 0] + rng.normal(size=100))
        state = read(codes + np.outer(ill, [1.5, 0, 0]), ill, ("a", "b"))
        truths = (number.best, 0.5), (number.rmse, 1), (state.best, ndtr(1.5 / 2**0.5)), (state.whole, ndtr(0.75))
        covered.append([low <= truth <= high and high - low < 0.6 for (_, low, high), truth in truths])
    assert np.mean(covered, 0).min() >= 0.9


def test_each_label_uses_its_own_rows():
    codes = np.random.default_rng(3).normal(size=(400, 2))
    result = statistics(codes, {"full": codes[:, 0], "sparse": np.where(np.arange(400) < 100, codes[:, 1], np.nan)})
    assert [label.rows for label in result.labels.values()] == [400, 100]
    assert result.best_latents() == {"full": 0, "sparse": 1}


def test_angles_wrap_and_classes_have_no_order():
    rng = np.random.default_rng(4)
    turn, kind = rng.uniform(-0.5, 0.5, 300), rng.integers(3, size=300)
    latents = (Latent("a", "angle"), Latent("k", "class", classes=("x", "y", "z")))
    codes = Encoded(np.c_[turn * PERIODS["angle"], kind].astype(np.float32), latents=latents)
    result = statistics(codes, {"height": np.cos(2 * np.pi * turn), "middle": np.array(["no", "yes", "no"])[kind]})
    assert [label.own.best[0] for label in result.labels.values()] == pytest.approx([1, 1])
    assert result.best_latents() == {"height": 0, "middle": 1}


def test_the_papers_scores_lead_for_a_grid():
    grid = np.indices((6, 8)).reshape(2, -1).T
    assert not statistics(grid * 1.0, grid).labels_lead
    assert statistics(grid * 1.0, grid // 4).labels_lead


def test_a_run_has_baselines_and_shares_everywhere(disvae, tmp_path):
    rng = np.random.default_rng(5)
    sources = rng.uniform(-1, 1, (300, 2))
    table = pd.DataFrame(sources[:, [0] * 6 + [1] * 2] + rng.normal(0, 0.05, (300, 8))).add_prefix("x")
    table.assign(dose=sources[:, 0], sex=np.where(sources[:, 1] > 0, "m", "f")).to_csv(tmp_path / "t.csv", index=False)
    run = train(data=tmp_path / "t.csv", factor_columns="dose,sex", recipe="linear", latents=2, out=tmp_path / "run")
    assert not evaluate(run, metrics="mig").labels

    out = disvae("evaluate", run.folder).out
    assert len(out.splitlines()) <= 24 and "FastICA" in out and "RMSE" in out
    kept = read_scores(run.folder / "scores.h5")
    assert [one.best[0] > 0.95 for one in kept.labels["dose"].readouts.values()] == [True] * 3
    eigenvalues = PCA(2).fit(table / table.std()).explained_variance_
    assert list(kept.variance_shares().values()) == pytest.approx(eigenvalues / eigenvalues.sum(), abs=0.03)
    assert json.loads(json.dumps(kept.to_json()))["factors"]["dose"]["best_latent"] == kept.labels["dose"].own.latent

    evaluate(run, metrics="mig")
    assert read_scores(run.folder / "scores.h5").labels == kept.labels
    assert "Whole code" in report(run)


def test_items_whose_labels_guided_the_run_are_left_out():
    rng = np.random.default_rng(6)
    label, seen = rng.normal(size=300), np.arange(300) < 200
    codes = Encoded(np.c_[np.where(seen, label, rng.normal(size=300))])
    result = statistics(Latents(codes, (), factors_from_array({"y": label}), label_seen=seen), None)
    assert (result.labels["y"].rows, result.best_latents()) == (100, {"y": None})

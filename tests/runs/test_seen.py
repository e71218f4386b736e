"""No figure comes from items that the model has seen, unless it says so."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from disvae_cli import DisvaeError, align, encode, evaluate, name, open_run, outliers, sweep, train
from disvae_cli.api.verdict import verdict
from disvae_cli.records.scores import Evaluation
from tests.support import flat_table, interrupted


def noise_pictures(count, seed):
    """They can be learnt only by heart."""
    return np.random.default_rng(seed).integers(256, size=(count, 8, 8, 1), dtype=np.uint8)


@pytest.fixture(scope="module")
def memorised(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memorised")
    np.save(folder / "noise.npy", noise_pictures(40, 0))
    options = {"image_size": 8, "beta": 0.01, "steps": 250, "batch_size": 18, "precision": "fp32"}
    return train(data=folder / "noise.npy", out=folder / "run", **options)


def test_the_verdict_on_pictures_is_what_new_ones_get(memorised):
    own, new = (
        evaluate(memorised, metrics="explained,explained_pca", **data)
        for data in ({}, {"data": noise_pictures(200, 1)})
    )
    assert own.settings["fit_rows"] == 4 and new.settings["held_out"]
    assert max(own.scores["explained"], new.scores["explained"]) < 0.1
    assert new.scores["explained_pca"] == pytest.approx(10 / 64, abs=0.05)  # it was not fitted to the new pictures
    assert "4 held-out items" in verdict(memorised, own)[0]


def test_training_items_are_known_in_any_order_and_company(memorised):
    mixed = np.r_[noise_pictures(40, 0)[::-1], noise_pictures(6, 1)]
    assert evaluate(memorised, data=mixed, metrics="explained").settings["fit_rows"] == 4 + 6


def test_a_published_protocol_trains_on_everything_and_says_so(disvae):
    np.save("t.npy", flat_table(100))
    out = disvae("train", "--data", "t.npy", "--recipe", "paper", "--steps", 100, "--lr", 0.003, "--beta", 1).out
    assert open_run().facts.items == 100 and "of the training items" in out and "PCA" not in out


def test_what_the_first_run_saw_is_not_held_out_from_the_second(tmp_path):
    table = flat_table(200)
    first = train(data=table[:150], holdout=0, steps=20, out=tmp_path / "first")
    second = train(init=first.folder, data=table, holdout=0.2, steps=5, out=tmp_path / "second")
    held = second.arrays["seen"]["held_out"]
    assert len(held) and held.min() >= 150
    assert evaluate(second, data=table, metrics="explained").settings["fit_rows"] == len(held)


@pytest.fixture(scope="module")
def coins(tmp_path_factory):
    """A folder with `coins.csv`, and a `run` that 40 of its coin flips guided."""
    folder = tmp_path_factory.mktemp("coins")
    flips = np.random.default_rng(0).choice(["a", "b"], 150)
    pd.DataFrame(flat_table(150, 60)).add_prefix("x").assign(coin=flips).to_csv(folder / "coins.csv", index=False)
    train(data=folder / "coins.csv", guide="coin", guide_items=40, steps=60, out=folder / "run")
    return folder


def test_seen_labels_follow_a_run_into_its_files_and_reordered_data(coins, tmp_path):
    pd.read_csv(coins / "coins.csv")[::-1].to_csv(tmp_path / "reversed.csv", index=False)
    codes = encode(coins / "run", output=tmp_path / "codes.h5")
    encode(coins / "run", output=tmp_path / "codes.csv")
    align(tmp_path / "codes.h5", output=tmp_path / "aligned.h5")
    assert np.array_equal(encode(coins / "run", data=tmp_path / "reversed.csv").label_seen[::-1], codes.label_seen)
    results = [evaluate(one, metrics="explicitness") for one in (coins / "run", codes, *tmp_path.glob("[ac]*"))]
    results.append(evaluate(coins / "run", data=tmp_path / "reversed.csv", metrics="explicitness"))
    for result in results:
        assert len(result.factor_names) == 1
        assert result.settings["train_rows"] + result.settings["test_rows"] == 150 - 40


def test_coin_flips_are_not_learnt_even_from_a_run_that_saw_them(coins, disvae):
    out = disvae("train", "--init", coins / "run", "--steps", 20, "-o", "again").out
    assert "not learnt" in out
    for run in map(open_run, (coins / "run", "again")):
        assert run.validation["coin"] < 0.7 and run.unlearnt == ["coin"]


def test_scarce_labels_are_never_held_out(tmp_path):
    table = pd.DataFrame(flat_table(200)).add_prefix("x")
    table["dose"] = table["x0"].where(table.index < 60) + 0.01
    assert encode(train(data=table, guide="dose", steps=10, out=tmp_path), data=table).label_seen.sum() == 60


def test_a_guided_run_that_is_resumed_with_fewer_steps_is_still_guided(coins, tmp_path, monkeypatch):
    interrupted(tmp_path, monkeypatch, at_step=25, data=coins / "coins.csv", guide="coin", guide_items=20, steps=200)
    with pytest.raises(DisvaeError, match="yet to be guided"):
        train(resume=tmp_path, steps=27)
    assert "coin" in train(resume=tmp_path, steps=70).validation


def test_names_follow_their_meaning_through_init(tmp_path):
    table = flat_table(300)
    first = name(train(data=table, steps=60, out=tmp_path / "first"), {"z0": "size"})
    second = train(init=first.folder, data=table, steps=10, lr=1e-4, out=tmp_path / "second")
    place = [latent.name for latent in second.latents].index("size")
    assert abs(np.corrcoef(first.sample.mean[:, 0], second.sample.mean[:, place])[0, 1]) > 0.9


def test_a_sweep_chooses_by_held_out_items(tmp_path):
    result = sweep(data=flat_table(300), steps=20, seeds=2, metrics="kl", jobs=1, out=tmp_path)
    run = open_run(result.path(result.chosen))
    assert result.chosen.scores["explained"] == evaluate(run, metrics="explained").scores["explained"]
    assert len(run.held_out_codes.mean) == 30 and not any("training items" in note for note in result.notes)
    assert {one.recipe for one in result.runs} == {"linear"} and "PCA in 2 of 2 runs" in (
        tmp_path / "summary.md"
    ).read_text()


@pytest.fixture(scope="module")
def monitored(tmp_path_factory):
    """Rows with a column that is always 0 and one that is 0 or 1, and a run on them."""
    table = flat_table(600)
    table = np.c_[table, np.zeros(600), table[:, 0] > 0]
    return table, train(data=table, steps=100, out=tmp_path_factory.mktemp("monitored"))


def test_a_rows_outlier_score_is_the_same_in_any_file(monitored):
    table, run = monitored
    shuffled = np.random.default_rng(0).permuted(table, axis=0)
    among_good, alone, among_bad = (
        outliers(run, data=np.r_[shuffled[:1], rest]) for rest in (table, table[:0], shuffled[1:])
    )
    scores = [ranking.scores[ranking.rows == 0][0] for ranking in (among_good, alone, among_bad)]
    assert scores == pytest.approx([scores[0]] * 3, rel=1e-4)
    assert among_bad.summary.startswith("This data as a whole is unlike") and "as a whole" not in among_good.summary


def test_an_outliers_p_value_is_its_rarity_among_new_rows(monitored):
    new = flat_table(2000, seed=1)
    p_values = outliers(monitored[1], data=np.c_[new, np.zeros(2000), new[:, 0] > 0]).p_values
    assert np.quantile(p_values, [0.1, 0.5]) == pytest.approx([0.1, 0.5], abs=0.12)


@pytest.mark.parametrize("column", [-2, -1])
def test_a_value_that_a_column_never_had_comes_first(monitored, column):
    table, run = monitored
    alarm = table[:100].copy()
    alarm[7, column] = 5000
    assert outliers(run, data=alarm).rows[0] == 7


def test_advice_follows_from_the_figures(memorised):
    run = replace(memorised, arrays=memorised.arrays | {"holdout": {}})  # or it would be told that it overfits

    def advice(explained, pca):
        scores = {"explained": explained, "explained_pca": pca}
        return verdict(run, Evaluation("", scores, settings={"held_out": True, "fit_rows": 9}))[-1]

    assert "poor fit" in advice(0.5, 0.5) and "poor fit" not in advice(0.76, 0.58)
    assert "--latents" in advice(0.9, 0.8) and "--latents" not in advice(0.9999, 0.9999)

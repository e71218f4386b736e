"""A score is shown only for the weights, data and labels that gave it, and never flatters."""

import numpy as np
import pandas as pd
import pytest

from disvae_cli import DisvaeError, decode, encode, evaluate, open_run, report, train, traverse
from disvae_cli.data.rows import hold_out
from disvae_cli.records.codes import Encoded
from disvae_cli.records.sweep import SweepResult, SweepRun
from disvae_cli.runs.scores.kept_scores import kept_evaluation

RNG = np.random.default_rng(0)
CAUSE = RNG.uniform(-1, 1, 150)
TABLE = pd.DataFrame(CAUSE[:, None] * np.arange(1, 9) + RNG.normal(0, 0.05, (150, 8)) + 20, columns=list("abcdefgh"))


def write_labels(path, **columns):
    pd.DataFrame(columns).rename_axis("id").to_csv(path)
    return path


def small_run(folder, table=TABLE, **options):
    table.to_csv(folder / "table.csv", index=False)
    return train(
        **{"data": folder / "table.csv", "beta": 0.5, "latents": 3, "steps": 150, "out": folder / "run"} | options
    )


def test_scores_follow_the_runs_own_labels(tmp_path):
    run = small_run(tmp_path, factors=write_labels(tmp_path / "labels.csv", first=CAUSE > 0))
    evaluate(run, metrics="mig")
    evaluate(run, factors=write_labels(tmp_path / "other.csv", foreign=CAUSE > 0.5))
    evaluate(run, metrics="log_likelihood", likelihood_samples=2)
    assert kept_evaluation(run).scores.keys() == {"mig", "log_likelihood"}
    assert "first" in (page := report(run)) and "foreign" not in page and str(tmp_path / "labels.csv") in page

    write_labels(tmp_path / "labels.csv", second=CAUSE > 0)
    assert not any(latent.factor for latent in traverse(run).latents)
    assert "second" in (page := report(run)) and "first z" not in page


def test_labels_given_later_count_while_they_stay_the_same(tmp_path):
    run = small_run(tmp_path)
    evaluate(run, factors=write_labels(tmp_path / "labels.csv", sign=CAUSE > 0), metrics="mig")
    evaluate(run, metrics="kl")
    assert f"the labels in {tmp_path / 'labels.csv'}" in report(run)
    write_labels(tmp_path / "labels.csv", sign=CAUSE > 0.5)
    assert kept_evaluation(run) is None
    TABLE[:60].to_csv(tmp_path / "new.csv", index=False)
    assert f"{tmp_path / 'new.csv'}, which is not the data that it was trained on" in report(
        run, data=tmp_path / "new.csv"
    )


def test_the_fit_and_the_scaling_respect_the_holdout(tmp_path):
    rows, held = hold_out(150, 0.2)
    table = TABLE.copy()
    table.iloc[held] += np.random.default_rng(1).normal(0, 2, (30, 8))
    run = small_run(tmp_path, table, holdout=0.2)
    np.testing.assert_allclose(run.preprocessing.centre, table.iloc[rows].mean())
    np.testing.assert_allclose(run.preprocessing.spread, table.iloc[rows].std(ddof=0))
    result = evaluate(run)
    assert result.scores["reconstruction"] == pytest.approx(run.holdout["reconstruction"][-1], rel=0.1)
    assert result.scores["reconstruction"] > 10 * run.facts.terms["reconstruction"]
    inputs = table.iloc[held].to_numpy() / run.preprocessing.spread
    again = decode(run, encode(run).encoded.mean[held]).values / run.preprocessing.spread
    assert result.scores["explained"] == pytest.approx(
        1 - np.square(inputs - again).mean() / inputs.var(0).mean(), 1e-3
    )
    assert "30 held-out items" in report(run)


@pytest.mark.parametrize(("rows", "classes"), [(60, 5), (150, 10), (3000, 2)])
def test_no_latent_is_named_for_noise_and_no_inactive_one_at_all(rows, classes):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        mean, logvar = rng.normal(size=(rows, 10)), np.full((rows, 10), -3.0)
        mean[:, 9], logvar[:, 9] = mean[:, 9] / 100, 0
        labels = {"noise": rng.integers(classes, size=rows), "real": mean[:, 2] > 0, "faint": mean[:, 9] > 0}
        result = evaluate(Encoded(mean, logvar), factors=labels, metrics="mig")
        assert result.best_latents() == {"noise": None, "real": 2, "faint": None}


def test_a_sweep_does_not_choose_collapse(tmp_path):
    def run(name, udr, explained):
        return SweepRun(name, {}, "fast", "data", 0, name, "finished", None, {"explained": explained}, udr)

    result = SweepResult(
        tmp_path, "", (run("collapsed", 0.9, 0.5), run("good", 0.6, 0.9), run("sharp", 0.4, 0.95)), named=("mig",)
    )
    assert result.chosen.folder == "good" and "explained" in result.headline


def test_active_has_one_meaning(tmp_path):
    run = small_run(tmp_path)
    assert evaluate(run).scores["active_latents"] == run.summary()["active_latents"] == len(traverse(run).latents)
    mean = np.random.default_rng(0).normal(size=(500, 2)) * [1, 0.2]
    scores = evaluate(Encoded(mean, np.zeros((500, 2)))).scores
    assert (scores["active_latents"], scores["active_units"]) == (1, 2)


@pytest.mark.parametrize("convert", [lambda x: 1000 * x, lambda x: x / 1000, lambda x: 1.8 * x + 32])
def test_a_column_in_other_units_is_refused_but_odd_rows_are_not(convert, tmp_path):
    run = small_run(tmp_path, steps=2)
    other = TABLE.assign(c=convert(TABLE["c"]))
    with pytest.raises(DisvaeError, match=r"column 'c' runs from .*--allow-foreign"):
        encode(run, data=other)
    assert len(encode(run, data=other, allow_foreign=True).ids) == 150
    assert len(encode(run, data=pd.concat([other[:8], TABLE[8:]])).ids) == 150
    assert len(encode(run, data=TABLE[:1]).ids) == 1


@pytest.mark.parametrize("name", ["z.h5", "z.csv"])
def test_codes_from_other_weights_are_refused(name, tmp_path, disvae):
    run, other = small_run(tmp_path), small_run(tmp_path, seed=1, out=tmp_path / "other")
    codes = encode(run, output=name)
    disvae("decode", "run", name)
    assert "other weights" in disvae("decode", "other", name, status=2).err
    disvae("decode", "other", name, "--allow-foreign")
    with pytest.raises(DisvaeError, match="other weights"):
        decode(open_run(other.path), codes)

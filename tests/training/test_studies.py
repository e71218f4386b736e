"""Correlated factors, withheld regions, and scores during training."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from disvae_cli import DisvaeError, evaluate, open_run, report, train
from disvae_cli.config.training import Config
from disvae_cli.data.drawn.built_in import load_built_in
from disvae_cli.data.studies import in_region, training_rows
from disvae_cli.metrics.fit import Side, withheld
from disvae_cli.records.codes import Encoded
from disvae_cli.training.feed import Feed
from tests.support import assert_same_run, blobs, interrupted

SPRITES = load_built_in("sprites")
SHAPE, SCALE, _, X, Y = SPRITES.factors.values.T


@pytest.fixture
def doses(tmp_path):
    rng = np.random.default_rng(0)
    dose, is_left = rng.uniform(10, 20, 400).round(1), rng.random(400) < 0.5
    frame = pd.DataFrame(np.c_[dose, 3 * is_left] @ rng.normal(size=(2, 6)) + rng.normal(0, 0.1, (400, 6)))
    frame = frame.add_prefix("x").assign(dose=dose, side=np.where(is_left, "left", "right"))
    frame.to_csv(tmp_path / "doses.csv", index=False)
    return frame, {"data": tmp_path / "doses.csv", "factor_columns": "dose,side", "steps": 40}


@pytest.mark.parametrize("strength", [0.3, 0.9, -0.6])
def test_the_chosen_factors_get_the_correlation_and_no_others_do(strength):
    rows = training_rows(Config(correlate=f"scale~posX={strength}"), SPRITES)
    found = np.corrcoef([SCALE[rows], X[rows], Y[rows]])
    np.testing.assert_allclose([found[0, 1], found[0, 2], found[1, 2]], [strength, 0, 0], atol=0.01)


def test_a_rule_picks_what_it_says():
    inside = in_region(SPRITES, "shape = heart and posX>50% or scale<=0 and posY != 3", "--withhold")
    np.testing.assert_array_equal(inside, ((SHAPE == 2) & (X > 15.5)) | ((SCALE == 0) & (Y != 3)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"withhold": "__import__('os').getcwd()"}, "cannot read"),
        ({"withhold": "shape=hart"}, "heart"),
        ({"withhold": "shape>heart"}, "no order"),
        ({"withhold": "size>2"}, "no label 'size'"),
        ({"withhold": "posX>99"}, "matches no item"),
        ({"withhold": "posX>=0"}, "leaves only 0"),
        ({"withhold": "posX>left"}, "is a number"),
        ({"correlate": "posX~posX=0.5"}, "two factors"),
        ({"correlate": "posX~posY=2"}, "two factors"),
        ({"track": "mig"}, "--evaluate-every"),
    ],
)
def test_a_bad_rule_names_its_cause(options, cause):
    with pytest.raises(DisvaeError, match=cause):
        training_rows(Config.from_dict(options), SPRITES)


def test_training_never_fetches_a_withheld_row_and_evaluate_scores_them(doses, tmp_path, monkeypatch):
    (frame, options), fetched, fetch = doses, set(), Feed.items
    monkeypatch.setattr(Feed, "items", lambda self, rows: fetched.update(np.ravel(rows)) or fetch(self, rows))
    run = train(withhold="side=left and dose>=17.3", out=tmp_path / "run", **options)
    assert fetched == set(np.flatnonzero(~((frame.side == "left") & (frame.dose >= 17.3))))
    assert "without side=left" in run.title and evaluate(run).scores["seen_r2"] > 0.9
    frame.assign(dose=frame.dose[::-1].to_numpy()).to_csv(options["data"], index=False)
    with pytest.raises(DisvaeError, match="labels or pairs"):
        train(resume=tmp_path / "run", steps=50)


def test_the_read_out_fails_only_where_the_codes_do():
    rng = np.random.default_rng(0)

    class Fit:
        def __init__(self, sign):
            self.sign = sign

        def sides(self, _):
            seen, unseen = rng.normal(size=(900, 2)), rng.normal(size=(900, 2))
            return Side(seen, np.ones(9), seen, [False] * 2), Side(
                self.sign * unseen, np.full(9, 5), unseen, [False] * 2
            )

    good, bad = (withheld(Fit(sign), Encoded(np.zeros((1, 2))), None, rng).scores for sign in (1, -1))
    assert (good["seen_reconstruction"], good["withheld_reconstruction"]) == (1, 5)
    assert min(good["seen_r2"], good["withheld_r2"], bad["seen_r2"]) > 0.98
    assert bad["withheld_r2"] == pytest.approx(-3, abs=0.4)  # each error is twice the value


def test_scores_during_training_change_no_bit_and_survive_a_resume(tmp_path, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    images, positions = blobs(120)
    np.savez(tmp_path / "blobs.npz", images=images, factors=positions)
    options = {"data": tmp_path / "blobs.npz", "steps": 25, "batch_size": 8, "alignments": 2}
    plain, watch = (
        train(out=tmp_path / "plain", **options),
        {"evaluate_every": 10, "track": "mig,kl", "tensorboard": True},
    )
    interrupted(tmp_path / "run", monkeypatch, 13, **options, **watch)
    run = train(resume=tmp_path / "run")
    assert_same_run(replace(run, arrays=run.arrays | {"history": run.history}), plain)
    curves = open_run(tmp_path / "run").score_history
    assert curves["step"].tolist() == [10, 20, 25]
    assert curves["mig"][-1] == evaluate(run, metrics="mig,kl").scores["mig"]
    assert "Score: MIG" in report(run)
    logs = EventAccumulator(str(tmp_path / "run/tensorboard")).Reload()
    np.testing.assert_allclose([event.value for event in logs.Scalars("scores/mig")], curves["mig"], 1e-6)
    assert [event.step for event in logs.Scalars("training/loss")] == list(range(1, 26))

"""Pairs and transformations, as the weakly supervised methods receive them."""

from dataclasses import replace

import numpy as np
import pytest

from disvae_cli import DisvaeError, train
from disvae_cli.config.training import Config
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.drawn.built_in import load_built_in
from disvae_cli.records.factors import Factor, Factors, numeric_factor, text_factor
from disvae_cli.training.samplers import make_sampler, plain_draw


def draw(dataset, rows=None, **options):
    rows = np.arange(len(dataset)) if rows is None else rows
    return make_sampler(Config.from_dict(options), dataset, rows)(np.random.default_rng(0), 4000)


def differences(dataset, pairs):
    return dataset.factors.values[pairs[:, 0]] != dataset.factors.values[pairs[:, 1]]


def test_grid_pairs_differ_in_one_factor_chosen_evenly():
    scenes = load_built_in("scenes")
    differ = differences(scenes, draw(scenes, method="ada-gvae")["rows"])
    assert (differ.sum(1) == 1).all()
    np.testing.assert_allclose(differ.mean(0), 1 / 6, atol=0.03)


def test_more_changes_are_made_half_of_the_time():
    scenes = load_built_in("scenes")
    counts = differences(scenes, draw(scenes, method="ada-gvae", changes=3)["rows"]).sum(1)
    assert (counts.min(), counts.max()) == (1, 3) and 0.4 < (counts > 1).mean() < 0.55


def test_pairs_are_found_in_a_sparse_set_and_stay_inside_it():
    sprites, rows = load_built_in("sprites"), np.random.default_rng(0).choice(737_280, 5000, replace=False)
    pairs = draw(sprites, rows, method="ada-gvae")["rows"]
    assert np.isin(pairs, rows).all() and (differences(sprites, pairs).sum(1) == 1).all()


def test_a_lone_label_is_shared_and_unlabelled_items_are_left_out():
    labels = np.where(np.arange(4096) < 100, np.nan, np.arange(4096) % 7)[:, None]
    dataset = replace(load_built_in("square"), factors=Factors(labels, (Factor("class"),)))
    pairs = draw(dataset, method="ada-mlvae")["rows"]
    assert not differences(dataset, pairs).any() and (pairs[:, 0] != pairs[:, 1]).all()


def test_labels_that_give_no_pairs_are_refused():
    unique = Factors(np.arange(4096)[:, None].repeat(2, 1), (Factor("a"), Factor("b")))
    with pytest.raises(DisvaeError, match="--pairs"):
        draw(replace(load_built_in("square"), factors=unique), method="ada-gvae")


def test_a_users_pairs_are_used_as_given(tmp_path):
    (tmp_path / "pairs.csv").write_text("first,second\n1,2\n40,41\n")
    pairs = draw(load_built_in("square"), method="ada-gvae", pairs=tmp_path / "pairs.csv")["rows"]
    assert np.unique(pairs, axis=0).tolist() == [[1, 2], [40, 41]]


def test_shifts_are_the_angles_between_the_views():
    square = load_built_in("square")
    pairs, shift = draw(square, method="lsbd-vae", latents=2).values()
    steps = square.factors.values[pairs[:, 1]].astype(int) - square.factors.values[pairs[:, 0]]
    np.testing.assert_allclose(shift, 2 * np.pi * steps / 64, atol=1e-5)


def test_only_the_labelled_share_of_items_has_shifts():
    pairs, shift = draw(load_built_in("square"), method="lsbd-vae", latents=2, labelled=1 / 64).values()
    known = ~np.isnan(shift).any(1)
    assert len(np.unique(pairs[known])) == 64 and len(np.unique(pairs[~known])) > 2000


@pytest.mark.parametrize("unit", [1, 0.25, 15, 5000])
def test_angles_do_not_depend_on_the_labels_units_and_only_classes_close_a_circle(unit):
    steps = np.arange(40) % 5
    factors = Factors.from_columns(
        [numeric_factor("turn", unit * (steps - 2.0)), text_factor("kind", list("abcde") * 8)]
    )
    config = Config.from_dict({"method": "lsbd-vae", "latents": 2})
    shifts = plain_draw(config, Dataset("", None, None, "", factors), np.array([0, 4]))["shift"]
    np.testing.assert_allclose(shifts[0], [2 * np.pi * 0.9, 2 * np.pi * 0.8], rtol=1e-6)


def test_lsbd_reports_its_equivariance(tmp_path):
    run = train(data="square", image_size=8, method="lsbd-vae", arch="mlp", steps=3, holdout=0.1, out=tmp_path)
    for measured in (run.facts.terms["equivariance"], run.holdout["equivariance"][-1]):
        assert 0.3 < measured / run.history["equivariance"][-1] < 3

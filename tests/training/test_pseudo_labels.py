"""The models that label every item from a few, and the figure that they give for themselves."""

import numpy as np
import pandas as pd
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV

from disvae_cli.training.pseudo_labels import Labeller

CAUSES = np.random.default_rng(0).normal(size=(600, 3))
FEATURES = CAUSES @ np.random.default_rng(1).normal(size=(3, 12)) + np.random.default_rng(2).normal(size=(600, 12))
VIEWS = {"codes": CAUSES, "features": FEATURES}
COUNTS = np.geomspace(20, 100, 20).round().astype(int)


def taught(views, values, count, seed=0, is_class=False, period=None):
    """A labeller of `count` random items, and its predictions for the others beside their true values."""
    seen, others = np.split(np.random.default_rng(seed).permutation(len(values)), [count])
    labeller = Labeller({name: x[seen] for name, x in views.items()}, values[seen], is_class, period)
    return labeller, labeller({name: x[others] for name, x in views.items()}), values[others]


def test_coin_flips_score_a_half_and_are_not_learnt():
    flips = np.random.default_rng(3).integers(2, size=(20, 600)).astype(float)
    labellers = [taught(VIEWS, values, count, is_class=True)[0] for values, count in zip(flips, COUNTS, strict=True)]
    assert np.mean([labeller.score for labeller in labellers]) == pytest.approx(0.5, abs=0.03)
    assert sum(labeller.is_learnt for labeller in labellers) <= 1


def test_the_score_of_a_number_is_what_new_items_reach():
    values = CAUSES[:, 0] + 0.3 * np.random.default_rng(4).normal(size=600)
    gaps = []
    for seed, count in enumerate(COUNTS[::2]):
        labeller, predicted, truth = taught(VIEWS, values, count, seed)
        assert labeller.is_learnt and labeller.chance == 0
        gaps.append(labeller.score - (1 - np.mean((predicted - truth) ** 2) / truth.var()))
    assert abs(np.mean(gaps)) < 0.03


def test_guessing_the_commonest_class_is_not_learning():
    rare = (np.arange(60) < 6).astype(float)
    labeller = Labeller({"codes": CAUSES[:60]}, rare, True, None)
    assert labeller.score > 0.8 and labeller.chance == pytest.approx(0.9) and not labeller.is_learnt


def test_a_linear_label_is_taught_by_a_linear_map_of_the_features():
    labeller, predicted, truth = taught(VIEWS, FEATURES[:, 0] - FEATURES[:, 1], 40)
    assert [model.view for model in labeller.models] == ["features"]
    assert np.median(np.abs(predicted - truth)) < 1e-4


def test_numbers_that_stand_for_classes_are_predicted_exactly():
    classes = np.arange(600) % 4
    views = {"codes": classes[:, None] + 0.1 * CAUSES[:, :1]}
    _, predicted, truth = taught(views, np.array([0.0, 9, 2, 5])[classes], 60)
    assert np.mean(predicted == truth) > 0.98


def test_many_labels_are_scored_on_some_of_the_folds():
    labeller, predicted, truth = taught({"codes": CAUSES}, (CAUSES[:, 0] * CAUSES[:, 1] > 0) * 1.0, 320, is_class=True)
    assert labeller.is_learnt and labeller.score == pytest.approx(np.mean(predicted == truth), abs=0.05)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("is_class", [False, True])
@pytest.mark.parametrize("features", [FEATURES, np.ones((600, 2))], ids=["varied", "constant"])
def test_a_label_that_differs_once_with_no_codes_is_not_learnt(features, is_class):
    views = {"codes": np.empty((10, 0)), "features": features[:10]}
    labeller = Labeller(views, np.eye(10)[0], is_class, None)
    assert np.isfinite([labeller.score, *labeller(views)]).all() and not labeller.is_learnt


def test_fat_is_read_from_spectra_better_than_by_ridge_or_partial_least_squares(reference_dir):
    table = pd.read_csv(reference_dir / "tables" / "tecator.csv")
    spectra, fat = table.filter(regex=r"^\d+$").to_numpy(), table["fat"].to_numpy()
    spectra = (spectra - spectra.mean(0)) / spectra.std(0)
    views = {"codes": np.linalg.svd(spectra, full_matrices=False)[0][:, :3], "features": spectra}
    rivals = RidgeCV(np.logspace(-6, 2, 17)), GridSearchCV(PLSRegression(), {"n_components": range(4, 17, 3)})
    errors = []
    for seed in range(3):
        seen, others = np.split(np.random.default_rng(seed).permutation(len(fat)), [50])
        predictions = [rival.fit(spectra[seen], fat[seen]).predict(spectra[others]) for rival in rivals]
        predictions.append(taught(views, fat, 50, seed)[1])
        errors.append(np.sqrt(np.mean((predictions - fat[others]) ** 2, 1)))
    *theirs, ours = np.mean(errors, 0)
    assert ours < min(theirs)

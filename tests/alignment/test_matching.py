"""Matching the latents of several models."""

import numpy as np
import pytest
from scipy.stats import special_ortho_group

from disvae_cli.alignment.matching import agreement, latent_stability, recurring_groups, typicality
from disvae_cli.records.codes import Encoded
from disvae_cli.records.latents import PERIODS, described

FACTORS = np.random.default_rng(0).uniform(-1, 1, (1000, 4))


def codes(*columns, kinds=()):
    return Encoded(np.column_stack(columns).astype(np.float32), latents=described(kinds))


def test_order_sign_warping_and_cut_do_not_matter():
    a, b, c, d = FACTORS.T
    other = codes((d + 1.3) % 2, np.exp(8 * c), -a, b**3)
    assert latent_stability(codes(a, b, c, d), [other]).min() > 0.98


def test_noisy_angles_match_wherever_their_ends_meet():
    period, noise = PERIODS["angle"], np.random.default_rng(1).normal(0, 0.02, (2, 1000))
    first, second = (FACTORS[:, 0] / 2 + noise + [[0], [0.3]]) % 1 * period
    assert agreement(codes(first, kinds=["angle"]), codes(-second, kinds=["angle"])) > 0.95


def test_classes_match_under_other_numbers_and_as_clusters():
    rng = np.random.default_rng(1)
    label, noise = rng.integers(3, size=1000), rng.normal(0, 0.05, (2, 1000))
    other = codes(np.array([2, 0, 1])[label], label + noise[0], kinds=["class", "gaussian"])
    assert agreement(codes(label, label + noise[1], kinds=["class", "gaussian"]), other).min() > 0.97


def test_a_function_of_a_latent_is_not_that_latent():
    assert agreement(codes(FACTORS[:, 0]), codes(FACTORS[:, 0] ** 2)) < 0.1


@pytest.mark.parametrize("items", [30, 200])
def test_unrelated_latents_score_little_on_few_items_with_one_far_out(items):
    own, *others = np.random.default_rng(0).normal(size=(5, items, 6))
    for model in (own, *others):
        model[0] = 30 if items > 100 else model[0]
    assert latent_stability(Encoded(own), list(map(Encoded, others))).max() < 0.3


def test_mixed_latents_form_separate_groups_and_a_private_one_joins_none():
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(1000, 7))

    def model():
        first, second = special_ortho_group.rvs(3, 2, random_state=rng)
        return codes(shared[:, 0], shared[:, 1:4] @ first, shared[:, 4:] @ second, rng.normal(size=1000))

    own, *others = (model() for _ in range(5))
    figures = latent_stability(own, others)
    assert figures[0] > 0.99 and figures[7] < 0.1
    assert [group.tolist() for group in recurring_groups(own, others, figures)] == [[1, 2, 3], [4, 5, 6]]


def test_a_model_with_a_latent_too_few_or_too_many_is_less_typical():
    whole, collapsed = codes(*FACTORS.T[:3]), Encoded(np.zeros((1000, 0)))
    scores = typicality([whole, whole, whole, codes(*FACTORS.T[:2]), codes(*FACTORS.T), collapsed])
    assert scores[0] > max(scores[3:]) and scores[5] == 0
    assert not latent_stability(whole, [collapsed]).any() and not recurring_groups(whole, [collapsed], np.zeros(3))

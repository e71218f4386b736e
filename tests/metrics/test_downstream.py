"""The scores that are given on request, on codes with known answers."""

import numpy as np
import pytest

from disvae_cli import evaluate

RNG = np.random.default_rng(2)
FACTORS = RNG.integers(2, size=(1500, 2))
NOISE = RNG.normal(size=(1500, 1))
ASKED = "mig_sup,dcimig,downstream,efficiency,unfairness"


def test_a_perfect_code_with_a_spare_latent():
    scores = evaluate(np.c_[FACTORS, NOISE], factors=FACTORS, metrics=ASKED).scores
    expected = {"mig_sup": 2 / 3, "dcimig": 1, "downstream": 1, "efficiency": 1}
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=0.01)
    assert scores["unfairness"] < 0.05 and scores["unfairness_floor"] < 0.05


def test_a_code_that_adds_the_factors_up():
    # Of four equally likely items, two share the sum 1. So three quarters are told right, and a prediction is the same
    # for half of one group and for all of the other.
    scores = evaluate(np.c_[FACTORS.sum(1), 0 * NOISE], factors=FACTORS, metrics=ASKED).scores
    expected = {"mig_sup": 0, "dcimig": 0, "downstream": 0.75, "unfairness": 0.25}
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=0.04)


def test_dead_latents_do_not_lower_mig_sup():
    dead = 0.01 * np.random.default_rng(0).normal(size=(1500, 5))
    assert evaluate(np.c_[FACTORS, dead], factors=FACTORS, metrics="mig_sup").scores["mig_sup"] > 0.99
    assert evaluate(dead, factors=FACTORS, metrics="mig_sup").skipped == {"mig_sup": "no latent is active"}

"""A class latent's number is a name, not a quantity."""

import numpy as np
import pytest

from disvae_cli import evaluate
from disvae_cli.metrics.udr import udr
from disvae_cli.records.codes import Encoded
from disvae_cli.records.latents import Latent

ROWS = 240
KL_PARTS = {"kl_mutual_information", "kl_total_correlation", "kl_dimensionwise"}


def with_classes(number, classes, names):
    latents = (Latent("z0"), Latent("z1", "class", classes=tuple(names)))
    mean = np.c_[number, classes].astype(np.float32)
    return Encoded(mean, np.zeros_like(mean), latents, np.ones_like(mean))


def test_renumbering_the_classes_changes_no_score():
    rng = np.random.default_rng(0)
    kind, size = rng.integers(4, size=ROWS), rng.integers(3, size=ROWS)
    number = size + rng.normal(0, 0.5, ROWS)
    classes = np.where(rng.random(ROWS) < 0.8, kind, rng.integers(4, size=ROWS))
    codes = with_classes(number, classes, "abcd")
    renumbered = with_classes(number, np.array([2, 0, 3, 1])[classes], "bdac")
    first, second = (evaluate(one, factors={"kind": kind, "size": size}, metrics="all") for one in (codes, renumbered))
    assert first.scores == pytest.approx(second.scores) and {"sap", "dci_completeness", "irs"} <= first.scores.keys()
    assert first.labels == second.labels
    assert first.skipped.keys() >= KL_PARTS | {"gaussian_tc"}
    other = Encoded(np.c_[number, kind].astype(np.float32))
    assert udr([codes, other]) == pytest.approx(udr([renumbered, other]))


def test_many_classes_are_neither_ordered_nor_binned_together():
    rng = np.random.default_rng(1)
    classes = rng.integers(30, size=900)
    codes = with_classes(rng.normal(size=900), classes, map(str, range(30)))
    result = evaluate(codes, factors={"odd": classes % 2}, metrics="mig,mcc,sap,dci,explicitness,infomec")
    for name in ("information", "mcc_correlation", "sap_accuracy", "dci_importance", "infomec_information"):
        assert result.matrices[name][0, 1] == pytest.approx(1, abs=0.01), name
    assert result.scores["explicitness"] == pytest.approx(1)


def test_the_kl_is_not_split_under_a_prior_of_the_codes_own():
    mean = np.random.default_rng(2).normal(size=(ROWS, 2))
    codes = Encoded(mean, np.zeros_like(mean), (Latent("z0", "guided"), Latent("z1", "continuous")), np.ones_like(mean))
    assert evaluate(codes, metrics="kl_split").skipped.keys() == KL_PARTS

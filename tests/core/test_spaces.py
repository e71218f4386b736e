"""The methods with latent spaces of their own: their papers' formulas, and the commands that obey them."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_digits
from torch.distributions import Categorical, Normal, kl_divergence

from disvae_cli import decode, encode, evaluate, train, traverse
from disvae_cli.alignment.unmixing import unmixing
from disvae_cli.core.objective import Forward
from disvae_cli.core.steering.covariates import dependence
from disvae_cli.plugin import GaussianPosterior, LatentSpace, Loss, Method, Objective, Option, Space, register
from tests.models import batch_for, make
from tests.support import flat_table


@pytest.mark.parametrize(("progress", "share"), [(0.0, 0.0), (0.125, 0.5), (0.9, 1.0)])
def test_joint_vae_has_the_loss_of_dupont_equation_7(progress, share):
    objective = make("joint-vae", classes=4, class_latents=2, latents=5, gamma=7, capacity=3)
    forward = Forward(objective.model, batch_for("joint-vae", progress=progress))
    gaussian = forward.posterior.gaussian
    continuous = kl_divergence(Normal(gaussian.code, (gaussian.logvar / 2).exp()), Normal(0, 1)).sum(1).mean()
    chances = Categorical(logits=forward.posterior.log_chances)
    discrete = kl_divergence(chances, Categorical(torch.ones(4))).sum(1).mean()
    gaps = (continuous - share * 3).abs() + (discrete - share * 2 * math.log(4)).abs()
    total = sum(weight * value for weight, value in objective.loss(forward).terms.values())
    torch.testing.assert_close(total, forward.reconstruction + 7 * gaps)


def test_ivae_measures_its_kl_from_the_prior_of_the_label():
    objective, batch = make("ivae"), batch_for("ivae")
    forward = Forward(objective.model, batch)
    mean, logvar = objective.model.latent.prior(batch.label).chunk(2, 1)
    posterior = Normal(forward.posterior.code, (forward.posterior.logvar / 2).exp())
    expected = kl_divergence(posterior, Normal(mean, (logvar / 2).exp())).sum(1).mean()
    weight, value = objective.loss(forward).terms["kl"]
    torch.testing.assert_close(weight * value, expected)


def _segments(count):
    """Gaussian sources whose variances change from segment to segment, mixed linearly."""
    rng = np.random.default_rng(0)
    segment = rng.integers(10, size=count)
    sources = rng.normal(size=(count, 3)) * rng.uniform(0.3, 3, (10, 3))[segment]
    return sources @ rng.normal(size=(3, 3)), segment, sources


def test_unmixing_finds_gaussian_sources_by_their_variances():
    mixed, segment, sources = _segments(3000)
    found = mixed @ unmixing(mixed, segment).T
    assert np.abs(np.corrcoef(found.T, sources.T)[:3, 3:]).max(0).min() > 0.99


def test_ivae_identifies_sources_and_encodes_rows_without_their_label(tmp_path):
    mixed, segment, sources = _segments(2000)
    table = pd.DataFrame(np.tanh(mixed / 8), columns=["a", "b", "c"])
    labelled = table.assign(segment=[f"s{number}" for number in segment])
    options = {"method": "ivae", "condition": "segment", "latents": 3, "steps": 300, "alignments": 2}
    run = train(data=labelled, out=tmp_path / "run", **options)
    assert evaluate(run, data=labelled, factors=sources, metrics="mcc").scores["mcc"] > 0.9
    np.testing.assert_array_equal(encode(run, data=table).encoded.mean, encode(run, data=labelled).encoded.mean)


def test_joint_vae_finds_digits_and_is_traversed_class_by_class(tmp_path):
    digits = load_digits()
    run = train(data=digits.data, method="joint-vae", out=tmp_path / "run")
    found = encode(run, data=digits.data).encoded.mean[:, -1]
    together = np.histogram2d(found, digits.target, np.arange(11))[0]
    assert together[linear_sum_assignment(-together)].sum() / len(found) > 0.5

    assert traverse(run, latents=["z9"]).values[0].tolist() == list(range(10))
    assert set(decode(run, set=["z9=3"]).codes[:, -1]) == {3}


def test_the_covariates_penalty_never_rewards_large_codes():
    known = torch.tensor([[0.0], [1.0]]).repeat(8, 1)
    balanced = torch.linspace(-1, 1, 8).repeat_interleave(2)[:, None]  # the same codes in both groups
    assert dependence(100 * balanced, known) == 0
    assert dependence(balanced + known, known) > 0


class Shifted(LatentSpace):
    """Its prior is centred on the label."""

    def __init__(self, size):
        super().__init__(size, head_width=2 * size, decoder_width=size)

    def forward(self, head, batch):
        posterior = GaussianPosterior(*head.chunk(2, -1))
        centre = batch.get("label", torch.zeros(1))
        posterior.kl = GaussianPosterior(posterior.code - centre, posterior.logvar).kl
        return posterior

    def sample_prior(self, count):
        return torch.full((count, self.size), 7.0)


class Bound(Objective):
    def loss(self, forward):
        return Loss({"reconstruction": (1, forward.reconstruction), "kl": (1, forward.kl.sum())})


def test_a_plug_in_declares_a_space_and_asks_for_a_label(tmp_path):
    register(Space("shifted", Shifted))
    option = {"centre": Option(str, None, "The label.")}
    register(Method("shifted-vae", Bound, "", option, latent="shifted", label="centre"))
    table = pd.DataFrame(flat_table(100)).add_prefix("x").assign(dose=np.linspace(0, 1, 100))
    run = train(data=table, method="shifted-vae", centre="dose", steps=5, out=tmp_path)
    assert "dose" not in run.preprocessing.columns and run.latents[0].kind == "continuous"
    assert run.sample.kl().sum() == pytest.approx(run.facts.terms["kl"], rel=1e-4)
    assert (decode(run, count=3).codes == 7).all()


def test_a_plug_in_that_samples_in_its_own_way_is_told(tmp_path, caplog):
    class Scaled(Objective):
        def loss(self, forward):
            forward.sample = -forward.posterior.code
            return Loss({"reconstruction": (1, forward.reconstruction)})

    register(Method("scaled", Scaled))
    with caplog.at_level("WARNING"):
        train(data=flat_table(100), method="scaled", steps=100, out=tmp_path)
    assert "declare a latent `Space`" in caplog.text

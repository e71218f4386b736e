"""Every loss term against an independent answer."""

import math

import numpy as np
import pytest
import torch
from torch import distributions
from torch.distributions import Normal, kl_divergence

from disvae_cli.alignment.rings import Ring
from disvae_cli.config.methods import METHODS
from disvae_cli.core.batch import Batch
from disvae_cli.core.columns import Table
from disvae_cli.core.likelihoods import Pixels
from disvae_cli.core.objective import Forward
from disvae_cli.core.objectives.ada_vae import merge_shared
from disvae_cli.core.objectives.beta_tcvae import kl_split
from disvae_cli.core.objectives.factor_vae import permute_latents
from disvae_cli.core.spaces.circular import Circular
from disvae_cli.core.spaces.gaussian import GaussianPosterior
from disvae_cli.core.spaces.quantised import Quantised
from disvae_cli.records.forms.pictures import PictureForm
from disvae_cli.training.axes import cut_ring
from disvae_cli.training.history import by_name
from disvae_cli.training.optimiser import Optimiser
from tests.models import ONE, batch_for, make, plain_table


def logged(objective, batch):
    torch.manual_seed(2)
    values = objective(batch)[1]
    return by_name(objective.logged, values.numpy())


def normal(posterior):
    return Normal(posterior.code, (posterior.logvar / 2).exp())


def with_head(objective, head):
    """Make the encoder give these outputs, whatever it sees."""
    objective.model.encoder.forward = lambda _: torch.tensor(head)
    return objective


@pytest.mark.parametrize("method", METHODS)
def test_logged_terms_add_up_to_the_loss_and_reach_every_weight(method):
    objective, batch = make(method), batch_for(method)
    if getattr(objective.model.latent, "rings", None) is not None:
        cut_ring(objective.model, Ring((0, 1), np.zeros(2), emptiest=0.0, radius=1.0, spread=0.5, gain=1))
    values = logged(objective, batch)
    terms = objective.loss(Forward(objective.model, batch)).terms
    assert sum(values.get(f"{name}_weighted", values[name]) for name in terms) == pytest.approx(values["loss"])
    assert values.get("kl", 0) >= 0
    for warmth in (0, 1):
        objective(Batch(batch, warmth=warmth * ONE))[0].backward()
    assert all(weight.grad.abs().sum() > 0 for weight in objective.parameters() if weight.requires_grad)
    grouped = [id(weight) for group in Optimiser(objective, use_muon=True).groups for weight in group.parameters]
    assert sorted(grouped) == sorted(map(id, objective.parameters()))


WEIGHTS = [(m, name) for m, entry in METHODS.items() for name in entry.options]
NOT_IN_THE_LOSS = ("pairs", "changes", "labelled", "weight_decay", "condition")


@pytest.mark.parametrize(("method", "name"), [pair for pair in WEIGHTS if pair[1] not in NOT_IN_THE_LOSS])
def test_every_option_changes_the_loss(method, name):
    changed = make(method, **{name: 3 * METHODS[method].options[name].default})
    batch = Batch(batch_for(method), warmth=ONE / 2)
    assert logged(changed, batch)["loss"] != logged(make(method), batch)["loss"]


@pytest.mark.parametrize(("size", "items"), [(1, 10), (7, 10**6)])
def test_reconstruction_is_summed_over_pixels_and_beta_is_not_scaled(size, items):
    objective = with_head(make("beta-vae", (64, 64, 1), items, latents=2, beta=4), [[1.0, -2.0, 0.0, 1.0]] * size)
    torch.nn.init.zeros_(objective.model.decoder.exit.weight)
    values = logged(objective, Batch(x=torch.zeros(size, 64, 64, 1, dtype=torch.uint8), warmth=ONE))
    kl = 0.5 * (1 + 1 - 0 - 1) + 0.5 * (4 + math.e - 1 - 1)
    assert values["reconstruction"] == pytest.approx(4096 * math.log(2))
    assert values["loss"] == pytest.approx(4096 * math.log(2) + 4 * kl)


def test_the_kl_is_that_of_torch_distributions():
    torch.manual_seed(0)
    posterior = GaussianPosterior(torch.randn(5, 3), 3 * torch.randn(5, 3))
    torch.testing.assert_close(posterior.kl(), kl_divergence(normal(posterior), Normal(0.0, 1.0)))


def test_samples_have_the_posteriors_spread():
    torch.manual_seed(0)
    z = GaussianPosterior(torch.full((100_000,), 3.0), torch.full((100_000,), math.log(0.25))).sample()
    assert (z.mean().item(), z.std().item()) == pytest.approx((3, 0.5), abs=0.01)


@pytest.mark.parametrize("is_table", [False, True])
@pytest.mark.parametrize("name", ["gaussian", "laplace"])
def test_likelihoods_are_those_of_torch_distributions(name, is_table):
    torch.manual_seed(0)
    output, target, likelihood = (
        torch.randn(4, 9),
        torch.rand(4, 9),
        Table(name, plain_table(9), 4) if is_table else Pixels(name, PictureForm((9,))),
    )
    mean = output if is_table else output.sigmoid()
    reference = Normal(mean, 0.5**0.5) if name == "gaussian" else distributions.Laplace(mean, 1.0)
    torch.testing.assert_close(
        likelihood.loss(output, target) + likelihood.constant, -reference.log_prob(target).sum(1)
    )


@pytest.mark.parametrize(("progress", "capacity"), [(0, 0), (1 / 6, 6), (0.9, 12)])
def test_capacity_rises_over_the_first_third(progress, capacity):
    objective = with_head(make("cc-vae", latents=1, gamma=10, capacity=12), [[2.0, 0.0], [4.0, 0.0]])
    values = logged(objective, batch_for("cc-vae", 2, progress))
    assert values["capacity"] == pytest.approx(capacity)
    assert values["capacity_gap_weighted"] == pytest.approx(10 * abs(5 - capacity), rel=1e-5)


def test_the_tcvae_terms_match_a_plain_stratified_sum_and_add_up_to_the_sampled_kl():
    torch.manual_seed(0)
    posterior = GaussianPosterior(torch.randn(4, 3), torch.randn(4, 3))
    z = posterior.sample()
    densities = normal(posterior).log_prob(z[:, None]).exp()  # sample, posterior, latent
    weights = torch.full((4, 4), 0.33).fill_diagonal_(0.01)  # for 100 items
    joint = (weights * densities.prod(2)).sum(1).log()
    marginals = (weights[..., None] * densities).sum(1).log().sum(1)
    own, prior = normal(posterior).log_prob(z).sum(1), Normal(0, 1).log_prob(z).sum(1)
    terms = kl_split(z, posterior, 100)
    torch.testing.assert_close(terms, torch.stack([own - joint, joint - marginals, marginals - prior]).mean(1))
    torch.testing.assert_close(terms.sum(), (own - prior).mean())


def test_the_tcvae_gradient_is_the_weighted_estimators():
    torch.manual_seed(0)
    mean = torch.randn(6, 3, requires_grad=True)
    posterior = GaussianPosterior(mean, torch.randn(6, 3))
    z = posterior.sample()
    densities = normal(posterior).log_prob(z[:, None])
    weighted = (densities.sum(2).logsumexp(1) - densities.logsumexp(1).sum(1)).mean()
    ours, plain = (
        torch.autograd.grad(tc, mean, retain_graph=True)[0] for tc in (kl_split(z, posterior, 500)[1], weighted)
    )
    torch.testing.assert_close(ours, plain)


def test_total_correlation_is_zero_at_the_prior():
    posterior = GaussianPosterior(torch.zeros(64, 10), torch.zeros(64, 10))
    assert kl_split(posterior.sample(), posterior, 737_280).abs().max() < 1e-4


def correlated(count, rho=0.8, noise=0.15):
    """Posteriors whose aggregate is a unit Gaussian with correlation rho."""
    covariance = torch.tensor([[1 - noise, rho], [rho, 1 - noise]])
    mean = distributions.MultivariateNormal(torch.zeros(2), covariance).sample([count])
    return GaussianPosterior(mean, torch.full((count, 2), math.log(noise)))


CORRELATED_TC = -0.5 * math.log(1 - 0.8**2)


def test_total_correlation_of_a_correlated_gaussian():
    torch.manual_seed(0)
    posterior = correlated(2000)
    assert kl_split(posterior.sample(), posterior, 100_000)[1].item() == pytest.approx(CORRELATED_TC, abs=0.05)


def test_far_apart_posteriors_carry_the_information_of_the_whole_set():
    posterior = GaussianPosterior(100.0 * torch.arange(4.0)[:, None].repeat(1, 2), torch.zeros(4, 2))
    assert kl_split(posterior.sample(), posterior, 100)[0].item() == pytest.approx(math.log(100), abs=1e-4)


def gradients(objective, part, batch):
    torch.manual_seed(3)
    return torch.autograd.grad(objective(batch)[0], list(part.parameters()), materialize_grads=True)


def test_factor_vae_without_gamma_has_the_plain_vaes_gradients():
    factor, plain, batch = make("factor-vae", gamma=0), make("vae"), batch_for("vae", 7)
    torch.testing.assert_close(gradients(factor, factor.model, batch), gradients(plain, plain.model, batch))


def test_gamma_does_not_reach_the_discriminator():
    weak, strong, batch = make("factor-vae", gamma=0), make("factor-vae", gamma=100), batch_for("vae")
    torch.testing.assert_close(*(gradients(one, one.discriminator, batch) for one in (weak, strong)))


def test_the_discriminator_learns_the_total_correlation(monkeypatch):
    monkeypatch.setattr("disvae_cli.core.objectives.factor_vae.WIDTH", 32)
    objective = make("factor-vae", latents=2)
    optimiser = torch.optim.Adam(objective.discriminator.parameters(), 2e-3)
    for step in range(300):
        optimiser.param_groups[0]["lr"] = 2e-3 * (1 - step / 300)
        optimiser.zero_grad()
        objective.contest(correlated(512).sample())[1].backward()
        optimiser.step()
    assert objective.contest(correlated(20_000).sample())[0].item() == pytest.approx(CORRELATED_TC, abs=0.08)


def test_each_latent_is_permuted_by_itself():
    torch.manual_seed(0)
    z = torch.arange(50.0)[:, None].repeat(1, 2)
    permuted = permute_latents(z)
    assert torch.equal(permuted.sort(0).values, z) and not torch.equal(permuted[:, 0], permuted[:, 1])


@pytest.mark.parametrize(("method", "diagonal"), [("dip-vae-i", 0**2 + 3**2), ("dip-vae-ii", 1**2 + 4**2)])
def test_dip_terms_by_hand(method, diagonal):
    # The means' covariance is [[1, 2], [2, 4]], and every variance is 1.
    objective = with_head(make(method, latents=2, lambda_od=3, lambda_d=5), [[1.0, 2, 0, 0], [-1.0, -2, 0, 0]])
    values = logged(objective, batch_for(method, 2))
    assert (values["off_diagonal_weighted"], values["diagonal_weighted"]) == (3 * 8, 5 * diagonal)


@pytest.mark.parametrize(("product", "mean", "variance"), [(False, 0.5, 2.0), (True, 0.25, 1.5)])
def test_pairs_share_the_latents_that_agree(product, mean, variance):
    views = GaussianPosterior(torch.tensor([[[0.0, 0], [1, 9]]]), torch.tensor([[[1.0, 1], [3, 1]]]).log())
    merged = merge_shared(views, product)
    torch.testing.assert_close(merged.code, torch.tensor([[[mean, 0], [mean, 9]]]))
    torch.testing.assert_close(merged.logvar.exp(), torch.tensor([[[variance, 1], [variance, 1]]]))


def test_quantising_rounds_forwards_and_passes_gradients_through():
    head = torch.tensor([[0.2, -3.0, 0.3]], requires_grad=True)
    z = Quantised(3, levels=3)(head, Batch()).sample()
    torch.testing.assert_close(z, torch.tensor([[0.0, -0.5, 0.5]]))
    assert torch.autograd.grad(z.sum(), head)[0].tolist() == [[1, 1, 1]]


def test_qlae_terms_by_hand():
    values = logged(with_head(make("qlae", latents=2, levels=3), [[0.2, 0.9]]), batch_for("qlae", 1))
    expected = 0.01 * 256 * (0.2**2 + 0.4**2) / 2
    assert (values["quantisation_weighted"], values["commitment_weighted"]) == pytest.approx((expected, expected))


@pytest.mark.parametrize(
    ("shift", "distance"), [(math.pi / 2, 0), (0, 2 * 2 * (1 - math.cos(math.pi / 4))), (math.nan, 0)]
)
def test_lsbd_terms_by_hand(shift, distance):
    # On the first circle the views are a quarter turn apart; on the second they agree. Both times are exp(-10).
    objective = with_head(make("lsbd-vae"), [[1.0, 0, 0, 3, -50, -50], [0.0, 2, 0, 3, -50, -50]] * 500)
    values = logged(objective, Batch(batch_for("lsbd-vae", 500), shift=torch.tensor([[shift, 0.0]] * 500)))
    assert values["equivariance"] == pytest.approx(distance, abs=2e-3)
    assert values["kl"] == pytest.approx(2 * (math.log(2 * math.pi) - Normal(0, math.exp(-5)).entropy().item()))


def test_a_circular_code_is_the_angle_that_the_decoder_is_given():
    posterior = Circular(1)(torch.tensor([[-2.0, 2.0, 0.0]]), Batch())
    assert posterior.code.item() == pytest.approx(3 * np.pi / 4)
    torch.testing.assert_close(Circular(1).embed(posterior.code), posterior.point.flatten(1))

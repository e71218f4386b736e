"""Each of Tripod's three parts against an independent value."""

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal, norm

from disvae_cli.core.batch import Batch
from disvae_cli.core.objectives.tripod import FLOOR, hessian_penalty, multi_information
from disvae_cli.core.spaces.quantised import Quantised


def test_the_levels_are_fixed_and_even_behind_a_tanh():
    space, head = Quantised(1, 12, is_bounded=True), torch.linspace(-3, 3, 50)[:, None].requires_grad_()
    z, bounded = space(head, Batch()).sample(), np.tanh(head.detach().numpy())
    np.testing.assert_allclose(z.detach(), np.round((bounded + 1) * 5.5) / 5.5 - 1, atol=1e-6)
    np.testing.assert_allclose(torch.autograd.grad(z.sum(), head)[0], 1 - bounded**2, atol=1e-6)
    assert not space.levels.requires_grad


def test_the_multi_information_is_that_of_scipys_densities():
    z = np.random.default_rng(0).normal(size=(20, 3)) @ [[1, 0.8, 0], [0, 0.5, 0], [0, 0, 2]]
    widths = z.std(0) * (4 / 5) ** (1 / 7) * 20 ** (-1 / 7)
    joint = np.mean([multivariate_normal(centre, np.diag(widths**2)).pdf(z) for centre in z], 0)
    marginals = np.mean([norm(centre, z.std(0)).pdf(z) for centre in z], 0)
    expected = np.mean(np.log(joint) - np.log(marginals).sum(1))
    assert multi_information(torch.tensor(z), torch.tensor(z.std(0))).item() == pytest.approx(expected)


@pytest.mark.parametrize("mixing", [0.0, 0.5, 3.0])
def test_the_hessian_penalty_is_the_off_diagonal_share(mixing):
    def layer(z):
        return z[..., 0] ** 2 + 2 * z[..., 1] ** 2 + mixing * z[..., 0] * z[..., 2]

    torch.manual_seed(0)
    z, (first, second) = torch.randn(1, 3).double(), torch.randn(2, 100_000, 1, 3).double()
    squares = torch.autograd.functional.hessian(layer, z[0]).square()
    found = hessian_penalty(lambda z: [layer(z)[:, None]] * 2, z, first.sign(), second, 1e-10)
    assert found.item() == pytest.approx(2 * (1 - squares.trace() / squares.sum()).item(), rel=0.03, abs=1e-9)


def test_a_linear_layer_gives_the_fast_recipe_no_gradient_to_speak_of():
    torch.manual_seed(0)
    weight, z, (first, second) = torch.randn(3, 50, requires_grad=True), torch.randn(2, 3), torch.randn(2, 2, 2, 3)
    penalty = hessian_penalty(lambda z: [z @ weight], z, first.sign(), second, FLOOR)
    assert torch.autograd.grad(penalty, weight)[0].abs().max() < 1e-6
